//! The target's pods that a roll is waiting for.

use super::Step;
use crate::model::PlacedBy;
use crate::plan::pod_set::{PlacedPod, PodIndex, indexes};

pub(super) struct Flight(Vec<PodIndex>);

impl Flight {
    /// Those that this roll placed and that are not available now, also if they once were. Going
    /// forward, the target's earlier pods count too: success must mean that the new version runs.
    pub fn of(step: &Step<'_>) -> Self {
        let is_watched = |placed: &PlacedPod<'_>| {
            step.mark_of(placed).is_some() || (!step.limits.is_rollback && placed.node.is_ready())
        };
        Self(indexes(step.pods.counted().chain(step.pods.incoming()).filter(|placed| {
            !placed.is_old()
                && !placed.is_available()
                && is_watched(placed)
                && !step.roll.memo.tolerated.contains(&placed.node.name)
        })))
    }

    pub fn count(&self) -> u32 {
        self.0.len() as u32
    }

    pub fn pods<'s, 'a>(&'s self, step: &'s Step<'a>) -> impl Iterator<Item = &'s PlacedPod<'a>> {
        self.0.iter().map(|&index| step.pods.get(index))
    }
}

impl Step<'_> {
    /// The pod's mark, if this roll placed it while going in its present direction.
    pub(super) fn mark_of(&self, placed: &PlacedPod<'_>) -> Option<PlacedBy> {
        let mark = placed.pod.memo.placed_by?;
        (mark.roll == self.roll.id && mark.rollback == self.limits.is_rollback).then_some(mark)
    }
}
