//! Rule 2: add target pods, each by the cheapest way that is open.

use std::collections::VecDeque;

use super::flight::Flight;
use super::waiting::Wait;
use super::{Step, TARGET};
use crate::model::Span;
use crate::plan::crew::{Condition, Crew};

/// Adds until something stops it, and says what did. `None` when the target has its count.
pub(super) fn add(step: &mut Step<'_>) -> Option<Wait> {
    let limits = step.limits;
    if step.crew.size(TARGET) >= limits.goal {
        return None;
    }
    let delay = step.roll.rollout.roll_delay;
    let next_step = step.roll.memo.last_step_at.filter(|_| !limits.back).map(|last| last + delay);
    if let Some(time) = next_step.filter(|&time| !step.crew.has_come(time)) {
        return Some(Wait::Delay(time));
    }
    let mut in_flight = Flight::of(step).count();
    if in_flight >= limits.max_in_flight && !limits.back {
        return Some(Wait::Flight);
    }

    let old = step.crew.worst_first(|member| member.group != TARGET);
    let (mut down, mut healthy): (VecDeque<_>, VecDeque<_>) =
        old.into_iter().partition(|&index| step.crew.member(index).condition == Condition::Down);
    let crew = &mut step.crew;
    let size_before = crew.size(TARGET);
    let stopped_by = loop {
        if crew.size(TARGET) >= limits.goal {
            break None;
        }
        if !crew.has_budget() {
            // The rest belongs to this same step, so the delay does not start yet.
            return Some(Wait::Flight);
        }
        let has_room = in_flight < limits.max_in_flight;
        let occupied = crew.total() + crew.stopping.len() as u32;
        let added = (has_room && crew.total() < limits.size() && on_free_node(crew))
            // A rollback replaces pods that are down all at once: they serve nobody.
            || ((has_room || limits.back) && in_place_of(crew, &mut down))
            || (has_room && occupied < limits.base + limits.surge && on_free_node(crew))
            || (has_room && in_place_of(crew, &mut healthy));
        if !added {
            break Some(if has_room { Wait::NoWay } else { Wait::Flight });
        }
        in_flight += 1;
    };
    if crew.size(TARGET) > size_before && delay > Span::ZERO && !limits.back {
        let now = crew.context.now.at;
        step.roll.memo.last_step_at = Some(now);
        crew.has_come(now + delay);
        return stopped_by.map(|_| Wait::Delay(now + delay));
    }
    stopped_by
}

fn on_free_node(crew: &mut Crew<'_>) -> bool {
    crew.take_free_node(TARGET, true).map(|node| crew.place(node, TARGET)).is_some()
}

/// Replaces the first of `old` that may go: on its own node if the target fits there, or else on a
/// free one. Those passed over are dropped, since neither nodes nor health grow within a step.
fn in_place_of(crew: &mut Crew<'_>, old: &mut VecDeque<usize>) -> bool {
    while let Some(index) = old.pop_front() {
        if !crew.may_go(index) {
            continue;
        }
        let own = Some(crew.member(index).node).filter(|node| node.is_ready() && crew.fits(node, TARGET));
        if let Some(node) = own.or_else(|| crew.take_free_node(TARGET, true)) {
            crew.replace(index, node, TARGET);
            return true;
        }
    }
    false
}
