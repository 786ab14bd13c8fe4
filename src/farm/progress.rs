//! Deferring steps that only report progress.
//!
//! Every report from a new pod changes some counts. Writing those each time would rewrite the roll,
//! its RCs and their owner once for every pod, which is far more than the pods themselves cost.

use std::time::Duration;

use crate::model::{Reason, Record, Txn, Write};

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
/// The more controllers are busy, the longer each waits.
const PAUSE_FOR_EACH: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(super) fn pause(busy_controllers: usize) -> Duration {
    (SHORTEST_PAUSE + PAUSE_FOR_EACH.saturating_mul(busy_controllers as u32)).min(LONGEST_PAUSE)
}

/// Whether a step moves no pod, and leaves everything unsettled for the same cause as before.
pub(super) fn only_reports_progress(txn: &Txn) -> bool {
    txn.writes.iter().all(is_progress)
}

fn is_progress(write: &Write) -> bool {
    let is_same_cause = |before: &Option<Reason>, after: &Option<Reason>| {
        before.as_ref().zip(after.as_ref()).is_some_and(|(before, after)| before.code == after.code)
    };
    let Some(before) = write.before.as_ref().filter(|_| !write.delete) else { return false };
    match (before, &write.after) {
        (Record::Rc(before), Record::Rc(after)) => {
            before.status.has_observed(after.meta.version)
                && is_same_cause(&before.status.reason, &after.status.reason)
        }
        (Record::Roll(before), Record::Roll(after)) => {
            before.status.phase == after.status.phase
                && is_same_cause(&before.status.reason, &after.status.reason)
        }
        (Record::Deployment(before), Record::Deployment(after)) => {
            before.status.observed_version == after.status.observed_version
                && is_same_cause(&before.status.reason, &after.status.reason)
        }
        (Record::DaemonSet(before), Record::DaemonSet(after)) => {
            before.status.observed_version == after.status.observed_version
                && is_same_cause(&before.status.reason, &after.status.reason)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Counts, Rc, ReasonCode};
    use crate::plan::tests::Bench;

    #[test]
    fn new_counts_can_wait_but_a_new_cause_an_answer_to_a_change_and_a_move_cannot() {
        let mut bench = Bench::with_nodes(2);
        let id = bench.running(3);
        let short = &bench.fleet().rcs[&id];
        let pod = bench.fleet().pods_of(id).next().unwrap();
        let step = |before: &Rc, change: fn(&mut Rc)| {
            let mut after = before.clone();
            let mut txn = Txn::default();
            change(&mut after);
            txn.put(Some(&before.clone().into()), after);
            txn
        };
        let mut counting = step(short, |rc| rc.status.counts = Counts::default());
        assert!(only_reports_progress(&counting));
        assert!(!only_reports_progress(&step(short, |rc| rc.status.reason = None)));
        assert!(!only_reports_progress(
            &step(short, |rc| rc.status.reason = Some(Reason::new(ReasonCode::Brake, "")))
        ));

        let mut unseen = Rc::clone(short);
        unseen.status.observed_version -= 1;
        assert!(!only_reports_progress(&step(&unseen, |rc| rc.status.observed_version += 1)));
        counting.delete(pod);
        assert!(!only_reports_progress(&counting));
    }
}
