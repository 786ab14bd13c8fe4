//! Saying what a node's drain waits for. The moves themselves are made by its pods' controllers.
//!
//! The code is always `draining`, whatever the blocker, since the 0.1.0 CLI takes any other for drained.

use super::explain;
use super::fit::Needs;
use crate::model::{Fleet, Node, OwnerKind, Pod, Rc, Reason, ReasonCode, Txn};

/// The reason that a ready node should have.
pub(crate) fn reason(fleet: &Fleet, node: &Node) -> Option<Reason> {
    if !node.is_draining() {
        return None;
    }
    let stays = |pod: &Pod| {
        pod.intent.is_some() && pod.owner.as_ref().is_some_and(|owner| owner.kind == OwnerKind::DaemonSet)
    };
    let left: Vec<_> = fleet.pods_on(&node.name).filter(|pod| !stays(pod)).collect();
    // One that has yet to move is more likely to be stuck than one that is exiting.
    let Some(first) = left.iter().find(|pod| pod.intent.is_some()).or(left.first()) else {
        return reason_of_runs(fleet, node);
    };
    let rc = first.rc().and_then(|id| fleet.rcs.get(&id)).filter(|_| first.intent.is_some());
    let why = match rc {
        None => "It has been told to stop, and has yet to exit.".to_owned(),
        Some(rc) => format!("It stops once its replacement is healthy{}", blocker(fleet, first, rc)),
    };
    let more = explain::and_more(left.len() - 1);
    Some(Reason::new(ReasonCode::Draining, format!("The drain waits for {}{more}. {why}", first.app)))
}

fn reason_of_runs(fleet: &Fleet, node: &Node) -> Option<Reason> {
    let mut runs = fleet.unfinished_runs_on(&node.name);
    let first = runs.next()?;
    let (id, more) = (first.id.short(), explain::and_more(runs.count()));
    let message = format!(
        "The drain waits for run {id} of the {}{more}. Let it end, or use `rollfarm run --cancel {id}`.",
        first.origin()
    );
    Some(Reason::new(ReasonCode::Draining, message))
}

/// The end of a sentence about what keeps `pod` from being replaced.
///
/// A roll's reason may be about something else, such as its hold, so it is quoted only as a last resort.
fn blocker(fleet: &Fleet, pod: &Pod, rc: &Rc) -> String {
    let replaced = pod.intent.as_ref().map(|intent| (pod.node.clone(), intent.serial));
    let replacement =
        fleet.pods_of_app(&pod.app).find(|new| new.intent.is_some() && new.memo.replaces == replaced);
    let roll = rc.status.roll.and_then(|roll| fleet.rolls.get(&roll));
    if let Some(new) = replacement
        && let Some(trouble) = &new.status.reason
    {
        return format!(". Waiting on {}: {}.", new.node, trouble.message);
    }
    if roll.is_some() && replacement.is_none() {
        let needs = Needs::of_rc(fleet, rc);
        if needs.spare_nodes().next().is_none() {
            let no_node = ", and there is no spare node for one";
            let old_agents = needs.spare_but_for_agent().map(|node| &node.name).collect();
            return match explain::agents_too_old(no_node, needs, old_agents) {
                Some(reason) => reason.message,
                None => format!("{no_node}. Add or open a node."),
            };
        }
    }
    match roll.and_then(|roll| roll.status.reason.as_ref()).or(rc.status.reason.as_ref()) {
        Some(reason) => format!("; {} says: {}", rc.as_owner(), reason.message),
        None => ".".to_owned(),
    }
}

/// One transaction for each draining node whose reason is out of date.
pub(crate) fn plan(fleet: &Fleet) -> Vec<Txn> {
    let updates = fleet.draining_nodes().filter(|node| node.is_ready()).map(|before| {
        let mut node = Node::clone(before);
        let mut txn = Txn::default();
        node.status.reason = reason(fleet, before);
        txn.update(before, node);
        txn
    });
    updates.filter(|txn| !txn.is_empty() && fleet.may_write(txn)).collect()
}
