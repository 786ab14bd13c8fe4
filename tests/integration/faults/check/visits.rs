//! No request fails through a proxy that the servers have kept hearing from.

use std::time::{Duration, SystemTime};

use crate::faults::history::{History, Visit};
use crate::faults::witness::Log;

/// A proxy is taken for dead after 5 s of silence, and then no pod waits for it.
const SILENCE: Duration = Duration::from_millis(4500);
/// The time that a proxy or a node which is heard again may take to catch up.
const AFTERMATH: Duration = Duration::from_secs(10);

pub fn check(history: &History) -> Vec<String> {
    let failed = judged(history).filter(|visit| visit.status != 200);
    failed.map(|visit| format!("a request failed: {visit:?}")).collect()
}

/// The requests that no fault excuses.
pub fn judged(History { replies, log, .. }: &History) -> impl Iterator<Item = &Visit> {
    let losses =
        log.changes.iter().filter(|change| change.is("node") && change.object["status"]["state"] == "lost");
    let losses: Vec<SystemTime> = losses.map(|change| change.at).collect();
    let follows_loss =
        move |visit: &Visit| losses.iter().any(|at| *at < visit.ended && visit.began < *at + AFTERMATH);
    replies.visits.iter().filter(move |visit| !follows_silence(log, visit) && !follows_loss(visit))
}

fn follows_silence(log: &Log, visit: &Visit) -> bool {
    let times: Vec<_> =
        log.proxy_reports.iter().filter(|(name, _)| name == visit.proxy).map(|(_, at)| *at).collect();
    times
        .windows(2)
        .any(|pair| pair[0] + SILENCE < pair[1].min(visit.ended) && visit.began < pair[1] + AFTERMATH)
}
