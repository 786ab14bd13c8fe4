//! Keeping one RC's pods at their count, off nodes that no longer suit them, and labelled.
//!
//! An RC does this for itself. A roll does it for the RCs that it holds, under its own floor.

use super::pod_set::{Condition, Leaving, PlacedPod, PodSet, RcIndex};
use crate::model::{Rc, RcMemo};

/// Adds or removes pods until `rc_index` has `wanted`, as far as nodes and the floor allow.
pub(super) fn resize(pods: &mut PodSet<'_>, rc_index: RcIndex, wanted: u32) {
    trim(pods, rc_index, wanted);
    fill(pods, rc_index, wanted);
}

pub(super) fn fill(pods: &mut PodSet<'_>, rc_index: RcIndex, wanted: u32) {
    while pods.size(rc_index) < wanted && pods.has_budget() {
        let Some(node) = pods.take_free_node(rc_index, true) else { break };
        pods.place(node, rc_index);
    }
}

pub(super) fn trim(pods: &mut PodSet<'_>, rc_index: RcIndex, wanted: u32) {
    stop_while(pods, |placed| placed.rc_index == rc_index, |pods| pods.size(rc_index) > wanted);
}

/// Stops chosen pods, worst first and as they may go, while there are `too_many`.
pub(super) fn stop_while(
    pods: &mut PodSet<'_>,
    chosen: impl Fn(&PlacedPod<'_>) -> bool,
    too_many: impl Fn(&PodSet<'_>) -> bool,
) {
    if !too_many(pods) {
        return;
    }
    for index in pods.worst_first(|placed| chosen(placed)) {
        // A replacement goes only after the pod that it stands in for. Alone, it would just be placed again.
        for index in pods.get(index).replaces.into_iter().chain([index]) {
            if !(too_many(pods) && pods.has_budget() && pods.may_stop(index)) {
                break;
            }
            pods.stop(index);
        }
    }
}

/// Stops the pods whose replacements are ready to take over.
pub(super) fn retire_replaced(pods: &mut PodSet<'_>) {
    let replaced: Vec<_> =
        pods.all().filter_map(|(index, placed)| Some((index, placed.replaced_by?))).collect();
    for (old, new) in replaced {
        let is_due =
            pods.get(old).condition == Condition::Down || pods.get(new).condition == Condition::Available;
        if is_due && pods.get(old).replaced_by.is_some() && pods.may_stop(old) && pods.has_budget() {
            pods.stop(old);
        }
    }
}

/// Moves the pods that should be elsewhere, and restores labels. With no free node a pod stays.
pub(super) fn mend(pods: &mut PodSet<'_>, rc_index: RcIndex) -> RcMemo {
    let rc: &Rc = pods.rcs[rc_index];
    let mut memo = rc.memo.clone();
    memo.failed_on.retain(|node| pods.context.fleet.nodes.contains_key(node));

    let leaving =
        pods.counted().filter(|(_, placed)| placed.rc_index == rc_index && placed.leaving.is_some());
    for index in leaving.map(|(index, _)| index).collect::<Vec<_>>() {
        let placed = pods.get(index);
        let (from, condition, has_failed) =
            (placed.node, placed.condition, placed.leaving == Some(Leaving::Failed));
        let Some(node) = pods.has_budget().then(|| pods.take_free_node(rc_index, !has_failed)).flatten()
        else {
            continue;
        };
        if has_failed {
            memo.failed_on.insert(from.name.clone());
        }
        if condition == Condition::Down {
            pods.replace(index, node, rc_index);
        } else {
            let new = pods.place(node, rc_index);
            pods.hand_over(index, new);
        }
    }

    let (labels, now) = (&rc.spec.pod_labels, pods.context.now.at);
    let mislabelled = pods.all().filter(|(_, placed)| {
        placed.rc_index == rc_index
            && (placed.pod.memo.owner_labels != *labels || !placed.pod.labels.includes(labels))
    });
    for index in mislabelled.map(|(index, _)| index).collect::<Vec<_>>() {
        if pods.has_budget() {
            pods.edit(index, |pod| pod.relabel(labels, now));
        }
    }
    memo
}
