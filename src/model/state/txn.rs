//! A write, as a value: guards and new rows that commit together or not at all.
//!
//! Deciding what to write is done from a view that may be stale. The guards say what the decision
//! relied on, and Postgres refuses the transaction if any of that has changed.

use std::sync::Arc;

use crate::model::{App, AuditEvent, NodeName, RcId, Record, Resources, Revision, Roll, Span, Stored, Time};

#[derive(Debug, Clone, Default)]
pub(crate) struct Txn {
    pub guards: Vec<Guard>,
    /// At most one for each row. They get revisions in this order.
    pub writes: Vec<Write>,
    pub heartbeat: Option<Heartbeat>,
    pub receipt: Option<Receipt>,
}

/// One row's change. It is refused unless the row is still as `before` found it.
#[derive(Debug, Clone)]
pub(crate) struct Write {
    pub before: Option<Record>,
    /// The new row, or for a deletion its last state.
    pub after: Record,
    pub delete: bool,
}

#[derive(Debug, Clone)]
pub(crate) enum Guard {
    /// A row that was read and is not written has not changed.
    Unchanged(Record),
    /// Before the writes, these owners have at least this many healthy pods. It counts, where the
    /// others compare, so that reports from pods that a step does not touch cannot starve it.
    Healthy { app: App, owners: Vec<RcId>, at_least: u32 },
    /// No row of this kind whose key starts so has been written after this revision. It covers
    /// rows that the view has never seen, which no guard on a row can.
    NoneAfter { kind: &'static str, key_prefix: String, revision: Revision },
    /// Whatever this transaction adds to the node's use keeps that within this capacity. Like `Healthy`, it counts and does not compare.
    Room { node: NodeName, capacity: Resources },
    /// The writer still holds its shard.
    Lease(Lease),
    /// The node has not been heard from after this time.
    Silent { node: NodeName, since: Time },
}

/// One holding of one shard. Taking a shard raises its epoch, which fences out the last holder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Lease {
    pub lock_set: i32,
    pub shard: i32,
    pub epoch: i64,
}

/// A sign of life. It is not a change, so it stays out of the log.
#[derive(Debug, Clone)]
pub(crate) struct Heartbeat {
    pub node: NodeName,
    pub sequence: Option<i64>,
    /// The transaction is late, and dropped, if the node's stored sequence is at least this…
    pub late_from: Option<i64>,
    /// …and was stored within this span. After it, an agent that lost its count is heard again.
    pub window: Span,
}

/// Remembers that the request with an `Idempotency-Key` was carried out, and what it was answered.
#[derive(Debug, Clone)]
pub(crate) struct Receipt {
    pub key: String,
    /// A hash of the request, so that a key cannot be used again for another.
    pub fingerprint: String,
    /// The object in the reply. It is stored with the revision of the transaction's last write.
    pub reply: Record,
}

impl Write {
    pub fn is_to<K: Stored>(&self, key: &K::Key) -> bool {
        K::from_record(&self.after).is_some_and(|object| object.key() == *key)
    }

    /// The roll as it is written, if this changes its phase.
    pub fn roll_in_new_phase(&self) -> Option<&Arc<Roll>> {
        let before = Roll::from_record(self.before.as_ref()?)?;
        let after = Roll::from_record(&self.after)?;
        (before.status.phase != after.status.phase).then_some(after)
    }
}

impl Heartbeat {
    /// A sign of life that cannot be late.
    pub fn first(node: NodeName) -> Self {
        Self { node, sequence: None, late_from: None, window: Span::ZERO }
    }
}

impl Txn {
    pub fn deleting<K: Stored>(object: &Arc<K>) -> Self {
        let mut txn = Self::default();
        txn.delete(object);
        txn
    }

    /// Creates a row, or replaces `before`.
    pub fn put<K: Stored>(&mut self, before: Option<&Arc<K>>, after: K) {
        let before = before.cloned().map(K::record);
        self.writes.push(Write { before, after: K::record(Arc::new(after)), delete: false });
    }

    /// Writes the row if it differs, and otherwise only relies on it.
    pub fn update<K: Stored>(&mut self, before: &Arc<K>, after: K) {
        if **before == after { self.rely_on(before) } else { self.put(Some(before), after) }
    }

    pub fn delete<K: Stored>(&mut self, object: &Arc<K>) {
        let record = K::record(object.clone());
        self.writes.push(Write { before: Some(record.clone()), after: record, delete: true });
    }

    pub fn rely_on<K: Stored>(&mut self, object: &Arc<K>) {
        self.guards.push(Guard::Unchanged(K::record(object.clone())));
    }

    /// The object as this transaction leaves it, or last had it if it deletes it, and whether it does.
    pub fn written<K: Stored>(&self, key: &K::Key) -> Option<(&Arc<K>, bool)> {
        // Controllers are mostly written after their pods, so they are found sooner from the end.
        let write = self.writes.iter().rev().find(|write| write.is_to::<K>(key))?;
        Some((K::from_record(&write.after)?, write.delete))
    }

    /// The roll as it is written, if this changes its phase.
    pub fn roll_in_new_phase(&self) -> Option<Arc<Roll>> {
        self.writes.iter().rev().find_map(Write::roll_in_new_phase).cloned()
    }

    /// Takes in the guards and the writes of another.
    pub fn include(&mut self, other: Self) {
        self.guards.extend(other.guards);
        self.writes.extend(other.writes);
    }

    /// Adds entries to the audit log, ahead of the writes that they are about.
    pub fn add_events(&mut self, events: impl IntoIterator<Item = AuditEvent>) {
        let write = |event| Write { before: None, after: Record::Event(Arc::new(event)), delete: false };
        self.writes.splice(..0, events.into_iter().map(write));
    }

    /// Whether committing it would change nothing.
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.heartbeat.is_none() && self.receipt.is_none()
    }
}
