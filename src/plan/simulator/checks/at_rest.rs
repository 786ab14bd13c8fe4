//! The checks once nothing more happens: each object has its wish, or a reason that is true.

use std::collections::BTreeSet;

use super::{Verdict, is_open, is_selected, ports, require, rules, runs, secrets, traffic, versions, wanted};
use crate::model::{
    AppHealth, Cause, DaemonSet, Deployment, Fleet, MakesReleases, Node, Phase, Pod, PodState, Rc,
    ReasonCode, Scheduling, SoftwareVersion,
};
use crate::plan::simulator::world::World;

pub(in crate::plan::simulator) fn check(world: &mut World) -> Verdict {
    versions::check_at_rest(world)?;
    secrets::check_at_rest(world)?;
    runs::check_at_rest(world)?;
    traffic::check_at_rest(world)?;
    check_releasing::<Deployment>(world)?;
    check_releasing::<DaemonSet>(world)?;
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
            || rules::may_rest(fleet, roll, code);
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
        let pod = fleet.pod(&agent.name, &world.app);
        let intent = pod.map(|pod| BTreeSet::from_iter(pod.intents().map(|(intent, _)| intent.serial)));
        let running = Some(BTreeSet::from_iter(agent.processes().map(|process| process.intent.serial)))
            .filter(|all| !all.is_empty());
        require!(intent == running, "settling: {} runs {running:?} for {intent:?}", agent.name);
    }
    Ok(())
}

fn is_true_of(fleet: &Fleet, rc: &Rc, code: Option<ReasonCode>, is_braked: bool) -> bool {
    let id = [rc.id];
    let (pods, replicas): (Vec<_>, _) = (wanted(fleet, &id).collect(), rc.spec.replicas as usize);
    let node = |pod: &Pod| &fleet.nodes[&pod.node];
    let fits = |node: &Node| is_selected(node, &rc.spec) && node.spec.scheduling != Scheduling::Draining;
    let is_free = |node: &Node| {
        fits(node)
            && is_open(node)
            && !ports::is_taken(fleet, node, rc)
            && fleet.pod(&node.name, rc.app()).is_none_or(|pod| pod.intents().next().is_none())
    };
    let mut free = fleet.nodes.values().filter(|node| is_free(node));
    let is_too_old = |node: &Node| versions::is_too_old(node, rc);
    let has_failed =
        |pod: &Pod| pod.current_reality().is_some_and(|reality| reality.state == PodState::Failed);
    let counts_agree =
        (rc.status.counts.current as usize, rc.status.counts.healthy as usize, rc.status.observed_version)
            == (pods.len(), pods.iter().filter(|pod| pod.healthy).count(), rc.meta.version.0);

    // Nothing restarts in the calm, so that count must have run out.
    counts_agree
        && rc.status.counts.restarting == 0
        && match code {
            _ if rc.is_daemon() && rc.status.roll.is_none() => is_true_of_daemon(fleet, rc, code),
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
            Some(ReasonCode::AgentTooOld) => {
                let wants_node =
                    pods.len() < replicas || pods.iter().any(|pod| !pod.healthy || !fits(node(pod)));
                let (too_old, others): (Vec<_>, Vec<_>) = free.partition(|node| is_too_old(node));
                wants_node
                    && !too_old.is_empty()
                    && others.iter().all(|node| rc.memo.failed_on.contains(&node.name))
            }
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

fn is_true_of_daemon(fleet: &Fleet, rc: &Rc, code: Option<ReasonCode>) -> bool {
    let set = fleet.daemon_sets.values().next().unwrap();
    let id = [rc.id];
    let matching = || fleet.nodes.values().filter(|node| is_selected(node, &rc.spec));
    let pod_on = |node: &Node| fleet.pod(&node.name, rc.app()).filter(|pod| pod.intent.is_some());
    let is_held_beside =
        |node: &Node| fleet.pod(&node.name, rc.app()).is_some_and(|pod| pod.intent_beside().is_some());
    let is_served =
        set.status.rc != rc.id || matching().all(|node| !node.is_ready() || pod_on(node).is_some());
    let has_strays = wanted(fleet, &id).any(|pod| !is_selected(&fleet.nodes[&pod.node], &rc.spec));
    let is_complete = is_served && !has_strays;
    match code {
        None => is_complete && wanted(fleet, &id).all(|pod| pod.healthy),
        Some(ReasonCode::Disabled) => rc.spec.disabled,
        Some(ReasonCode::AgentTooOld) => {
            let mut unserved = matching().filter(|node| node.is_ready() && pod_on(node).is_none());
            !is_served && !has_strays && unserved.all(|node| versions::is_too_old(node, rc))
        }
        Some(ReasonCode::NoNodes) => {
            let mut unserved = matching().filter(|node| node.is_ready() && pod_on(node).is_none());
            matching().next().is_none()
                || (!is_served
                    && !has_strays
                    && unserved.all(|node| ports::is_taken(fleet, node, rc) || is_held_beside(node)))
                || (is_complete
                    && matching().filter_map(|node| pod_on(node)).any(|pod| pod.rc() != Some(rc.id)))
        }
        Some(ReasonCode::NodeLost) => is_complete && matching().any(|node| !node.is_ready()),
        Some(ReasonCode::PodFailed | ReasonCode::PodUnhealthy) => {
            is_complete && wanted(fleet, &id).any(|pod| !pod.healthy)
        }
        Some(_) => false,
    }
}

/// A deployment or daemon set has no reason only if its wish is what runs.
fn check_releasing<M: MakesReleases>(world: &mut World) -> Verdict {
    let fleet = &world.database.fleet;
    for object in M::table(fleet).values() {
        let status = object.status();
        let wish = M::wish(object.spec()).rc;
        let parent = Some(M::parent(&object.key()));
        let rcs: Vec<_> = fleet.rcs.values().filter(|rc| rc.owner == parent).collect();
        let ids: Vec<_> = rcs.iter().map(|rc| rc.id).collect();
        let pods: Vec<_> = wanted(fleet, &ids).collect();
        let healthy = pods.iter().filter(|pod| pod.healthy).count();
        let seen = (
            status.counts.current as usize,
            status.counts.healthy as usize,
            status.observed_version,
            status.phase,
        );
        let truth = (pods.len(), healthy, object.meta().version.0, fleet.rolls[&status.roll].status.phase);
        require!(
            seen == truth && ids.len() == object.history().rcs.len(),
            "settling: the {} shows {seen:?} for {truth:?}",
            M::NAME
        );

        let health = match (healthy, status.counts.desired as usize) {
            (0, 0) if pods.is_empty() => AppHealth::Idle,
            (0, _) => AppHealth::Down,
            (healthy, wanted) if healthy < wanted => AppHealth::Degraded,
            _ => AppHealth::Healthy,
        };
        let health = (fleet.cluster_version > SoftwareVersion::FIRST).then_some(health);
        require!(
            status.health == health,
            "shown: the {} is {health:?}, and says {:?}",
            M::NAME,
            status.health
        );

        if matches!(status.phase, Phase::Succeeded | Phase::RolledBack) {
            let [rc] = rcs[..] else {
                return Err(format!("settling: the {} is left with {} RCs", M::NAME, rcs.len()));
            };
            require!(
                rc.id == status.rc && (rc.is_daemon() || rc.spec.replicas == wish.replicas),
                "settling: the {} runs the wrong RC or count",
                M::NAME
            );
        }
        // A rotation that was rolled back leaves nothing unmet once the old values are the present ones again.
        let is_withdrawn =
            status.phase == Phase::RolledBack
                && fleet.rolls.get(&status.roll).is_some_and(|roll| roll.memo.cause == Some(Cause::Secret))
                && fleet.rcs[&status.rc].memo.secrets.iter().all(|(used, value)| {
                    fleet.setting_of(used).is_some_and(|present| present.value == *value)
                });
        let runs_wish =
            pods.iter().all(|pod| pod.healthy && pod.intent.as_ref().unwrap().sha == status.manifest_sha)
                && (status.phase == Phase::Succeeded || is_withdrawn)
                && (pods.len(), &fleet.rcs[&status.rc].spec.manifest)
                    == (status.counts.desired as usize, &wish.manifest);
        require!(
            runs_wish || status.reason.is_some(),
            "settling: the {} has neither its wish nor a reason",
            M::NAME
        );
        require!(
            status.reason.as_ref().is_none_or(|reason| reason.code != ReasonCode::Pending),
            "settling: the {} stays pending",
            M::NAME
        );
        world.tally.note(format!("{} {}", M::NAME, status.phase));
    }
    Ok(())
}
