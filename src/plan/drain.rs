//! Saying what holds up a node's drain. The moves themselves are its pods' controllers'.

use crate::model::{Fleet, Node, OwnerKind, Pod, Reason, ReasonCode, Txn};

/// The reason that a ready node should have.
pub(crate) fn reason(fleet: &Fleet, node: &Node) -> Option<Reason> {
    let stays = |pod: &Pod| {
        pod.intent.is_some() && pod.owner.as_ref().is_some_and(|owner| owner.kind == OwnerKind::DaemonSet)
    };
    let left: Vec<_> = fleet.pods_on(&node.name).filter(|pod| node.is_draining() && !stays(pod)).collect();
    let first = left.iter().min_by_key(|pod| pod.intent.is_none())?;
    let rc = first.rc().and_then(|id| fleet.rcs.get(&id)).filter(|_| first.intent.is_some());
    let why = match rc {
        None => "It has been told to stop, and has yet to exit.".to_owned(),
        Some(rc) => {
            let of_roll = rc
                .status
                .roll
                .and_then(|roll| fleet.rolls.get(&roll))
                .and_then(|roll| roll.status.reason.as_ref());
            match of_roll.or(rc.status.reason.as_ref()) {
                Some(reason) => format!(
                    "It stops once its replacement is healthy; {} says: {}",
                    rc.as_owner(),
                    reason.message
                ),
                None => "It stops once its replacement is healthy.".to_owned(),
            }
        }
    };
    let more = super::explain::and_more(left.len() - 1);
    Some(Reason::new(ReasonCode::Draining, format!("The drain waits for {}{more}. {why}", first.app)))
}

/// One transaction for each draining node whose reason is out of date.
pub(crate) fn plan(fleet: &Fleet) -> Vec<Txn> {
    let updates = fleet.draining_nodes().filter(|node| node.is_ready()).map(|before| {
        let (mut node, mut txn) = (Node::clone(before), Txn::default());
        node.status.reason = reason(fleet, before);
        txn.update(before, node);
        txn
    });
    updates.filter(|txn| !txn.is_empty() && fleet.damage_written_by(txn).is_none()).collect()
}
