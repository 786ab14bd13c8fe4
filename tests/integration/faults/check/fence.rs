//! Every write of a farm comes from the server that was the last to take its shard.

use std::collections::{HashMap, HashSet};

use crate::faults::witness::{Change, Log, Tenure, app_of};

pub fn check(log: &Log) -> Vec<String> {
    let mut tenures: HashMap<Option<i32>, Vec<&Tenure>> = HashMap::new();
    for tenure in &log.tenures {
        tenures.entry(tenure.shard).or_default().push(tenure);
    }
    let violation = |(Change { revision, writer, path, .. }, shard): (&Change, Option<i32>)| {
        let mut tenures = tenures.get(&shard).into_iter().flatten();
        let holder =
            tenures.rfind(|tenure| tenure.head < *revision).map_or("nobody", |tenure| &tenure.holder);
        (holder != writer)
            .then(|| format!("{writer} wrote {path} at revision {revision}, when {holder} held its shard"))
    };
    farm_writes(log).into_iter().filter_map(violation).collect()
}

/// The last change of each transaction of a farm, and the shard that it needs.
///
/// These tests' clients create RCs and rolls and delete RCs, so any other write of one is a farm's.
pub fn farm_writes(log: &Log) -> Vec<(&Change, Option<i32>)> {
    let mut seen = HashSet::new();
    let mut lost = HashSet::new();
    let mut writes = Vec::new();
    for txn in log.transactions() {
        let last = txn.last().unwrap();
        let controllers: Vec<_> = txn.iter().filter(|change| change.is("rc") || change.is("roll")).collect();
        let created = controllers.iter().filter(|change| seen.insert(&change.path)).count();
        let mut loses_node = false;
        for node in txn.iter().filter(|change| change.is("node")) {
            if node.object["status"]["state"] == "lost" {
                loses_node |= lost.insert(&node.path);
            } else {
                lost.remove(&node.path);
            }
        }
        if loses_node || txn.iter().all(|change| change.deleted && change.is("roll")) {
            writes.push((last, None));
        } else if let Some(kept) = controllers.iter().find(|change| created == 0 && !change.deleted) {
            writes.push((last, Some(shard_of(app_of(&kept.object).unwrap()))));
        }
    }
    writes
}

/// A copy of the server's hash, which no version may change.
fn shard_of(app: &str) -> i32 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    (app.bytes().fold(0xcbf2_9ce4_8422_2325, step).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as i32 & 63
}
