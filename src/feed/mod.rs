//! The in-memory view of everything stored, and the fan-out of its changes.
//!
//! The view only ever moves by whole transactions, in the log's order. Changes reach it by two
//! ways: the reader fetches them from the log, and this server's own commits are applied directly
//! when they are next in line. Reads are served from memory after a `sync`, which is one query
//! shared by everyone who was waiting when it began.

mod hub;
mod reader;
mod roster;
mod watch;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use tokio::sync::{Notify, watch as signal};
use uuid::Uuid;

pub(crate) use roster::{MemberFilter, Roster};
pub(crate) use watch::{Watch, WatchError, WatchEvent, WatchRequest};

use self::hub::Hub;
use crate::model::{Fleet, Record, Revision, SoftwareVersion};
use crate::store::{Change, Database, Head, LogReader, StoreError};

/// Long enough for the reader to give up on a silent connection and try a new one.
const SYNC_LIMIT: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub(crate) struct Feed(Arc<Inner>);

struct Inner {
    database: Database,
    loaded_at: tokio::time::Instant,
    state: RwLock<State>,
    observer: OnceLock<Box<dyn Observer>>,
    revision: signal::Sender<Revision>,
    changes_for_proxies: signal::Sender<u64>,
    /// Asks the reader for a round.
    demand: Notify,
    rounds_begun: AtomicU64,
    last_round: signal::Sender<Round>,
}

struct State {
    fleet: Arc<Fleet>,
    cluster_id: Uuid,
    hub: Hub,
}

/// How the reader's last round went.
#[derive(Debug, Clone, Default)]
struct Round {
    number: u64,
    /// Since when rounds have been failing, and the last error.
    failure: Option<(Instant, StoreError)>,
    /// When this server last reached the log after a long time without doing so.
    woke_at: Option<Instant>,
    /// When the last round that succeeded began. The view holds all that was committed by then.
    current_at: Option<Instant>,
}

/// Is told of changes while the view is locked, so it must be quick and must not call the feed.
pub(crate) trait Observer: Send + Sync {
    /// `fleet` already holds the whole transaction that the change belongs to.
    fn changed(&self, fleet: &Fleet, before: Option<&Record>, after: Option<&Record>);
    /// Anything may have changed.
    fn reset(&self, fleet: &Fleet);
}

impl Feed {
    /// Loads the view. It moves once [`Feed::run`] runs.
    pub async fn load(database: Database) -> Result<Self, StoreError> {
        let (fleet, head) = reader::snapshot(&mut LogReader::new(database.clone())).await?;
        Ok(Self(Arc::new(Inner {
            database,
            loaded_at: tokio::time::Instant::now(),
            revision: signal::Sender::new(fleet.revision),
            changes_for_proxies: signal::Sender::default(),
            state: RwLock::new(State {
                fleet: Arc::new(fleet),
                cluster_id: head.cluster_id,
                hub: Hub::default(),
            }),
            observer: OnceLock::new(),
            demand: Notify::new(),
            rounds_begun: AtomicU64::new(0),
            last_round: signal::Sender::default(),
        })))
    }

    /// Sets the one observer, and gives it the present state.
    pub fn observe(&self, observer: impl Observer + 'static) {
        let state = self.0.state.write();
        self.0.observer.get_or_init(|| Box::new(observer)).reset(&state.fleet);
    }

    /// The view as it is, which may be behind the database.
    pub fn view(&self) -> Arc<Fleet> {
        self.0.state.read().fleet.clone()
    }

    pub fn cluster_id(&self) -> Uuid {
        self.0.state.read().cluster_id
    }

    /// Changes whenever the view does.
    pub fn revisions(&self) -> signal::Receiver<Revision> {
        self.0.revision.subscribe()
    }

    /// Changes whenever what a proxy serves may have, which is far less often than the view on a large fleet.
    pub fn changes_for_proxies(&self) -> signal::Receiver<u64> {
        self.0.changes_for_proxies.subscribe()
    }

    /// Returns once the view holds every write that was acknowledged, by any server, before the call.
    pub async fn sync(&self) -> Result<(), StoreError> {
        let needed = self.0.rounds_begun.load(Ordering::SeqCst) + 1;
        let mut rounds = self.0.last_round.subscribe();
        self.0.demand.notify_one();
        match tokio::time::timeout(SYNC_LIMIT, rounds.wait_for(|round| round.number >= needed)).await {
            Ok(Ok(round)) => round.failure.as_ref().map_or(Ok(()), |(_, error)| Err(error.clone())),
            Ok(Err(_)) | Err(_) => Err(StoreError::Away("this server has not caught up with it".to_owned())),
        }
    }

    /// Returns once the view holds a revision that is known to be committed.
    pub async fn reach(&self, revision: Revision) -> Result<(), StoreError> {
        let is_behind = *self.0.revision.borrow() < revision;
        if is_behind { self.sync().await } else { Ok(()) }
    }

    /// Whether the log has been out of reach for longer than `patience`.
    pub fn is_cut_off(&self, patience: Duration) -> bool {
        self.0.last_round.borrow().failure.as_ref().is_some_and(|(since, _)| since.elapsed() > patience)
    }

    /// The most that the view can be behind the database. Up to a second on an idle server, which polls that often.
    pub fn lag(&self) -> Duration {
        self.0.last_round.borrow().current_at.map_or(Duration::ZERO, |at| at.elapsed())
    }

    /// Whether a request that was read at `read_at` may have waited out a freeze of this server. `sync` first.
    pub fn was_stalled_since(&self, read_at: Instant) -> bool {
        // What piled up in the sockets is read within moments of waking.
        self.0.last_round.borrow().woke_at.is_some_and(|woke_at| read_at < woke_at + Duration::from_secs(1))
    }

    /// Takes in what this server has just committed.
    pub fn committed(&self, changes: Vec<Change>) {
        match catch_unwind(AssertUnwindSafe(|| self.apply(changes))) {
            Ok(true) => {}
            Ok(false) => self.0.demand.notify_one(),
            // The view may be half changed, and watchers may have missed events. Only a new server is safe.
            Err(_) => std::process::abort(),
        }
    }

    /// Applies whole transactions, skipping those that the view has. False if there is a gap before them.
    fn apply(&self, mut changes: Vec<Change>) -> bool {
        let mut guard = self.0.state.write();
        let State { fleet, hub, .. } = &mut *guard;
        changes.retain(|change| change.revision > fleet.revision);
        let Some(first) = changes.first() else { return true };
        if first.revision.0 != fleet.revision.0 + 1 {
            return false;
        }
        let fleet = Arc::make_mut(fleet);
        let had_damage = fleet.damaged().next().is_some();
        let befores: Vec<_> = changes.iter().map(|change| apply_to_view(fleet, change)).collect();
        if let Some(observer) = self.0.observer.get() {
            for (change, before) in changes.iter().zip(&befores) {
                observer.changed(fleet, before.as_ref(), change.record.as_ref().filter(|_| !change.deleted));
            }
            if changes.iter().any(|change| change.damage.is_some())
                || (had_damage && fleet.damaged().next().is_none())
            {
                observer.reset(fleet);
            }
        }
        changes.into_iter().for_each(|change| hub.publish(change));
        self.0.revision.send_replace(fleet.revision);
        let count = fleet.changes_for_proxies();
        self.0.changes_for_proxies.send_if_modified(|seen| std::mem::replace(seen, count) != count);
        true
    }

    fn set_cluster_version(&self, version: SoftwareVersion) {
        let has_changed = self.0.state.read().fleet.cluster_version != version;
        if has_changed {
            Arc::make_mut(&mut self.0.state.write().fleet).cluster_version = version;
        }
    }

    /// Starts again from a snapshot. Watchers go to the log, which tells them if they missed anything.
    fn replace(&self, fleet: Fleet, head: Head) {
        let mut state = self.0.state.write();
        let is_same_cluster = state.cluster_id == head.cluster_id;
        state.hub.detach_all(is_same_cluster);
        state.cluster_id = head.cluster_id;
        let old = std::mem::replace(&mut state.fleet, Arc::new(fleet));
        if let Some(observer) = self.0.observer.get() {
            observer.reset(&state.fleet);
        }
        self.0.revision.send_replace(state.fleet.revision);
        self.0.changes_for_proxies.send_replace(state.fleet.changes_for_proxies());
        // Freeing a large view takes a while, and nobody need wait for that.
        drop(state);
        drop(old);
    }
}

/// Puts one change into `fleet`, and returns the object that it replaces.
fn apply_to_view(fleet: &mut Fleet, change: &Change) -> Option<Record> {
    fleet.revision = fleet.revision.max(change.revision);
    match (&change.damage, &change.record) {
        (Some(damage), _) if change.deleted => fleet.set_damage(&damage.kind, &damage.key, None),
        (Some(damage), _) => {
            tracing::error!("{damage}; nothing that depends on it will be planned or rewritten");
            fleet.set_damage(&damage.kind, &damage.key, Some(damage.as_ref().clone()));
        }
        (None, Some(record)) if fleet.damage_of(record).is_some() => {
            fleet.set_damage(record.row().kind(), &record.row().key_text(), None);
        }
        (None, _) => {}
    }
    fleet.apply(change.record.as_ref()?, change.deleted)
}
