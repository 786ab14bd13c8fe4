//! The first part of a step: give up the pods that are too many, as when a surge pod has become available.

use super::flight::Flight;
use super::rules::Scope;
use super::{Step, TARGET};
use crate::plan::pod_set::{PlacedPod, PodSet, RcIndex, indexes};
use crate::plan::repair;

/// A roll that leaves old pods is no release, so it has just two RCs.
const OLD_RC: RcIndex = TARGET + 1;

pub(super) fn shed(step: &mut Step<'_>, scope: &Scope) {
    let limits = step.limits;
    repair::shrink_to(&mut step.pods, TARGET, limits.goal);
    // A partial roll that is dialled back hands pods back to the old RC, or the floor would stop it halfway.
    if !limits.is_rollback && limits.keep > 0 && step.pods.size(TARGET) >= limits.goal {
        let room = (limits.base + limits.surge).saturating_sub(step.pods.size(TARGET));
        repair::grow_to(&mut step.pods, OLD_RC, limits.keep.min(room));
    }
    if limits.is_rollback {
        stop_broken_pods_on_old_agents(&mut step.pods);
    }
    // An old pod stays for as long as the surge pod that replaces it is in flight.
    let surge_pods = Flight::of(step).pods(step).filter(|placed| !placed.is_beside).count();
    let most = limits.base + surge_pods as u32;
    repair::stop_while(
        &mut step.pods,
        |placed| placed.is_old() && (!placed.pod.healthy || scope.is_in_focus(placed.node)),
        |pods| pods.total() > most.max(pods.size(TARGET) + limits.keep),
    );
}

/// A rollback cannot replace these. They serve nobody, so it does not wait for their agents to be upgraded.
fn stop_broken_pods_on_old_agents(pods: &mut PodSet<'_>) {
    if !pods.needs(TARGET).asks_for_newer_agent() {
        return;
    }
    // A replacement is down while it starts, and if it were stopped, the next repair would only place it again.
    let is_broken =
        |placed: &&PlacedPod<'_>| placed.is_down() && placed.node.is_ready() && placed.replaces.is_none();
    let broken = indexes(pods.replaceable_but_for_agent().filter(is_broken));
    // With a free node, a pod that is not a daemon set's moves there.
    if broken.is_empty() || (!pods.rcs[TARGET].is_daemon() && pods.has_free_node(TARGET)) {
        return;
    }
    for index in broken {
        if pods.has_budget() {
            pods.stop(index);
        }
    }
}
