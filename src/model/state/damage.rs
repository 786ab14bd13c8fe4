//! Stored rows that this version does not fully understand. None counts as absent, and none is rewritten.

use std::sync::Arc;

use crate::model::{App, Fleet, NodeName, Record, Txn};

/// A row that this version cannot read, or could not write back whole.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Damage {
    pub kind: String,
    pub key: String,
    pub node: Option<NodeName>,
    pub app: Option<App>,
    /// True when it was read, and only holds more than this version knows.
    pub readable: bool,
    pub cause: String,
}

impl std::fmt::Display for Damage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the stored {} {} {}", self.kind, self.key, self.cause)
    }
}

impl Fleet {
    pub fn damaged(&self) -> impl Iterator<Item = &Damage> {
        self.damaged.values().map(Arc::as_ref)
    }

    pub fn damage(&self, kind: &str, key: &impl ToString) -> Option<&Damage> {
        if self.damaged.is_empty() {
            return None;
        }
        self.damaged.get(&(kind.to_owned(), key.to_string())).map(Arc::as_ref)
    }

    /// A damaged row that planning for `app` would have to trust: one of its own, or a node that it runs on.
    pub fn damage_halting(&self, app: &App) -> Option<&Damage> {
        self.damaged().find(|damage| match (&damage.app, &damage.node) {
            (Some(damaged), _) => damaged == app,
            (None, Some(node)) => !damage.readable && self.pod(node, app).is_some(),
            (None, None) => false,
        })
    }

    pub fn damage_of(&self, record: &Record) -> Option<&Damage> {
        if self.damaged.is_empty() {
            return None;
        }
        self.damage(record.row().kind(), &record.row().key_text())
    }

    /// A damaged row that `txn` would overwrite.
    pub fn damage_written_by(&self, txn: &Txn) -> Option<&Damage> {
        txn.writes.iter().find_map(|write| self.damage_of(&write.after))
    }

    pub fn may_write(&self, txn: &Txn) -> bool {
        self.damage_written_by(txn).is_none()
    }

    /// Takes out of `txn` its writes to damaged rows, so that the rest can commit.
    pub fn drop_writes_to_damaged_rows(&self, txn: &mut Txn) {
        txn.writes.retain(|write| self.damage_of(&write.after).is_none());
    }

    pub fn set_damage(&mut self, kind: &str, key: &str, damage: Option<Damage>) {
        match damage {
            Some(damage) => drop(self.damaged.insert((kind.to_owned(), key.to_owned()), Arc::new(damage))),
            None if self.damaged.is_empty() => {}
            None => drop(self.damaged.remove(&(kind.to_owned(), key.to_owned()))),
        }
    }
}
