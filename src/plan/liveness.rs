//! Marking silent nodes as lost.

use std::sync::Arc;

use super::brake;
use crate::model::{
    Fleet, Guard, Kind, Node, NodeName, NodeState, NodeStatus, Pod, Reason, ReasonCode, Span, Time, Txn,
};

/// What the heartbeats say, read after the fleet was.
pub(crate) struct Silence {
    /// The nodes not heard from for half a timeout or more, and when they last were.
    pub last_seen: Vec<(NodeName, Time)>,
    /// Nobody may have been listening before this, so every node's timeout runs from here at the earliest.
    pub listening_since: Time,
    pub timeout: Span,
    pub now: Time,
}

/// One transaction for each node that is now lost.
///
/// Losses that turn the brake on are one transaction, and the rest wait for the next round.
pub(crate) fn plan(fleet: &Fleet, silence: &Silence) -> Vec<Txn> {
    let half = silence.timeout.half();
    let silent_for = |seen: Time| silence.now - seen.max(silence.listening_since);
    let quiet: Vec<(&Arc<Node>, Time)> = (silence.last_seen.iter())
        .filter_map(|(name, seen)| Some((fleet.nodes.get(name)?, *seen)))
        .filter(|(node, seen)| node.is_ready() && silent_for(*seen) >= half)
        .collect();
    let brake_with = |least_silence: Span| {
        let more =
            quiet.iter().filter(|(node, seen)| !node.is_draining() && silent_for(*seen) >= least_silence);
        brake::engages(fleet.silent_nodes() + more.count(), fleet.nodes.len())
    };
    // Nodes that are cut off together time out a heartbeat apart. Marking the first few would let
    // their pods move just before the brake came on, so they wait a little for the others.
    let brake_is_near = brake_with(half) && !brake_with(silence.timeout);
    let limit = if brake_is_near { silence.timeout + half } else { silence.timeout };

    let due = quiet.iter().filter(|(_, seen)| silent_for(*seen) >= limit);
    let due = due.filter(|(node, _)| fleet.damage(Node::NAME, &node.name).is_none());
    let loss = |(node, seen): &(&Arc<Node>, Time), under_brake: bool| {
        lose(fleet, node, *seen, under_brake && !node.is_draining(), silence.now)
    };
    let counted = due.clone().filter(|(node, _)| !node.is_draining());
    if let Some(txn) = engage_brake(fleet, counted.map(|node| loss(node, true))) {
        return vec![txn];
    }
    due.map(|node| loss(node, brake::is_on(fleet))).collect()
}

/// Takes the pods of lost nodes out of their pod clusters, once the brake no longer speaks for them.
///
/// Nodes that were cut off together come back a few seconds apart, and the first of them release the
/// brake. So the rest get one more timeout.
pub(crate) fn stop_presuming(fleet: &Fleet, timeout: Span, now: Time) -> Vec<Txn> {
    let is_over = fleet.silent_nodes() > 0 && !brake::is_on(fleet) && now - fleet.brake_eased_at >= timeout;
    let silent = is_over.then(|| fleet.nodes.values().filter(|node| node.is_silent()));
    let written_off = fleet.draining_nodes().filter(|node| !node.is_ready());
    let pods = silent.into_iter().flatten().chain(written_off).flat_map(|node| fleet.pods_on(&node.name));
    let give_up = |before: &Arc<Pod>| {
        let (mut pod, mut txn) = (Pod::clone(before), Txn::default());
        pod.memo.presumed_healthy = false;
        txn.put(Some(before), pod);
        txn
    };
    let txns = pods.filter(|pod| pod.memo.presumed_healthy).map(give_up);
    txns.filter(|txn| fleet.may_write(txn)).collect()
}

/// Just enough of the losses to turn the brake on, if they do. Committed one by one, the first would
/// show as ordinary failures, and their pods would move.
fn engage_brake(fleet: &Fleet, losses: impl Iterator<Item = Txn>) -> Option<Txn> {
    if brake::is_on(fleet) {
        return None;
    }
    let mut together = Txn::default();
    for (count, loss) in (1..).zip(losses) {
        together.guards.extend(loss.guards);
        together.writes.extend(loss.writes);
        if brake::engages(fleet.silent_nodes() + count, fleet.nodes.len()) {
            return Some(together);
        }
    }
    None
}

fn lose(fleet: &Fleet, before: &Arc<Node>, last_seen: Time, under_brake: bool, now: Time) -> Txn {
    let message = format!(
        "No report since {}. Start its agent, or drain or delete the node if it is gone.",
        last_seen.brief()
    );
    let reason = Some(Reason::new(ReasonCode::NodeLost, message));
    let mut txn = Txn::default();
    txn.guards.push(Guard::Silent { node: before.name.clone(), since: last_seen });
    txn.put(
        Some(before),
        Node {
            status: NodeStatus { state: NodeState::Lost, since: now, reason, ..before.status.clone() },
            ..Node::clone(before)
        },
    );
    for before in fleet.pods_on(&before.name) {
        let mut pod = Pod::clone(before);
        pod.lose_node(under_brake, now);
        txn.put(Some(before), pod);
    }
    fleet.drop_writes_to_damaged_rows(&mut txn);
    txn
}
