//! The checks on the rollout rules: freezes, stages and domains.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Verdict, is_selected, is_standing_in, require, share, wanted};
use crate::model::{Cause, Fleet, Hold, Phase, Pod, ReasonCode, Roll};
use crate::plan::simulator::tally::Tally;
use crate::plan::simulator::world::World;

/// A forward step that replaced healthy pods where they were.
struct Replacing<'a> {
    /// As it was before the step.
    roll: &'a Roll,
    view: &'a Fleet,
    after: &'a Fleet,
    replaced: Vec<&'a Arc<Pod>>,
    /// Repairs go on under every rule, and one can look like a replacement: a pod leaves a node, and
    /// a new one moves there. So the checks are laxer while any pod has a cause to move.
    has_repairs: bool,
}

/// A step may replace a healthy pod only as far as its freeze, its stage and its domain allow.
pub(super) fn check(world: &mut World, roll: &Roll, size: u32, view: &Fleet, before: &Fleet) -> Verdict {
    if !matches!(roll.status.phase, Phase::Running | Phase::Holding) {
        return Ok(());
    }
    let after = &world.database.fleet;
    let is_frozen = roll.memo.cause != Some(Cause::Rollback)
        && before.freezes.values().any(|freeze| freeze.spec.until.is_none_or(|until| until > world.now.at));
    let has_succeeded = after.rolls[&roll.id].status.phase == Phase::Succeeded;
    require!(!(is_frozen && has_succeeded), "freeze: a roll succeeded under it");

    let is_replaced = |pod: &&Arc<Pod>| {
        let Some(now) = after.pod(&pod.node, &pod.app) else { return false };
        let is_new = now.intent.is_some() && now.intent != pod.intent && now.rc() == roll.new_rc;
        pod.healthy && pod.rc() != roll.new_rc && is_new && !is_standing_in(after, now)
    };
    let rcs: Vec<_> = roll.rcs().collect();
    let replaced: Vec<_> = wanted(before, &rcs).filter(is_replaced).collect();
    if replaced.is_empty() {
        return Ok(());
    }
    let spec = &view.rcs[&roll.new_rc.unwrap()].spec;
    let has_repairs =
        view.nodes.values().any(|node| !node.is_ready() || node.is_draining() || !is_selected(node, spec))
            || view.pods.values().any(|pod| pod.memo.failed_since.is_some() || pod.memo.replaces.is_some());
    if is_frozen {
        require!(has_repairs, "freeze: a pod was replaced under it");
        return Ok(());
    }
    let step = Replacing { roll, view, after, replaced, has_repairs };
    check_stage(&step, size, &mut world.tally)?;
    check_domain(&step, &mut world.tally)
}

fn check_stage(step: &Replacing<'_>, size: u32, tally: &mut Tally) -> Verdict {
    let Replacing { roll, view, after, has_repairs, .. } = *step;
    let Some(stage) = roll.rollout.stages.get(after.rolls[&roll.id].memo.stage as usize) else {
        return Ok(());
    };
    let new = [roll.new_rc.unwrap()];
    let placed = wanted(after, &new).filter(|pod| !is_standing_in(after, pod)).count();
    let most = share(stage.replicas, size).ceil();
    let has_only_moved = has_repairs && placed == wanted(view, &new).count();
    require!(placed as f64 <= most || has_only_moved, "stage: {placed} pods are new, past {most}");
    tally.note("a step within a stage");
    Ok(())
}

fn check_domain(step: &Replacing<'_>, tally: &mut Tally) -> Verdict {
    let Replacing { roll, view, after, has_repairs, .. } = *step;
    let Some(key) = &roll.rollout.domain else { return Ok(()) };
    if has_repairs {
        return Ok(());
    }
    let domain = |pod: &Pod| view.nodes.get(&pod.node).and_then(|node| node.spec.labels.get(key.as_str()));
    let touched: BTreeSet<_> = step.replaced.iter().map(|pod| domain(pod)).collect();
    require!(touched.len() == 1, "domain: one step replaced pods in {touched:?}");

    let Some((earlier,)) = &roll.memo.domain else { return Ok(()) };
    if touched.contains(&earlier.as_deref()) {
        return Ok(());
    }
    let rcs: Vec<_> = roll.rcs().collect();
    let is_unfinished = wanted(view, &rcs)
        .any(|pod| domain(pod) == earlier.as_deref() && (pod.rc() != roll.new_rc || !pod.healthy));
    let has_tolerated = !roll.memo.tolerated.is_empty() || !after.rolls[&roll.id].memo.tolerated.is_empty();
    require!(!is_unfinished || has_tolerated, "domain: {earlier:?} was left unfinished");
    tally.note("a step into the next domain");
    Ok(())
}

/// Whether an unfinished roll may rest with this reason.
pub(super) fn may_rest(fleet: &Fleet, roll: &Roll, code: Option<ReasonCode>) -> bool {
    match code {
        Some(ReasonCode::Holding) => {
            roll.rollout.stages_in_force()[roll.memo.stage as usize].hold == Hold::Manual
        }
        Some(ReasonCode::Frozen) => {
            roll.status.phase != Phase::RollingBack
                && fleet.freezes.values().any(|freeze| freeze.spec.until.is_none())
        }
        Some(ReasonCode::Disabled) => fleet.daemon_sets.values().any(|set| set.spec.disabled),
        _ => false,
    }
}
