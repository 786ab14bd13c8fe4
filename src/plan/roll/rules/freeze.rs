//! A freeze refuses new rolls of its apps and halts the running ones. Rollbacks go on.
//!
//! No step may commit after a freeze's reply, though its planner had not seen the freeze. So
//! whatever finds no freeze carries a guard that none has been written since.

use super::{Halt, Repairs, Rule, RuleWait, Step};
use crate::model::{App, Fleet, Freeze, Guard, Kind, Reason, ReasonCode, Time};
use crate::plan::Refusal;

pub(super) struct Freezes;

impl Rule for Freezes {
    fn halt(&self, step: &mut Step<'_>) -> Option<Halt> {
        if step.limits.is_urgent {
            return None;
        }
        let fleet = step.pods.context.fleet;
        let Some(freeze) = fleet.freeze_on(&step.roll.app, step.pods.context.now.at) else {
            step.guards.push(no_freeze_since(fleet));
            return None;
        };
        if let Some(until) = freeze.spec.until {
            step.pods.alarm.set(until);
        }
        let reason = Reason::new(ReasonCode::Frozen, freeze.explain());
        Some(Halt { wait: RuleWait { reason, repairs: Repairs::MovesAndCounts }, can_fail: true })
    }
}

/// Refuses a new roll of a frozen app. Otherwise, returns the guard for the transaction that starts it.
pub(in crate::plan) fn admit(fleet: &Fleet, app: &App, now: Time) -> Result<Guard, Refusal> {
    match fleet.freeze_on(app, now) {
        Some(freeze) => Err(Refusal::Frozen(freeze.explain())),
        None => Ok(no_freeze_since(fleet)),
    }
}

fn no_freeze_since(fleet: &Fleet) -> Guard {
    Guard::NoneAfter { kind: Freeze::NAME, key_prefix: String::new(), revision: fleet.revision }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{FreezeSpec, Meta, Span};
    use crate::plan::Controller;
    use crate::plan::tests::{Bench, NOTHING, floor};

    fn freeze_for_an_hour(bench: &mut Bench) -> Time {
        let now = bench.context().now.at;
        let until = now + Span::from_secs(3600);
        let spec = FreezeSpec { until: Some(until), ..FreezeSpec::default() };
        bench.create(Freeze { name: "all".parse().unwrap(), spec, meta: Meta::new(now) });
        until
    }

    #[test]
    fn a_freeze_refuses_a_step_that_was_planned_before_it_and_the_roll_wakes_at_its_end() {
        let mut bench = Bench::with_nodes(3);
        let old = bench.running(3);
        let roll = bench.roll(old, floor(2));
        let stale = bench.plan(&Controller::Roll(roll)).txn;
        assert!(bench.database.accepts(&stale));

        let until = freeze_for_an_hour(&mut bench);
        assert!(!bench.database.accepts(&stale));
        assert_eq!(bench.step(), NOTHING);
        assert_eq!(bench.plan(&Controller::Roll(roll)).wake_at, Some(until));
        bench.wait(3600);
        assert_eq!(bench.step(), ["+n1 v2"]);
    }

    #[test]
    fn a_pod_that_fails_under_a_freeze_is_rolled_back() {
        let mut bench = Bench::with_nodes(3);
        let old = bench.running(3);
        bench.roll(old, floor(2));
        bench.step();
        freeze_for_an_hour(&mut bench);
        bench.fail("n1");
        assert_eq!(bench.step(), ["+n1 v1"]);
    }
}
