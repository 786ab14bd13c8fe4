//! The checks on each step that commits: ownership, the floor, placement, the surge and success.

use std::sync::Arc;

use super::{Verdict, is_open, is_standing_in, is_within_reach, require, rules, share, versions, wanted};
use crate::model::{Amount, Fleet, Phase, Pod, RcId, Roll};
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
    let (rcs, floor, roll) = match controller {
        Controller::Rc(id) => {
            (vec![*id], if before.rcs[id].is_daemon() { 0 } else { before.rcs[id].spec.replicas }, None)
        }
        Controller::Roll(id) => (
            before.rolls[id].rcs().collect(),
            floor_of_roll(&before.rolls[id], size_of_roll(&before.rolls[id], view)),
            Some(&before.rolls[id]),
        ),
    };
    let is_daemon = before.rcs[&rcs[0]].is_daemon();
    for rc in &rcs {
        require!(
            Controller::of(&before.rcs[rc]) == *controller,
            "ownership: {controller} moved an RC that is not its own"
        );
    }
    let is_displaced =
        |pod: &&Arc<Pod>| after.pod(&pod.node, &pod.app).is_none_or(|now| now.intent != pod.intent);
    let displaced: Vec<_> =
        before.pods.values().filter(|pod| pod.intent.is_some()).filter(is_displaced).collect();
    for pod in &displaced {
        require!(rcs.contains(&pod.rc().unwrap()), "ownership: {controller} took the pod on {}", pod.node);
        let is_rightly_there =
            view.nodes[&pod.node].matches(&view.rcs[&pod.rc().unwrap()].spec.node_selector);
        require!(
            !(is_daemon && roll.is_none() && is_rightly_there),
            "floor: a daemon set stopped its pod on {}",
            pod.node
        );
    }

    // Outside a roll, the RCs of one deployment have one floor.
    let owner = &before.rcs[&rcs[0]].owner;
    let family: Vec<_> = before.rcs.values().filter(|rc| owner.is_some() && rc.owner == *owner).collect();
    if roll.is_none() && !is_daemon && displaced.iter().any(|pod| pod.healthy) {
        let (ids, floor): (Vec<_>, u32) =
            (family.iter().map(|rc| rc.id).collect(), family.iter().map(|rc| rc.spec.replicas).sum());
        let healthy = wanted(&after, &ids).filter(|pod| pod.healthy).count() as u32;
        require!(healthy >= floor, "floor: {controller} left its deployment {healthy} of {floor}");
    }
    if is_daemon && displaced.iter().any(|pod| pod.healthy) {
        let is_matched =
            |rc: &RcId| view.nodes.values().any(|node| node.matches(&view.rcs[rc].spec.node_selector));
        require!(rcs.iter().any(is_matched), "floor: a daemon set stopped a pod while no node matched");
    }
    let healthy = wanted(&after, &rcs).filter(|pod| pod.healthy).count() as u32;
    if displaced.iter().any(|pod| pod.healthy) {
        require!(healthy >= floor, "floor: {controller} stopped a healthy pod and left {healthy} of {floor}");
        if healthy == floor {
            world.tally.note("a stop at the very floor");
        }
    }
    for pod in wanted(&after, &rcs)
        .filter(|pod| before.pod(&pod.node, &pod.app).is_none_or(|was| was.intent.is_none()))
    {
        let node = &before.nodes[&pod.node];
        let fits = node.matches(&before.rcs[&pod.rc().unwrap()].spec.node_selector);
        require!(
            (is_open(node) || (is_daemon && node.is_ready())) && fits,
            "placement: {controller} added a pod on {}",
            pod.node
        );
    }
    versions::check_new_pods(&rcs, view, before, &after)?;
    let Some(roll) = roll else { return Ok(()) };
    versions::check_roll(world, roll, size_of_roll(roll, view), view, before)?;
    rules::check(world, roll, size_of_roll(roll, view), view, before)?;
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
    let has_grown = total > wanted(before, rcs).filter(|pod| !is_standing_in(after, pod)).count() as u32;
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
    for agent in &world.agents {
        let Some(process) = agent.process.as_ref().filter(|process| is_old(process.intent.sha.clone()))
        else {
            continue;
        };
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
        require!(
            !(was_ours && is_unwanted && is_reachable(pod)),
            "success: an old process still runs on {}",
            agent.name
        );
    }
    Ok(())
}
