//! A roll's fields as the numbers that a step works with.

use std::sync::Arc;

use crate::model::{Cause, Fleet, Rc, Roll};
use crate::plan::fit::Needs;
use crate::plan::pod_set::TARGET;

#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    /// Whether this is the roll's own rollback.
    pub is_rollback: bool,
    /// The roll's own rollback, or a release that goes back to an earlier one. It ignores stages, delays and freezes.
    pub is_urgent: bool,
    /// What percentages are of.
    pub size: u32,
    /// The target's pods at the end.
    pub goal: u32,
    /// The old pods at the end.
    pub keep: u32,
    /// The pods that there may be, before any surge.
    pub base: u32,
    pub floor: u32,
    pub surge: u32,
    pub max_in_flight: u32,
    pub max_failures: u32,
    /// A daemon set's target has no node to run on, so finishing would only remove pods.
    pub has_nowhere: bool,
}

impl Limits {
    pub fn of(roll: &Roll, is_rollback: bool) -> Self {
        let start = roll.memo.start;
        let (goal, size) =
            if is_rollback { (start.old_replicas, start.total()) } else { (roll.replicas, roll.size()) };
        Self::sized(roll, is_rollback, goal, size, roll.size())
    }

    /// A daemon set's numbers come from its nodes. `rcs` are the roll's, with the target first.
    pub fn of_daemon(roll: &Roll, is_rollback: bool, fleet: &Fleet, rcs: &[&Arc<Rc>]) -> Self {
        let needs = Needs::of_rc(fleet, rcs[TARGET]);
        let last_good = rcs.iter().find(|rc| Some(rc.id) == roll.old_rc).map(|rc| Needs::of_rc(fleet, rc));
        // Such a node is without a pod whichever way the roll ends, so waiting for it would gain it nothing.
        let can_run_neither = |node| {
            let is_kept_off = |needs: Needs<'_>| {
                needs.is_kept_off_whatever_the_room(node) || !needs.lack_on(node).is_empty()
            };
            is_kept_off(needs) && last_good.is_some_and(is_kept_off)
        };
        let mut size = 0;
        let mut goal = 0;
        // The target's pods on nodes that have stopped matching, which its own planner will remove.
        let mut strays = 0;
        let mut any_node_matches = false;
        let mut has_pods = false;
        for node in fleet.nodes.values() {
            let occupant =
                fleet.pod(&node.name, &roll.app).and_then(|pod| pod.occupant()).map(|owner| owner.id);
            let is_ours = rcs.iter().any(|rc| Some(rc.id) == occupant);
            let matches = needs.matches(node);
            any_node_matches |= matches;
            has_pods |= is_ours;
            if matches && (is_ours || (occupant.is_none() && !can_run_neither(node))) {
                // A node that is lost during the roll stays in its size, or each loss would lower the floor.
                size += u32::from(node.is_ready() || !roll.memo.skipped.contains(&node.name));
                goal += u32::from(node.is_ready() || is_ours);
            } else {
                strays += u32::from(occupant == Some(rcs[TARGET].id));
            }
        }
        let has_nowhere = goal == 0 && (!is_rollback || (has_pods && !any_node_matches));
        Self {
            goal: goal + strays,
            keep: 0,
            base: fleet.nodes.len() as u32,
            has_nowhere,
            ..Self::sized(roll, is_rollback, size, size, size)
        }
    }

    fn sized(roll: &Roll, is_rollback: bool, goal: u32, size: u32, forward_size: u32) -> Self {
        let rollout = &roll.rollout;
        let mut floor = rollout.floor(forward_size);
        if is_rollback {
            // Going back must not need more health than there was to begin with.
            floor = floor.min(roll.memo.start.healthy).min(rollout.highest_floor(size));
        }
        let is_first_release = roll.rcs().count() == 1;
        Self {
            is_rollback,
            is_urgent: is_rollback || roll.memo.cause == Some(Cause::Rollback),
            size,
            goal,
            keep: size - goal,
            base: size.max(roll.memo.base),
            floor,
            surge: rollout.surge(size),
            max_in_flight: if is_first_release { u32::MAX } else { rollout.in_flight_limit(size, floor) },
            max_failures: rollout.max_failures.rounded_down(size),
            has_nowhere: false,
        }
    }
}
