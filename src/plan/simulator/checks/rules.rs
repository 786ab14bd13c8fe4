//! The checks on the rollout rules: freezes, stages and domains.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Verdict, is_standing_in, require, share, wanted};
use crate::model::{Cause, Fleet, Hold, Phase, Pod, ReasonCode, Roll};
use crate::plan::simulator::world::World;

/// A step may replace a healthy pod only as far as its freeze, its stage and its domain allow.
pub(super) fn check(world: &mut World, roll: &Roll, size: u32, view: &Fleet, before: &Fleet) -> Verdict {
    let after = &world.database.fleet;
    let new = [roll.new_rc.unwrap()];
    let stepped = &after.rolls[&roll.id];
    let is_replaced = |pod: &&Arc<Pod>| {
        let now =
            after.pod(&pod.node, &pod.app).filter(|now| now.intent.is_some() && now.intent != pod.intent);
        pod.healthy
            && pod.rc() != roll.new_rc
            && now.is_some_and(|now| now.rc() == roll.new_rc && !is_standing_in(after, now))
    };
    let rcs: Vec<_> = roll.rcs().collect();
    let replaced: Vec<_> = wanted(before, &rcs).filter(is_replaced).collect();
    let is_forward = matches!(roll.status.phase, Phase::Running | Phase::Holding);
    let is_urgent = roll.memo.cause == Some(Cause::Rollback);
    let is_frozen = is_forward
        && !is_urgent
        && before.freezes.values().any(|freeze| freeze.spec.until.is_none_or(|until| until > world.now.at));
    require!(!is_frozen || stepped.status.phase != Phase::Succeeded, "freeze: a roll succeeded under it");
    // A pod that merely makes way, while another one moves onto its node, is not what is limited here.
    let has_repairs =
        view.nodes.values().any(|node| {
            !node.is_ready() || node.is_draining() || !node.matches(&view.rcs[&new[0]].spec.node_selector)
        }) || view.pods.values().any(|pod| pod.memo.failed_since.is_some() || pod.memo.replaces.is_some());
    if replaced.is_empty() || !is_forward {
        return Ok(());
    }
    require!(!is_frozen || has_repairs, "freeze: a pod was replaced under it");

    if let Some(stage) = roll.rollout.stages.get(stepped.memo.stage as usize).filter(|_| !is_frozen) {
        let placed = wanted(after, &new).filter(|pod| !is_standing_in(after, pod)).count();
        let most = share(stage.replicas, size).ceil();
        require!(
            placed as f64 <= most || (has_repairs && placed == wanted(view, &new).count()),
            "stage: {placed} pods are new, past {most}"
        );
        world.tally.note("a step within a stage");
    }
    if let Some(key) = roll.rollout.domain.as_ref().filter(|_| !is_frozen) {
        let domain = |pod: &Pod| {
            view.nodes.get(&pod.node).and_then(|node| node.spec.labels.get(key.as_str())).map(str::to_owned)
        };
        let touched: BTreeSet<_> = replaced.iter().map(|pod| domain(pod)).collect();
        require!(touched.len() == 1 || has_repairs, "domain: one step replaced pods in {touched:?}");
        if let Some((left,)) =
            roll.memo.domain.as_ref().filter(|(left,)| !touched.contains(left) && !has_repairs)
        {
            let is_unfinished = wanted(view, &rcs)
                .any(|pod| domain(pod) == *left && (pod.rc() != roll.new_rc || !pod.healthy));
            require!(
                !is_unfinished || !roll.memo.tolerated.is_empty() || !stepped.memo.tolerated.is_empty(),
                "domain: {left:?} was left unfinished"
            );
            world.tally.note("a step into the next domain");
        }
    }
    Ok(())
}

/// Whether an unfinished roll may rest with this reason.
pub(super) fn may_rest(fleet: &Fleet, roll: &Roll, code: Option<ReasonCode>) -> bool {
    match code {
        Some(ReasonCode::Holding) => roll.rollout.stages[roll.memo.stage as usize].hold == Hold::Manual,
        Some(ReasonCode::Frozen) => {
            roll.status.phase != Phase::RollingBack
                && fleet.freezes.values().any(|freeze| freeze.spec.until.is_none())
        }
        Some(ReasonCode::Disabled) => fleet.daemon_sets.values().any(|set| set.spec.disabled),
        _ => false,
    }
}
