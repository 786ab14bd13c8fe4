//! A daemon set that is `disabled` adds and removes nothing, so its release waits.

use super::{Halt, Repairs, Rule, RuleWait, Step};
use crate::model::{Reason, ReasonCode};
use crate::plan::pod_set::TARGET;

pub(super) struct Disabled;

impl Rule for Disabled {
    fn halt(&self, step: &mut Step<'_>) -> Option<Halt> {
        if !(step.is_daemon() && step.rcs[TARGET].spec.disabled) {
            return None;
        }
        let reason = Reason::new(ReasonCode::Disabled, "Its daemon set is disabled. Enable it to go on.");
        Some(Halt { wait: RuleWait { reason, repairs: Repairs::None }, can_fail: false })
    }
}

#[cfg(test)]
mod tests {
    use crate::model::{DaemonSet, RcSpec, ReasonCode};
    use crate::plan::tests::{Bench, NOTHING, spec};

    #[test]
    fn a_disabled_daemon_sets_release_places_nothing_until_it_is_enabled() {
        let mut bench = Bench::with_nodes(2);
        bench.apply_daemon_set(RcSpec { disabled: true, ..spec("v1") });
        assert_eq!(bench.step(), NOTHING);
        assert_eq!(bench.status::<DaemonSet>().reason.unwrap().code, ReasonCode::Disabled);
        bench.apply_daemon_set(spec("v1"));
        assert_eq!(bench.step(), ["+n1 v1", "+n2 v1"]);
    }
}
