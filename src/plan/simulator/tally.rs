//! Counting what the runs got to see. A simulator that no longer gets anywhere would pass every check.

use std::collections::BTreeMap;

/// How often each thing worth seeing happened.
#[derive(Debug, Default)]
pub(super) struct Tally(BTreeMap<String, u64>);

impl Tally {
    /// Each of these must happen in some run.
    pub const EXPECTED: &[&str] = &[
        "a step within a stage",
        "a step into the next domain",
        "roll superseded",
        "roll holding",
        "deployment succeeded",
        "deployment rolled_back",
        "daemon_set succeeded",
        "daemon_set rolled_back",
        "a rollback by command",
        "a restart that passed over the wish",
        "a rotation",
        "a rotation that passed over the wish",
        "a rollback that left a value to its rotation",
        "a release with the last working value",
        "a secret's user current",
        "a secret's user waiting",
        "a secret's user failed",
        "a value swept",
        "a run started",
        "a run of a slot",
        "a retry of a run",
        "a lost run found",
        "a release passed its after hook",
        "run succeeded",
        "run failed",
        "run cancelled",
        "run lost",
        "a refused step",
        "a late report",
        "a stop at the very floor",
        "a full surge",
        "roll succeeded",
        "roll rolled_back",
        "roll failed",
        "roll cancelled",
        "roll paused",
        "rc settled",
        "rc brake",
        "rc no_spare_node",
        "rc agent_too_old",
        "a roll that waited for an agent went on",
        "a pod outlasted its agent's version",
        "a request refused until the servers are upgraded",
    ];

    pub fn note(&mut self, what: impl Into<String>) {
        *self.0.entry(what.into()).or_default() += 1;
    }

    pub fn add(&mut self, other: Tally) {
        for (what, count) in other.0 {
            *self.0.entry(what).or_default() += count;
        }
    }

    pub fn count(&self, what: &str) -> u64 {
        self.0.get(what).copied().unwrap_or(0)
    }
}
