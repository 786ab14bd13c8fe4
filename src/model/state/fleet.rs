//! Everything stored, at one revision.
//!
//! The maps are persistent, so a clone costs a few reference counts. A planner works on its own
//! clone while the feed moves on.

use std::sync::Arc;

use imbl::OrdMap;

use super::indexes::Indexes;
use crate::model::{
    self, App, Damage, Freeze, Kind, Loads, Name, Node, Record, Revision, SecretRef, SecretValue, Selector,
    Setting, SoftwareVersion, Stored, Time, Txn, for_each_stored_kind,
};

macro_rules! declare_fleet {
    ($($module:ident::$kind:ident => $table:ident,)*) => {
        #[derive(Debug, Clone, Default)]
        pub(crate) struct Fleet {
            pub revision: Revision,
            /// The newest version whose additions may be stored. No server that is older can read or write.
            pub cluster_version: SoftwareVersion,
            /// Where revisions went on after the last restore or failover. 0 if there has been none.
            pub jumped_to: Revision,
            $(pub $table: OrdMap<<model::$kind as Kind>::Key, Arc<model::$kind>>,)*
            /// Pods that other steps have placed and not yet committed. Only a planner's own clone has any.
            pub uncommitted_pods: Loads,
            /// The last time that a node came back while the brake was on.
            pub brake_eased_at: Time,
            /// By kind and key.
            pub(super) damaged: OrdMap<(String, String), Arc<Damage>>,
            pub(super) indexes: Indexes,
        }

        impl Fleet {
            /// The last write of the object that `record` is some state of, if it still exists.
            pub fn revision_of(&self, record: &Record) -> Option<Revision> {
                match record {
                    $(Record::$kind(object) => Some(self.$table.get(&object.key())?.meta().revision),)*
                    // An event never changes again.
                    Record::Event(event) => Some(event.id),
                }
            }

            fn apply_to_table(&mut self, record: &Record, delete: bool) -> Option<Record> {
                match record {
                    $(Record::$kind(object) => self.put_or_delete(object, delete),)*
                    Record::Event(_) => None,
                }
            }
        }
    };
}
for_each_stored_kind!(declare_fleet);

impl Fleet {
    pub fn get<K: Stored>(&self, key: &K::Key) -> Option<&Arc<K>> {
        K::table(self).get(key)
    }

    /// In the order of their names, lost ones included.
    pub fn nodes_matching(&self, selector: &Selector) -> impl Iterator<Item = &Arc<Node>> {
        self.nodes.values().filter(move |node| node.matches(selector))
    }

    /// The freeze that stops this app's releases. Of several, the one that lasts longest.
    pub fn freeze_on(&self, app: &App, now: Time) -> Option<&Arc<Freeze>> {
        let applying = self.freezes.values().filter(|freeze| freeze.applies_to(app, now));
        applying.max_by_key(|freeze| (freeze.spec.until.is_none(), freeze.spec.until))
    }

    /// The present value of a secret's key, and who set it.
    pub fn setting_of(&self, reference: &SecretRef) -> Option<&Setting> {
        self.secrets.get(&reference.secret)?.memo.present.get(&reference.key)
    }

    /// Every stored value of a secret, earlier ones too.
    pub fn values_of<'a>(&'a self, secret: &'a Name) -> impl Iterator<Item = &'a Arc<SecretValue>> {
        self.secret_values.values().filter(move |value| value.reference.secret == *secret)
    }

    /// Applies a transaction as Postgres would if its guards passed, for looking ahead on a clone.
    pub fn assume(&mut self, txn: &Txn) {
        for write in &txn.writes {
            self.revision.0 += 1;
            let mut record = write.after.clone();
            record.stamp(self.revision);
            self.apply(&record, write.delete);
        }
    }

    /// Puts or deletes one object, and returns the one that was there.
    pub fn apply(&mut self, record: &Record, delete: bool) -> Option<Record> {
        let before = self.apply_to_table(record, delete);
        self.indexes.update(before.as_ref(), record, delete);
        if let Record::Node(node) = record {
            self.brake_eased_at = self.brake_eased_at.max(node.memo.returned_under_brake.unwrap_or_default());
        }
        before
    }

    fn put_or_delete<K: Stored>(&mut self, object: &Arc<K>, delete: bool) -> Option<Record> {
        let table = K::table_mut(self);
        let before =
            if delete { table.remove(&object.key()) } else { table.insert(object.key(), object.clone()) };
        before.map(K::record)
    }
}
