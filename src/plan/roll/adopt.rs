//! In a release, pods that already run the target's manifest change hands without a restart.

use super::{Step, TARGET};
use crate::model::Cause;
use crate::plan::pod_set::PlacedPod;

/// Whether any did.
pub(super) fn adopt(step: &mut Step<'_>) -> bool {
    let (target, back) = (step.pods.rcs[TARGET], step.limits.is_rollback);
    let may_stay = |placed: &PlacedPod<'_>| match step.roll.memo.cause {
        None => false,
        Some(Cause::Restart) => back && placed.pod.healthy,
        Some(Cause::Retry) => placed.pod.healthy,
        Some(Cause::Apply | Cause::Rollback | Cause::Unrecognized) => placed.pod.memo.failed_since.is_none(),
    };
    let adopted = step.pods.counted().filter(|(_, placed)| {
        placed.rc_index != TARGET
            && step.pods.rcs[placed.rc_index].status.manifest_sha == target.status.manifest_sha
            && step.pods.needs(TARGET).matches(placed.node)
            && may_stay(placed)
    });
    let adopted: Vec<usize> = adopted.map(|(index, _)| index).take(step.pods.context.budget).collect();
    adopted.iter().for_each(|&index| step.pods.adopt(index, TARGET));
    !adopted.is_empty()
}
