//! The checks on each step that commits: ownership, the floor, placement, the surge and success.

use std::sync::Arc;

use super::{
    Verdict, is_open, is_selected, is_standing_in, is_within_reach, ports, require, rules, share, traffic,
    versions, wanted,
};
use crate::model::{Amount, Fleet, Parent, Phase, Pod, RcId, Roll};
use crate::plan::Controller;
use crate::plan::simulator::world::World;

/// Judges a step that has just been committed on top of `before`, and was planned from `view`.
pub(in crate::plan::simulator) fn check(
    world: &mut World,
    controller: &Controller,
    view: &Fleet,
    before: &Fleet,
) -> Verdict {
    let after = world.database.fleet.clone();
    let (rcs, roll) = match controller {
        Controller::Rc(id) => (vec![*id], None),
        Controller::Roll(id) => (before.rolls[id].rcs().collect(), Some(&before.rolls[id])),
        Controller::Run(_) | Controller::Task(_) => {
            return check_ownership(controller, &[], before, &after).map(drop);
        }
    };
    let first_rc = &before.rcs[&rcs[0]];
    let is_daemon = first_rc.is_daemon();
    let displaced = check_ownership(controller, &rcs, before, &after)?;
    if is_daemon && roll.is_none() {
        for pod in &displaced {
            let is_wanted_there = is_selected(&view.nodes[&pod.node], &view.rcs[&first_rc.id].spec);
            require!(!is_wanted_there, "floor: a daemon set stopped its pod on {}", pod.node);
        }
    }
    // A switch takes one healthy pod out and brings another in.
    let healthy_in = |fleet| wanted(fleet, &rcs).filter(|pod| pod.healthy).count();
    if displaced.iter().any(|pod| pod.healthy) && healthy_in(&after) < healthy_in(before) {
        let floor = match roll {
            Some(roll) => floor_of_roll(roll, size_of_roll(roll, view)),
            None if is_daemon => 0,
            None => first_rc.spec.replicas,
        };
        let healthy = wanted(&after, &rcs).filter(|pod| pod.healthy).count() as u32;
        require!(healthy >= floor, "floor: {controller} stopped a healthy pod and left {healthy} of {floor}");
        if healthy == floor {
            world.tally.note("a stop at the very floor");
        }
        if is_daemon {
            let is_matched =
                |rc: &RcId| view.nodes.values().any(|node| is_selected(node, &view.rcs[rc].spec));
            require!(rcs.iter().any(is_matched), "floor: a daemon set stopped a pod while no node matched");
        } else if let (None, Some(deployment)) = (roll, &first_rc.owner) {
            check_floor_of_deployment(deployment, before, &after)?;
        }
    }
    check_placement(controller, &rcs, before, &after)?;
    versions::check_new_pods(&rcs, view, before, &after)?;
    ports::check_new_pods(&rcs, before, &after)?;
    let Some(roll) = roll else { return Ok(()) };
    // A step that starts a rotation in this roll's place counts no pods for it.
    if after.rolls[&roll.id].status.phase != Phase::Superseded {
        check_shown_as_available(&after.rolls[&roll.id], view, &after)?;
    }
    versions::check_roll(world, roll, size_of_roll(roll, view), view, before)?;
    rules::check(world, roll, size_of_roll(roll, view), view, before)?;
    traffic::check_step(world, roll, size_of_roll(roll, view), view, before)?;
    if !is_daemon {
        surge(world, roll, &rcs, before, &after)?;
    }
    match after.rolls[&roll.id].status.phase {
        Phase::Succeeded => success(world, roll, view, &after),
        Phase::RolledBack if roll.owner.is_none() => {
            let counts = [roll.old_rc, roll.new_rc].map(|rc| after.rcs[&rc.unwrap()].spec.replicas);
            let start = roll.memo.start;
            require!(counts == [start.old_replicas, start.new_replicas], "rollback: it ended at {counts:?}");
            Ok(())
        }
        _ => Ok(()),
    }
}

/// A step touches only its own RCs and their pods. Returns the pods that it stopped or replaced.
fn check_ownership<'a>(
    controller: &Controller,
    rcs: &[RcId],
    before: &'a Fleet,
    after: &Fleet,
) -> Result<Vec<&'a Arc<Pod>>, String> {
    for rc in rcs {
        let is_own = Controller::of(&before.rcs[rc]) == *controller;
        require!(is_own, "ownership: {controller} moved an RC that is not its own");
    }
    let is_displaced = |pod: &&Arc<Pod>| {
        pod.intent.is_some() && after.pod(&pod.node, &pod.app).is_none_or(|now| now.intent != pod.intent)
    };
    let displaced: Vec<_> = before.pods.values().filter(is_displaced).collect();
    for pod in &displaced {
        require!(rcs.contains(&pod.rc().unwrap()), "ownership: {controller} took the pod on {}", pod.node);
    }
    Ok(displaced)
}

/// Outside a roll, the RCs of one deployment have one floor.
fn check_floor_of_deployment(deployment: &Parent, before: &Fleet, after: &Fleet) -> Verdict {
    let rcs = || before.rcs.values().filter(|rc| rc.owner.as_ref() == Some(deployment));
    let ids: Vec<_> = rcs().map(|rc| rc.id).collect();
    let floor: u32 = rcs().map(|rc| rc.spec.replicas).sum();
    let healthy = wanted(after, &ids).filter(|pod| pod.healthy).count() as u32;
    require!(healthy >= floor, "floor: a step left {deployment} with {healthy} of {floor}");
    Ok(())
}

/// A pod is added only on a node that matches and takes pods.
fn check_placement(controller: &Controller, rcs: &[RcId], before: &Fleet, after: &Fleet) -> Verdict {
    let is_added = |pod: &&Arc<Pod>| {
        before
            .pod(&pod.node, &pod.app)
            .is_none_or(|was| was.intent.is_none() && was.intent_beside() != pod.intent.as_ref())
    };
    for pod in wanted(after, rcs).filter(is_added) {
        let node = &before.nodes[&pod.node];
        let rc = &before.rcs[&pod.rc().unwrap()];
        let takes_pods = is_open(node) || (rc.is_daemon() && node.is_ready());
        let fits = takes_pods && is_selected(node, &rc.spec);
        require!(fits, "placement: {controller} added a pod on {}", pod.node);
    }
    Ok(())
}

/// A pod that was available when the roll began, and has been healthy ever since, is never shown as lost.
fn check_shown_as_available(roll: &Roll, view: &Fleet, after: &Fleet) -> Verdict {
    let has_lasted = |pod: &&Arc<Pod>| {
        let is_kept = after.pod(&pod.node, &pod.app).is_some_and(|now| now.intent == pod.intent);
        let available_at = pod.healthy_since.map(|since| since + roll.rollout.min_healthy_time);
        is_kept && !pod.memo.unconfirmed && available_at.is_some_and(|at| at <= roll.meta.created_at)
    };
    let rcs: Vec<_> = roll.rcs().collect();
    let (lasted, shown) = (wanted(view, &rcs).filter(has_lasted).count() as u32, roll.status.available);
    require!(shown >= lasted, "shown: the roll says {shown} available, and {lasted} never failed");
    Ok(())
}

/// For a daemon set, the size is what its planner could know from `view`.
fn size_of_roll(roll: &Roll, view: &Fleet) -> u32 {
    let target =
        &view.rcs[&if roll.status.phase == Phase::RollingBack { roll.old_rc } else { roll.new_rc }.unwrap()];
    if target.is_daemon() {
        let rcs: Vec<_> = roll.rcs().collect();
        let nodes = view.nodes.values().filter(|node| is_within_reach(view, node, target, &rcs));
        return nodes.filter(|node| node.is_ready() || !roll.memo.skipped.contains(&node.name)).count()
            as u32;
    }
    let start = roll.memo.start.old_replicas + roll.memo.start.new_replicas;
    if roll.leave_old && start > roll.replicas { start } else { roll.replicas }
}

fn floor_of_roll(roll: &Roll, size: u32) -> u32 {
    let room = |size: u32| if share(roll.rollout.max_surge, size) > 0.0 { size } else { size.max(1) - 1 };
    let floor = match roll.rollout.minimum_replicas {
        _ if size == 0 => 0,
        Amount::Count(count) => count,
        percent @ Amount::Percent(_) => room(size).min(share(percent, size).ceil() as u32),
    };
    let start = roll.memo.start;
    let size_back = if roll.owner.is_some() { size } else { start.old_replicas + start.new_replicas };
    if roll.status.phase == Phase::RollingBack {
        floor.min(start.healthy).min(room(size_back))
    } else {
        floor
    }
}

/// A pod that is being replaced and its replacement count as one.
fn surge(world: &mut World, roll: &Roll, rcs: &[RcId], before: &Fleet, after: &Fleet) -> Verdict {
    let total = wanted(after, rcs).filter(|pod| !is_standing_in(after, pod)).count() as u32;
    if roll.status.phase == Phase::Paused || wanted(after, rcs).count() <= wanted(before, rcs).count() {
        return Ok(());
    }
    let at_start = roll.memo.start.old_replicas + roll.memo.start.new_replicas;
    let size = if roll.status.phase == Phase::RollingBack { at_start } else { size_of_roll(roll, before) };
    let surge = share(roll.rollout.max_surge, size).ceil() as u32;
    let most = size.max(roll.memo.base) + surge;
    // A replacement whose move was called off was there before the step, which only takes its link away.
    let still_stands_in = |pod: &Pod| {
        is_standing_in(after, pod)
            && after.pod(&pod.node, &pod.app).is_none_or(|now| now.memo.replaces.is_some())
    };
    let has_grown = total > wanted(before, rcs).filter(|pod| !still_stands_in(pod)).count() as u32;
    require!(total <= most || !has_grown, "surge: the roll grew to {total} pods, past {most}");
    if surge > 0 && total == most {
        world.tally.note("a full surge");
    }
    Ok(())
}

/// Success is judged by the processes themselves, and not by what was reported of them.
fn success(world: &World, roll: &Roll, view: &Fleet, after: &Fleet) -> Verdict {
    let new = [roll.new_rc.unwrap()];
    let is_reachable = |pod: &Pod| {
        [view, after].iter().all(|fleet| fleet.nodes.get(&pod.node).is_some_and(|node| node.is_ready()))
    };
    let is_ever_lost = |pod: &&Arc<Pod>| !is_reachable(pod);
    let placed = wanted(view, &new).count().max(wanted(after, &new).count());
    let lost_since = wanted(after, &new).filter(is_ever_lost).count();
    let down = wanted(after, &new).filter(|pod| !pod.healthy && is_reachable(pod)).count();
    let deleted_since = view.nodes.keys().filter(|node| !after.nodes.contains_key(*node)).count();
    let target = &view.rcs[&new[0]];
    let rcs = roll.rcs().collect::<Vec<_>>();
    let within_reach =
        view.nodes.values().filter(|node| node.is_ready() && is_within_reach(view, node, target, &rcs));
    let replicas = if target.is_daemon() { within_reach.count() } else { roll.replicas as usize };
    require!(placed + deleted_since >= replicas, "success: only {placed} of {replicas} pods are placed");
    // The failures that were tolerated stay so, even if the limit has been lowered since.
    let tolerated = after.rolls[&roll.id].memo.tolerated.len();
    let being_replaced = if target.is_daemon() { 0 } else { placed.saturating_sub(replicas) };
    require!(down <= tolerated + being_replaced + lost_since, "success: {down} new pods are down");

    let runs = wanted(after, &new).any(|pod| pod.healthy);
    require!(runs || replicas == 0, "success: the new version runs nowhere");

    let is_old = |sha| rcs[1..].iter().any(|rc| view.rcs[rc].status.manifest_sha == sha);
    let processes =
        world.agents.iter().flat_map(|agent| agent.processes().map(move |process| (agent, process)));
    for (agent, process) in processes.filter(|(_, process)| is_old(process.intent.sha.clone())) {
        let Some(pod) = view.pod(&agent.name, &world.app) else {
            let is_known = view.nodes.get(&agent.name).is_some_and(|node| node.is_ready());
            let is_newer = process.intent.serial.0 > view.revision.0;
            require!(!is_known || is_newer, "success: an old process still runs on {}", agent.name);
            continue;
        };
        let was_ours = pod.rc().is_some_and(|rc| rcs[1..].contains(&rc));
        let is_unwanted = pod.intent.is_none()
            || after
                .pod(&pod.node, &pod.app)
                .is_some_and(|now| now.intent.is_none() && now.owner == pod.owner);
        let is_second = agent.processes().count() == 2
            && pod.intent_with(process.intent.serial).is_none()
            && pod.rc() == roll.new_rc;
        let is_newer = process.intent.serial.0 > view.revision.0;
        require!(
            !(((was_ours && is_unwanted) || (is_second && !is_newer && !agent.was_ever_cut_off))
                && is_reachable(pod)),
            "success: an old process still runs on {}",
            agent.name
        );
    }
    Ok(())
}
