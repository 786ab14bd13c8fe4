//! Rule 1: give up the pods that are too many, as when a surge pod has become available.

use super::domain::Domain;
use super::flight::Flight;
use super::{Step, TARGET};
use crate::plan::repair;

pub(super) fn shed(step: &mut Step<'_>, domain: Option<&Domain>) {
    let limits = step.limits;
    repair::trim(&mut step.crew, TARGET, limits.goal);
    // A partial roll that is dialled back hands pods back to the old RC, or the floor would stop it halfway.
    if !limits.back && limits.keep > 0 && step.crew.size(TARGET) >= limits.goal {
        let room = (limits.base + limits.surge).saturating_sub(step.crew.size(TARGET));
        repair::fill(&mut step.crew, TARGET + 1, limits.keep.min(room));
    }
    let most = step.limits.base + Flight::of(step).count();
    repair::stop_while(
        &mut step.crew,
        |member| {
            member.group != TARGET
                && (!member.pod.healthy || domain.is_none_or(|domain| domain.contains(member.node)))
        },
        |crew| crew.total() > most.max(crew.size(TARGET) + limits.keep),
    );
}
