//! The checks on `overlap`, `blue_green`, draining and gates.

use std::sync::Arc;

use super::{Verdict, is_selected, require, wanted};
use crate::model::{Cause, Fleet, Hold, Phase, Pod, ReasonCode, Roll, Serial, Span, Strategy};
use crate::plan::simulator::agent::Nature;
use crate::plan::simulator::world::World;

/// No process is signalled while the proxy may still send to it. The proxy is never so late that a drain times out,
/// but for an outage, and a pod on a node that is lost or deleted cannot be waited for.
pub(in crate::plan::simulator) fn check_signals(
    world: &World,
    index: usize,
    signalled: &[Serial],
) -> Verdict {
    let agent = &world.agents[index];
    if agent.was_ever_cut_off
        || world.now.away > Span::ZERO
        || !world.database.fleet.nodes.contains_key(&agent.name)
    {
        return Ok(());
    }
    let is_in_use = world
        .proxy
        .targets
        .iter()
        .any(|target| target.node == agent.name && signalled.contains(&target.serial));
    require!(!is_in_use, "drain: a process on {} was signalled while the proxy sent to it", agent.name);
    Ok(())
}

/// `roll` is as it was before the step.
pub(super) fn check_step(world: &mut World, roll: &Roll, size: u32, view: &Fleet, before: &Fleet) -> Verdict {
    let after = world.database.fleet.clone();
    for pod in after.pods.values().filter(|pod| is_new_beside(before, pod)) {
        let (node, rc) = (&before.nodes[&pod.node], &before.rcs[&pod.rc_beside().unwrap()]);
        let is_new_agent = !matches!(node.status.agent_version.as_deref(), None | Some("0.1.0"));
        let fits = node.is_ready() && is_selected(node, &rc.spec) && (rc.is_daemon() || !node.is_draining());
        require!(is_new_agent && fits, "beside: a second version was started on {}", pod.node);
        world.tally.note(if pod.intent.is_some() {
            "a version beside another"
        } else {
            "a version that waits alone"
        });
    }
    check_gates(world, roll, &after.rolls[&roll.id], before)?;
    let is_forward = matches!(roll.status.phase, Phase::Running | Phase::Holding)
        && roll.memo.cause != Some(Cause::Rollback);
    let target = &view.rcs[&roll.new_rc.unwrap()];
    if !is_forward || roll.rollout.strategy == Strategy::InPlace || target.fixed_port().is_some() {
        return Ok(());
    }
    check_no_gap(roll, size, view, before, &after)?;
    if roll.rollout.strategy == Strategy::BlueGreen {
        check_switch(world, roll, view, before)
    } else {
        Ok(())
    }
}

fn is_new_beside(before: &Fleet, pod: &Pod) -> bool {
    let was = before.pod(&pod.node, &pod.app);
    let is_known = |serial| {
        was.is_some_and(|was| {
            was.intent_with(serial).is_some()
                || was.draining.as_ref().is_some_and(|drain| drain.serial == serial)
        })
    };
    pod.intent_beside().is_some_and(|intent| !is_known(intent.serial))
}

/// A step leaves as many healthy pods as there were, down to the roll's size. Only a failure that is tolerated costs one,
/// and a pod that was down or had a cause to leave anyway.
fn check_no_gap(roll: &Roll, size: u32, view: &Fleet, before: &Fleet, after: &Fleet) -> Verdict {
    let rcs: Vec<_> = roll.rcs().collect();
    let healthy = |fleet| wanted(fleet, &rcs).filter(|pod| pod.healthy).count();
    let has_trouble = !after.rolls[&roll.id].memo.tolerated.is_empty()
        || wanted(view, &rcs).any(|pod| !pod.healthy || pod.memo.replaces.is_some())
        || wanted(view, &rcs).count() > size as usize
        || roll.leave_old;
    let seen = healthy(view);
    let left = (seen + healthy(after)).saturating_sub(healthy(before));
    require!(
        left >= seen.min(size as usize) || has_trouble,
        "gap: a step went from {seen} healthy pods to {left}"
    );
    Ok(())
}

/// The step that lets a new version serve leaves no old one serving, and comes only after the stages.
fn check_switch(world: &mut World, roll: &Roll, view: &Fleet, before: &Fleet) -> Verdict {
    let after = &world.database.fleet;
    let was_beside = |pod: &&Arc<Pod>| {
        before.pod(&pod.node, &pod.app).is_some_and(|was| was.intent_beside() == pod.intent.as_ref())
    };
    if !wanted(after, &[roll.new_rc.unwrap()]).any(|pod| was_beside(&pod)) {
        return Ok(());
    }
    let stage = after.rolls[&roll.id].memo.stage as usize;
    require!(stage >= roll.rollout.stages.len().max(1), "switch: it came at stage {stage}");
    let old: Vec<_> = roll.rcs().skip(1).collect();
    let left = wanted(after, &old).filter(|pod| view.is_ready(&pod.node)).count();
    require!(left == 0, "switch: {left} old pods still serve");
    world.tally.note("a blue/green switch");
    Ok(())
}

/// A version that lies neither succeeds nor outlasts a timed hold at which it serves, unless the manual excuses it.
fn check_gates(world: &mut World, roll: &Roll, after: &Roll, before: &Fleet) -> Verdict {
    if after.status.failure != roll.status.failure
        && after.status.failure.as_ref().is_some_and(|why| why.code == ReasonCode::GateFailed)
    {
        world.tally.note("a gate failed");
    }
    if after.status.reason.as_ref().is_some_and(|why| why.code == ReasonCode::GateWaiting) {
        world.tally.note("a wait for a gate");
    }
    let sha = |rc: Option<_>| rc.map(|rc| &before.rcs[&rc].status.manifest_sha);
    let is_excused = roll.rollout.gates.is_empty()
        || roll.memo.cause == Some(Cause::Rollback)
        || (matches!(roll.memo.cause, Some(Cause::Restart | Cause::Secret)) && roll.old_rc.is_none())
        || roll.waits_for_no_gate()
        || roll.memo.base == 0
        || after.replicas == 0
        || sha(roll.new_rc) == sha(roll.old_rc);
    if is_excused || (world.habits.has_requests && world.natures[sha(roll.new_rc).unwrap()] != Nature::Lies) {
        return Ok(());
    }
    require!(after.status.phase != Phase::Succeeded, "gate: a version succeeded that could not pass");
    // Such a release has no use for its stages. It still waits for its gates at the end.
    let has_only_adopted = roll.status.old.current == 0
        && before
            .pods_of_app(&roll.app)
            .all(|pod| pod.memo.placed_by.is_none_or(|mark| mark.roll != roll.id));
    let stage = roll.rollout.stages.get(roll.memo.stage as usize).filter(|stage| stage.hold != Hold::Manual);
    let served = roll.status.phase == Phase::Holding
        && crate::plan::gates::new_version_serves(roll)
        && stage.is_some();
    require!(
        !served || has_only_adopted || after.memo.stage == roll.memo.stage,
        "gate: a hold ended for a version that could not pass"
    );
    Ok(())
}

/// A second version is left only to a roll that waits, or where nothing can be done about it.
pub(super) fn check_at_rest(world: &World) -> Verdict {
    let fleet = &world.database.fleet;
    for pod in fleet.pods.values() {
        require!(pod.draining.is_none(), "settling: the pod on {} stays draining", pod.node);
        let rc = pod.rc_beside().and_then(|rc| fleet.rcs.get(&rc));
        let has_a_use = rc.is_some_and(|rc| rc.status.roll.is_some() || rc.spec.disabled);
        require!(
            pod.intent_beside().is_none() || has_a_use,
            "settling: a second version is left on {}",
            pod.node
        );
    }
    Ok(())
}
