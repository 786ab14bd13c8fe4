//! The pods that this server's steps have placed and not yet committed.
//!
//! Steps that are planned at the same moment see the same view. Without this, they would all take
//! the same emptiest nodes, and a burst of new apps would pile up there.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::model::{Loads, NodeName, Record, Txn};

/// Enough to keep the committer busy. More would only wait, and each plan has to step over them all.
const MOST_UNCOMMITTED: usize = 1600;

#[derive(Default)]
pub(super) struct Arrivals {
    loads: Mutex<Loads>,
    total: watch::Sender<usize>,
}

/// Its pods count until it is dropped.
pub(super) struct Announced {
    arrivals: Arc<Arrivals>,
    nodes: Vec<NodeName>,
}

impl Arrivals {
    pub async fn wait_for_room(&self) {
        self.total.subscribe().wait_for(|&total| total < MOST_UNCOMMITTED).await.ok();
    }

    pub fn loads(&self) -> Loads {
        self.loads.lock().clone()
    }

    pub fn announce(self: &Arc<Self>, txn: &Txn) -> Announced {
        let mut nodes = Vec::new();
        for write in &txn.writes {
            let Record::Pod(pod) = &write.after else { continue };
            let had_intent = matches!(&write.before, Some(Record::Pod(before)) if before.intent.is_some());
            if pod.intent.is_some() && !had_intent {
                nodes.push(pod.node.clone());
            }
        }
        self.shift(&nodes, 1);
        Announced { arrivals: self.clone(), nodes }
    }

    fn shift(&self, nodes: &[NodeName], by: i32) {
        if nodes.is_empty() {
            return;
        }
        let mut loads = self.loads.lock();
        for node in nodes {
            loads.shift(node, by);
        }
        let change = by as isize * nodes.len() as isize;
        self.total.send_modify(|total| *total = total.saturating_add_signed(change));
    }
}

impl Drop for Announced {
    fn drop(&mut self) {
        self.arrivals.shift(&self.nodes, -1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::RcSpec;
    use crate::plan::tests::{Bench, spec};
    use crate::plan::{self, Context, Controller};

    #[test]
    fn steps_planned_from_one_view_take_different_nodes() {
        let mut bench = Bench::with_nodes(4);
        let arrivals = Arc::new(Arrivals::default());
        let rcs = [(); 2].map(|()| Controller::Rc(bench.rc(RcSpec { replicas: 2, ..spec("v1") })));
        let step = |rc: &Controller| {
            let mut fleet = bench.fleet().clone();
            fleet.uncommitted_pods = arrivals.loads();
            arrivals.announce(&plan::plan(Context { fleet: &fleet, ..bench.context() }, rc).txn)
        };
        let nodes =
            |step: &Announced| step.nodes.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
        let first = step(&rcs[0]);
        assert_eq!([nodes(&first), nodes(&step(&rcs[1]))], ["n1 n2", "n3 n4"]);
        drop(first);
        assert_eq!(nodes(&step(&rcs[1])), "n1 n2");
    }
}
