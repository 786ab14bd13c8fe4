//! No transaction takes a node past its capacity.

use std::collections::HashMap;

use crate::faults::witness::Log;
use crate::support::*;

/// A transaction that raised the use of a node.
pub struct Growth {
    revision: u64,
    node: String,
    pub used: u64,
    pub capacity: u64,
}

pub fn check(log: &Log) -> Vec<String> {
    let describe = |Growth { revision, node, used, capacity }| {
        format!("revision {revision} filled {node} to {used} cores, of {capacity}")
    };
    growths(log).into_iter().filter(|growth| growth.used > growth.capacity).map(describe).collect()
}

pub fn growths(log: &Log) -> Vec<Growth> {
    let mut capacities = HashMap::new();
    let mut requests = HashMap::<&str, HashMap<&str, u64>>::new();
    let mut growths = Vec::new();
    for change in &log.changes {
        let object = &change.object;
        if change.is("node") {
            capacities.insert(text(&object["name"]), object["capacity"]["cpu"].as_u64().unwrap_or(u64::MAX));
        } else if change.is("pod") {
            let node = text(&object["node"]);
            let asked = object["requests"]["cpu"].as_u64().filter(|_| !change.deleted).unwrap_or(0);
            let on_node = requests.entry(node).or_default();
            if on_node.insert(text(&object["app"]), asked).unwrap_or(0) < asked {
                let (used, capacity) = (on_node.values().sum(), capacities[node]);
                growths.push(Growth { revision: change.revision, node: node.to_owned(), used, capacity });
            }
        }
    }
    growths
}
