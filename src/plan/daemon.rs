//! The planner of a daemon set's RC that no roll has claimed: a pod on every node that matches.
//!
//! One node's pod cannot stand in for another's, so there is no floor here: a pod stops only when
//! its node has left the set.

use std::sync::Arc;

use super::fit::Obstacle;
use super::pod_set::{PodSet, TARGET, indexes};
use super::{Context, Plan, explain, repair};
use crate::model::{Node, Rc, Reason, ReasonCode, Span};

pub(super) fn plan(context: Context<'_>, before: &Arc<Rc>) -> Plan {
    let mut pods = PodSet::gather(context, vec![before], 0, Span::ZERO);
    let mut rc = pods.copy_of_rc(TARGET);
    let matching: Vec<&Node> = pods.needs(TARGET).matching_nodes().collect();
    // A release that was cancelled halfway leaves two RCs. Only the main one takes new nodes.
    let set = rc.owner.as_ref().and_then(|parent| context.fleet.daemon_sets.get(&parent.name));
    let is_main = set.is_none_or(|set| set.status.rc == rc.id);
    if !rc.spec.disabled {
        remove_unmatched(&mut pods, !matching.is_empty());
        if is_main {
            repair::grow_to(&mut pods, TARGET, u32::MAX);
        }
        rc.memo = repair::mend(&mut pods, TARGET);
    }
    let wants_pod_on = |node: &Node| {
        let occupant = pods.slot(&node.name).filter(|pod| pod.intent.is_some()).and_then(|pod| pod.rc());
        match occupant {
            Some(occupant) if occupant == rc.id => true,
            Some(occupant) if set.is_some_and(|set| set.history.rcs.contains(&occupant)) => false,
            Some(_) | None => is_main,
        }
    };
    let wanted: Vec<&Node> = matching.iter().copied().filter(|node| wants_pod_on(node)).collect();
    rc.set_replicas(wanted.len() as u32, context.now.at);
    rc.status.reason = blocker(&pods, &rc, &wanted, matching.is_empty());
    pods.update_status(TARGET, &mut rc);
    Plan { wake_at: pods.alarm.rings_at, txn: pods.into_txn(vec![Some(rc)]) }
}

/// A label that is taken off for a moment, or off every node by mistake, must stop nothing.
fn remove_unmatched(pods: &mut PodSet<'_>, any_node_matches: bool) {
    let Context { now, node_timeout, .. } = pods.context;
    let needs = pods.needs(TARGET);
    for index in indexes(pods.all()) {
        if !pods.has_budget() {
            break;
        }
        let placed = pods.get(index);
        let recorded = placed.pod.memo.unmatched_since;
        let is_unmatched = any_node_matches && !needs.matches(placed.node);
        let since = is_unmatched.then(|| recorded.unwrap_or(now.at));
        if since.is_some_and(|since| pods.alarm.is_due(since.max(now.awake_since) + node_timeout)) {
            pods.stop(index);
        } else if since != recorded {
            pods.edit(index, |pod| pod.memo.unmatched_since = since);
        }
    }
}

fn blocker(pods: &PodSet<'_>, rc: &Rc, wanted: &[&Node], nothing_matches: bool) -> Option<Reason> {
    let needs = pods.needs(TARGET);
    let mut unmatched = pods.all().filter(|placed| !needs.matches(placed.node)).peekable();
    let lacks_pod =
        |node: &Node| !matches!(pods.obstacle_to_adding(node, TARGET), Some(Obstacle::Own | Obstacle::Lost));
    let missing = wanted.iter().filter(|node| lacks_pod(node)).count();

    if rc.spec.disabled && (missing > 0 || unmatched.peek().is_some()) {
        return Some(Reason::new(
            ReasonCode::Disabled,
            "It is disabled, so it adds and removes no pods. Enable it to let it act.",
        ));
    }
    if !pods.has_budget() {
        return Some(explain::more_to_move());
    }
    if nothing_matches {
        let message = format!(
            "No node matches {}, so nothing is added or removed. Mend the selector or the nodes' labels.",
            pods.needs(TARGET).selector_in_words()
        );
        return Some(Reason::new(ReasonCode::NoNodes, message));
    }
    if missing > 0 {
        let lack = format!("{missing} of {} matching nodes have no pod", wanted.len());
        if let Some(reason) = explain::agents_too_old(&lack, needs, pods.free_but_for_agent())
            .or_else(|| explain::no_room(&lack, pods))
        {
            return Some(reason);
        }
        let message = format!("{lack}: {}. Narrow one of the selectors.", explain::count_obstacles(pods));
        return Some(Reason::new(ReasonCode::NoNodes, message));
    }
    if let Some(down) = explain::worst(pods.all().filter(|placed| placed.is_down() && placed.node.is_ready()))
    {
        return Some(down.waiting_reason());
    }
    if let Some(first) = unmatched.next() {
        let message = format!(
            "The pod on {}{} stops once its node has not matched for {}.",
            first.node.name,
            explain::and_more(unmatched.count()),
            pods.context.node_timeout
        );
        return Some(Reason::new(ReasonCode::PodStopping, message));
    }
    explain::exits(pods, pods.stopping.keys().copied())
        .or_else(|| skipping_lost_nodes(wanted))
        .or_else(|| explain::restarts(pods))
}

fn skipping_lost_nodes(wanted: &[&Node]) -> Option<Reason> {
    let mut lost = wanted.iter().filter(|node| !node.is_ready());
    let message = format!(
        "Skipping {}{}: lost nodes catch up when they return. Delete those that are gone for good.",
        lost.next()?.name,
        explain::and_more(lost.count())
    );
    Some(Reason::new(ReasonCode::NodeLost, message))
}
