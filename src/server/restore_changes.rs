//! What a restore changes, in lines for the person who is about to make it.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{App, Intent, NodeName, Record, ReleaseStatus, Time};

/// One line for each object that a person made and that differs, and then one for each app whose pods do.
pub(super) fn describe(present: &[Record], backup: &[Record], now: Time) -> Vec<String> {
    let [before, after] = [present, backup].map(|records| made_by_people(records, now));
    let keys: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let objects =
        keys.into_iter().filter_map(|key| change(before.get(key).copied(), after.get(key).copied()));
    objects.chain(pod_changes(present, backup)).collect()
}

/// By kind and key. The rest follows from these, and a token that has expired does nothing either way.
fn made_by_people(records: &[Record], now: Time) -> BTreeMap<(&'static str, String), &Record> {
    let is_shown = |record: &&Record| match record {
        Record::Pod(_)
        | Record::Roll(_)
        | Record::Run(_)
        | Record::Alert(_)
        | Record::LogRequest(_)
        | Record::SecretValue(_)
        | Record::StoredManifest(_) => false,
        Record::Rc(rc) => rc.owner.is_none(),
        Record::Token(token) => !token.spec.has_expired(now),
        _ => true,
    };
    records
        .iter()
        .filter(is_shown)
        .map(|record| ((record.row().kind(), record.row().key_text()), record))
        .collect()
}

fn change(before: Option<&Record>, after: Option<&Record>) -> Option<String> {
    let version = |record: &Record| record.row().row_meta().version;
    let number = |record| release_status(record).map(|status| status.release);
    let what = match (before, after) {
        (Some(Record::Token(_)), None) => "stops working".to_owned(),
        (None, Some(Record::Token(_))) => "works again".to_owned(),
        (Some(_), None) => "is removed".to_owned(),
        (None, _) => "comes back".to_owned(),
        (Some(before), Some(after)) => match number(before).zip(number(after)) {
            Some((from, to)) if from != to => format!("goes from release {from} to release {to}"),
            _ if version(before) == version(after) => return None,
            // A host that joins again gets a new secret under the same id.
            _ if matches!(after, Record::Token(_)) => "works again with its earlier secret".to_owned(),
            _ if matches!(after, Record::Secret(_)) => {
                "gets the backup's values, which new pods will be given".to_owned()
            }
            _ => "gets the backup's settings".to_owned(),
        },
    };
    Some(format!("{} {what}", title(after.or(before)?)))
}

fn title(record: &Record) -> String {
    match record {
        Record::Token(token) => {
            format!("token {} ({}, {})", token.spec.name, token.spec.role, token.id.short())
        }
        Record::Rc(rc) => format!("RC {} of {}", rc.id.short(), rc.app()),
        _ => format!("{} {}", record.row().kind().replace('_', " "), record.row().key_text()),
    }
}

fn release_status(record: &Record) -> Option<&ReleaseStatus> {
    match record {
        Record::Deployment(deployment) => Some(&deployment.status),
        Record::DaemonSet(set) => Some(&set.status),
        _ => None,
    }
}

fn pod_changes(present: &[Record], backup: &[Record]) -> impl Iterator<Item = String> {
    let [before, after] = [present, backup].map(intents);
    let mut counts: BTreeMap<&App, BTreeMap<&str, usize>> = BTreeMap::new();
    for slot in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let fate = match (before.get(slot), after.get(slot)) {
            // A restart since the backup stands.
            (Some(from), Some(to)) if from.sha == to.sha => continue,
            (Some(_), Some(_)) => "to change version",
            (Some(_), None) => "to stop",
            (None, _) => "to start",
        };
        *counts.entry(slot.0).or_default().entry(fate).or_default() += 1;
    }
    let line = |(app, fates): (&App, BTreeMap<&str, usize>)| {
        let fates: Vec<_> = fates.into_iter().map(|(fate, count)| format!("{count} {fate}")).collect();
        format!("pods of {app}: {}", fates.join(", "))
    };
    counts.into_iter().map(line).collect::<Vec<_>>().into_iter()
}

fn intents(records: &[Record]) -> BTreeMap<(&App, &NodeName), &Intent> {
    let pods =
        records.iter().filter_map(|record| if let Record::Pod(pod) = record { Some(pod) } else { None });
    pods.filter_map(|pod| Some(((&pod.app, &pod.node), pod.intent.as_ref()?))).collect()
}
