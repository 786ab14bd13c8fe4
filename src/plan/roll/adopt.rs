//! In a release, pods that already run the target's manifest, with its secret values and digests, change hands without a restart.

use super::{Step, TARGET};
use crate::model::Cause;
use crate::plan::pod_set::{PlacedPod, indexes};

/// Returns whether any did.
pub(super) fn adopt(step: &mut Step<'_>) -> bool {
    let pods = &step.pods;
    let may_run_on = |placed: &PlacedPod<'_>| match step.roll.memo.cause {
        // A roll that is no release restarts its pods.
        None => false,
        Some(Cause::Restart) => step.limits.is_rollback && placed.pod.healthy,
        Some(Cause::Retry) => placed.pod.healthy,
        Some(Cause::Apply | Cause::Rollback | Cause::Secret | Cause::Unrecognized) => {
            placed.pod.memo.failed_since.is_none()
        }
    };
    // A second version is taken only with the room that it has, since the first may need what is free.
    let has_room = |placed: &PlacedPod<'_>| match placed.pod.requests {
        own if placed.is_beside => own.at_least(pods.rcs[TARGET].spec.requests) == own,
        _ => pods.needs(TARGET).lack_on(placed.node).is_empty(),
    };
    let adoptable = pods
        .old()
        .chain(pods.beside().filter(|placed| placed.is_old() && step.starts_beside()))
        .filter(|placed| {
            placed.pod.is_to_run(&pods.rcs[TARGET].status.manifest_sha)
                && pods.rcs[placed.rc_index].memo.secrets == pods.rcs[TARGET].memo.secrets
                && pods.rcs[placed.rc_index].status.images == pods.rcs[TARGET].status.images
                && (pods.homes.is_some() || pods.needs(TARGET).matches(placed.node))
                && has_room(placed)
                && may_run_on(placed)
        });
    let adopted = indexes(adoptable.take(pods.context.budget));
    for &index in &adopted {
        step.pods.adopt(index);
    }
    !adopted.is_empty()
}
