//! The repairs that a roll makes for the RCs that it has claimed, whose own planners stand still.

use super::{Step, TARGET};
use crate::plan::repair;

/// Which of them a roll makes while it waits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Repairs {
    None,
    /// Pods that should be elsewhere move. A missing pod is left to the roll, which will add a new one.
    Moves,
    /// For a wait that may be long: each RC is also kept at its count.
    MovesAndCounts,
}

pub(super) fn make(step: &mut Step<'_>, repairs: Repairs) {
    if repairs == Repairs::None {
        return;
    }
    if step.is_daemon() {
        serve_new_nodes(step);
        step.set_replicas_to_sizes();
    }
    let keeps_counts = repairs == Repairs::MovesAndCounts && !step.is_daemon();
    for (rc_index, rc) in step.rcs.iter_mut().enumerate().filter(|(_, rc)| !rc.spec.disabled) {
        if keeps_counts {
            let (size, total, base) = (step.pods.size(rc_index), step.pods.total(), step.limits.base);
            // A scale down that was taken back leaves its RCs' counts low, and must stop no more pods.
            let fewest = size.saturating_sub(total.saturating_sub(base));
            let wanted = rc.spec.replicas.clamp(fewest, size + base.saturating_sub(total));
            repair::resize(&mut step.pods, rc_index, wanted);
        }
        rc.memo = repair::mend(&mut step.pods, rc_index);
    }
}

/// A node that joins a daemon set gets a pod at once. If the step gave it none of the new version,
/// it gets the last good one.
pub(super) fn serve_new_nodes(step: &mut Step<'_>) {
    let last_good = step.rcs.iter().position(|rc| Some(rc.id) == step.roll.old_rc);
    let rc_index = match last_good {
        Some(last_good) => last_good,
        None if step.rcs.len() == 1 => TARGET,
        None => return,
    };
    let target = step.pods.needs(TARGET);
    let nodes: Vec<_> = step.pods.free_nodes(rc_index).filter(|node| target.matches(node)).collect();
    for node in nodes {
        if step.pods.has_budget() {
            step.pods.place(node, rc_index);
        }
    }
}
