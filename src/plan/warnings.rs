//! What is worth knowing about a wish that will be accepted.
//!
//! Every write of a wish pays for these, so nodes are counted no further than it matters.

use super::explain;
use super::fit::Needs;
use super::roll::rules;
use crate::model::{
    Fleet, MakesReleases, Name, ParentKind, Phase, Pod, RcSpec, ReasonCode, ReleaseStatus, Wish,
};

/// For an RC of `spec` that is to have `replicas` pods.
pub(crate) fn of_rc(fleet: &Fleet, spec: &RcSpec, replicas: u32) -> Vec<String> {
    let needs = Needs::of_spec(fleet, spec, false);
    let matching = needs.matching_nodes().take(replicas as usize).count();
    let mut warnings = Vec::new();
    if matching < replicas as usize {
        warnings.push(format!(
            "{replicas} pod(s) are wanted, but {matching} node(s) match {}, and a node runs one pod of an app",
            needs.selector
        ));
    }
    warnings.extend(of_old_agents(needs, replicas));
    warnings
}

/// For a deployment or a daemon set.
pub(crate) fn of_wish<M: MakesReleases>(fleet: &Fleet, name: &Name, spec: &M::Spec) -> Vec<String> {
    let wish = M::wish(spec);
    let before = fleet.get::<M>(name);
    let was = before.map(|before| M::wish(before.spec()).rc);
    let is_daemon = M::PARENT == ParentKind::DaemonSet;
    let needs = Needs::of_spec(fleet, &wish.rc, is_daemon);
    let selector = needs.selector;
    let size = if is_daemon { needs.matching_nodes().count() as u32 } else { wish.rc.replicas };
    let matching = needs.matching_nodes().take(size.max(1) as usize).count() as u32;

    let mut warnings = Vec::new();
    if matching == 0 {
        warnings
            .push(format!("the selector {selector} matches no node, so nothing will be placed or removed"));
    } else if matching < size {
        warnings.push(format!("{size} pods are wanted, but only {matching} node(s) match {selector}"));
    }
    warnings.extend(of_old_agents(needs, size));
    if let (Some(before), Some(was)) = (before, was) {
        if was.node_selector != *selector && matching > 0 {
            let dropped =
                fleet.nodes_matching(&was.node_selector).filter(|node| !needs.matches(node)).count();
            if dropped > 0 {
                warnings.push(format!("the selector loses {dropped} node(s) that match now"));
            }
        }
        if wish.rc.replicas < was.replicas {
            warnings.push(format!("the count drops from {} to {}", was.replicas, wish.rc.replicas));
        }
        let pods = before.history().rcs.iter().flat_map(|rc| fleet.pods_of(*rc));
        let pods = pods.map(AsRef::as_ref).filter(|pod| pod.intent.is_some());
        let is_release = wish.rc.needs_release_after(&was) && size > 0 && matching > 0;
        let pods: Vec<&Pod> = if is_release { pods.collect() } else { Vec::new() };
        if is_release && replaces_any(fleet, &pods, &wish.rc, needs) {
            warnings.extend(of_replacing(&wish, needs, size, pods.len()));
        } else if wish.rc.replicas > was.replicas && is_halted(before.status()) {
            warnings.push(
                "the extra pods wait for the roll that is halted: let it go on, or roll it back, to get them"
                    .to_owned(),
            );
        }
    }
    warnings.extend(rules::warnings(&wish.rollout, needs));
    warnings.extend(wish.rc.manifest.warnings());
    warnings
}

fn of_old_agents(needs: Needs<'_>, size: u32) -> Option<String> {
    if size == 0 || !needs.asks_for_newer_agent() {
        return None;
    }
    let nodes = needs.matching_nodes().filter(|node| needs.is_agent_too_old(node));
    let clause = explain::old_agents_clause(needs, nodes.map(|node| &node.name).collect())?;
    Some(format!("{clause}, so none of its pods can start there: upgrade the agent"))
}

/// The pods are asked, since what runs is not always what was last wished for. A new selector moves pods too.
fn replaces_any(fleet: &Fleet, pods: &[&Pod], spec: &RcSpec, needs: Needs<'_>) -> bool {
    let sha = spec.manifest.sha();
    let stays = |pod: &&Pod| {
        pod.intent.as_ref().is_some_and(|intent| intent.sha == sha)
            && fleet.node(&pod.node).is_some_and(|node| needs.matches(node))
    };
    !pods.iter().all(stays)
}

/// For a release that ends with `size` pods, and replaces some of the `present` ones.
fn of_replacing(wish: &Wish, needs: Needs<'_>, size: u32, present: usize) -> Vec<String> {
    let growth = (size as usize).saturating_sub(present);
    let wants_surge = wish.rollout.surge(size) > 0;
    let can_surge = wants_surge && needs.spare_nodes().nth(growth).is_some();

    let mut warnings = Vec::new();
    if wish.rollout.floor(size) == 0 && !can_surge && growth == 0 {
        warnings.push(match size {
            1 => "the only copy will go down while it is replaced: set rollout.max_surge to avoid that",
            _ => "the floor is 0, so every copy may be down at once",
        });
    }
    if wants_surge && !can_surge {
        warnings
            .push("the surge has no spare node, so pods are replaced in place as far as the floor allows");
    }
    warnings.into_iter().map(str::to_owned).collect()
}

fn is_halted(status: &ReleaseStatus) -> bool {
    matches!(status.phase, Phase::Holding | Phase::Paused)
        || status.reason.as_ref().is_some_and(|reason| reason.code == ReasonCode::Frozen)
}
