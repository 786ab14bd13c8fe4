//! An acknowledged write happened once, a refused one never, and one with no answer at most once.

use std::collections::{BTreeMap, HashMap};

use crate::faults::history::{History, Outcome, number};
use crate::faults::witness::{Change, Log};
use crate::faults::writers::count_of;
use crate::support::*;

/// The change that first put a mark on an object, and the object before it.
type Landing<'a> = (&'a Change, Option<&'a Value>);

pub fn check(History { replies, log, .. }: &History) -> Vec<String> {
    let mut violations = Vec::new();
    if let Some((missing, _)) = (1..).zip(&log.changes).find(|(next, change)| change.revision != *next) {
        violations.push(format!("the log skips revision {missing}"));
    }
    let landings = landings(log);
    let landed = |mark: &str| landings.get(mark).map_or(&[][..], Vec::as_slice);
    for increment in &replies.increments {
        let follows = |(change, before): &Landing<'_>| {
            before.is_some_and(|before| {
                number(&before["version"]) == increment.if_version
                    && count_of(before) + 1 == count_of(&change.object)
            })
        };
        let wrong = match (increment.outcome, landed(&increment.mark)) {
            (Outcome::Refused | Outcome::Unknown, []) => continue,
            (Outcome::Acknowledged { .. }, []) => "an acknowledged write is lost",
            (Outcome::Refused, _) => "a refused write happened",
            (_, [_, _, ..]) => "a write happened twice",
            (_, [landing]) if !follows(landing) => "a write overwrote one that it had not seen",
            (Outcome::Acknowledged { version }, [(change, _)]) if change.revision != version => {
                "a write was acknowledged with another's version"
            }
            (_, [_]) => continue,
        };
        violations.push(format!("{wrong}: {increment:?}"));
    }
    for creation in &replies.creations {
        let paths: Vec<_> = landed(&creation.mark).iter().map(|(change, _)| &change.path).collect();
        if paths != [&creation.path] {
            violations.push(format!("{creation:?} made {} objects: {paths:?}", paths.len()));
        }
    }
    for list in &replies.lists {
        let mut logged = log.replay(list.revision);
        logged.retain(|_, object| object["kind"] == list.kind);
        let listed: BTreeMap<_, _> = list.items.iter().map(|item| (path_of(item), item)).collect();
        if !listed.values().eq(logged.values()) {
            violations
                .push(format!("the {}s that {} ends with are not those of the log", list.kind, list.server));
        }
    }
    violations
}

fn landings(log: &Log) -> HashMap<&str, Vec<Landing<'_>>> {
    let (mut landings, mut objects) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
    for change in &log.changes {
        let before = objects.insert(&change.path, &change.object);
        let mark = &change.object["labels"]["mark"];
        if mark.is_string() && before.is_none_or(|before| before["labels"]["mark"] != *mark) {
            landings.entry(text(mark)).or_default().push((change, before));
        }
    }
    landings
}
