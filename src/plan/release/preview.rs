//! What applying a wish would do: its differences, and a [forecast](crate::plan::forecast) of its pods.

use std::collections::BTreeMap;

use super::apply::{ApplyRequest, apply};
use super::{history, warnings};
use crate::model::{Exclusion, Fleet, Hooks, MakesReleases, Name, NodeName, Preview, SinceLastGood, Span};
use crate::plan::fit::Obstacle;
use crate::plan::forecast::{AtHolds, Forecast, MOST_WAVES, Subject};
use crate::plan::pod_set::{PodSet, TARGET};
use crate::plan::{Refusal, diff, explain};

const EXCLUDED_NODES_SHOWN: usize = 50;

pub(crate) fn preview<M: MakesReleases>(
    fleet: &Fleet,
    request: ApplyRequest<'_, M>,
    node_timeout: Span,
    hides_secrets: bool,
) -> Result<Preview, Refusal> {
    let ApplyRequest { name, now, .. } = request;
    let app = M::wish(&request.spec).rc.manifest.id.clone();
    let diff = match fleet.get::<M>(name) {
        Some(before) => diff::of_wishes::<M>(before.spec(), &request.spec, hides_secrets),
        None => Vec::new(),
    };
    let mut warnings = warnings(fleet, &request);
    let since_last_good = since_last_good::<M>(fleet, name, &request.spec, hides_secrets);

    // A release that a freeze would refuse is shown as it would go afterwards, with a warning.
    let mut forecast = Forecast::new(fleet, Subject::Owner(M::parent(name)), now, node_timeout);
    forecast.fleet.freezes.clear();
    forecast.fleet.assume(&apply(&forecast.fleet, request)?);
    let newest_release = |fleet: &Fleet| fleet.get::<M>(name).map(|object| object.status().release);
    let release = newest_release(&forecast.fleet).filter(|&number| Some(number) != newest_release(fleet));
    if release.is_none() {
        forecast.fleet.freezes = fleet.freezes.clone();
    } else if let Some(freeze) = fleet.freeze_on(&app, now.at) {
        warnings.push(format!("this would be refused now. {}", freeze.explain()));
    }

    let hooks = forecast.take_hooks();
    let (waves, blocked) = forecast.run(&app, AtHolds::Promote);
    Ok(Preview {
        release,
        diff,
        since_last_good: since_last_good.filter(|_| release.is_some()),
        hooks: if release.is_some() { hooks } else { Hooks::default() },
        truncated: waves.len() >= MOST_WAVES,
        waves,
        blocked,
        excluded: excluded(&forecast),
        warnings,
        other_name: None,
    })
}

/// `None` where the diff from the present fields says all.
fn since_last_good<M: MakesReleases>(
    fleet: &Fleet,
    name: &Name,
    spec: &M::Spec,
    hides_secrets: bool,
) -> Option<SinceLastGood> {
    let history = fleet.get::<M>(name)?.history();
    let good = history
        .last_good()
        .filter(|good| history.wished().is_some_and(|wished| !wished.is_same_version(good)))?;
    let as_it_ran = M::with_release_fields(
        spec,
        history::manifest_of(fleet, good).ok()?,
        good.node_selector.clone(),
        good.requests,
    );
    Some(SinceLastGood { release: good.number, diff: diff::of_wishes::<M>(&as_it_ran, spec, hides_secrets) })
}

fn excluded(forecast: &Forecast) -> Vec<Exclusion> {
    let rcs: Vec<_> = forecast.rcs().collect();
    if rcs.is_empty() {
        return Vec::new();
    }
    let pods = PodSet::gather(forecast.context(), rcs, 0, Span::ZERO);
    let mut groups: BTreeMap<Option<Obstacle>, Vec<NodeName>> = BTreeMap::new();
    for node in forecast.fleet.nodes.values() {
        groups.entry(pods.obstacle_to_adding(node, TARGET)).or_default().push(node.name.clone());
    }
    groups.remove(&Some(Obstacle::Own));
    let exclusion = |(obstacle, mut nodes): (Option<Obstacle>, Vec<NodeName>)| {
        let why = explain::clause(&pods, obstacle, nodes.len());
        let count = nodes.len() as u32;
        nodes.truncate(EXCLUDED_NODES_SHOWN);
        Exclusion { why, count, nodes }
    };
    groups.into_iter().map(exclusion).collect()
}
