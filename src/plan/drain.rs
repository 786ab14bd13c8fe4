//! Saying what holds up a node's drain. The moves themselves are its pods' controllers'.

use super::fit::Needs;
use crate::model::{Fleet, Node, OwnerKind, Pod, Rc, Reason, ReasonCode, Txn};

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
        Some(rc) => format!("It stops once its replacement is healthy{}", blocker(fleet, first, rc)),
    };
    let more = super::explain::and_more(left.len() - 1);
    Some(Reason::new(ReasonCode::Draining, format!("The drain waits for {}{more}. {why}", first.app)))
}

/// The end of a sentence about what keeps `pod` from being replaced.
///
/// A roll's reason is about the roll, such as its hold, so it is the last resort.
fn blocker(fleet: &Fleet, pod: &Pod, rc: &Rc) -> String {
    let slot = pod.intent.as_ref().map(|intent| (pod.node.clone(), intent.serial));
    let replacement =
        fleet.pods_of_app(&pod.app).find(|new| new.intent.is_some() && new.memo.replaces == slot);
    let roll = rc.status.roll.and_then(|roll| fleet.rolls.get(&roll));
    if let Some((new, trouble)) = replacement.and_then(|new| Some((new, new.status.reason.as_ref()?))) {
        return format!(". Waiting on {}: {}.", new.node, trouble.message);
    }
    let has_spare = || Needs::of_rc(fleet, rc).spare_nodes().next().is_some();
    if roll.is_some() && replacement.is_none() && !has_spare() {
        return ", and there is no spare node for one. Add or open a node.".to_owned();
    }
    match roll.and_then(|roll| roll.status.reason.as_ref()).or(rc.status.reason.as_ref()) {
        Some(reason) => format!("; {} says: {}", rc.as_owner(), reason.message),
        None => ".".to_owned(),
    }
}

/// One transaction for each draining node whose reason is out of date.
pub(crate) fn plan(fleet: &Fleet) -> Vec<Txn> {
    let updates = fleet.draining_nodes().filter(|node| node.is_ready()).map(|before| {
        let (mut node, mut txn) = (Node::clone(before), Txn::default());
        node.status.reason = reason(fleet, before);
        txn.update(before, node);
        txn
    });
    updates.filter(|txn| !txn.is_empty() && fleet.may_write(txn)).collect()
}
