//! No transaction that stops a healthy pod leaves fewer healthy than the floor.

use std::collections::{BTreeSet, HashMap};

use crate::faults::fillers::FILLERS;
use crate::faults::history::number;
use crate::faults::rollers::is_unfinished;
use crate::faults::witness::{Log, app_of};
use crate::support::*;

/// A transaction that stopped a healthy pod of an app.
#[derive(Debug)]
pub struct Stop {
    pub revision: u64,
    pub app: String,
    pub left: u64,
    pub floor: u64,
}

pub fn check(log: &Log) -> Vec<String> {
    let broken = stops(log).into_iter().filter(|stop| stop.left < stop.floor);
    let describe = |Stop { revision, app, left, floor }| {
        format!("revision {revision} left {app} with {left} healthy pods, under a floor of {floor}")
    };
    broken.map(describe).collect()
}

pub fn stops(log: &Log) -> Vec<Stop> {
    let (mut objects, mut stops) = (HashMap::<&str, &Value>::new(), Vec::new());
    for txn in log.transactions() {
        let harmed = txn.iter().filter(|change| {
            let healthy_before = objects.get(change.path.as_str()).filter(|pod| pod["healthy"] == true);
            healthy_before.is_some_and(|pod| change.deleted || pod["intent"] != change.object["intent"])
        });
        // The fillers are deleted by force, to which no floor applies.
        let apps: BTreeSet<&str> =
            harmed.map(|change| text(&change.object["app"])).filter(|app| !FILLERS.contains(app)).collect();
        let floors: Vec<_> = apps.into_iter().map(|app| (app, floor(of_app(&objects, app)))).collect();
        for change in txn {
            if change.deleted || (change.is("roll") && !is_unfinished(&change.object)) {
                objects.remove(change.path.as_str());
            } else {
                objects.insert(&change.path, &change.object);
            }
        }
        for (app, floor) in floors {
            let left = of_app(&objects, app).iter().filter(|pod| pod["healthy"] == true).count() as u64;
            stops.push(Stop { revision: txn[0].revision, app: app.to_owned(), left, floor });
        }
    }
    stops
}

fn of_app<'a>(objects: &HashMap<&str, &'a Value>, app: &str) -> Vec<&'a Value> {
    objects.values().copied().filter(|object| app_of(object) == Some(app)).collect()
}

/// What the client asked for. Only a rollback's floor is taken from the server, which may lower it.
fn floor(objects: Vec<&Value>) -> u64 {
    match objects.iter().find(|object| object["kind"] == "roll") {
        Some(roll) if roll["status"]["phase"] == "rolling_back" => number(&roll["status"]["floor"]),
        Some(roll) => number(&roll["minimum_replicas"]),
        None => {
            objects.iter().filter(|object| object["kind"] == "rc").map(|rc| number(&rc["replicas"])).sum()
        }
    }
}
