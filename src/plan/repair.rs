//! Keeping one RC's pods at their count, off nodes that no longer suit them, and labelled.
//!
//! An RC does this for itself. A roll does it for the RCs that it holds, under its own floor.

use super::crew::{Condition, Crew, Group, Leaving, Member};
use crate::model::{Rc, RcMemo};

/// Adds or removes pods until `group` has `wanted`, as far as nodes and the floor allow.
pub(super) fn resize(crew: &mut Crew<'_>, group: Group, wanted: u32) {
    trim(crew, group, wanted);
    fill(crew, group, wanted);
}

pub(super) fn fill(crew: &mut Crew<'_>, group: Group, wanted: u32) {
    while crew.size(group) < wanted && crew.has_budget() {
        let Some(node) = crew.take_free_node(group, true) else { break };
        crew.place(node, group);
    }
}

pub(super) fn trim(crew: &mut Crew<'_>, group: Group, wanted: u32) {
    stop_while(crew, |member| member.group == group, |crew| crew.size(group) > wanted);
}

/// Stops chosen pods, worst first and as they may go, while there are `too_many`.
pub(super) fn stop_while(
    crew: &mut Crew<'_>,
    chosen: impl Fn(&Member<'_>) -> bool,
    too_many: impl Fn(&Crew<'_>) -> bool,
) {
    if !too_many(crew) {
        return;
    }
    for index in crew.worst_first(|member| chosen(member)) {
        // A replacement goes only after the pod that it stands in for. Alone, it would just be placed again.
        for index in crew.member(index).replaces.into_iter().chain([index]) {
            if !(too_many(crew) && crew.has_budget() && crew.may_go(index)) {
                break;
            }
            crew.stop(index);
        }
    }
}

/// Stops the pods whose replacements are ready to take over.
pub(super) fn retire_replaced(crew: &mut Crew<'_>) {
    let replaced: Vec<_> =
        crew.living().filter_map(|(index, member)| Some((index, member.replaced_by?))).collect();
    for (old, new) in replaced {
        let is_due = crew.member(old).condition == Condition::Down
            || crew.member(new).condition == Condition::Available;
        if is_due && crew.member(old).replaced_by.is_some() && crew.may_go(old) && crew.has_budget() {
            crew.stop(old);
        }
    }
}

/// Moves the pods that should be elsewhere, and restores labels. With no free node a pod stays.
pub(super) fn mend(crew: &mut Crew<'_>, group: Group) -> RcMemo {
    let rc: &Rc = crew.rcs[group];
    let mut memo = rc.memo.clone();
    memo.failed_on.retain(|node| crew.context.fleet.nodes.contains_key(node));

    let leaving = crew.counted().filter(|(_, member)| member.group == group && member.leaving.is_some());
    for index in leaving.map(|(index, _)| index).collect::<Vec<_>>() {
        let member = crew.member(index);
        let (from, condition, has_failed) =
            (member.node, member.condition, member.leaving == Some(Leaving::Failed));
        let Some(node) = crew.has_budget().then(|| crew.take_free_node(group, !has_failed)).flatten() else {
            continue;
        };
        if has_failed {
            memo.failed_on.insert(from.name.clone());
        }
        if condition == Condition::Down {
            crew.replace(index, node, group);
        } else {
            let new = crew.place(node, group);
            crew.hand_over(index, new);
        }
    }

    let (labels, now) = (&rc.spec.pod_labels, crew.context.now.at);
    let mislabelled = crew.living().filter(|(_, member)| {
        member.group == group
            && (member.pod.memo.owner_labels != *labels || !member.pod.labels.includes(labels))
    });
    for index in mislabelled.map(|(index, _)| index).collect::<Vec<_>>() {
        if crew.has_budget() {
            crew.edit(index, |pod| pod.relabel(labels, now));
        }
    }
    memo
}
