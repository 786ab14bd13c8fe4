//! The target's pods that a roll is waiting for.

use super::{Step, TARGET};
use crate::model::Mark;
use crate::plan::crew::{Condition, Member};

/// The pods in flight, as indexes into the crew.
pub(super) struct Flight(pub Vec<usize>);

impl Flight {
    /// Those that this roll placed and that are not available now, also if they once were. Going
    /// forward, the target's earlier pods count too: success must mean that the new version runs.
    pub fn of(step: &Step<'_>) -> Self {
        let is_watched = |member: &Member<'_>| {
            step.mark_of(member).is_some() || (!step.limits.back && member.node.is_ready())
        };
        let in_flight = step.crew.counted().filter(|(_, member)| {
            member.group == TARGET
                && member.condition != Condition::Available
                && is_watched(member)
                && !step.roll.memo.tolerated.contains(&member.node.name)
        });
        Self(in_flight.map(|(index, _)| index).collect())
    }

    pub fn count(&self) -> u32 {
        self.0.len() as u32
    }

    pub fn members<'s, 'a>(&'s self, step: &'s Step<'a>) -> impl Iterator<Item = &'s Member<'a>> {
        self.0.iter().map(|&index| step.crew.member(index))
    }
}

impl Step<'_> {
    /// The pod's mark, if this roll placed it while going in its present direction.
    pub(super) fn mark_of(&self, member: &Member<'_>) -> Option<Mark> {
        member
            .pod
            .memo
            .placed_by
            .filter(|mark| mark.roll == self.roll.id && mark.rollback == self.limits.back)
    }
}
