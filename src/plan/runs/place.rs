//! Which node gets a run.
//!
//! Runs that are planned at the same moment see the same view, and would all take the emptiest node. So each draws
//! two of the nodes that fit, by its id, and takes the one with fewer runs.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;

use crate::model::{Fleet, Node, Reason, ReasonCode, Run, Txn};
use crate::plan::fit::{Ask, Needs, Obstacle};
use crate::plan::room;

pub(super) const WAITS_FOR_AGENT: &str = "Waiting for its agent to start it.";

/// Gives it a node, or else a reason.
pub(super) fn place(fleet: &Fleet, run: &mut Run, txn: &mut Txn) {
    match choose(fleet, run) {
        Some(node) => {
            // A drain that has been acknowledged must get no new run.
            txn.rely_on(node);
            if !run.requests.is_empty() {
                room::guard(txn, node);
            }
            run.status.node = Some(node.name.clone());
            run.status.reason = Some(Reason::new(ReasonCode::Pending, WAITS_FOR_AGENT));
        }
        None => run.status.reason = Some(why_no_node(fleet, run)),
    }
}

fn choose<'a>(fleet: &'a Fleet, run: &Run) -> Option<&'a Arc<Node>> {
    let needs = Needs::of_run(fleet, run);
    let fits = |node: &&Arc<Node>| needs.fits(node, Ask::Run);
    let draw = |node: &&Arc<Node>| FixedState::default().hash_one((run.id, &node.name));
    let load = |node: &&Arc<Node>| fleet.count_unfinished_runs_on(&node.name);
    // A node with a pod of the app has its artifact already. Slots come in crowds, and are better spread.
    let with_pod = fleet.pods_of_app(&run.app).filter(|pod| pod.healthy && run.scheduled_for.is_none());
    let with_pod = with_pod.filter_map(|pod| fleet.node(&pod.node));
    if let Some(node) = with_pod.filter(|node| load(node) == 0 && fits(node)).min_by_key(draw) {
        return Some(node);
    }
    let mut drawn: Vec<_> = fleet.nodes.values().filter(fits).map(|node| (draw(&node), node)).collect();
    if drawn.len() > 2 {
        drawn.select_nth_unstable_by_key(1, |(draw, _)| *draw);
    }
    drawn.into_iter().take(2).min_by_key(|(draw, node)| (load(node), *draw)).map(|(_, node)| node)
}

fn why_no_node(fleet: &Fleet, run: &Run) -> Reason {
    let needs = Needs::of_run(fleet, run);
    let full = fleet
        .nodes
        .values()
        .map(AsRef::as_ref)
        .filter(|node| needs.obstacle(node, Ask::Run) == Some(Obstacle::NoRoom));
    if let Some(reason) = room::shortage("No node can take it", needs, &Vec::from_iter(full)) {
        return reason;
    }
    let mut counts: BTreeMap<Obstacle, usize> = BTreeMap::new();
    for obstacle in fleet.nodes.values().filter_map(|node| needs.obstacle(node, Ask::Run)) {
        *counts.entry(obstacle).or_default() += 1;
    }
    let clause = |(obstacle, count): (&Obstacle, &usize)| match obstacle {
        Obstacle::Unmatched => format!("{count} not matching {}", needs.selector_in_words()),
        Obstacle::Lost => format!("{count} lost"),
        Obstacle::Draining => format!("{count} draining"),
        Obstacle::Cordoned => format!("{count} cordoned"),
        Obstacle::AgentTooOld => format!("{count} with an agent older than {}", needs.oldest_agent),
        Obstacle::CannotRun(what) => format!("{count} that cannot run {what}"),
        _ => format!("{count} unreadable"),
    };
    let clauses: Vec<_> = counts.iter().map(clause).collect();
    let clauses = if clauses.is_empty() { "there are none".to_owned() } else { clauses.join(", ") };
    let (code, way_out) = if counts.contains_key(&Obstacle::AgentTooOld) {
        (ReasonCode::AgentTooOld, "Upgrade an agent.")
    } else {
        (ReasonCode::NoNodes, "Add or open a node.")
    };
    Reason::new(code, format!("No node can take it: {clauses}. {way_out}"))
}
