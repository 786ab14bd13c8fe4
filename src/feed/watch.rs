//! One watcher's path through the changes: every one, in order, once, or word that they are gone.
//!
//! A watch attaches to the hub at some revision of the view, and gets everything after that live.
//! What lies between its cursor and that revision comes from the log. A reader that is too slow is
//! cut loose and goes round again, so it costs bounded memory and delays nobody.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Feed;
use super::hub::{self, Delivery, Effect, Entry, Inbox, Watcher};
use crate::model::{Filter, Fleet, NodeName, Record, Revision, TokenId};
use crate::store::{Change, StoreError};

/// How many bursts of pulses there are in the time between two of one watch.
const PULSE_BURSTS: u32 = 100;

pub(crate) struct WatchRequest {
    pub filter: Filter,
    pub since: Option<Revision>,
    pub coalesce: bool,
    /// The longest time between two `Synced` events.
    pub pulse: Duration,
    /// Whose share of the database its reads of history count against.
    pub token: Option<TokenId>,
}

#[derive(Debug)]
pub(crate) enum WatchEvent {
    /// An object as it was when the watch opened.
    Initial(Record),
    Change(Delivery),
    Synced(Revision),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum WatchError {
    #[error("history no longer covers this revision")]
    Expired,
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub(crate) struct Watch {
    feed: Feed,
    request: WatchRequest,
    watcher: Arc<Watcher>,
    /// Everything up to here has been returned, or is in `ready`.
    cursor: Revision,
    /// The revision at which it attached, until the cursor has reached it.
    backlog: Option<Backlog>,
    ready: Vec<WatchEvent>,
    next_pulse: Instant,
}

struct Backlog {
    until: Revision,
    /// The view at that revision, if it is needed for coalescing.
    view: Option<Arc<Fleet>>,
}

impl Feed {
    /// Opens a watch on the view as it is; `sync` first for one that starts from the present.
    pub async fn watch(&self, request: WatchRequest) -> Result<Watch, WatchError> {
        let (watcher, view) = self.attach(&request.filter);
        let cursor = request.since.unwrap_or(view.revision);
        let present =
            request.since.is_none().then(|| view.select_records(&request.filter).map(WatchEvent::Initial));
        let ready = present.into_iter().flatten().collect();
        let is_from_the_future = cursor > view.revision;
        let backlog = Some(Backlog::new(view, request.coalesce));
        let mut watch = Watch {
            feed: self.clone(),
            request,
            watcher,
            cursor,
            backlog,
            ready,
            next_pulse: Instant::now(),
        };
        if is_from_the_future {
            return Err(WatchError::Expired);
        }
        // The first page now, so that a cursor that is too old is refused before the stream begins.
        watch.read_backlog().await?;
        Ok(watch)
    }

    /// Lets a node's watch send its next pulse now, while its connection is in use anyway. That costs less than on its own.
    pub fn offer_pulse(&self, node: &NodeName) {
        self.0.state.read().hub.wake_watchers_of(node);
    }

    fn attach(&self, filter: &Filter) -> (Arc<Watcher>, Arc<Fleet>) {
        let mut state = self.0.state.write();
        (state.hub.attach(filter.clone()), state.fleet.clone())
    }
}

impl Backlog {
    fn new(view: Arc<Fleet>, coalesce: bool) -> Self {
        Self { until: view.revision, view: coalesce.then_some(view) }
    }
}

impl Watch {
    /// The next events, at least one.
    pub async fn next(&mut self) -> Result<Vec<WatchEvent>, WatchError> {
        while self.ready.is_empty() {
            if self.backlog.is_some() {
                self.read_backlog().await?;
            } else {
                self.read_inbox()?;
                if self.ready.is_empty() && self.backlog.is_none() {
                    tokio::time::timeout_at(self.next_pulse, self.watcher.wake.notified()).await.ok();
                }
            }
        }
        Ok(std::mem::take(&mut self.ready))
    }

    async fn read_backlog(&mut self) -> Result<(), WatchError> {
        let Some(backlog) = &self.backlog else { return Ok(()) };
        if self.cursor < backlog.until {
            let WatchRequest { filter, token, .. } = &self.request;
            let page = self.feed.0.database.history(self.cursor, backlog.until, filter, *token).await?;
            let (changes, reached) = page.ok_or(WatchError::Expired)?;
            for change in changes {
                let delivery =
                    self.delivery(change)?.filter(|delivery| is_current(delivery, backlog.view.as_deref()));
                self.ready.extend(delivery.map(WatchEvent::Change));
            }
            self.cursor = reached;
        }
        if self.cursor >= backlog.until {
            self.backlog = None;
            self.pulse();
        }
        Ok(())
    }

    fn delivery(&self, change: Change) -> Result<Option<Delivery>, WatchError> {
        // A change that cannot be read cannot be passed on, and must not be passed over.
        let record = change.record.ok_or(WatchError::Expired)?;
        let kind = record.row().kind();
        let facets = record.row().row_facets();
        let effect = hub::effect_on(&self.request.filter, kind, &facets, change.was.as_ref(), change.deleted);
        let Some(effect) = effect else { return Ok(None) };
        let entry = Entry::new(change.revision, record, change.was);
        Ok(Some(Delivery { entry, is_delete: effect == Effect::Delete }))
    }

    fn read_inbox(&mut self) -> Result<(), WatchError> {
        // Under the view's lock, the inbox holds exactly the changes up to the view's revision.
        let state = self.feed.0.state.read();
        let deliveries = match &mut *self.watcher.inbox.lock() {
            Inbox::Live(queue) => Some(std::mem::take(queue)),
            Inbox::Behind => None,
            Inbox::Expired => return Err(WatchError::Expired),
        };
        let Some(deliveries) = deliveries else {
            drop(state);
            self.feed.0.state.write().hub.detach(&self.watcher);
            let (watcher, view) = self.feed.attach(&self.request.filter);
            self.watcher = watcher;
            self.backlog = Some(Backlog::new(view, self.request.coalesce));
            return Ok(());
        };
        // A view that was loaded again can be a little behind the one that it replaced.
        let sent = self.cursor;
        self.cursor = sent.max(state.fleet.revision);
        let view = self.request.coalesce.then(|| state.fleet.clone());
        drop(state);
        let current = deliveries
            .into_iter()
            .filter(|delivery| delivery.entry.revision > sent && is_current(delivery, view.as_deref()));
        self.ready.extend(current.map(WatchEvent::Change));
        // A watch that is awake anyway sends its pulse early, and so saves a waking.
        if Instant::now() + self.request.pulse / 2 >= self.next_pulse {
            self.pulse();
        }
        Ok(())
    }

    fn pulse(&mut self) {
        self.ready.push(WatchEvent::Synced(self.cursor));
        // Thousands of pulses cost far less in a few bursts than one by one, so each is brought forward onto a grid.
        let (due, grid) =
            (Instant::now() + self.request.pulse, (self.request.pulse / PULSE_BURSTS).as_nanos());
        let past_grid = (due - self.feed.0.loaded_at).as_nanos().checked_rem(grid).unwrap_or(0);
        self.next_pulse = due - Duration::from_nanos_u128(past_grid);
    }
}

/// With a `view` to coalesce by, a put is left out if the object has changed again by then. That
/// later change is sure to reach the watcher, as a put or as a deletion.
fn is_current(delivery: &Delivery, view: Option<&Fleet>) -> bool {
    delivery.is_delete
        || view.is_none_or(|view| view.revision_of(&delivery.entry.record) == Some(delivery.entry.revision))
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.feed.0.state.write().hub.detach(&self.watcher);
    }
}
