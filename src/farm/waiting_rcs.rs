//! The RCs that have a reason, and daemon sets'. Only they can want a node that they do not have.
//!
//! They are indexed by a label that their selector demands, so that a node which joins is not even
//! compared with the RCs of other pools.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use crate::model::{App, Node, Rc, RcId};

/// A key and a value, in lower case since a node's name matches in any. `None` is for the selectors
/// that demand no particular label.
type Demand = Option<(String, String)>;

#[derive(Default)]
pub(super) struct WaitingRcs {
    by_app: HashMap<App, HashSet<RcId>>,
    by_demand: HashMap<Demand, HashSet<RcId>>,
    by_fixed_port: HashMap<u16, HashSet<RcId>>,
}

impl WaitingRcs {
    pub fn replace(&mut self, before: Option<&Rc>, after: Option<&Rc>) {
        if let Some(rc) = before.filter(|rc| is_waiting(rc)) {
            remove(&mut self.by_app, rc.app(), rc.id);
            if let Some(port) = rc.fixed_port() {
                remove(&mut self.by_fixed_port, &port, rc.id);
            }
            for demand in demands(rc) {
                remove(&mut self.by_demand, &demand, rc.id);
            }
        }
        if let Some(rc) = after.filter(|rc| is_waiting(rc)) {
            self.by_app.entry(rc.app().clone()).or_default().insert(rc.id);
            if let Some(port) = rc.fixed_port() {
                self.by_fixed_port.entry(port).or_default().insert(rc.id);
            }
            for demand in demands(rc) {
                self.by_demand.entry(demand).or_default().insert(rc.id);
            }
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &RcId> {
        self.by_app.values().flatten()
    }

    pub fn of_app(&self, app: &App) -> impl Iterator<Item = &RcId> + use<'_> {
        self.by_app.get(app).into_iter().flatten()
    }

    pub fn with_fixed_port(&self, port: u16) -> impl Iterator<Item = &RcId> {
        self.by_fixed_port.get(&port).into_iter().flatten()
    }

    /// All whose selectors match `node`, and perhaps a few more.
    pub fn for_node<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a RcId> {
        let offers = node.all_labels().map(|(key, value)| demand(key, value)).chain([None]);
        offers.filter_map(|offer| self.by_demand.get(&offer)).flatten()
    }
}

fn demand(key: &str, value: &str) -> Demand {
    Some((key.to_owned(), value.to_ascii_lowercase()))
}

fn is_waiting(rc: &Rc) -> bool {
    rc.status.reason.is_some() || rc.is_daemon()
}

/// A node must offer one of these to match the RC's selector.
fn demands(rc: &Rc) -> Vec<Demand> {
    match rc.spec.node_selector.demanded_label() {
        Some((key, values)) => values.iter().map(|value| demand(key, value)).collect(),
        None => vec![None],
    }
}

fn remove<K: Hash + Eq>(index: &mut HashMap<K, HashSet<RcId>>, key: &K, id: RcId) {
    let Some(ids) = index.get_mut(key) else { return };
    ids.remove(&id);
    if ids.is_empty() {
        index.remove(key);
    }
}
