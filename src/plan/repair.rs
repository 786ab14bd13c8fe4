//! Keeping one RC's pods at their count, off nodes that no longer suit them, and labelled.
//!
//! An RC does this for itself. A roll does it for the RCs that it has claimed, under its own floor.

use std::sync::Arc;

use super::leaving::Leaving;
use super::placement::FailedNodes;
use super::pod_set::{PlacedPod, PodIndex, PodSet, RcIndex, indexes};
use crate::model::{Node, RcMemo};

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
        let proven_at = pods.proven_at(new);
        let is_due = match pods.get(old).leaving {
            // It could as well have stayed, and may have data, so its replacement must prove itself as in a release.
            Some(Leaving::Evicted) => proven_at.is_some_and(|time| pods.alarm.is_due(time)),
            _ => pods.get(old).is_down() || pods.get(new).is_available(),
        };
        // A drain that goes down to the floor waits as an eviction does, and its step has no alarm of its own.
        let waits_for_drain = pods.get(old).node.spec.drain.down_to_floor && !pods.may_stop(old);
        if let Some(time) = proven_at.filter(|time| waits_for_drain && *time > pods.context.now.at) {
            pods.alarm.set(time);
        }
        if is_due && pods.may_stop(old) && pods.has_budget() {
            pods.stop(old);
        }
    }
}

/// Moves the pods that should be elsewhere and restores labels. Returns the RC's new memo.
pub(super) fn mend(pods: &mut PodSet<'_>, rc_index: RcIndex) -> RcMemo {
    let mut memo = pods.rcs[rc_index].memo.clone();
    memo.failed_on.retain(|node| pods.context.fleet.nodes.contains_key(node));
    call_off_failed_evictions(pods, rc_index, &mut memo);
    move_leaving_pods(pods, rc_index, &mut memo);
    forget_moves_that_were_called_off(pods, rc_index);
    stop_stray_versions(pods, rc_index);
    restore_labels(pods, rc_index);
    give_back_room(pods, rc_index);
    memo
}

/// With no free node, a pod stays.
fn move_leaving_pods(pods: &mut PodSet<'_>, rc_index: RcIndex, memo: &mut RcMemo) {
    for index in
        indexes(pods.counted().filter(|placed| placed.rc_index == rc_index && placed.leaving.is_some()))
    {
        if !pods.has_budget() {
            break;
        }
        let has_failed = pods.get(index).leaving == Some(Leaving::Failed);
        let failed_nodes = if has_failed { FailedNodes::Never } else { FailedNodes::LastResort };
        let node = chosen_node(pods, index).or_else(|| pods.take_free_node(rc_index, failed_nodes));
        // An eviction shows where its pod goes, and is over if that is nowhere.
        let moving_to = node.map(|node| node.name.clone());
        if pods.get(index).leaving == Some(Leaving::Evicted)
            && pods.get(index).pod.status.moving_to != moving_to
        {
            pods.edit(index, |pod| pod.status.moving_to = moving_to);
        }
        let Some(node) = node else { continue };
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
}

/// Otherwise a replacement that came up much later would take over with nobody watching.
fn call_off_failed_evictions(pods: &mut PodSet<'_>, rc_index: RcIndex, memo: &mut RcMemo) {
    let is_evicted = |placed: &&PlacedPod<'_>| {
        placed.rc_index == rc_index && placed.leaving == Some(Leaving::Evicted) && !placed.is_down()
    };
    for old in indexes(pods.all().filter(is_evicted)) {
        let has_failed =
            |new: &PodIndex| pods.get(*new).is_down() && pods.get(*new).pod.memo.failed_since.is_some();
        if let Some(new) = pods.get(old).replaced_by.filter(has_failed) {
            memo.failed_on.insert(pods.get(new).node.name.clone());
            pods.call_off_eviction(old, new);
        }
    }
}

/// If both pods have stayed, a later drain of the old one must not take the other for its replacement.
fn forget_moves_that_were_called_off(pods: &mut PodSet<'_>, rc_index: RcIndex) {
    let has_stale_link = |placed: &&PlacedPod<'_>| {
        let link = placed
            .pod
            .memo
            .replaces
            .as_deref()
            .filter(|_| placed.rc_index == rc_index && placed.replaces.is_none());
        link.is_some_and(|(node, serial)| {
            pods.slot(node).and_then(|old| old.intent.as_ref()).is_some_and(|intent| intent.serial == *serial)
        })
    };
    for index in indexes(pods.all().filter(has_stale_link)) {
        if pods.has_budget() {
            pods.edit(index, |pod| pod.memo.replaces = None);
        }
    }
}

/// Only a roll has a use for a second version. One that should be elsewhere serves nobody, so it just stops.
fn stop_stray_versions(pods: &mut PodSet<'_>, rc_index: RcIndex) {
    let has_no_roll = pods.rcs[rc_index].status.roll.is_none();
    let is_stray =
        |placed: &&PlacedPod<'_>| placed.rc_index == rc_index && (has_no_roll || placed.is_on_wrong_node());
    pods.stop_beside_within_budget(indexes(pods.beside().filter(is_stray)));
}

/// The node that an eviction or a rebalance has chosen for a pod, if that is still free.
fn chosen_node<'a>(pods: &PodSet<'a>, index: PodIndex) -> Option<&'a Arc<Node>> {
    let placed = pods.get(index);
    let node = pods.context.fleet.node(placed.pod.status.moving_to.as_ref()?)?;
    pods.obstacle_to_adding(node, placed.rc_index).is_none().then_some(node)
}

/// A pod keeps the room of the version before it until that has surely exited, and no rollback needs it.
fn give_back_room(pods: &mut PodSet<'_>, rc_index: RcIndex) {
    let rc = pods.rcs[rc_index];
    if rc.status.roll.is_some() {
        return;
    }
    let has_too_much = |placed: &&PlacedPod<'_>| {
        placed.rc_index == rc_index
            && placed.pod.requests != rc.spec.requests
            && placed.pod.healthy
            && placed.pod.beside.is_none()
    };
    for index in indexes(pods.all().filter(has_too_much)) {
        if pods.has_budget() {
            pods.edit(index, |pod| pod.requests = rc.spec.requests);
        }
    }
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
