//! The second part of a step: add target pods, each by the cheapest way that is open.

use std::collections::VecDeque;

use super::flight::Flight;
use super::limits::Limits;
use super::rules::{self, Scope};
use super::waiting::Wait;
use super::{Step, TARGET, beside, room};
use crate::plan::fit::Obstacle;
use crate::plan::leaving::Leaving;
use crate::plan::placement::FailedNodes;
use crate::plan::pod_set::{PodIndex, PodSet};

/// Adds until the target has the scope's goal or something stops it, and says what did.
pub(super) fn add(step: &mut Step<'_>, scope: &Scope) -> Option<Wait> {
    let size_before = step.pods.started();
    if size_before >= scope.goal {
        return None;
    }
    if let Some(wait) = &scope.no_adding {
        return Some(Wait::Limited(wait.clone()));
    }
    if room::is_too_short_to_finish(step) {
        return Some(Wait::NoWay);
    }
    let stopped_by = if step.starts_beside() { beside::add_pods(step, scope) } else { add_pods(step, scope) };
    // What is over the budget belongs to this same step, so the rules hear of it only at its end.
    if step.pods.started() == size_before || stopped_by == Some(Wait::More) {
        return stopped_by;
    }
    match rules::after_adding(step) {
        Some(wait) if stopped_by.is_some() => Some(Wait::Limited(wait)),
        Some(_) | None => stopped_by,
    }
}

fn add_pods(step: &mut Step<'_>, scope: &Scope) -> Option<Wait> {
    let limits = step.limits;
    let mut in_flight = Flight::of(step).count();
    if in_flight >= limits.max_in_flight && !limits.is_rollback {
        return Some(Wait::Flight);
    }
    let pods = &mut step.pods;
    let mut ways = Ways::new(pods, limits, scope);
    let incoming = pods.incoming().count() as u32;
    while pods.size(TARGET) + incoming < scope.goal {
        if !pods.has_budget() {
            return Some(Wait::More);
        }
        if in_flight < limits.max_in_flight {
            let has_added = ways.add_one(pods) || (in_flight == 0 && ways.add_one_out_of_focus(pods));
            if !has_added {
                return Some(Wait::NoWay);
            }
        } else {
            // A rollback replaces the pods that are down all at once, since they serve nobody.
            let has_added = limits.is_rollback && replace_first(pods, &mut ways.down);
            if !has_added {
                return Some(Wait::Flight);
            }
        }
        in_flight += 1;
    }
    None
}

/// The ways to add a pod. Each method returns whether it added one.
struct Ways<'s> {
    limits: Limits,
    scope: &'s Scope,
    /// The old pods that this step may replace, each list worst first.
    down: VecDeque<PodIndex>,
    healthy: VecDeque<PodIndex>,
    down_out_of_focus: VecDeque<PodIndex>,
}

impl<'s> Ways<'s> {
    fn new(pods: &PodSet<'_>, limits: Limits, scope: &'s Scope) -> Self {
        let mut ways = Self {
            limits,
            scope,
            down: VecDeque::new(),
            healthy: VecDeque::new(),
            down_out_of_focus: VecDeque::new(),
        };
        for index in pods.worst_first(|placed| placed.is_old()) {
            let placed = pods.get(index);
            let is_in_focus = scope.is_in_focus(placed.node);
            if placed.is_down() && (is_in_focus || limits.is_rollback) {
                ways.down.push_back(index);
            } else if placed.is_down() {
                ways.down_out_of_focus.push_back(index);
            } else if is_in_focus {
                ways.healthy.push_back(index);
            }
        }
        if scope.focus.is_some() {
            // The first few will make way for the surge pods that are already there.
            let surge_pods = pods.total().saturating_sub(limits.base) as usize;
            ways.healthy.drain(..surge_pods.min(ways.healthy.len()));
        }
        ways
    }

    fn add_one(&mut self, pods: &mut PodSet<'_>) -> bool {
        // Growth waits for the last focus, or it would all land in the first. A daemon set's new node cannot wait.
        let may_grow = pods.rcs[TARGET].is_daemon() || (self.scope.focus.is_none() && self.is_short(pods));
        (may_grow && pods.place_on_free_node(TARGET))
            || replace_first(pods, &mut self.down)
            || (self.may_surge(pods) && self.surge(pods))
            || replace_first(pods, &mut self.healthy)
    }

    /// For when the focus alone offers no step. None of these ways stops a healthy pod.
    fn add_one_out_of_focus(&mut self, pods: &mut PodSet<'_>) -> bool {
        if self.scope.focus.is_none() {
            return false;
        }
        replace_first(pods, &mut self.down_out_of_focus)
            || ((self.is_short(pods) || self.may_surge(pods)) && pods.place_on_free_node(TARGET))
    }

    fn is_short(&self, pods: &PodSet<'_>) -> bool {
        pods.total() < self.limits.size
    }

    fn may_surge(&self, pods: &PodSet<'_>) -> bool {
        pods.total() + (pods.stopping.len() as u32) < self.limits.base + self.limits.surge
    }

    fn surge(&mut self, pods: &mut PodSet<'_>) -> bool {
        if self.scope.focus.is_none() {
            return pods.place_on_free_node(TARGET);
        }
        // Within a focus, a surge pod must replace one of its pods, and not be growth.
        if self.healthy.is_empty() || self.is_short(pods) {
            return false;
        }
        let free = pods.free_nodes(TARGET).filter(|node| self.scope.is_in_focus(node));
        let Some(node) = free.min_by_key(|node| pods.context.fleet.load(&node.name)) else { return false };
        self.healthy.pop_front();
        pods.place(node, TARGET);
        true
    }
}

/// Replaces the first of `old` that may stop: on its own node if the target fits there, or else on a
/// free one. Those passed over are dropped from the list, since neither nodes nor health grow within a step.
pub(super) fn replace_first(pods: &mut PodSet<'_>, old: &mut VecDeque<PodIndex>) -> bool {
    while let Some(index) = old.pop_front() {
        if !pods.may_stop(index) {
            continue;
        }
        let placed = pods.get(index);
        let own_node = Some(placed.node).filter(|node| node.is_ready());
        let node = match pods.obstacle_to_replacing(placed) {
            obstacle if placed.leaving == Some(Leaving::Evicted) => pods
                .take_free_node(TARGET, FailedNodes::LastResort)
                .or(own_node.filter(|_| obstacle.is_none())),
            None if own_node.is_some() => own_node,
            _ if pods.homes.is_some() => None,
            // A pod on another node cannot stand in for a daemon set's.
            Some(
                Obstacle::AgentTooOld
                | Obstacle::PortTaken { .. }
                | Obstacle::CannotRun(_)
                | Obstacle::NoRoom,
            ) if pods.rcs[TARGET].is_daemon() => None,
            Some(_) | None => pods.take_free_node(TARGET, FailedNodes::LastResort),
        };
        if let Some(node) = node {
            pods.replace(index, node, TARGET);
            return true;
        }
    }
    false
}
