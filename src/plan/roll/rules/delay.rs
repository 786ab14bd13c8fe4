//! `roll_delay`: the least time between two steps that add pods. A rollback has none.

use super::{Repairs, Rule, RuleWait, Scope, Skip, Step};
use crate::model::{Reason, ReasonCode, Roll, Span};

pub(super) struct Delay;

impl Rule for Delay {
    fn narrow(&self, step: &mut Step<'_>, scope: &mut Scope) {
        if applies(step) && step.pods.started() < scope.goal {
            scope.no_adding = scope.no_adding.take().or_else(|| wait_for_next_step(step));
        }
    }

    fn after_adding(&self, step: &mut Step<'_>) -> Option<RuleWait> {
        if !applies(step) {
            return None;
        }
        step.roll.memo.last_step_at = Some(step.pods.context.now.at);
        wait_for_next_step(step)
    }

    fn skip_in_preview(&self, roll: &Roll) -> Option<Skip> {
        let is_waiting = roll.status.reason.as_ref()?.code == ReasonCode::RollDelay;
        is_waiting.then_some(Skip::Time(roll.rollout.roll_delay))
    }
}

fn applies(step: &Step<'_>) -> bool {
    step.roll.rollout.roll_delay > Span::ZERO && !step.limits.is_urgent
}

fn wait_for_next_step(step: &mut Step<'_>) -> Option<RuleWait> {
    let next_step_at = step.roll.memo.last_step_at? + step.roll.rollout.roll_delay;
    if step.pods.alarm.is_due(next_step_at) {
        return None;
    }
    let message = format!("Waiting out roll_delay: the next step is at {}.", next_step_at.brief());
    Some(RuleWait { reason: Reason::new(ReasonCode::RollDelay, message), repairs: Repairs::Moves })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::tests::{Bench, NOTHING};

    #[test]
    fn a_delay_longer_than_the_deadline_does_not_fail_the_roll() {
        let mut bench = Bench::with_nodes(2);
        let old = bench.running(2);
        bench.roll(old, |request| request.rollout.roll_delay = Span::from_secs(3600));
        assert_eq!(bench.step(), ["+n1 v2"]);
        bench.all_pass();
        assert_eq!(bench.step(), NOTHING);
        bench.wait(3540);
        assert_eq!(bench.step(), ["+n2 v2"]);
    }
}
