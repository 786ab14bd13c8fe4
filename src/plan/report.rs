//! What an agent's report changes.

use std::sync::Arc;

use super::brake;
use crate::model::{Fleet, Node, NodeStatus, Pod, PodKey, PodReport, Report, Time, Txn};

/// The writes that bring a node and its pods in line with a report. None, if it says nothing new.
pub(crate) fn absorb(fleet: &Fleet, node: &Arc<Node>, report: &Report, now: Time) -> Txn {
    let mut txn = Txn::default();
    if node.is_ready() {
        txn.rely_on(node);
    } else {
        let mut returned = Node { status: NodeStatus::ready(now), ..Node::clone(node) };
        returned.memo.returned_under_brake =
            brake::is_on(fleet).then_some(now).or(node.memo.returned_under_brake);
        returned.status.reason = super::drain::reason(fleet, &returned);
        txn.put(Some(node), returned);
    }

    let mut reported: foldhash::HashMap<_, _> = report.pods.iter().map(|pod| (&pod.app, pod)).collect();
    for before in fleet.pods_on(&node.name) {
        let reality = reported.remove(&before.app);
        let is_same = match (reality, &before.reality) {
            (Some(new), Some(old)) => new.agrees_with(old),
            (new, old) => new.is_none() && old.is_none(),
        };
        if reality.is_none() && has_left(before, report) {
            txn.delete(before);
        } else if !is_same
            || !node.is_ready()
            || (before.memo.unconfirmed && !is_on_trial(fleet, before, now))
        {
            let mut pod = Pod::clone(before);
            pod.observe(reality.map(PodReport::to_reality), now);
            pod.memo.unconfirmed = report.confirms_health && is_on_trial(fleet, &pod, now);
            txn.put(Some(before), pod);
        }
    }
    for unknown in report.pods.iter().filter(|pod| reported.contains_key(&pod.app)) {
        let mut pod = Pod::vacant(PodKey { node: node.name.clone(), app: unknown.app.clone() }, now);
        pod.observe(Some(unknown.to_reality()), now);
        txn.put(None, pod);
    }
    // One row that this release must not rewrite should not silence the whole node.
    fleet.drop_writes_to_damaged_rows(&mut txn);
    txn
}

/// A report from before the agent saw the removal proves nothing: it may have started the pod since.
fn has_left(pod: &Pod, report: &Report) -> bool {
    let is_later = report.revision.is_none_or(|revision| revision.0 >= pod.meta.version.0);
    pod.intent.is_none() && (pod.owner.is_none() || is_later)
}

/// Whether a roll is still timing this pod's health. A node is lost only after a long silence, so
/// time alone would pass a pod whose host died right after its first good report.
fn is_on_trial(fleet: &Fleet, pod: &Pod, now: Time) -> bool {
    let roll = pod.memo.placed_by.and_then(|mark| fleet.rolls.get(&mark.roll));
    roll.zip(pod.healthy_since).is_some_and(|(roll, since)| {
        !roll.status.phase.is_finished() && now - since < roll.rollout.min_healthy_time
    })
}
