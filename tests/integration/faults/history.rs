//! Everything that the clients were told during a run, and what the database holds after it.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, SystemTime};

use super::check;
use super::nemesis::Fault;
use super::watchers::Scope;
use super::witness::Log;
use crate::support::*;

#[derive(Clone)]
pub struct History {
    pub replies: Replies,
    pub log: Log,
    /// The revision at which writing had stopped, if it did.
    pub at_rest: Option<u64>,
    pub faults: BTreeMap<Fault, u64>,
    pub duration: Duration,
}

#[derive(Clone, Default)]
pub struct Replies {
    pub increments: Vec<Increment>,
    pub creations: Vec<Creation>,
    pub reads: Vec<Read>,
    pub watches: Vec<Watched>,
    pub rolls: Vec<Rolled>,
    pub runs_asked_for: usize,
    pub starts: Vec<Start>,
    pub visits: Vec<Visit>,
    /// Every server's lists at the end.
    pub lists: Vec<Listed>,
    /// Answers that no fault excuses.
    pub surprises: Vec<String>,
}

/// A compare-and-set on a counter. It writes its `mark`, which no other write has.
#[derive(Debug, Clone)]
pub struct Increment {
    pub mark: String,
    pub if_version: u64,
    pub outcome: Outcome,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outcome {
    Acknowledged {
        version: u64,
    },
    Refused,
    /// It may have happened, or may yet.
    Unknown,
}

/// A `POST` that was repeated, with `mark` as a label and as its `Idempotency-Key`, until it was acknowledged.
#[derive(Debug, Clone)]
pub struct Creation {
    pub mark: String,
    pub path: String,
    pub tries: u64,
}

#[derive(Debug, Clone)]
pub struct Read {
    pub server: &'static str,
    /// The newest revision that any client had been told of when this read began.
    pub known: u64,
    pub path: String,
    pub version: u64,
    pub digest: u64,
}

#[derive(Clone)]
pub struct Watched {
    pub scope: Scope,
    pub events: Vec<Seen>,
    pub connections: u64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Seen {
    Change { revision: u64, is_delete: bool, digest: u64 },
    Synced { revision: u64 },
}

#[derive(Debug, Clone)]
pub struct Rolled {
    pub app: String,
    pub path: String,
    pub is_broken: bool,
    pub phase: String,
}

/// A request that a proxy answered.
#[derive(Debug, Clone)]
pub struct Visit {
    pub proxy: &'static str,
    pub began: SystemTime,
    pub ended: SystemTime,
    pub status: u16,
}

/// A server has allowed this ticket to start this run.
#[derive(Debug, Clone)]
pub struct Start {
    pub path: String,
    pub ticket: String,
}

#[derive(Clone)]
pub struct Listed {
    pub server: &'static str,
    pub kind: &'static str,
    pub revision: u64,
    pub items: Vec<Value>,
}

/// Stands for a whole object, of which a long run sees too many to keep.
pub fn digest(object: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    object.hash(&mut hasher);
    hasher.finish()
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a number"))
}

impl Seen {
    pub fn revision(self) -> u64 {
        let (Self::Change { revision, .. } | Self::Synced { revision }) = self;
        revision
    }

    pub fn is_change(self) -> bool {
        matches!(self, Self::Change { .. })
    }
}

impl Replies {
    pub fn acknowledged(&self) -> usize {
        self.increments.iter().filter(|one| matches!(one.outcome, Outcome::Acknowledged { .. })).count()
    }

    pub fn rolls_that(&self, phase: &str) -> usize {
        self.rolls.iter().filter(|roll| roll.phase == phase).count()
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { replies, log, faults, duration, .. } = self;
        writeln!(f, "duration: {} s", duration.as_secs())?;
        writeln!(f, "faults: {} {faults:?}", faults.values().sum::<u64>())?;
        let [refused, unknown] = [Outcome::Refused, Outcome::Unknown]
            .map(|outcome| replies.increments.iter().filter(|one| one.outcome == outcome).count());
        writeln!(
            f,
            "increments: {} acknowledged, {refused} refused, {unknown} unknown",
            replies.acknowledged()
        )?;
        let repeated = replies.creations.iter().filter(|creation| creation.tries > 1).count();
        writeln!(f, "creations: {}, of which {repeated} were repeated", replies.creations.len())?;
        writeln!(f, "reads: {}", replies.reads.len())?;
        let events = replies.watches.iter().flat_map(|watch| &watch.events).filter(|seen| seen.is_change());
        let connections: u64 = replies.watches.iter().map(|watch| watch.connections).sum();
        writeln!(
            f,
            "events: {} to {} watchers over {connections} connections",
            events.count(),
            replies.watches.len()
        )?;
        let [succeeded, rolled_back] = ["succeeded", "rolled_back"].map(|phase| replies.rolls_that(phase));
        writeln!(f, "rolls: {succeeded} succeeded, {rolled_back} rolled back")?;
        writeln!(f, "runs: {} started, {} asked for", replies.starts.len(), replies.runs_asked_for)?;
        let failed = replies.visits.iter().filter(|visit| visit.status != 200).count();
        let judged = check::visits::judged(self).count();
        writeln!(
            f,
            "requests through the proxies: {}, of which {judged} were judged and {failed} failed",
            replies.visits.len()
        )?;
        let stops = check::floor::stops(log);
        let at_floor = stops.iter().filter(|stop| stop.left == stop.floor).count();
        writeln!(
            f,
            "steps that stopped a healthy pod: {}, of which {at_floor} went down to the floor",
            stops.len()
        )?;
        let farm_writes = check::fence::farm_writes(log).len();
        writeln!(f, "farm transactions: {farm_writes}, under {} tenures of a shard", log.tenures.len())?;
        write!(f, "changes in the log: {}", log.changes.len())
    }
}
