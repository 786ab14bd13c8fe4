//! Keeping one RC's pods at their count, off nodes that no longer suit them, and labelled.
//!
//! An RC does this for itself. A roll does it for the RCs that it has claimed, under its own floor.

use super::leaving::Leaving;
use super::placement::FailedNodes;
use super::pod_set::{PlacedPod, PodSet, RcIndex, indexes};
use crate::model::RcMemo;

/// Adds or removes pods until an RC has `wanted`, as far as nodes and the floor allow.
pub(super) fn resize(pods: &mut PodSet<'_>, rc_index: RcIndex, wanted: u32) {
    shrink_to(pods, rc_index, wanted);
    grow_to(pods, rc_index, wanted);
}

pub(super) fn grow_to(pods: &mut PodSet<'_>, rc_index: RcIndex, wanted: u32) {
    while pods.size(rc_index) < wanted && pods.has_budget() {
        if !pods.place_on_free_node(rc_index) {
            break;
        }
    }
}

pub(super) fn shrink_to(pods: &mut PodSet<'_>, rc_index: RcIndex, wanted: u32) {
    stop_while(pods, |placed| placed.rc_index == rc_index, |pods| pods.size(rc_index) > wanted);
}

/// Stops `chosen` pods, worst first and as the floor allows, while there are `too_many`.
pub(super) fn stop_while(
    pods: &mut PodSet<'_>,
    chosen: impl Fn(&PlacedPod<'_>) -> bool,
    too_many: impl Fn(&PodSet<'_>) -> bool,
) {
    if !too_many(pods) {
        return;
    }
    for index in pods.worst_first(|placed| chosen(placed)) {
        // A replacement stops only after the pod that it replaces. Stopped alone, it would be placed again.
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
    for old in indexes(pods.all().filter(|placed| placed.replaced_by.is_some())) {
        // In a chain of replacements, an earlier turn may have stopped this one's.
        let Some(new) = pods.get(old).replaced_by else { continue };
        let is_due = pods.get(old).is_down() || pods.get(new).is_available();
        if is_due && pods.may_stop(old) && pods.has_budget() {
            pods.stop(old);
        }
    }
}

/// Moves the pods that should be elsewhere and restores labels. Returns the RC's new memo.
pub(super) fn mend(pods: &mut PodSet<'_>, rc_index: RcIndex) -> RcMemo {
    let memo = move_leaving_pods(pods, rc_index);
    restore_labels(pods, rc_index);
    memo
}

/// With no free node, a pod stays.
fn move_leaving_pods(pods: &mut PodSet<'_>, rc_index: RcIndex) -> RcMemo {
    let mut memo = pods.rcs[rc_index].memo.clone();
    memo.failed_on.retain(|node| pods.context.fleet.nodes.contains_key(node));

    for index in
        indexes(pods.counted().filter(|placed| placed.rc_index == rc_index && placed.leaving.is_some()))
    {
        if !pods.has_budget() {
            break;
        }
        let has_failed = pods.get(index).leaving == Some(Leaving::Failed);
        let failed_nodes = if has_failed { FailedNodes::Never } else { FailedNodes::LastResort };
        let Some(node) = pods.take_free_node(rc_index, failed_nodes) else { continue };
        if has_failed {
            memo.failed_on.insert(pods.get(index).node.name.clone());
        }
        if pods.get(index).is_down() {
            pods.replace(index, node, rc_index);
        } else {
            let new = pods.place(node, rc_index);
            pods.hand_over(index, new);
        }
    }
    memo
}

fn restore_labels(pods: &mut PodSet<'_>, rc_index: RcIndex) {
    let labels = &pods.rcs[rc_index].spec.pod_labels;
    let now = pods.context.now.at;
    let mislabelled = pods.all().filter(|placed| {
        placed.rc_index == rc_index
            && (placed.pod.memo.owner_labels != *labels || !placed.pod.labels.includes(labels))
    });
    for index in indexes(mislabelled) {
        if pods.has_budget() {
            pods.edit(index, |pod| pod.relabel(labels, now));
        }
    }
}
