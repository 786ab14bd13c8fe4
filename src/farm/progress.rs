//! Holding back steps that only report progress.
//!
//! Every report from a new pod changes some counts. Writing those each time would rewrite the roll,
//! its RCs and their owner once for every pod, which is far more than the pods themselves cost.

use std::time::Duration;

use crate::model::{Reason, Record, Txn, Write};

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
/// With this much more for each busy controller, a server makes at most 200 such steps a second.
const PAUSE_FOR_EACH: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(super) fn pause(busy_controllers: usize) -> Duration {
    (SHORTEST_PAUSE + PAUSE_FOR_EACH.saturating_mul(busy_controllers as u32)).min(LONGEST_PAUSE)
}

/// Whether a step moves no pod, and leaves everything unsettled for the same cause as before.
pub(super) fn is_all_that(txn: &Txn) -> bool {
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
