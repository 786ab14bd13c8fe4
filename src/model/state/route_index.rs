//! The look-ups for routes, and a count of the changes that a proxy may have to hear of.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use super::indexes::{HashMap, set_within};
use crate::model::{App, Fleet, Kind, Name, NodeName, Pod, PodKey, Record, Route, Stored};

#[derive(Debug, Clone, Default)]
pub(super) struct RouteIndex {
    by_app: HashMap<App, OrdMap<Name, Arc<Route>>>,
    by_secret: HashMap<Name, OrdMap<Name, Arc<Route>>>,
    draining_pods: OrdSet<PodKey>,
    changes: u64,
}

impl RouteIndex {
    pub fn update(&mut self, before: Option<&Record>, record: &Record, delete: bool) {
        let concerns_proxies = match record {
            Record::Route(route) => {
                self.update_route(before.and_then(Route::from_record), route, delete);
                true
            }
            Record::Pod(pod) if pod.draining.is_some() && !delete => {
                self.draining_pods.insert(pod.key());
                true
            }
            Record::Pod(pod) => {
                if before.and_then(Pod::from_record).is_some_and(|before| before.draining.is_some()) {
                    self.draining_pods.remove(&pod.key());
                }
                self.has_app(&pod.app)
            }
            Record::Roll(roll) => self.has_app(&roll.app),
            Record::PodCluster(cluster) => self.has_app(&cluster.spec.app),
            Record::Secret(secret) => self.by_secret.contains_key(&secret.name),
            Record::Node(_) => !self.by_app.is_empty(),
            _ => false,
        };
        self.changes += u64::from(concerns_proxies);
    }

    fn has_app(&self, app: &App) -> bool {
        !self.by_app.is_empty() && self.by_app.contains_key(app)
    }

    fn update_route(&mut self, before: Option<&Arc<Route>>, route: &Arc<Route>, delete: bool) {
        let after = (!delete).then_some(route);
        set_within(&mut self.by_app, &route.app, &route.name, after);
        if let Some(secret) = before.and_then(|before| before.secret()) {
            set_within(&mut self.by_secret, secret, &route.name, None);
        }
        if let Some(secret) = route.secret() {
            set_within(&mut self.by_secret, secret, &route.name, after);
        }
    }
}

impl Fleet {
    pub fn routes_of(&self, app: &App) -> impl Iterator<Item = &Arc<Route>> + use<'_> {
        self.indexes.routes.by_app.get(app).into_iter().flat_map(OrdMap::values)
    }

    pub fn routes_using(&self, secret: &Name) -> impl Iterator<Item = &Arc<Route>> + use<'_> {
        self.indexes.routes.by_secret.get(secret).into_iter().flat_map(OrdMap::values)
    }

    /// Those whose agents wait for the proxies.
    pub fn draining_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.indexes.routes.draining_pods.iter().filter_map(|key| self.pods.get(key))
    }

    /// It grows whenever what a proxy serves may have changed.
    pub fn changes_for_proxies(&self) -> u64 {
        self.indexes.routes.changes
    }

    /// An app's pods by node, as a value that is cheap to keep and to compare with a later one.
    pub fn pods_by_node_of(&self, app: &App) -> Option<&OrdMap<NodeName, Arc<Pod>>> {
        self.indexes.pods_by_app.get(app)
    }
}
