//! A report of changes has the effect of the whole one that it stands for.

use std::sync::Arc;

use crate::model::{Fleet, Node, Pod, PodReport, Report, Stored, Time, Txn};
use crate::plan::report::{absorb_changes, left_out};

/// `whole` is what `report` writes.
pub fn assert_changes_would_do(fleet: &Fleet, node: &Arc<Node>, report: &Report, whole: &Txn, now: Time) {
    let mut stored = Report::default();
    for pod in fleet.pods_on(&node.name) {
        let mut versions = pod.realities().map(|reality| PodReport::repeating(&pod.app, reality));
        stored.pods.extend(versions.next());
        stored.beside.extend(versions.next());
    }
    assert_eq!(fleet.fingerprint(&node.name), stored.fingerprint(), "the index of {} is wrong", node.name);

    let changes = report.changes_since(&stored);
    assert_eq!(left_out(fleet, &node.name, &changes) + changes.fingerprint(), report.fingerprint());
    let effect = |txn: &Txn| {
        let writes = txn.writes.iter();
        Vec::from_iter(writes.map(|write| (Pod::from_record(&write.after).cloned(), write.delete)))
    };
    assert_eq!(effect(&absorb_changes(fleet, node, &changes, now)), effect(whole), "of {changes:?}");
}
