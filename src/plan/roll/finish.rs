//! Rule 3: once the target is whole and available, remove the surplus and wait for it to exit.

use super::flight::Flight;
use super::waiting::Wait;
use super::{Step, TARGET};
use crate::model::{NodeName, Sha};
use crate::plan::fit::Ask;
use crate::plan::pod_set::{Condition, PlacedPod};
use crate::plan::repair;

/// `stopped_by` is what kept the target short of its count, if anything did.
pub(super) fn finish(step: &mut Step<'_>, stopped_by: Option<Wait>) -> Wait {
    let limits = step.limits;
    let short = limits.goal.saturating_sub(step.pods.size(TARGET)) as usize;
    let old = || step.pods.counted().filter(|(_, placed)| placed.rc_index != TARGET);
    let on_lost_nodes = old().filter(|(_, placed)| {
        !placed.node.is_ready() && step.pods.needs(TARGET).fits(placed.node, Ask::Replace)
    });
    let to_take_over: Vec<usize> = on_lost_nodes.map(|(index, _)| index).take(short).collect();

    // Pods on lost nodes and tolerated failures may make up the count, but never all of it.
    let is_proven = limits.is_rollback
        || limits.goal == 0
        || step
            .pods
            .counted()
            .any(|(_, placed)| placed.rc_index == TARGET && placed.condition == Condition::Available);

    if let Some(wait) = stopped_by {
        let only_lost_are_left =
            old().filter(|(_, placed)| placed.node.is_ready()).count() <= limits.keep as usize;
        let lost_make_up_the_count =
            to_take_over.len() == short && (wait == Wait::NoWay || only_lost_are_left);
        // Pods that the old RC had no nodes for are not a rollback's to wait for.
        let nothing_is_left_to_undo = limits.is_rollback && wait == Wait::NoWay && only_lost_are_left;
        if !((lost_make_up_the_count && is_proven) || nothing_is_left_to_undo) {
            return wait;
        }
    }
    let min_healthy_time = step.roll.rollout.min_healthy_time;
    let was_available_when_lost =
        |placed: &PlacedPod<'_>| placed.pod.memo.healthy_at_loss.is_some_and(|run| run >= min_healthy_time);
    if !Flight::of(step).members(step).all(was_available_when_lost) {
        return Wait::Flight;
    }
    if !is_proven || (step.pods.available < limits.floor && !limits.is_rollback) {
        return Wait::Floor;
    }

    for index in to_take_over {
        if !step.pods.has_budget() {
            return Wait::More;
        }
        step.pods.replace(index, step.pods.get(index).node, TARGET);
    }
    repair::stop_while(
        &mut step.pods,
        |placed| placed.rc_index != TARGET,
        |pods| pods.total() - pods.size(TARGET) > limits.keep,
    );
    let has_surplus = match limits.keep {
        0 => step.pods.all().any(|(_, placed)| placed.rc_index != TARGET),
        keep => step.pods.total() - step.pods.size(TARGET) > keep,
    };
    if has_surplus || step.pods.size(TARGET) > limits.goal {
        Wait::Floor
    } else if lingering(step).next().is_some() {
        Wait::Exits
    } else {
        Wait::Done
    }
}

/// The ready nodes on which an old process may still run.
pub(super) fn lingering<'s>(step: &'s Step<'_>) -> impl Iterator<Item = &'s NodeName> {
    let (pods, fleet) = (&step.pods, step.pods.context.fleet);
    // The slot may have gone to a failure that is tolerated, or to another controller, before its
    // agent has stopped what ran there.
    let retaken = fleet.pods_of_app(pods.app).filter(|pod| {
        let is_old = |sha: &Sha| pods.rcs[TARGET + 1..].iter().any(|rc| rc.status.manifest_sha == *sha);
        pod.answer().is_none()
            && pod.reality.as_ref().is_some_and(|reality| is_old(&reality.sha))
            && !pods.stopping.contains_key(&pod.node)
            && fleet.is_ready(&pod.node)
    });
    pods.stopping.keys().copied().chain(retaken.map(|pod| &pod.node))
}
