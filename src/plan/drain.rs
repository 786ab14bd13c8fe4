//! Saying what holds up a node's drain. The moves themselves are its pods' controllers'.

use crate::model::{Fleet, Node, OwnerKind, Pod, Rc, Reason, ReasonCode, Txn};

/// The reason that a ready node should have.
pub(crate) fn reason(fleet: &Fleet, node: &Node) -> Option<Reason> {
    let stays = |pod: &Pod| {
        pod.intent.is_some() && pod.owner.as_ref().is_some_and(|owner| owner.kind == OwnerKind::DaemonSet)
    };
    let left: Vec<_> = fleet.pods_on(&node.name).filter(|pod| node.is_draining() && !stays(pod)).collect();
    let first = left.iter().min_by_key(|pod| pod.intent.is_none())?;
    let rc = first.rc().and_then(|id| fleet.rcs.get(&id)).filter(|_| first.intent.is_some());
    let why = rc.map_or_else(
        || "It has been told to stop, and has yet to exit.".to_owned(),
        |rc| holdup(fleet, rc, first),
    );
    let more = super::explain::and_more(left.len() - 1);
    Some(Reason::new(ReasonCode::Draining, format!("The drain waits for {}{more}. {why}", first.app)))
}

fn holdup(fleet: &Fleet, rc: &Rc, pod: &Pod) -> String {
    const RULE: &str = "It stops once its replacement is healthy";
    if rc.status.roll.is_none() {
        let says =
            rc.status.reason.as_ref().map(|reason| format!("; {} says: {}", rc.as_owner(), reason.message));
        return format!("{RULE}{}", says.as_deref().unwrap_or("."));
    }
    // A roll's own reason is about the roll, which may be waiting for something else entirely.
    let this = pod.intent.as_ref().map(|intent| (pod.node.clone(), intent.serial));
    match fleet.pods_of_app(&pod.app).find(|other| other.intent.is_some() && other.memo.replaces == this) {
        Some(new) => {
            let state = new
                .status
                .reason
                .as_ref()
                .map_or("it is healthy, and waits for min_healthy_time and the floor", |reason| {
                    &reason.message
                });
            format!("{RULE}; on {}, {state}.", new.node)
        }
        None => format!(
            "{RULE}, which needs an open node that matches {} and has no {}. Add or open one.",
            rc.spec.node_selector, pod.app
        ),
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
    updates.filter(|txn| !txn.is_empty() && fleet.damage_written_by(txn).is_none()).collect()
}
