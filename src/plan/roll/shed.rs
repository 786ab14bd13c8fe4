//! Rule 1: give up the pods that are too many, as when a surge pod has become available.

use super::flight::Flight;
use super::{Step, TARGET};
use crate::plan::repair;

pub(super) fn shed(step: &mut Step<'_>) {
    let limits = step.limits;
    repair::trim(&mut step.crew, TARGET, limits.goal);
    // A partial roll that is dialled back hands pods back to the old RC, or the floor would stop it halfway.
    if !limits.back && step.crew.size(TARGET) >= limits.goal {
        let room = (limits.base + limits.surge).saturating_sub(step.crew.size(TARGET));
        repair::fill(&mut step.crew, TARGET + 1, limits.keep.min(room));
    }
    let most = step.limits.base + Flight::of(step).count();
    repair::stop_while(
        &mut step.crew,
        |group| group != TARGET,
        |crew| crew.total() > most.max(crew.size(TARGET) + limits.keep),
    );
}
