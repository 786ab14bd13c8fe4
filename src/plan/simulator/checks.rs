//! The promises, as checks. They share no arithmetic with the planners, so that one slip cannot pass both.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::release_checks;
use super::world::World;
use crate::model::{
    Amount, DaemonSet, Deployment, Fleet, Node, Phase, Pod, PodState, Rc, RcId, ReasonCode, Record, Roll,
    Scheduling, Txn,
};
use crate::plan::Controller;

pub(super) type Verdict = Result<(), String>;

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}

pub(super) use require;

/// How often each thing worth seeing happened.
#[derive(Debug, Default)]
pub(super) struct Tally(BTreeMap<String, u64>);

impl Tally {
    pub const EXPECTED: [&str; 20] = [
        "a step within a stage",
        "a step into the next domain",
        "roll superseded",
        "roll holding",
        "deployment succeeded",
        "deployment rolled_back",
        "daemon_set succeeded",
        "daemon_set rolled_back",
        "a refused step",
        "a late report",
        "a stop at the very floor",
        "a full surge",
        "roll succeeded",
        "roll rolled_back",
        "roll failed",
        "roll cancelled",
        "roll paused",
        "rc settled",
        "rc brake",
        "rc no_spare_node",
    ];

    pub fn note(&mut self, what: impl Into<String>) {
        *self.0.entry(what.into()).or_default() += 1;
    }

    pub fn add(&mut self, other: Tally) {
        other.0.into_iter().for_each(|(what, count)| *self.0.entry(what).or_default() += count);
    }

    pub fn count(&self, what: &str) -> u64 {
        self.0.get(what).copied().unwrap_or(0)
    }
}

pub(super) fn wanted<'a>(fleet: &'a Fleet, rcs: &'a [RcId]) -> impl Iterator<Item = &'a Arc<Pod>> {
    let is_ours = |pod: &Pod| pod.rc().is_some_and(|rc| rcs.contains(&rc));
    fleet
        .pods
        .values()
        .filter(move |pod| pod.intent.is_some() && is_ours(pod) && fleet.nodes.contains_key(&pod.node))
}

pub(super) fn share(amount: Amount, size: u32) -> f64 {
    match amount {
        Amount::Count(count) => count.into(),
        Amount::Percent(percent) => f64::from(size * u32::from(percent)) / 100.0,
    }
}

/// A daemon set's is as its planner could know it, from `view`.
fn size_of_roll(roll: &Roll, view: &Fleet) -> u32 {
    let target =
        &view.rcs[&if roll.status.phase == Phase::RollingBack { roll.old_rc } else { roll.new_rc }.unwrap()];
    if target.is_daemon() {
        let rcs: Vec<_> = roll.rcs().collect();
        let nodes =
            view.nodes.values().filter(|node| release_checks::is_within_reach(view, node, target, &rcs));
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

pub(super) fn is_standing_in(fleet: &Fleet, pod: &Pod) -> bool {
    let replaced =
        pod.memo.replaces.as_ref().and_then(|(node, serial)| Some((fleet.pod(node, &pod.app)?, serial)));
    replaced.is_some_and(|(old, serial)| old.intent.as_ref().is_some_and(|intent| intent.serial == *serial))
}

/// Judges a step that has just been committed on top of `before`, and was planned from `view`.
pub(super) fn step(world: &mut World, controller: &Controller, view: &Fleet, before: &Fleet) -> Verdict {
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
    let Some(roll) = roll else { return Ok(()) };
    release_checks::narrowing(world, roll, size_of_roll(roll, view), view, before)?;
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

fn is_open(node: &Node) -> bool {
    node.is_ready() && node.spec.scheduling == Scheduling::Open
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

/// Held against the processes themselves, and not against what was reported of them.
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
    let within_reach = view
        .nodes
        .values()
        .filter(|node| node.is_ready() && release_checks::is_within_reach(view, node, target, &rcs));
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

/// Once nothing more happens, each object has its wish or a reason that is true.
pub(super) fn at_rest(world: &mut World) -> Verdict {
    release_checks::at_rest::<Deployment>(world)?;
    release_checks::at_rest::<DaemonSet>(world)?;
    let fleet = &world.database.fleet;
    let silent = fleet
        .nodes
        .values()
        .filter(|node| !node.is_ready() && node.spec.scheduling != Scheduling::Draining)
        .count();
    let is_braked = silent >= 3 && silent * 3 > fleet.nodes.len();
    for roll in fleet.rolls.values() {
        let phase = roll.status.phase;
        let code = roll.status.reason.as_ref().map(|reason| reason.code);
        let is_waiting_rightly = phase == Phase::Paused
            || (is_braked && code == Some(ReasonCode::Brake))
            || release_checks::may_rest(fleet, roll, code);
        require!(
            phase.is_finished() || is_waiting_rightly,
            "settling: a roll stays {phase} with {:?}",
            roll.status.reason
        );
        require!(
            code.is_some() != (phase == Phase::Succeeded),
            "settling: a roll that is {phase} has the reason {code:?}"
        );
        world.tally.note(format!("roll {phase}"));
    }
    for rc in fleet.rcs.values() {
        let code = rc.status.reason.as_ref().map(|reason| reason.code);
        require!(
            is_true_of(fleet, rc, code, is_braked),
            "settling: RC {} says {:?}",
            rc.id.short(),
            rc.status.reason
        );
        world.tally.note(code.map_or("rc settled".to_owned(), |code| format!("rc {code}")));
    }
    for agent in
        world.agents.iter().filter(|agent| agent.is_connected && fleet.nodes.contains_key(&agent.name))
    {
        let intent = fleet.pod(&agent.name, &world.app).map(|pod| pod.intent.as_ref());
        let running = agent.process.as_ref().map(|process| Some(&process.intent));
        require!(intent == running, "settling: {} runs {running:?} for {intent:?}", agent.name);
    }
    Ok(())
}

fn is_true_of(fleet: &Fleet, rc: &Rc, code: Option<ReasonCode>, is_braked: bool) -> bool {
    let id = [rc.id];
    let (pods, replicas): (Vec<_>, _) = (wanted(fleet, &id).collect(), rc.spec.replicas as usize);
    let node = |pod: &Pod| &fleet.nodes[&pod.node];
    let fits =
        |node: &Node| node.matches(&rc.spec.node_selector) && node.spec.scheduling != Scheduling::Draining;
    let is_free = |node: &Node| {
        fits(node) && is_open(node) && fleet.pod(&node.name, rc.app()).is_none_or(|pod| pod.intent.is_none())
    };
    let mut free = fleet.nodes.values().filter(|node| is_free(node));
    let has_failed = |pod: &Pod| pod.answer().is_some_and(|reality| reality.state == PodState::Failed);
    let counts_agree =
        (rc.status.counts.current as usize, rc.status.counts.healthy as usize, rc.status.observed_version)
            == (pods.len(), pods.iter().filter(|pod| pod.healthy).count(), rc.meta.version.0);

    counts_agree
        && match code {
            _ if rc.is_daemon() && rc.status.roll.is_none() => {
                release_checks::is_true_of_daemon(fleet, rc, code)
            }
            None => {
                let is_right = |pod: &Pod| {
                    pod.healthy
                        && fits(node(pod))
                        && (rc.spec.disabled || pod.labels.includes(&rc.spec.pod_labels))
                };
                pods.len() == replicas && pods.iter().all(|pod| is_right(pod))
            }
            Some(ReasonCode::Rolling) => {
                rc.status.roll.is_some_and(|roll| !fleet.rolls[&roll].status.phase.is_finished())
            }
            Some(ReasonCode::Floor) => {
                let mut siblings = fleet
                    .rcs
                    .values()
                    .filter(|other| other.id != rc.id && rc.owner.is_some() && other.owner == rc.owner);
                pods.len() > replicas
                    && siblings.any(|other| other.status.counts.healthy < other.spec.replicas)
            }
            Some(ReasonCode::Disabled) => rc.spec.disabled,
            Some(ReasonCode::Brake) => is_braked,
            Some(ReasonCode::NoNodes) => {
                pods.iter().filter(|pod| fits(node(pod))).count() < replicas && free.next().is_none()
            }
            Some(ReasonCode::NoSpareNode) => {
                pods.iter().any(|pod| !pod.healthy || !fits(node(pod)))
                    && free.all(|node| rc.memo.failed_on.contains(&node.name))
            }
            Some(ReasonCode::NodeLost) => pods.iter().any(|pod| !node(pod).is_ready()),
            Some(ReasonCode::PodFailed) => pods.iter().any(|pod| has_failed(pod)),
            Some(ReasonCode::PodUnhealthy) => pods.iter().any(|pod| !pod.healthy && !has_failed(pod)),
            Some(_) => false,
        }
}

/// A transaction in one line, for a replay.
pub(super) fn describe(txn: &Txn) -> String {
    let code = |reason: &Option<crate::model::Reason>| {
        reason.as_ref().map_or("ok".to_owned(), |reason| reason.code.to_string())
    };
    let writes = txn.writes.iter().map(|write| {
        let what = match &write.after {
            Record::Node(node) => {
                format!("{} {} {} {}", node.name, node.status.state, node.spec.scheduling, node.spec.labels)
            }
            Record::Pod(pod) => {
                let owner = pod.rc().map_or(String::new(), |rc| rc.short());
                let replaces =
                    pod.memo.replaces.as_ref().map_or(String::new(), |(node, _)| format!(" for {node}"));
                format!("pod {} {owner}{replaces} {}", pod.node, code(&pod.status.reason))
            }
            Record::Rc(rc) => {
                let id = rc.id.short();
                let spec = &rc.spec;
                format!("RC {id} x{} on {} {}", spec.replicas, spec.node_selector, code(&rc.status.reason))
            }
            Record::Roll(roll) => {
                format!("roll to {} {} {}", roll.replicas, roll.status.phase, code(&roll.status.reason))
            }
            other => format!("{} {}", other.row().kind(), other.row().key_text()),
        };
        if write.delete { format!("deleted {what}") } else { what }
    });
    writes.collect::<Vec<_>>().join(" | ")
}
