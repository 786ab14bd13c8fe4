//! Which agent may act as a node.
//!
//! A copy of a host's disk has the node's name and token. What it lacks is the agent's id, which is made from the
//! hardware and the data folder, and so is the same after a restart, a reboot or an upgrade. An agent with another
//! id may be an honest successor on new hardware, so it gets the node once the present one has gone silent.
//! That does not hold for one that was seen beside a live agent: it is a copy, and must not win by the other's reboot.

use std::sync::Arc;

use crate::model::{
    Alert, AlertCode, AlertName, Claim, Fleet, Guard, Heartbeat, Node, Now, Span, Time, Txn, additions,
};

/// A report that an agent sent just before it died may be recorded this much later.
const REPORT_IN_FLIGHT: Span = Span::from_secs(1);
/// A refused agent asks several times in each node timeout, and its alert is renewed once in each.
const TIMEOUTS_UNTIL_ALERT_CLEARS: i64 = 2;

/// For the person who reads the alert, or the log of the agent that is refused.
pub(crate) const WAY_OUT: &str = "On a host that is a copy, stop the agent, run `rollfarm stop-pods`, empty the data \
                                  folder, and join with another --node. If the first host is gone for good, delete the node.";

/// Either way, the transaction must commit before the answer is given. It may be empty.
pub(crate) enum Verdict {
    Granted(Txn),
    Refused(Txn),
}

/// `last_heard` is the node's last sign of life. It is needed only if the node has another agent.
pub(crate) fn judge(
    fleet: &Fleet,
    before: &Arc<Node>,
    claim: &Claim,
    last_heard: Option<Time>,
    timeout: Span,
    now: Now,
) -> Verdict {
    let mut txn = Txn::default();
    if !fleet.may_store(&additions::AGENT_ID) || before.memo.agent_id.as_ref() == Some(&claim.agent_id) {
        return Verdict::Granted(txn);
    }
    if let Some(last_heard) = last_heard.filter(|_| before.memo.agent_id.is_some()) {
        // Two heartbeats missed, and soon enough that the successor reports before the node is lost.
        let is_silent = !before.is_ready() || now.at - last_heard.max(now.awake_since) >= timeout.half();
        let is_firing =
            fleet.alerts.contains_key(&AlertName::of_node(AlertCode::DuplicateNode, &before.name));
        if !is_silent || (is_firing && !claim.was_accepted) {
            let are_both_alive = now.at - last_heard + REPORT_IN_FLIGHT < claim.waited;
            if are_both_alive || is_firing {
                raise_alert(&mut txn, fleet, before, claim, timeout, now.at);
            }
            return Verdict::Refused(txn);
        }
        txn.guards.push(Guard::Silent { node: before.name.clone(), since: last_heard });
        // The successor numbers its reports afresh, and they must not be taken for late.
        txn.heartbeat = Some(Heartbeat { sequence: Some(0), ..Heartbeat::first(before.name.clone()) });
    }
    let mut node = Node::clone(before);
    node.memo.agent_id = Some(claim.agent_id.clone());
    txn.put(Some(before), node);
    fleet.drop_writes_to_damaged_rows(&mut txn);
    Verdict::Granted(txn)
}

fn raise_alert(txn: &mut Txn, fleet: &Fleet, node: &Node, claim: &Claim, timeout: Span, now: Time) {
    let at = |address: Option<String>| address.map(|address| format!(" at {address}")).unwrap_or_default();
    let message = format!(
        "Node {} has an agent{}, and a second one{} was refused. {WAY_OUT}",
        node.name,
        at(node.spec.address.clone()),
        at(claim.address.map(|address| address.to_string())),
    );
    let alert = Alert::about_node(AlertCode::DuplicateNode, &node.name, message, now);
    match fleet.alerts.get(&alert.name) {
        None => txn.put(None, alert),
        Some(firing) if now - firing.meta.updated_at >= timeout => {
            let mut renewed = Alert::clone(firing);
            renewed.meta.touch(now);
            txn.put(Some(firing), renewed);
        }
        Some(_) => {}
    }
    fleet.drop_writes_to_damaged_rows(txn);
}

/// Clears the alerts whose second agent has stopped asking.
pub(crate) fn clear_alerts(fleet: &Fleet, timeout: Span, now: Now) -> Vec<Txn> {
    let longest_gap = Span::from_micros(timeout.micros().saturating_mul(TIMEOUTS_UNTIL_ALERT_CLEARS));
    let is_over = |alert: &&Arc<Alert>| {
        alert.code == AlertCode::DuplicateNode
            && now.at - alert.meta.updated_at.max(now.awake_since) > longest_gap
    };
    fleet.alerts.values().filter(is_over).map(Txn::deleting).filter(|txn| fleet.may_write(txn)).collect()
}
