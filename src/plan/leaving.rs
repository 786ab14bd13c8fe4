//! When a pod should be on another node. `repair` moves it, if there is one to move to.

use super::fit::Needs;
use super::{Alarm, Context, brake};
use crate::model::{Node, Pod, Rc, RescheduleAfter, Time};

/// Why a pod should be somewhere else.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Leaving {
    Draining,
    Evicted,
    Unmatched,
    Lost,
    Failed,
}

pub(super) fn cause(
    context: &Context<'_>,
    rc: &Rc,
    needs: &Needs<'_>,
    node: &Node,
    pod: &Pod,
    alarm: &mut Alarm,
) -> Option<Leaving> {
    // A daemon set's pod belongs to its node, and has nowhere to move to.
    if rc.is_daemon() {
        return None;
    }
    if pod.status.moving_to.is_some() {
        return Some(Leaving::Evicted);
    }
    if needs.is_stateful {
        return None;
    }
    // A drain is an operator's word, so it counts under the brake too.
    if node.is_draining() {
        return Some(Leaving::Draining);
    }
    if !needs.matches(node) && (node.is_ready() || !brake::is_on(context.fleet)) {
        return Some(Leaving::Unmatched);
    }
    if !alarm.is_due(reschedule_time(context, rc, node, pod)?) {
        return None;
    }
    Some(if node.is_ready() { Leaving::Failed } else { Leaving::Lost })
}

/// When a pod that has failed, or whose node is lost, is due to move. The wait starts again after
/// an outage or a brake, since nodes come back from those one by one.
pub(super) fn reschedule_time(context: &Context<'_>, rc: &Rc, node: &Node, pod: &Pod) -> Option<Time> {
    let Context { fleet, now, .. } = context;
    let since = if node.is_ready() { pod.memo.failed_since? } else { node.status.since };
    match rc.spec.reschedule_after {
        RescheduleAfter::Wait(wait) if !brake::is_on(fleet) => {
            Some(since.max(now.awake_since).max(fleet.brake_eased_at) + wait)
        }
        RescheduleAfter::Wait(_) | RescheduleAfter::Never => None,
    }
}
