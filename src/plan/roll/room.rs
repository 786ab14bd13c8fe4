//! A release that asks for more room than its nodes have stops no pod, since it could only be rolled back.

use super::{Step, TARGET};
use crate::model::{Node, Reason};
use crate::plan::fit::Obstacle;
use crate::plan::room;

pub(super) fn is_too_short_to_finish(step: &Step<'_>) -> bool {
    let pods = &step.pods;
    // Going back is worth it for as many pods as it can reach.
    if step.limits.is_urgent || step.starts_beside() || outgrown_nodes(step).next().is_none() {
        return false;
    }
    let in_place = pods.old().filter(|placed| pods.obstacle_to_replacing(placed).is_none()).count();
    let missing = (step.limits.goal as usize).saturating_sub(pods.size(TARGET) as usize + in_place);
    pods.free_nodes(TARGET).take(missing).count() < missing
}

/// `None` unless some old pod cannot be replaced for lack of room.
pub(super) fn reason(step: &Step<'_>) -> Option<Reason> {
    let mut nodes: Vec<_> = outgrown_nodes(step).collect();
    if nodes.is_empty() || (step.pods.has_free_node(TARGET) && !is_too_short_to_finish(step)) {
        return None;
    }
    let what =
        format!("The new version has no room in place of {} of the pods, so they go on running", nodes.len());
    nodes.extend(step.pods.free_but_for_room());
    room::shortage(&what, step.pods.needs(TARGET), &nodes)
}

/// The nodes of the old pods in whose place the target would not fit.
fn outgrown_nodes<'s, 'a>(step: &'s Step<'a>) -> impl Iterator<Item = &'a Node> + 's {
    let pods = &step.pods;
    let candidates = (!pods.needs(TARGET).requests.is_empty()).then(|| pods.old()).into_iter().flatten();
    candidates
        .filter(|placed| pods.obstacle_to_replacing(placed) == Some(Obstacle::NoRoom))
        .map(|placed| placed.node.as_ref())
}
