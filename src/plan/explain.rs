//! Sentences that name a blocker and the way out.
//!
//! They give times as instants, never as "for 3m": a reason that aged would have to be written
//! again and again, and a stuck fleet would never be quiet.

use std::collections::BTreeMap;

use super::fit::Obstacle;
use super::pod_set::{Condition, PlacedPod, PodSet, RcIndex};
use crate::model::{NodeName, Reason, ReasonCode};

/// More clauses than this, one for each RC in the way, would no longer be a sentence.
const MOST_CLAUSES: usize = 8;

/// Why no node is free, such as "40 do not match, 1 is cordoned".
pub(super) fn census(pods: &PodSet<'_>, rc_index: RcIndex) -> String {
    let mut counts: BTreeMap<Option<Obstacle>, usize> = BTreeMap::new();
    for node in pods.context.fleet.nodes.values() {
        let has_failed = pods.rcs[rc_index].memo.failed_on.contains(&node.name);
        *counts
            .entry(pods.obstacle_to_adding(node, rc_index).or(has_failed.then_some(Obstacle::FailedThere)))
            .or_default() += 1;
    }
    let clauses = counts
        .into_iter()
        .take(MOST_CLAUSES)
        .map(|(obstacle, count)| clause(pods, rc_index, obstacle, count));
    match clauses.collect::<Vec<_>>() {
        clauses if clauses.is_empty() => "there are no nodes".to_owned(),
        clauses => clauses.join(", "),
    }
}

/// What keeps `count` nodes out. With no obstacle, they are free.
pub(super) fn clause(
    pods: &PodSet<'_>,
    rc_index: RcIndex,
    obstacle: Option<Obstacle>,
    count: usize,
) -> String {
    let (app, selector) = (pods.app, &pods.rcs[rc_index].spec.node_selector);
    let verb = |one: &'static str, many: &'static str| if count == 1 { one } else { many };
    match obstacle {
        Some(Obstacle::Unmatched) => format!("{count} {} not match {selector}", verb("does", "do")),
        Some(Obstacle::Own) => format!("{count} already {} {app}", verb("runs", "run")),
        Some(Obstacle::Lost) => format!("{count} {} lost", verb("is", "are")),
        Some(Obstacle::Draining) => format!("{count} {} draining", verb("is", "are")),
        Some(Obstacle::Cordoned) => format!("{count} {} cordoned", verb("is", "are")),
        Some(Obstacle::TakenBy(owner)) => format!("{count} {} {app} for {owner}", verb("holds", "hold")),
        Some(Obstacle::Unreadable) => format!("{count} cannot be read"),
        Some(Obstacle::FailedThere) => format!("{count} {} seen it fail", verb("has", "have")),
        None => format!("{count} {} free", verb("is", "are")),
    }
}

pub(super) fn more_to_move() -> Reason {
    Reason::new(ReasonCode::Pending, "Its pods are being moved, a batch at a time.")
}

/// The pod most in need of attention, and how many others there are.
pub(super) fn worst<'m, 'a>(
    members: impl Iterator<Item = &'m PlacedPod<'a>>,
) -> Option<(&'m PlacedPod<'a>, usize)> {
    let members: Vec<_> = members.collect();
    let urgency = |placed: &PlacedPod<'_>| match code(placed) {
        ReasonCode::PodFailed => 0,
        ReasonCode::NodeLost => 1,
        ReasonCode::PodUnhealthy => 2,
        _ if placed.condition == Condition::Down => 3,
        _ => 4,
    };
    members.iter().min_by_key(|placed| urgency(placed)).map(|&placed| (placed, members.len() - 1))
}

fn code(placed: &PlacedPod<'_>) -> ReasonCode {
    match &placed.pod.status.reason {
        _ if !placed.node.is_ready() => ReasonCode::NodeLost,
        Some(reason) => reason.code,
        None => ReasonCode::PodStarting,
    }
}

/// What keeps a pod from being available, as a clause.
pub(super) fn trouble(placed: &PlacedPod<'_>) -> String {
    match &placed.pod.status.reason {
        _ if !placed.node.is_ready() => {
            format!("the node has been lost since {}", placed.node.status.since.brief())
        }
        Some(reason) => reason.message.clone(),
        None if placed.pod.memo.unconfirmed => {
            "it is healthy, but has not yet been reported so after min_healthy_time".to_owned()
        }
        None => "it is healthy, but not yet for min_healthy_time".to_owned(),
    }
}

/// "Waiting on web-7 and 2 more: the check answered 500", for the caller to end.
pub(super) fn waiting_on(placed: &PlacedPod<'_>, others: usize) -> Reason {
    Reason::new(
        code(placed),
        format!("Waiting on {}{}: {}.", placed.node.name, and_more(others), trouble(placed)),
    )
}

pub(super) fn and_more(others: usize) -> String {
    if others == 0 { String::new() } else { format!(" and {others} more") }
}

/// Names the first of some nodes on which a pod has yet to exit.
pub(super) fn exits<'n>(mut nodes: impl Iterator<Item = &'n NodeName>) -> Option<Reason> {
    let first = nodes.next()?;
    let message = format!(
        "Waiting for the unwanted pod on {first}{} to exit. If it never does, look at that node's agent.",
        and_more(nodes.count())
    );
    Some(Reason::new(ReasonCode::PodStopping, message))
}

/// Adds a sentence.
pub(super) fn then(mut reason: Reason, sentence: &str) -> Reason {
    reason.message = format!("{} {sentence}", reason.message);
    reason
}
