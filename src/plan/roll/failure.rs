//! When a roll has failed, and what it does then.

use super::flight::Flight;
use super::{Step, TARGET, actions};
use crate::model::{FailingPod, OnFailure, Phase, Reason, ReasonCode, Span, Time};
use crate::plan::explain;
use crate::plan::pod_set::{Condition, PlacedPod};

pub(super) struct Failure {
    reason: Reason,
    pods: Vec<FailingPod>,
}

/// Only a new high mark is progress, so a pod that flaps buys no time.
pub(super) fn note_progress(step: &mut Step<'_>) {
    let is_up =
        |placed: &PlacedPod<'_>| placed.rc_index == TARGET && placed.condition == Condition::Available;
    let available = step.pods.counted().filter(|(_, placed)| is_up(placed)).count() as u32;
    let memo = &mut step.roll.memo;
    if available > memo.high_mark {
        memo.high_mark = available;
        memo.progress_at = memo.clock.read(step.pods.context.now);
    }
}

/// Tolerates the new failures that `max_failures` has room for, and returns any that ends the roll.
pub(super) fn judge(step: &mut Step<'_>) -> Option<Failure> {
    let flight = Flight::of(step);
    let clock = step.roll.memo.clock.read(step.pods.context.now);
    let limit = step.roll.rollout.progress_deadline;
    let failed: Vec<&PlacedPod<'_>> = (flight.members(step))
        .filter(|placed| reports_failure(step, placed) || due(step, placed).is_some_and(|due| due <= clock))
        .filter(|_| !step.limits.is_rollback)
        .collect();

    if let Some((worst, others)) = explain::worst(failed.iter().copied()) {
        if step.roll.memo.tolerated.len() + failed.len() > step.limits.max_failures as usize {
            let (code, what) = match reports_failure(step, worst) {
                true => (ReasonCode::PodFailed, "failed".to_owned()),
                false => (ReasonCode::DeadlineExceeded, format!("did not become available within {limit}")),
            };
            let (node, more, trouble) =
                (&worst.node.name, explain::and_more(others), without_next_try(explain::trouble(worst)));
            let reason = Reason::new(code, format!("The new version {what} on {node}{more}: {trouble}."));
            return Some(Failure { reason, pods: evidence(failed.into_iter()) });
        }
        let nodes: Vec<_> = failed.iter().map(|placed| placed.node.name.clone()).collect();
        step.roll.memo.tolerated.extend(nodes);
        step.roll.memo.progress_at = clock;
    }
    if clock < step.roll.memo.progress_at + limit {
        return None;
    }
    let flight = Flight::of(step);
    let blocker = match explain::worst(flight.members(step)) {
        Some((worst, others)) => explain::waiting_on(worst, others),
        None => super::waiting::obstruction(step),
    };
    let subject = if step.limits.is_rollback { "The rollback" } else { "The roll" };
    let message = format!("{subject} made no progress for {limit}. {}", without_next_try(blocker.message));
    Some(Failure {
        reason: Reason::new(ReasonCode::DeadlineExceeded, message),
        pods: evidence(flight.members(step)),
    })
}

pub(super) fn give_up(step: &mut Step<'_>, Failure { reason, pods }: Failure) {
    let (roll, now) = (&mut step.roll, step.pods.context.now);
    if step.limits.is_rollback {
        // The first failure stays in `failure`; this one says why the way back failed too.
        actions::end(roll, Phase::Failed, now);
        roll.status.reason = Some(reason);
        roll.status.failing_pods.splice(0..0, pods);
        roll.status.failing_pods.truncate(FailingPod::MOST_SHOWN);
        return;
    }
    roll.status.failure = Some(reason);
    roll.status.failing_pods = pods;
    match roll.rollout.on_failure {
        OnFailure::Rollback if roll.old_rc.is_none() => {
            actions::end(roll, Phase::Failed, now);
            roll.status.reason = roll
                .status
                .reason
                .take()
                .map(|why| explain::then(why, "There is no good release to go back to."));
            // A first release's RC is all there is, so it goes on trying for the whole count.
            if let [only] = step.rcs.as_mut_slice() {
                only.set_replicas(step.limits.goal, now.at);
            }
        }
        OnFailure::Rollback => actions::turn_back(roll, step.pods.total(), now),
        OnFailure::Pause | OnFailure::Unrecognized => actions::pause(roll, now),
    }
}

/// When the roll, or the first of its pods, runs out of time.
pub(super) fn deadline(step: &Step<'_>, flight: &Flight) -> Option<Time> {
    let memo = &step.roll.memo;
    let of_pods =
        flight.members(step).filter(|_| !step.limits.is_rollback).filter_map(|placed| due(step, placed));
    let reading = of_pods.fold(memo.progress_at + step.roll.rollout.progress_deadline, Span::min);
    memo.clock.time_of(reading, step.pods.context.now)
}

/// A failure from before the last resume is forgiven.
fn reports_failure(step: &Step<'_>, placed: &PlacedPod<'_>) -> bool {
    let forgiven_until = step.roll.memo.resumed.map(|(time, _)| time);
    placed.pod.memo.failed_since.is_some_and(|since| Some(since) > forgiven_until)
}

/// The clock's reading by which a new pod must be available. `None` once it has been.
fn due(step: &Step<'_>, placed: &PlacedPod<'_>) -> Option<Span> {
    let (pod, rollout) = (&placed.pod, &step.roll.rollout);
    let longest_run =
        pod.healthy_since.map(|since| step.pods.context.now.at - since).max(pod.memo.longest_healthy);
    let placed_at = step.mark_of(placed)?.at;
    let resumed_at = step.roll.memo.resumed.map_or(Span::ZERO, |(_, reading)| reading);
    (longest_run < Some(rollout.min_healthy_time))
        .then(|| placed_at.max(resumed_at) + rollout.progress_deadline)
}

/// The pods in trouble among `members`, with their last words.
pub(super) fn evidence<'m, 'a: 'm>(members: impl Iterator<Item = &'m PlacedPod<'a>>) -> Vec<FailingPod> {
    let describe = |placed: &PlacedPod<'_>| FailingPod {
        node: placed.node.name.clone(),
        message: without_next_try(explain::trouble(placed)),
        log_tail: placed.pod.answer().and_then(|reality| reality.log_tail.clone()),
    };
    members.take(FailingPod::MOST_SHOWN).map(describe).collect()
}

/// A failure is kept long after the try that an agent's message speaks of.
fn without_next_try(mut message: String) -> String {
    if let Some(start) = message.find(" (next try at ")
        && let Some(length) = message[start..].find(')')
    {
        message.replace_range(start..=start + length, "");
    }
    message
}
