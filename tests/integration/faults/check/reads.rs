//! A read gives a state that was committed, and none older than any client knew of when it began.

use std::collections::HashMap;

use crate::faults::history::{History, digest};

pub fn check(History { replies, log, .. }: &History) -> Vec<String> {
    let mut states: HashMap<&str, Vec<(u64, u64)>> = HashMap::new();
    for change in log.changes.iter().filter(|change| change.is("node")) {
        states.entry(&change.path).or_default().push((change.revision, digest(&change.object)));
    }
    let mut violations = Vec::new();
    for read in &replies.reads {
        let states = states.get(read.path.as_str()).map_or(&[][..], Vec::as_slice);
        let current = states.partition_point(|(revision, _)| *revision <= read.known).saturating_sub(1);
        let (older, allowed) = states.split_at(current);
        let is_among = |states: &[(u64, u64)]| states.iter().any(|(_, digest)| *digest == read.digest);
        if !is_among(allowed) {
            let wrong = if is_among(older) { "a stale read" } else { "a read of what was never committed" };
            let server = read.server;
            let path = &read.path;
            let version = read.version;
            let known = read.known;
            violations
                .push(format!("{wrong}: {server} gave version {version} of {path} after revision {known}"));
        }
    }
    violations
}
