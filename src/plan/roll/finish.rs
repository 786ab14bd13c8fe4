//! The last part of a step: once the target is whole and available, remove the surplus and wait for it to exit.

use std::sync::Arc;

use super::flight::Flight;
use super::waiting::Wait;
use super::{Step, TARGET};
use crate::model::{NodeName, Pod, RcId, Sha};
use crate::plan::pod_set::{PlacedPod, PodSet, indexes};
use crate::plan::repair;

/// `stopped_by` is what kept the target short of its count, if anything did.
pub(super) fn finish(step: &mut Step<'_>, stopped_by: Option<Wait>) -> Wait {
    let limits = step.limits;
    let pods = &step.pods;
    if pods.incoming().next().is_some() {
        return stopped_by.unwrap_or(Wait::Flight);
    }
    let short = limits.goal.saturating_sub(pods.size(TARGET)) as usize;
    // Old pods on lost nodes get the target's intent, and catch up when their nodes return.
    let on_lost_nodes =
        pods.old().filter(|placed| !placed.node.is_ready() && pods.obstacle_to_replacing(placed).is_none());
    let to_take_over = indexes(on_lost_nodes.take(short));
    // Those pods and tolerated failures may make up the count, but never all of it.
    let is_proven = limits.is_rollback
        || limits.goal == 0
        || pods.counted().any(|placed| !placed.is_old() && placed.is_available());

    if let Some(wait) = stopped_by {
        let only_lost_are_left =
            pods.old().filter(|placed| placed.node.is_ready()).count() <= limits.keep as usize;
        let lost_make_up_the_count =
            to_take_over.len() == short && (wait == Wait::NoWay || only_lost_are_left);
        // A rollback does not wait for pods that the old RC had no nodes for either. But finishing
        // stops every old pod, so it does wait for an agent without which one cannot be replaced.
        let nothing_is_left_to_undo = limits.is_rollback
            && wait == Wait::NoWay
            && only_lost_are_left
            && pods.replaceable_but_for_agent().next().is_none();
        let may_finish_short = (lost_make_up_the_count && is_proven) || nothing_is_left_to_undo;
        if !may_finish_short {
            return wait;
        }
    }
    let min_healthy_time = step.roll.rollout.min_healthy_time;
    let was_available_when_lost =
        |placed: &PlacedPod<'_>| placed.pod.memo.healthy_at_loss.is_some_and(|run| run >= min_healthy_time);
    if !Flight::of(step).pods(step).all(was_available_when_lost) {
        return Wait::Flight;
    }
    if !is_proven || (pods.available < limits.floor && !limits.is_rollback) {
        return Wait::Floor;
    }

    for index in to_take_over {
        if !step.pods.has_budget() {
            return Wait::More;
        }
        step.pods.replace(index, step.pods.get(index).node, TARGET);
    }
    remove_surplus(step)
}

fn remove_surplus(step: &mut Step<'_>) -> Wait {
    let limits = step.limits;
    let has_too_many_old = |pods: &PodSet<'_>| pods.total() - pods.size(TARGET) > limits.keep;
    repair::stop_while(&mut step.pods, |placed| placed.is_old(), has_too_many_old);
    let has_old_surplus = match limits.keep {
        // An old pod that is being replaced is not counted, but it too must be gone.
        0 => step.pods.all().any(PlacedPod::is_old),
        _ => has_too_many_old(&step.pods),
    };
    if has_old_surplus || step.pods.size(TARGET) > limits.goal {
        Wait::Floor
    } else if lingering(step).next().is_some() {
        Wait::Exits
    } else {
        Wait::Done
    }
}

/// The ready nodes on which an old process may still run.
pub(super) fn lingering<'s>(step: &'s Step<'_>) -> impl Iterator<Item = &'s NodeName> {
    let pods = &step.pods;
    let fleet = pods.context.fleet;
    // A slot may have gone to a new pod whose failure is tolerated, or to another controller,
    // before its agent has stopped what ran there.
    let retaken = fleet.pods_of_app(pods.app).filter(|pod| {
        let is_old = |sha: &Sha| pods.rcs[TARGET + 1..].iter().any(|rc| rc.status.manifest_sha == *sha);
        pod.current_reality().is_none()
            && pod.reality.as_ref().is_some_and(|reality| is_old(&reality.sha))
            && !pods.stopping.contains_key(&pod.node)
            && fleet.is_ready(&pod.node)
    });
    let is_own = |rc: RcId| pods.rcs.iter().any(|own| own.id == rc);
    let with_second_version = fleet.pods_of_app(pods.app).filter(move |pod| {
        let is_leaving = |row: &Arc<Pod>| row.beside.is_some() && row.rc_beside().is_none_or(is_own);
        pod.beside.is_some()
            && pods.slot(&pod.node).is_some_and(is_leaving)
            && !pods.has_incoming_on(&pod.node)
            && fleet.is_ready(&pod.node)
    });
    pods.stopping.keys().copied().chain(retaken.chain(with_second_version).map(|pod| &pod.node))
}
