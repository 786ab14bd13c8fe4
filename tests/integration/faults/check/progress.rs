//! Real work got done, each roll ended as its version deserved, and then everything came to rest.

use super::{fence, floor, room, visits};
use crate::faults::history::{History, Replies};
use crate::faults::rollers::{APPS, REPLICAS};
use crate::faults::routed_pods::ROUTED_APP;
use crate::faults::watchers::{SCOPES, cursor};
use crate::faults::witness::app_of;

pub fn check(history: &History) -> Vec<String> {
    let History { replies, log, .. } = history;
    let mut violations = work(replies, history.faults.values().sum());
    let with_events = replies.watches.iter().filter(|watch| watch.events.iter().any(|seen| seen.is_change()));
    let caught_up = with_events.filter(|watch| Some(cursor(watch)) >= history.at_rest);
    violations.extend(shortfalls([
        ("watches that saw it all", caught_up.count(), SCOPES.len()),
        ("stops of a healthy pod", floor::stops(log).len(), replies.rolls_that("succeeded")),
        ("farm writes", fence::farm_writes(log).len(), replies.rolls.len()),
        ("requests that no fault excuses", visits::judged(history).count(), replies.visits.len() / 10),
        (
            "nodes filled",
            room::growths(log).iter().filter(|growth| growth.used == growth.capacity).count(),
            6,
        ),
    ]));
    for roll in &replies.rolls {
        if roll.phase != if roll.is_broken { "rolled_back" } else { "succeeded" } {
            violations.push(format!("{} ended {}: {roll:?}", roll.path, roll.phase));
        }
    }
    violations.extend(rest(history));
    violations
}

/// The least work grows with the faults, so that a long run cannot be idle for most of its length.
pub fn work(replies: &Replies, faults: u64) -> Vec<String> {
    let faults = usize::try_from(faults).unwrap();
    shortfalls([
        ("acknowledged increments", replies.acknowledged(), 20 + faults),
        ("runs that started", replies.starts.len(), 4 + faults / 5),
        ("reads", replies.reads.len(), 20 + faults),
        ("requests through the proxies", replies.visits.len(), 20 + faults),
        (
            "rolls behind the route",
            replies.rolls.iter().filter(|roll| roll.app == ROUTED_APP).count(),
            2 + faults / 40,
        ),
        ("creations", replies.creations.len(), 5 + faults / 5),
        ("rolls that succeeded", replies.rolls_that("succeeded"), 2 + faults / 20),
        ("rolls that rolled back", replies.rolls_that("rolled_back"), 1 + faults / 40),
    ])
}

fn shortfalls<const N: usize>(counts: [(&str, usize, usize); N]) -> Vec<String> {
    let short = counts.into_iter().filter(|(_, count, least)| count < least);
    short.map(|(what, count, least)| format!("too few {what}: {count}, of at least {least}")).collect()
}

fn rest(history: &History) -> Vec<String> {
    let Some(revision) = history.at_rest else { return vec!["it never came to rest".to_owned()] };
    let objects = history.log.replay(revision);
    let is_settled = |app: &&str| {
        let of_kind = |kind: &str| -> Vec<_> {
            objects.values().filter(|object| object["kind"] == kind && app_of(object) == Some(app)).collect()
        };
        let ([rc], pods) = (&of_kind("rc")[..], of_kind("pod")) else { return false };
        let status = &rc["status"];
        pods.len() == REPLICAS as usize
            && pods
                .iter()
                .all(|pod| pod["healthy"] == true && pod["reality"]["sha"] == status["manifest_sha"])
            && status["healthy"] == REPLICAS
            && status["roll"].is_null()
            && status["reason"].is_null()
    };
    APPS.iter()
        .filter(|app| !is_settled(app))
        .map(|app| format!("{app} came to rest short of its wish"))
        .collect()
}
