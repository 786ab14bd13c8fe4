//! The first part of a step: give up the pods that are too many, as when a surge pod has become available.

use super::flight::Flight;
use super::rules::Scope;
use super::{Step, TARGET};
use crate::plan::pod_set::RcIndex;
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
    // An old pod stays for as long as the surge pod that replaces it is in flight.
    let most = limits.base + Flight::of(step).count();
    repair::stop_while(
        &mut step.pods,
        |placed| placed.is_old() && (!placed.pod.healthy || scope.is_in_focus(placed.node)),
        |pods| pods.total() > most.max(pods.size(TARGET) + limits.keep),
    );
}
