//! Stages: the target grows to a count, and then the roll holds.

use super::flight::Flight;
use super::{Step, TARGET};
use crate::model::{Hold, Now, Phase, Roll, Time};

/// The stage that a roll is at.
pub(super) struct AtStage {
    /// The target's pods at this stage.
    pub goal: u32,
    /// Set once they are placed and the hold has begun: when it ends, if by itself.
    pub holding_until: Option<Option<Time>>,
}

/// Begins and ends holds. `None` once no stage is left.
pub(super) fn enter(step: &mut Step<'_>) -> Option<AtStage> {
    let count = step.roll.rollout.stages.len() as u32;
    // With nothing to replace and nothing replaced, a canary would have nothing to show.
    let replaces_nothing = step.roll.owner.is_some()
        && step.pods.all().all(|(_, placed)| placed.rc_index == TARGET && step.mark_of(placed).is_none());
    if step.limits.is_urgent || replaces_nothing {
        step.roll.memo.stage = step.roll.memo.stage.max(count);
    }
    let at_stage = current(step);
    if at_stage.is_none() {
        step.roll.memo.hold = None;
    }
    if !step.limits.is_rollback {
        step.roll.status.phase = if step.roll.memo.hold.is_some() { Phase::Holding } else { Phase::Running };
        step.roll.status.stage = (count > 0).then_some(step.roll.memo.stage.min(count));
    }
    at_stage
}

fn current(step: &mut Step<'_>) -> Option<AtStage> {
    let now = step.pods.context.now;
    loop {
        let stage = *step.roll.rollout.stages.get(step.roll.memo.stage as usize)?;
        let goal = stage.replicas.rounded_up(step.limits.size).min(step.limits.goal);
        let only_lost_are_left =
            step.pods.counted().all(|(_, placed)| placed.rc_index == TARGET || !placed.node.is_ready());
        let is_placed = step.pods.size(TARGET) >= goal || (only_lost_are_left && step.pods.total() >= goal);
        let is_sound = is_placed && Flight::of(step).count() == 0;
        let memo = &mut step.roll.memo;
        let Some(mut clock) = memo.hold.or(is_sound.then(Default::default)) else {
            return Some(AtStage { goal, holding_until: None });
        };
        clock.set_running(true, now);
        memo.hold = Some(clock);
        let until = match stage.hold {
            Hold::Manual => None,
            Hold::For(span) => clock.time_of(span, now),
        };
        if !(until.is_some_and(|until| step.pods.is_due(until)) && is_sound) {
            return Some(AtStage { goal, holding_until: is_placed.then_some(until) });
        }
        pass(&mut step.roll, now);
    }
}

/// Ends the present hold. The next stage gets a whole deadline.
pub(super) fn pass(roll: &mut Roll, now: Now) {
    roll.memo.stage += 1;
    roll.memo.hold = None;
    roll.memo.progress_at = roll.memo.clock.read(now);
}
