//! The work that one server does for the whole cluster: marking silent nodes, explaining drains,
//! raising alerts and dropping old rolls.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};

use super::Farm;
use super::shards::Ownership;
use crate::model::{Guard, Lease, Record, Time, Txn};
use crate::plan::liveness::{self, Silence};
use crate::plan::{alerts, audit, drain, retention};
use crate::store::{HeartbeatReader, Lane, Outcome, StoreError};

const LONGEST_INTERVAL: Duration = Duration::from_secs(1);
/// An agent gives a report up after two fifths of the node timeout, or 15 s. A probe that took nearly
/// as long may have passed only because they did.
const SLOWEST_PROBE: Duration = Duration::from_secs(10);
const DRAIN_INTERVAL: Duration = Duration::from_millis(100);
/// Enough to fill a batch when a whole zone goes silent.
const COMMITS_AT_ONCE: usize = 500;

impl Farm {
    pub(super) async fn watch_liveness(self: Arc<Self>) {
        let interval = (self.settings.node_timeout.duration() / 10).min(LONGEST_INTERVAL);
        // The lease under which it has been listening without a break, since when, and its last round.
        let mut listening: Option<(Lease, Time, Instant)> = None;
        let mut shortages = alerts::Shortages::default();
        let mut trimmed_at = Instant::now();
        let mut heartbeats = HeartbeatReader::new(self.database.clone());
        loop {
            tokio::time::sleep(interval).await;
            let Ownership::Ours(lease) = self.shards.liveness(self.feed.view().revision) else {
                (listening, shortages) = Default::default();
                continue;
            };
            // If this server was stalled, so perhaps were the reports that it was sent.
            let since = match listening {
                Some((held, since, last)) if held == lease && last.elapsed() < self.longest_stall() => since,
                Some(_) | None => self.database.clock().now().at,
            };
            listening = match self.mark_lost_nodes(&mut heartbeats, lease, since).await {
                Ok(true) => Some((lease, since, Instant::now())),
                Ok(false) => None,
                Err(error) => {
                    tracing::warn!(%error, "cannot check which nodes are silent");
                    None
                }
            };
            let (fleet, now) = (self.feed.view(), self.database.clock().now().at);
            let mut txns = retention::abandoned_log_requests(&fleet, now);
            txns.extend(alerts::plan(&fleet, &mut shortages, self.settings.alert_after, now));
            if listening.is_some_and(|(_, since, _)| now - since >= self.settings.node_timeout) {
                txns.extend(liveness::stop_presuming(&fleet, self.settings.node_timeout, now));
            }
            if trimmed_at.elapsed() > (self.settings.roll_history.duration() / 4).min(super::FULL_PASS) {
                trimmed_at = Instant::now();
                txns.extend(retention::plan(&fleet, self.settings.roll_history, now));
            }
            drop(fleet);
            self.commit_each(txns, lease).await;
        }
    }

    pub(super) async fn explain_drains(self: Arc<Self>) {
        loop {
            tokio::time::sleep(DRAIN_INTERVAL).await;
            let fleet = self.feed.view();
            if let Ownership::Ours(lease) = self.shards.liveness(fleet.revision) {
                self.commit_each(drain::plan(&fleet), lease).await;
            }
        }
    }

    fn longest_stall(&self) -> Duration {
        self.settings.node_timeout.duration() / 2
    }

    /// False if the control plane itself was too slow for a node's silence to mean anything.
    async fn mark_lost_nodes(
        &self,
        heartbeats: &mut HeartbeatReader,
        lease: Lease,
        listening_since: Time,
    ) -> Result<bool, StoreError> {
        let (timeout, began) = (self.settings.node_timeout, Instant::now());
        let last_seen = heartbeats.quiet_nodes(timeout.half()).await?;
        let now = self.database.clock().now();
        let silence = Silence {
            last_seen,
            listening_since: listening_since.max(now.awake_since),
            timeout,
            now: now.at,
        };
        // The probe starts well before any node is due, since a jam that has just cleared has kept nodes silent too.
        let has_quiet_node = {
            let fleet = self.feed.view();
            silence.last_seen.iter().any(|(name, _)| fleet.is_ready(name))
        };
        if !has_quiet_node {
            return Ok(began.elapsed() < self.longest_stall());
        }
        // Heartbeats take the path that this empty write takes. If it is held up, so were they.
        let (probe, turn) =
            (Txn { guards: vec![Guard::Lease(lease)], ..Txn::default() }, self.committer.report_turn().await);
        let Outcome::Done { revision, .. } = self.committer.commit(probe, Lane::Agents).await? else {
            return Ok(false);
        };
        drop(turn);
        self.feed.reach(revision).await?;
        if began.elapsed() >= (timeout.duration() / 3).min(SLOWEST_PROBE) {
            return Ok(false);
        }
        self.commit_each(liveness::plan(&self.feed.view(), &silence), lease).await;
        Ok(true)
    }

    /// Those that are refused or fail are planned again in a later round.
    async fn commit_each(&self, txns: Vec<Txn>, lease: Lease) {
        let commit = |mut txn: Txn| async move {
            txn.guards.push(Guard::Lease(lease));
            txn.add_events(audit::events(&self.feed.view(), &txn, self.database.clock().now().at));
            let lost: Vec<_> = (txn.writes.iter())
                .filter_map(|write| match &write.after {
                    Record::Node(node) if !node.is_ready() => Some(node.name.clone()),
                    _ => None,
                })
                .collect();
            if let Ok(Outcome::Done { .. }) = self.committer.commit(txn, Lane::Farms).await {
                lost.iter().for_each(|node| tracing::warn!(%node, "a node is lost"));
            }
        };
        stream::iter(txns).for_each_concurrent(COMMITS_AT_ONCE, commit).await;
    }
}
