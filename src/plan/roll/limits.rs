//! A roll's fields as the numbers that a step works with.

use crate::model::Roll;

#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    /// Whether this is a rollback.
    pub back: bool,
    /// The target's pods at the end.
    pub goal: u32,
    /// The old pods at the end.
    pub keep: u32,
    /// The pods that there may be, before any surge.
    pub base: u32,
    pub floor: u32,
    pub surge: u32,
    pub max_in_flight: u32,
    pub max_failures: u32,
}

impl Limits {
    pub fn of(roll: &Roll, back: bool) -> Self {
        let (rollout, start) = (&roll.rollout, roll.memo.start);
        let (goal, size) =
            if back { (start.old_replicas, start.total()) } else { (roll.replicas, roll.size()) };
        let mut floor = rollout.floor(roll.size());
        if back {
            // Going back must not need more health than there was to begin with.
            floor = floor.min(start.healthy).min(rollout.highest_floor(size));
        }
        Self {
            back,
            goal,
            keep: size - goal,
            base: size.max(roll.memo.base),
            floor,
            surge: rollout.surge(size),
            max_in_flight: rollout.in_flight_limit(size, floor),
            max_failures: rollout.max_failures.rounded_down(size),
        }
    }

    pub fn size(&self) -> u32 {
        self.goal + self.keep
    }
}
