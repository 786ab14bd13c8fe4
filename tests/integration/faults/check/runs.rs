//! No run starts twice or changes node, and neither a slot nor a request has two runs.

use std::collections::{BTreeMap, BTreeSet};

use crate::faults::history::History;

pub fn check(History { replies, log, .. }: &History) -> Vec<String> {
    let runs = || log.changes.iter().filter(|change| change.is("run"));
    let tickets = replies.starts.iter().map(|start| (start.path.clone(), start.ticket.clone()));
    let nodes =
        runs().filter_map(|run| Some((run.path.clone(), run.object["status"]["node"].as_str()?.to_owned())));
    let slots =
        runs().filter_map(|run| Some((run.object["scheduled_for"].as_str()?.to_owned(), run.path.clone())));
    let mut violations =
        [several(tickets, "started twice"), several(nodes, "changed node"), several(slots, "has two runs")]
            .concat();

    let requested = runs().filter(|run| run.object["scheduled_for"].is_null()).map(|run| &run.path);
    let made = requested.collect::<BTreeSet<_>>().len();
    if made != replies.runs_asked_for {
        violations.push(format!("{} requests made {made} runs", replies.runs_asked_for));
    }
    violations
}

/// A violation for each key that has more than one value.
fn several(pairs: impl Iterator<Item = (String, String)>, what: &str) -> Vec<String> {
    let mut values = BTreeMap::<_, BTreeSet<_>>::new();
    pairs.for_each(|(key, value)| _ = values.entry(key).or_default().insert(value));
    values
        .iter()
        .filter(|(_, values)| values.len() > 1)
        .map(|(key, values)| format!("{key} {what}: {values:?}"))
        .collect()
}
