//! A roll that an operator or a failure has paused takes no step until it is resumed.

use super::{Halt, Repairs, Rule, RuleWait, Step};
use crate::model::{Phase, Reason, ReasonCode, Roll};
use crate::plan::explain;

pub(super) struct Pause;

impl Rule for Pause {
    fn halt(&self, step: &mut Step<'_>) -> Option<Halt> {
        if step.roll.status.phase != Phase::Paused {
            return None;
        }
        let wait = RuleWait { reason: reason(&step.roll), repairs: Repairs::MovesAndCounts };
        Some(Halt { wait, can_fail: false })
    }
}

/// A roll that paused on a failure keeps that failure's code.
pub(in crate::plan::roll) fn reason(roll: &Roll) -> Reason {
    let message = "It is paused: resume it, roll it back or cancel it.";
    match &roll.status.failure {
        // Resuming would not help, and the failure says what does.
        Some(failure) if failure.code == ReasonCode::HookLost => failure.clone(),
        Some(failure) => explain::append(failure.clone(), message),
        None => Reason::new(ReasonCode::Paused, message),
    }
}

#[cfg(test)]
mod tests {
    use crate::model::{Node, RollAction, Scheduling};
    use crate::plan::tests::{Bench, floor, name};

    #[test]
    fn a_paused_roll_still_drains_with_the_replacement_first() {
        let mut bench = Bench::with_nodes(3);
        let old = bench.running(2);
        let roll = bench.roll(old, floor(1));
        bench.act(roll, RollAction::Pause);
        bench.edit::<Node>(&name("n2"), |node| node.spec.scheduling = Scheduling::Draining);
        assert_eq!(bench.step(), ["+n3 v1"]);
        bench.all_pass();
        assert_eq!(bench.step(), ["-n2"]);
    }
}
