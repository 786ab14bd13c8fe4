//! Rule 2: add target pods, each by the cheapest way that is open.

use std::collections::VecDeque;

use super::domain::Domain;
use super::flight::Flight;
use super::limits::Limits;
use super::waiting::Wait;
use super::{Step, TARGET};
use crate::model::Span;
use crate::plan::fit::Ask;
use crate::plan::pod_set::{Condition, PodSet};

/// Adds until the target has `goal` pods or something stops it, and says what did.
pub(super) fn add(step: &mut Step<'_>, goal: u32, domain: Option<&Domain>) -> Option<Wait> {
    let limits = step.limits;
    if step.pods.size(TARGET) >= goal {
        return None;
    }
    let delay = if limits.is_urgent { Span::ZERO } else { step.roll.rollout.roll_delay };
    let next_step = step.roll.memo.last_step_at.filter(|_| delay > Span::ZERO).map(|last| last + delay);
    if let Some(time) = next_step.filter(|&time| !step.pods.is_due(time)) {
        return Some(Wait::Delay(time));
    }
    let mut in_flight = Flight::of(step).count();
    if in_flight >= limits.max_in_flight && !limits.is_rollback {
        return Some(Wait::Flight);
    }

    let pods = &mut step.pods;
    let (mut ways, size_before) = (Ways::new(pods, limits, domain), pods.size(TARGET));
    let stopped_by = loop {
        if pods.size(TARGET) >= goal {
            break None;
        }
        if !pods.has_budget() {
            // The rest belongs to this same step, so the delay does not start yet.
            return Some(Wait::More);
        }
        let has_room = in_flight < limits.max_in_flight;
        let added = match has_room {
            true => ways.add_one(pods) || (in_flight == 0 && ways.add_one_outside_domain(pods)),
            // A rollback replaces pods that are down all at once: they serve nobody.
            false => limits.is_rollback && in_place_of(pods, &mut ways.down),
        };
        if !added {
            break Some(if has_room { Wait::NoWay } else { Wait::Flight });
        }
        in_flight += 1;
    };
    if pods.size(TARGET) > size_before && delay > Span::ZERO {
        let now = pods.context.now.at;
        step.roll.memo.last_step_at = Some(now);
        pods.is_due(now + delay);
        return stopped_by.map(|_| Wait::Delay(now + delay));
    }
    stopped_by
}

/// The old pods that this step may replace, worst first.
struct Ways<'d> {
    limits: Limits,
    domain: Option<&'d Domain>,
    down: VecDeque<usize>,
    healthy: VecDeque<usize>,
    down_elsewhere: VecDeque<usize>,
}

impl<'d> Ways<'d> {
    fn new(pods: &PodSet<'_>, limits: Limits, domain: Option<&'d Domain>) -> Self {
        let [mut down, mut healthy, mut down_elsewhere] = [const { VecDeque::new() }; 3];
        for index in pods.worst_first(|placed| placed.rc_index != TARGET) {
            let placed = pods.get(index);
            match (
                placed.condition == Condition::Down,
                domain.is_none_or(|domain| domain.contains(placed.node)),
            ) {
                (true, is_inside) if is_inside || limits.is_rollback => down.push_back(index),
                (true, _) => down_elsewhere.push_back(index),
                (false, true) => healthy.push_back(index),
                (false, false) => {}
            }
        }
        if domain.is_some() {
            // These will make way for the surge pods that are already there.
            healthy.drain(..healthy.len().min(pods.total().saturating_sub(limits.base) as usize));
        }
        Self { limits, domain, down, healthy, down_elsewhere }
    }

    fn add_one(&mut self, pods: &mut PodSet<'_>) -> bool {
        // A daemon set's new node is not a replacement, so no domain holds it back.
        ((pods.rcs[TARGET].is_daemon() || (self.domain.is_none() && self.is_short(pods)))
            && on_free_node(pods))
            || in_place_of(pods, &mut self.down)
            || (self.may_surge(pods) && self.surge(pods))
            || in_place_of(pods, &mut self.healthy)
    }

    /// Only when the domain alone offers no step, and none of these stops a healthy pod.
    fn add_one_outside_domain(&mut self, pods: &mut PodSet<'_>) -> bool {
        self.domain.is_some()
            && (in_place_of(pods, &mut self.down_elsewhere)
                || ((self.is_short(pods) || self.may_surge(pods)) && on_free_node(pods)))
    }

    fn is_short(&self, pods: &PodSet<'_>) -> bool {
        pods.total() < self.limits.size
    }

    fn may_surge(&self, pods: &PodSet<'_>) -> bool {
        pods.total() + (pods.stopping.len() as u32) < self.limits.base + self.limits.surge
    }

    fn surge(&mut self, pods: &mut PodSet<'_>) -> bool {
        let Some(domain) = self.domain else { return on_free_node(pods) };
        // Growth waits for the last domain, or it would all land in the first.
        let is_replacement = !self.healthy.is_empty() && !self.is_short(pods);
        let free = pods.free_nodes(TARGET).filter(|node| is_replacement && domain.contains(node));
        let Some(node) = free.min_by_key(|node| pods.context.fleet.load(&node.name)) else { return false };
        self.healthy.pop_front();
        pods.place(node, TARGET);
        true
    }
}

fn on_free_node(pods: &mut PodSet<'_>) -> bool {
    pods.take_free_node(TARGET, true).map(|node| pods.place(node, TARGET)).is_some()
}

/// Replaces the first of `old` that may go: on its own node if the target fits there, or else on a
/// free one. Those passed over are dropped, since neither nodes nor health grow within a step.
fn in_place_of(pods: &mut PodSet<'_>, old: &mut VecDeque<usize>) -> bool {
    while let Some(index) = old.pop_front() {
        if !pods.may_stop(index) {
            continue;
        }
        let own = Some(pods.get(index).node)
            .filter(|node| node.is_ready() && pods.needs(TARGET).fits(node, Ask::Replace));
        if let Some(node) = own.or_else(|| pods.take_free_node(TARGET, true)) {
            pods.replace(index, node, TARGET);
            return true;
        }
    }
    false
}
