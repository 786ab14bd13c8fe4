//! What a roll's new pods show of their trouble. Replacing a pod erases that, so the roll keeps a copy.

use crate::model::{FailingPod, Fleet, Pod, PodMessage, RcId, ReasonCode, Roll, Time};

/// The first few of an RC's pods that are failing now, whether or not a roll has given up on them.
pub(crate) fn pods_in_trouble(fleet: &Fleet, rc: RcId, now: Time) -> Vec<FailingPod> {
    all_in_trouble(fleet, rc, now).take(FailingPod::MOST_SHOWN).collect()
}

pub(super) fn all_in_trouble(fleet: &Fleet, rc: RcId, now: Time) -> impl Iterator<Item = FailingPod> {
    let serving = fleet.pods_of(rc).filter_map(move |pod| trouble_of(pod, now));
    let beside = fleet.pods_beside(rc).filter_map(move |pod| trouble_of(&pod.other_version()?, now));
    serving.chain(beside)
}

fn trouble_of(pod: &Pod, now: Time) -> Option<FailingPod> {
    let log_tail = &pod.current_reality()?.log_tail;
    let reason = pod.status.reason.as_ref();
    let message = match reason.filter(|reason| reason.code != ReasonCode::PodStarting || log_tail.is_some()) {
        Some(reason) => PodMessage::parse(&reason.message).cause,
        None => pod.restarting_clause(now)?,
    };
    Some(FailingPod { node: pod.node.clone(), message, log_tail: log_tail.clone() })
}

/// For a roll that a person turns back, cancels or overtakes. The pods that made it fail, if any did, stay first.
pub(super) fn keep(fleet: &Fleet, roll: &mut Roll, now: Time) {
    let Some(new_rc) = roll.new_rc else { return };
    for present in pods_in_trouble(fleet, new_rc, now) {
        let kept = &mut roll.status.failing_pods;
        if kept.len() < FailingPod::MOST_SHOWN && kept.iter().all(|earlier| earlier.node != present.node) {
            kept.push(present);
        }
    }
}
