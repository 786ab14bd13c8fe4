//! What is worth knowing about the nodes of a wish that will be accepted.
//!
//! Every write of a wish pays for these, so nodes are counted no further than it matters.

use super::explain;
use super::fit::Needs;
use crate::model::{Fleet, RcSpec};

/// For an RC of `spec` that is to have `replicas` pods.
pub(crate) fn of_rc(fleet: &Fleet, spec: &RcSpec, replicas: u32) -> Vec<String> {
    let needs = Needs::of_spec(fleet, spec, false);
    let matching = needs.matching_nodes().take(replicas as usize).count();
    let mut warnings = Vec::new();
    if matching < replicas as usize {
        warnings.push(format!(
            "{replicas} pod(s) are wanted, but {matching} node(s) match {}, and a node runs one pod of an app",
            needs.selector
        ));
    }
    warnings.extend(of_old_agents(needs, replicas));
    warnings.extend(explain::ports_taken(needs, replicas));
    warnings
}

pub(super) fn of_old_agents(needs: Needs<'_>, size: u32) -> Option<String> {
    if size == 0 || !needs.asks_for_newer_agent() {
        return None;
    }
    let nodes = needs.matching_nodes().filter(|node| needs.is_agent_too_old(node));
    let clause = explain::old_agents_clause(needs, nodes.map(|node| &node.name).collect())?;
    Some(format!("{clause}, so none of its pods can start there: upgrade the agent"))
}
