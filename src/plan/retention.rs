//! Dropping finished rolls once they are no longer worth keeping.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::model::{Fleet, Span, Time, Txn};

/// Every server holds every roll in memory, so a busy pipeline must not pile them up without end.
const KEPT_PER_APP: usize = 100;

/// One transaction for each roll that finished over `keep_for` ago, or that has too many newer ones.
pub(crate) fn plan(fleet: &Fleet, keep_for: Span, now: Time) -> Vec<Txn> {
    let mut finished: Vec<_> =
        fleet.rolls.values().filter_map(|roll| Some((roll.status.finished_at?, roll))).collect();
    finished.sort_by_key(|(at, _)| Reverse(*at));
    let mut newer = HashMap::new();
    finished.retain(|(at, roll)| {
        let newer: &mut usize = newer.entry(&roll.app).or_default();
        *newer += 1;
        *newer > KEPT_PER_APP || now - *at > keep_for
    });
    let deletions = finished.into_iter().map(|(_, roll)| Txn::deleting(roll));
    deletions.filter(|txn| fleet.damage_written_by(txn).is_none()).collect()
}
