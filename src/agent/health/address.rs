//! Following a change of the node's address.
//!
//! Others are given the new address at once, so checks go there at once. A program learns of it only by
//! a restart, which one that listens on every address does not need, and which no floor would pace if
//! many hosts changed together. So a pod is restarted only on a sign that it uses the old one.

use std::net::Ipv4Addr;

use super::{CheckHistory, Subject, Verdict};
use crate::agent::pod::Observation;
use crate::agent::prepare::Host;
use crate::agent::recipe::{Condition, FileContent, Hindrance, NODE_ADDRESS, Probe, Recipe, Status};

/// The observed recipe as it must be rewritten, if it was resolved for another address.
pub async fn readdressed(observed: &Observation, host: &Host) -> Option<Recipe> {
    let recipe =
        observed.recipe.as_ref().ok().filter(|recipe| recipe.node_address() != Some(host.address))?;
    let supervisor =
        observed.status.as_ref().filter(|_| observed.status_is_live).map(|status| status.supervisor);
    // A supervisor that is starting may or may not have read the recipe, so its status is waited for.
    if observed.stopping || (observed.supervised && supervisor.is_none()) {
        return None;
    }
    let mut moved = recipe.clone();
    if let Some(Probe::Http { host: checked, .. } | Probe::Tcp { host: checked }) =
        moved.check.as_mut().map(|check| &mut check.probe)
    {
        // If the old address was 127.0.0.1, only the manifest can tell why the check went there.
        let stays_on_localhost = *checked == Ipv4Addr::LOCALHOST
            && (recipe.node_address() != Some(*checked)
                || host.client.manifest(&recipe.intent.sha).await.ok()?.status.localhost_only);
        if !stays_on_localhost {
            *checked = host.address;
        }
    }
    moved.variables.insert(NODE_ADDRESS.to_owned(), host.address.to_string());
    // After an earlier change, the supervisor still has the address from before that, which may be right again.
    let earlier = recipe.old_address.filter(|(reader, _)| Some(*reader) == supervisor);
    let started_with = earlier.or(supervisor.map(|supervisor| (supervisor, recipe.node_address())));
    moved.old_address = started_with.filter(|(_, address)| *address != Some(host.address));
    Some(moved)
}

/// Whether the pod's programs have an old address, and either use it or are down anyway.
pub(super) fn calls_for_restart(recipe: &Recipe, status: &Status, history: &CheckHistory) -> bool {
    let is_busy = matches!(status.hindrance, Some(Hindrance::Script(_) | Hindrance::Leaving));
    if recipe.old_address.is_none_or(|(reader, _)| reader != status.supervisor) || is_busy {
        return false;
    }
    let mut texts = recipe
        .programs
        .values()
        .flat_map(|program| program.command.iter().chain(&program.args).chain(program.env.values()));
    let is_in_file =
        |file: &FileContent| matches!(file, FileContent::Template(text) if text.contains(NODE_ADDRESS));
    let names_the_address =
        texts.any(|text| text.contains(NODE_ADDRESS)) || recipe.files.values().any(is_in_file);
    let has_exited = status.programs.iter().any(|(name, program)| {
        program.condition >= Condition::Restarting
            && recipe.programs.get(name).is_some_and(|program| program.restart)
    });
    let verdict = Subject::of(status).and_then(|subject| history.verdict_on(subject));
    let fails_its_check = verdict.is_some_and(|verdict| *verdict != Verdict::Passed);
    names_the_address || has_exited || fails_its_check
}
