//! While the [brake](crate::plan::brake) is on, the health in the view cannot be trusted. So a
//! roll neither moves nor fails.

use super::{Halt, Repairs, Rule, RuleWait, Step};
use crate::plan::brake;

pub(super) struct Brake;

impl Rule for Brake {
    fn halt(&self, step: &mut Step<'_>) -> Option<Halt> {
        let fleet = step.pods.context.fleet;
        if !brake::is_on(fleet) {
            return None;
        }
        Some(Halt {
            wait: RuleWait { reason: brake::reason(fleet), repairs: Repairs::Moves },
            can_fail: false,
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::model::ReasonCode;
    use crate::plan::tests::{Bench, NOTHING, floor};

    #[test]
    fn under_the_brake_a_roll_neither_moves_nor_runs_out_of_time() {
        let mut bench = Bench::with_nodes(6);
        let old = bench.running(3);
        bench.lose(&["n4", "n5", "n6"]);
        let roll = bench.roll(old, floor(2));
        assert_eq!(bench.step(), NOTHING);
        assert_eq!(bench.roll_reason(roll).code, ReasonCode::Brake);
        bench.wait(3600);
        bench.pass("n4");
        assert_eq!(bench.step(), ["+n1 v2"]);
    }
}
