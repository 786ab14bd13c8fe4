//! Handing each change to the watchers that want it, without ever waiting for one.
//!
//! Watchers are indexed by the node or app that they ask for, so a change costs nothing for the
//! thousands of agents that it does not concern.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::model::{App, Facets, Filter, Kind, Node, NodeName, Record, Revision};
use crate::store::Change;

/// A watcher that is further behind than this is cut loose, and reads the rest from the log.
const INBOX_LIMIT: usize = 8192;

/// One state of one object, serialised at most once however many watch it.
#[derive(Debug)]
pub(crate) struct Entry {
    pub revision: Revision,
    pub record: Record,
    /// What a filter saw of it before, if that differs.
    pub was: Option<Facets>,
    json: OnceLock<String>,
    redacted_json: OnceLock<Option<String>>,
}

/// An entry as one watcher sees it: leaving its filter is a deletion.
#[derive(Debug, Clone)]
pub(crate) struct Delivery {
    pub entry: Arc<Entry>,
    pub is_delete: bool,
}

#[derive(Default)]
pub(super) struct Hub {
    next_id: u64,
    watchers: HashMap<Topic, HashMap<u64, Arc<Watcher>>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Topic {
    Node(NodeName),
    App(App),
    /// For a watcher of one app that needs the nodes too.
    AllNodes,
    Everything,
}

pub(super) struct Watcher {
    id: u64,
    filter: Filter,
    pub inbox: Mutex<Inbox>,
    pub wake: Notify,
}

#[derive(Debug)]
pub(super) enum Inbox {
    Live(Vec<Delivery>),
    /// It has missed changes, which the log may still have.
    Behind,
    /// What it has missed cannot be told.
    Expired,
}

impl Entry {
    pub fn new(revision: Revision, record: Record, was: Option<Facets>) -> Arc<Self> {
        Arc::new(Self { revision, record, was, json: OnceLock::new(), redacted_json: OnceLock::new() })
    }

    pub fn json(&self) -> &str {
        self.json.get_or_init(|| self.record.row().json())
    }

    /// For a watcher that may not read its app's secrets.
    pub fn redacted_json(&self) -> &str {
        let redacted = self.redacted_json.get_or_init(|| Some(self.record.redacted()?.row().json()));
        redacted.as_deref().unwrap_or_else(|| self.json())
    }
}

/// What a change is to one watcher.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Put,
    /// The object was deleted, or has left the watcher's filter.
    Delete,
}

/// `None` if the change does not concern a watcher with this filter.
pub(super) fn effect_on(
    filter: &Filter,
    kind: &str,
    facets: &Facets,
    was: Option<&Facets>,
    deleted: bool,
) -> Option<Effect> {
    let matches = filter.matches(kind, facets);
    let matched = was.map_or(matches, |was| filter.matches(kind, was));
    if matches && !deleted { Some(Effect::Put) } else { matched.then_some(Effect::Delete) }
}

impl Topic {
    fn of(filter: &Filter) -> impl Iterator<Item = Self> + use<> {
        let own = (filter.node.clone().map(Self::Node)).or_else(|| filter.app.clone().map(Self::App));
        // Only an app's topic lacks the changes to nodes. With any other, they would be delivered twice.
        let nodes = (filter.all_nodes && matches!(own, Some(Self::App(_)))).then_some(Self::AllNodes);
        std::iter::once(own.unwrap_or(Self::Everything)).chain(nodes)
    }
}

impl Hub {
    pub fn attach(&mut self, filter: Filter) -> Arc<Watcher> {
        self.next_id += 1;
        let inbox = Mutex::new(Inbox::Live(Vec::new()));
        let watcher = Arc::new(Watcher { id: self.next_id, filter, inbox, wake: Notify::new() });
        for topic in Topic::of(&watcher.filter) {
            self.watchers.entry(topic).or_default().insert(watcher.id, watcher.clone());
        }
        watcher
    }

    pub fn detach(&mut self, watcher: &Watcher) {
        for topic in Topic::of(&watcher.filter) {
            let Some(watchers) = self.watchers.get_mut(&topic) else { continue };
            watchers.remove(&watcher.id);
            if watchers.is_empty() {
                self.watchers.remove(&topic);
            }
        }
    }

    /// `may_resume` is false when their revisions mean nothing any more.
    pub fn detach_all(&mut self, may_resume: bool) {
        for watcher in self.watchers.drain().flat_map(|(_, watchers)| watchers.into_values()) {
            watcher.set(if may_resume { Inbox::Behind } else { Inbox::Expired });
        }
    }

    pub fn publish(&self, change: Change) {
        if self.watchers.is_empty() {
            return;
        }
        let Some(record) = change.record else {
            if let Some(damage) = change.damage {
                let node = damage.node.as_ref();
                let app = damage.app.as_ref();
                let affected = self
                    .interested(&damage.kind, node, app)
                    .filter(|watcher| watcher.filter.may_match(&damage.kind, node, app));
                affected.for_each(|watcher| watcher.set(Inbox::Behind));
            }
            return;
        };
        let kind = record.row().kind();
        let facets = record.row().row_facets();
        let entry = Entry::new(change.revision, record, change.was);
        for watcher in self.interested(kind, facets.node.as_ref(), facets.app.as_ref()) {
            if let Some(effect) =
                effect_on(&watcher.filter, kind, &facets, entry.was.as_ref(), change.deleted)
            {
                watcher.deliver(Delivery { entry: entry.clone(), is_delete: effect == Effect::Delete });
            }
        }
    }

    pub fn wake_watchers_of(&self, node: &NodeName) {
        let watchers = self.watchers.get(&Topic::Node(node.clone())).into_iter().flat_map(HashMap::values);
        watchers.for_each(|watcher| watcher.wake.notify_one());
    }

    fn interested(
        &self,
        kind: &str,
        node: Option<&NodeName>,
        app: Option<&App>,
    ) -> impl Iterator<Item = &Arc<Watcher>> + use<'_> {
        let topics = [
            node.cloned().map(Topic::Node),
            app.cloned().map(Topic::App),
            (kind == Node::NAME).then_some(Topic::AllNodes),
            Some(Topic::Everything),
        ];
        topics.into_iter().filter_map(|topic| self.watchers.get(&topic?)).flat_map(HashMap::values)
    }
}

impl Watcher {
    fn deliver(&self, delivery: Delivery) {
        let mut inbox = self.inbox.lock();
        match &mut *inbox {
            Inbox::Live(queue) if queue.len() < INBOX_LIMIT => queue.push(delivery),
            Inbox::Live(_) => *inbox = Inbox::Behind,
            Inbox::Behind | Inbox::Expired => return,
        }
        drop(inbox);
        self.wake.notify_one();
    }

    fn set(&self, state: Inbox) {
        *self.inbox.lock() = state;
        self.wake.notify_one();
    }
}
