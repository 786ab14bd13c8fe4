//! Rule 1: give up the pods that are too many, as when a surge pod has become available.

use super::domain::Domain;
use super::flight::Flight;
use super::{Step, TARGET};
use crate::plan::repair;

pub(super) fn shed(step: &mut Step<'_>, domain: Option<&Domain>) {
    let limits = step.limits;
    repair::trim(&mut step.pods, TARGET, limits.goal);
    // A partial roll that is dialled back hands pods back to the old RC, or the floor would stop it halfway.
    if !limits.is_rollback && limits.keep > 0 && step.pods.size(TARGET) >= limits.goal {
        let room = (limits.base + limits.surge).saturating_sub(step.pods.size(TARGET));
        repair::fill(&mut step.pods, TARGET + 1, limits.keep.min(room));
    }
    let most = step.limits.base + Flight::of(step).count();
    repair::stop_while(
        &mut step.pods,
        |placed| {
            placed.rc_index != TARGET
                && (!placed.pod.healthy || domain.is_none_or(|domain| domain.contains(placed.node)))
        },
        |pods| pods.total() > most.max(pods.size(TARGET) + limits.keep),
    );
}
