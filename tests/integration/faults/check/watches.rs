//! A watch, over all its connections, is exactly the log as its filter sees it.

use std::collections::HashSet;

use crate::faults::history::{History, Seen, Watched, digest};
use crate::faults::watchers::cursor;
use crate::faults::witness::Log;

pub fn check(History { replies, log, .. }: &History) -> Vec<String> {
    let violation = |watched: &Watched| {
        let wrong = out_of_order(watched).or_else(|| first_difference(watched, log))?;
        Some(format!("the watch {} {wrong}", watched.scope.path))
    };
    replies.watches.iter().filter_map(violation).collect()
}

/// `synced` may repeat a revision. A change may not, nor come after a `synced` that covers it.
fn out_of_order(watched: &Watched) -> Option<String> {
    let is_wrong = |pair: &&[Seen]| pair[1].revision() < pair[0].revision() + u64::from(pair[1].is_change());
    watched.events.windows(2).find(is_wrong).map(|pair| format!("repeated or went back: {pair:?}"))
}

fn first_difference(watched: &Watched, log: &Log) -> Option<String> {
    let mut sent = watched.events.iter().filter(|seen| seen.is_change());
    let mut matching = HashSet::new();
    for change in log.through(cursor(watched)) {
        let matches = !change.deleted && (watched.scope.matches)(&change.object);
        let matched = if matches { !matching.insert(&change.path) } else { matching.remove(&change.path) };
        if matches || matched {
            let due = Seen::Change {
                revision: change.revision,
                is_delete: !matches,
                digest: digest(&change.object),
            };
            match sent.next() {
                Some(seen) if *seen == due => {}
                Some(seen) if seen.revision() <= change.revision => {
                    return Some(format!("sent {seen:?} in place of {due:?}, {}", change.object));
                }
                _ => return Some(format!("missed revision {}, of {}", change.revision, change.path)),
            }
        }
    }
    sent.next().map(|seen| format!("sent what is not in the log: {seen:?}"))
}
