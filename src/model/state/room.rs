//! The room that pods and runs take on their nodes.
//!
//! It follows from the rows alone. The view adds it up here, and Postgres adds up the same changes as it commits them.

use std::collections::BTreeMap;

use imbl::OrdSet;

use super::indexes::HashMap;
use crate::model::{Fleet, NodeName, Rc, RcId, Record, Resources, Txn};

#[derive(Debug, Clone, Default)]
pub(super) struct RoomIndex {
    requested: HashMap<NodeName, Resources>,
    /// Those that have requests.
    daemon_rcs: OrdSet<RcId>,
}

impl Record {
    /// A pod takes its room for as long as it has a row, which is until it has exited.
    pub(crate) fn room_taken(&self) -> Option<(&NodeName, Resources)> {
        let (node, requests) = match self {
            Self::Pod(pod) => (&pod.node, pod.requests),
            Self::Run(run) if !run.status.phase.is_finished() => (run.status.node.as_ref()?, run.requests),
            _ => return None,
        };
        (!requests.is_empty()).then_some((node, requests))
    }
}

impl Txn {
    /// For each node whose use it changes: by how many thousandths of a core, and how many bytes.
    pub fn changes_of_room(&self) -> BTreeMap<&NodeName, [i64; 2]> {
        let mut changes: BTreeMap<&NodeName, [i64; 2]> = BTreeMap::new();
        for write in &self.writes {
            let freed = write.before.as_ref().and_then(Record::room_taken);
            let taken = write.after.room_taken().filter(|_| !write.delete);
            if freed == taken {
                continue;
            }
            for (sign, (node, room)) in
                [-1, 1].into_iter().zip([freed, taken]).filter_map(|(sign, room)| Some((sign, room?)))
            {
                for (change, amount) in changes.entry(node).or_default().iter_mut().zip(room.amounts()) {
                    *change += sign * amount.unwrap_or(0).cast_signed();
                }
            }
        }
        changes
    }
}

impl RoomIndex {
    pub fn update(&mut self, before: Option<&Record>, record: &Record, delete: bool) {
        let (freed, taken) = (before.and_then(Record::room_taken), record.room_taken().filter(|_| !delete));
        if freed != taken {
            if let Some((node, room)) = freed {
                self.change(node, |requested| requested.minus(room));
            }
            if let Some((node, room)) = taken {
                self.change(node, |requested| requested.plus(room));
            }
        }
        match record {
            Record::Rc(rc) if !rc.is_daemon() || rc.spec.requests.is_empty() => {}
            Record::Rc(rc) if delete => _ = self.daemon_rcs.remove(&rc.id),
            Record::Rc(rc) => _ = self.daemon_rcs.insert(rc.id),
            _ => {}
        }
    }

    fn change(&mut self, node: &NodeName, how: impl FnOnce(Resources) -> Resources) {
        let requested = self.requested.entry(node.clone()).or_default();
        *requested = how(*requested);
        if requested.is_empty() {
            self.requested.remove(node);
        }
    }
}

impl Fleet {
    pub fn requested_on(&self, node: &NodeName) -> Resources {
        self.indexes.room.requested.get(node).copied().unwrap_or_default()
    }

    /// The nodes on which anything has a request, in no order.
    pub fn requested_by_node(&self) -> impl Iterator<Item = (&NodeName, &Resources)> {
        self.indexes.room.requested.iter()
    }

    pub fn daemon_rcs_with_requests(&self) -> impl Iterator<Item = &Rc> {
        self.indexes.room.daemon_rcs.iter().filter_map(|id| self.rcs.get(id)).map(AsRef::as_ref)
    }
}
