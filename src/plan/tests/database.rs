//! What Postgres does with a transaction, in memory.

use std::collections::HashMap;

use crate::model::{Filter, Fleet, Guard, NodeName, Record, Time, Txn};

#[derive(Default)]
pub(crate) struct Database {
    pub fleet: Fleet,
    pub last_seen: HashMap<NodeName, Time>,
}

impl Database {
    pub fn accepts(&self, txn: &Txn) -> bool {
        let revision = |record: &Record| record.row().row_meta().revision;
        let changes_of_room = txn.changes_of_room();
        let passes = |guard: &Guard| match guard {
            Guard::Unchanged(record) => self.fleet.revision_of(record) == Some(revision(record)),
            Guard::Healthy { owners, at_least, .. } => {
                let pods = owners.iter().flat_map(|&owner| self.fleet.pods_of(owner));
                pods.filter(|pod| pod.healthy).count() >= *at_least as usize
            }
            Guard::Silent { node, since } => self.last_seen.get(node).is_none_or(|seen| seen <= since),
            Guard::NoneAfter { kind, key_prefix, revision } => {
                let filter = Filter { kinds: vec![kind], ..Filter::default() };
                let mut rows = self.fleet.select_records(&filter);
                !rows.any(|row| {
                    row.row().row_meta().revision > *revision && row.row().key_text().starts_with(key_prefix)
                })
            }
            Guard::Room { node, capacity } => {
                let change = changes_of_room.get(node).copied().unwrap_or_default();
                let (used, most) = (self.fleet.requested_on(node).amounts(), capacity.amounts());
                (0..2).all(|kind| {
                    change[kind] <= 0
                        || most[kind]
                            .is_none_or(|most| used[kind].unwrap_or(0) + change[kind].unsigned_abs() <= most)
                })
            }
            Guard::Lease(_) => true,
        };
        txn.guards.iter().all(passes)
            && txn
                .writes
                .iter()
                .all(|write| self.fleet.revision_of(&write.after) == write.before.as_ref().map(revision))
    }

    pub fn commit(&mut self, txn: Txn) -> bool {
        let is_accepted = self.accepts(&txn);
        if is_accepted {
            self.fleet.assume(&txn);
        }
        is_accepted
    }
}
