//! In a release, pods that already run the target's manifest change hands without a restart.

use super::{Step, TARGET};
use crate::model::Cause;
use crate::plan::crew::Member;

/// Whether any did.
pub(super) fn adopt(step: &mut Step<'_>) -> bool {
    let (target, back) = (step.crew.rcs[TARGET], step.limits.back);
    let may_stay = |member: &Member<'_>| match step.roll.memo.cause {
        None => false,
        Some(Cause::Restart) => back && member.pod.healthy,
        Some(Cause::Retry) => member.pod.healthy,
        Some(Cause::Apply | Cause::Rollback | Cause::Unrecognized) => member.pod.memo.failed_since.is_none(),
    };
    let adopted = step.crew.counted().filter(|(_, member)| {
        member.group != TARGET
            && step.crew.rcs[member.group].status.manifest_sha == target.status.manifest_sha
            && member.node.matches(&target.spec.node_selector)
            && may_stay(member)
    });
    let adopted: Vec<usize> = adopted.map(|(index, _)| index).take(step.crew.context.budget).collect();
    adopted.iter().for_each(|&index| step.crew.adopt(index, TARGET));
    !adopted.is_empty()
}
