//! Marking silent nodes as lost.
//!
//! A node's silence means something only if its reports would have been heard. So this keeps track
//! of how long it has been listening without a break, and counts no silence from before that. A
//! takeover, a stall of this server and a jam on the write path are all breaks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Farm;
use crate::model::{Guard, Lease, Record, Time, Txn};
use crate::plan::liveness::{self, Silence};
use crate::store::{HeartbeatReader, Lane, LoggedFaults, Outcome, StoreError};

/// An agent gives a report up after two fifths of the node timeout, or 15 s. A probe that took nearly
/// as long may have got through only because the agents ahead of it gave up.
const SLOWEST_PROBE: Duration = Duration::from_secs(10);

/// A stretch of listening without a break.
#[derive(Clone, Copy)]
struct Listening {
    lease: Lease,
    since: Time,
    last_round: Instant,
}

enum Round {
    Listened,
    /// The control plane itself was too slow for a node's silence to mean anything.
    Stalled,
}

pub(super) async fn run(farm: Arc<Farm>) {
    let timeout = farm.settings.node_timeout;
    let mut heartbeats = HeartbeatReader::new(farm.database.clone());
    let mut listening: Option<Listening> = None;
    let mut logged_faults = LoggedFaults::default();
    loop {
        let lease = farm.next_round(farm.round_interval()).await;
        // Only a round that goes well puts it back.
        let earlier = listening.take();
        let Some(lease) = lease else { continue };
        let since = match earlier {
            // If this server was stalled, so perhaps were the reports that it was sent.
            Some(earlier)
                if earlier.lease == lease && earlier.last_round.elapsed() < longest_stall(&farm) =>
            {
                earlier.since
            }
            Some(_) | None => farm.database.clock().now().at,
        };
        match mark_lost_nodes(&farm, &mut heartbeats, lease, since).await {
            Ok(Round::Listened) => listening = Some(Listening { lease, since, last_round: Instant::now() }),
            Ok(Round::Stalled) => continue,
            Err(error) => {
                if logged_faults.is_due(&error) {
                    tracing::warn!(%error, "cannot check which nodes are silent");
                }
                continue;
            }
        }
        if farm.database.clock().now().at - since >= timeout {
            farm.plan_and_commit(lease, |fleet, now| liveness::stop_presuming(fleet, timeout, now)).await;
        }
    }
}

fn longest_stall(farm: &Farm) -> Duration {
    farm.settings.node_timeout.duration() / 2
}

async fn mark_lost_nodes(
    farm: &Farm,
    heartbeats: &mut HeartbeatReader,
    lease: Lease,
    listening_since: Time,
) -> Result<Round, StoreError> {
    let timeout = farm.settings.node_timeout;
    let began = Instant::now();
    let last_seen = heartbeats.quiet_nodes(timeout.half()).await?;
    let now = farm.database.clock().now();
    // Probes start well before any node is due, since a jam that has just cleared has kept nodes silent too.
    let has_quiet_node = {
        let fleet = farm.feed.view();
        last_seen.iter().any(|(name, _)| fleet.is_ready(name))
    };
    if !has_quiet_node {
        return Ok(if began.elapsed() < longest_stall(farm) { Round::Listened } else { Round::Stalled });
    }
    let has_committed = probe(farm, lease).await?;
    if !has_committed || began.elapsed() >= (timeout.duration() / 3).min(SLOWEST_PROBE) {
        return Ok(Round::Stalled);
    }

    let listening_since = listening_since.max(now.awake_since);
    let silence = Silence { last_seen, listening_since, timeout, now: now.at };
    for write in farm.plan_and_commit(lease, |fleet, _| liveness::plan(fleet, &silence)).await {
        if let Record::Node(node) = write.after {
            tracing::warn!(node = %node.name, "a node is lost");
        }
    }
    Ok(Round::Listened)
}

/// Sends an empty write down the path that heartbeats take: if it is delayed, so were they.
/// Returns whether it committed.
async fn probe(farm: &Farm, lease: Lease) -> Result<bool, StoreError> {
    let txn = Txn { guards: vec![Guard::Lease(lease)], ..Txn::default() };
    let turn = farm.committer.report_permit().await;
    let Outcome::Done { revision, .. } = farm.committer.commit(txn, Lane::Agents).await? else {
        return Ok(false);
    };
    drop(turn);
    farm.feed.reach(revision).await?;
    Ok(true)
}
