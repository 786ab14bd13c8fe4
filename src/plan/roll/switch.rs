//! Letting the target's second versions serve: under `overlap` each as it is ready, and under `blue_green` all at once.
//!
//! Going back is always the first way. After a blue/green switch every old version is ready, so that too is one step.

use std::collections::HashMap;

use super::flight::Flight;
use super::rules::Scope;
use super::{Step, TARGET, beside};
use crate::model::NodeName;
use crate::plan::pod_set::{PodIndex, PodSet, indexes};

pub(super) enum Switched {
    None,
    Some,
    /// Too many of the new versions have failed, within `max_failures`.
    NotUnderFloor,
}

pub(super) fn switch(step: &mut Step<'_>, scope: &Scope) -> Switched {
    if !scope.may_switch || step.pods.incoming().next().is_none() {
        Switched::None
    } else if step.switches_at_once() {
        all_at_once(step)
    } else {
        each_that_is_ready(step)
    }
}

fn old_by_node<'a>(pods: &PodSet<'a>) -> HashMap<&'a NodeName, PodIndex> {
    pods.all().filter(|placed| placed.is_old()).map(|placed| (&placed.node.name, placed.index)).collect()
}

/// It has no budget, since half a switch would have both versions serve.
fn all_at_once(step: &mut Step<'_>) -> Switched {
    if Flight::of(step).count() > 0 || !step.has_started(step.limits.goal) {
        return Switched::None;
    }
    let pods = &mut step.pods;
    let new = pods.all().chain(pods.incoming()).filter(|placed| !placed.is_old());
    if (new.filter(|placed| placed.is_available()).count() as u32) < pods.floor.max(1) {
        return Switched::NotUnderFloor;
    }
    let mut old = old_by_node(pods);
    for incoming in indexes(pods.incoming()) {
        pods.switch(incoming, old.remove(&pods.get(incoming).node.name));
    }
    // Those on lost nodes that make up the count are taken over at the finish.
    let on_lost_nodes = pods.all().filter(|placed| placed.is_old() && !placed.node.is_ready());
    for index in indexes(on_lost_nodes.skip(step.limits.goal.saturating_sub(pods.size(TARGET)) as usize)) {
        pods.stop(index);
    }
    for index in indexes(pods.all().filter(|placed| placed.is_old() && placed.node.is_ready())) {
        let has_two = pods.slot(&pods.get(index).node.name).is_some_and(|row| row.beside.is_some());
        if has_two { pods.stop(index) } else { pods.set_aside(index) }
    }
    Switched::Some
}

fn each_that_is_ready(step: &mut Step<'_>) -> Switched {
    let old = old_by_node(&step.pods);
    let is_proven = step.pods.counted().any(|placed| !placed.is_old() && placed.is_available());
    let mut to_give_up = beside::without_successor(&step.pods).into_iter();
    let mut outcome = Switched::None;
    for incoming in indexes(step.pods.incoming()) {
        let (pods, placed) = (&step.pods, step.pods.get(incoming));
        let outgoing = old.get(&placed.node.name).copied();
        let is_tolerated = step.roll.memo.tolerated.contains(&placed.node.name);
        let is_due = match outgoing {
            _ if placed.is_available() => true,
            // Where nothing serves, a version that passes its check is better at once.
            Some(outgoing) if pods.get(outgoing).is_down() => !placed.is_down() || is_tolerated,
            // Such a failure costs a pod, as it would in place.
            Some(outgoing) => is_tolerated && is_proven && pods.may_stop(outgoing),
            None => is_tolerated && is_proven,
        };
        if !is_due || !(pods.has_budget() || step.limits.is_urgent) {
            continue;
        }
        let pods = &mut step.pods;
        pods.switch(incoming, outgoing);
        outcome = Switched::Some;
        // One that was started on a spare node takes the place of a pod that could have none beside it.
        if outgoing.is_none()
            && pods.total() > step.limits.base.max(pods.size(TARGET) + step.limits.keep)
            && let Some(index) = to_give_up.next()
            && (pods.may_stop(index) || pods.get(incoming).is_available())
        {
            pods.stop(index);
        }
    }
    for index in indexes(step.pods.beside().filter(|placed| placed.is_old())) {
        step.pods.stop_beside(index);
    }
    outcome
}
