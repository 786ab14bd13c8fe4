//! The planner of a daemon set's RC that no roll holds: a pod on every node that matches.
//!
//! One node's pod cannot stand in for another's, so there is no floor here: a pod stops only when
//! its node has left the set.

use std::sync::Arc;

use super::fit::{Ask, Obstacle};
use super::pod_set::{Condition, PodSet, RcIndex};
use super::{Context, Plan, explain, repair, replicas};
use crate::model::{Node, Rc, Reason, ReasonCode, Span};

const ONLY: RcIndex = 0;

pub(super) fn plan(context: Context<'_>, before: &Arc<Rc>) -> Plan {
    let (fleet, mut rc) = (context.fleet, Rc::clone(before));
    let mut pods = PodSet::gather(context, vec![before], 0, Span::ZERO);
    let matching: Vec<&Node> = pods.needs(ONLY).matching_nodes().collect();
    // A release that was cancelled halfway leaves two RCs. Only one of them takes new nodes.
    let set = rc.owner.as_ref().and_then(|parent| fleet.daemon_sets.get(&parent.name));
    let is_main = set.is_none_or(|set| set.status.rc == rc.id);
    if !rc.spec.disabled {
        remove_unmatched(&mut pods, !matching.is_empty());
        if is_main {
            repair::fill(&mut pods, ONLY, u32::MAX);
        }
        rc.memo = repair::mend(&mut pods, ONLY);
    }
    let is_wanted =
        |node: &Node| match pods.slot(&node.name).filter(|pod| pod.intent.is_some()).and_then(|pod| pod.rc())
        {
            Some(holder) if holder == rc.id => true,
            Some(holder) => is_main && !set.is_some_and(|set| set.history.rcs.contains(&holder)),
            None => is_main,
        };
    let wanted: Vec<&Node> = matching.iter().copied().filter(|node| is_wanted(node)).collect();
    rc.set_replicas(wanted.len() as u32, context.now.at);
    rc.status.reason = blocker(&pods, &rc, &wanted, matching.is_empty());
    replicas::observe(&mut rc, &pods, ONLY);
    Plan { wake_at: pods.wake_at, txn: pods.into_txn(vec![Some(rc)]) }
}

/// A label that is taken off for a moment, or off every node by mistake, must stop nothing.
fn remove_unmatched(pods: &mut PodSet<'_>, any_node_matches: bool) {
    let Context { now, node_timeout, .. } = pods.context;
    for index in pods.all().map(|(index, _)| index).collect::<Vec<_>>() {
        let placed = pods.get(index);
        let was = placed.pod.memo.unmatched_since;
        let since = (any_node_matches && !pods.needs(ONLY).fits(placed.node, Ask::Keep))
            .then(|| was.unwrap_or(now.at));
        if !pods.has_budget() {
            break;
        } else if since.is_some_and(|since| pods.is_due(since.max(now.awake_since) + node_timeout)) {
            pods.stop(index);
        } else if since != was {
            pods.edit(index, |pod| pod.memo.unmatched_since = since);
        }
    }
}

fn blocker(pods: &PodSet<'_>, rc: &Rc, wanted: &[&Node], nothing_matches: bool) -> Option<Reason> {
    let members = || pods.all().map(|(_, placed)| placed);
    let down = explain::worst(
        members().filter(|placed| placed.condition == Condition::Down && placed.node.is_ready()),
    );
    let mut unmatched = members().filter(|placed| !pods.needs(ONLY).fits(placed.node, Ask::Keep)).peekable();
    let is_missing =
        |node: &Node| !matches!(pods.obstacle_to_adding(node, ONLY), Some(Obstacle::Own | Obstacle::Lost));
    let missing = wanted.iter().filter(|node| is_missing(node)).count();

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
            rc.spec.node_selector
        );
        return Some(Reason::new(ReasonCode::NoNodes, message));
    }
    if missing > 0 {
        let message = format!(
            "{missing} of {} matching nodes have no pod: {}. Narrow one of the selectors.",
            wanted.len(),
            explain::census(pods, ONLY)
        );
        return Some(Reason::new(ReasonCode::NoNodes, message));
    }
    if let Some((placed, others)) = down {
        return Some(explain::waiting_on(placed, others));
    }
    if let Some(placed) = unmatched.next() {
        let (node, more) = (&placed.node.name, explain::and_more(unmatched.count()));
        let message = format!(
            "The pod on {node}{more} stops once its node has not matched for {}.",
            pods.context.node_timeout
        );
        return Some(Reason::new(ReasonCode::PodStopping, message));
    }
    let mut lost = wanted.iter().filter(|node| !node.is_ready());
    let skipped = lost.next().map(|first| {
        let message = format!(
            "Skipping {}{}: lost nodes catch up when they return. Delete those that are gone for good.",
            first.name,
            explain::and_more(lost.count())
        );
        Reason::new(ReasonCode::NodeLost, message)
    });
    explain::exits(pods.stopping.keys().copied()).or(skipped)
}
