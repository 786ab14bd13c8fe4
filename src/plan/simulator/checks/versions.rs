//! The checks on a cluster whose servers and agents are of several versions.

use std::sync::Arc;

use super::{Verdict, is_selected, is_standing_in, ports, require, wanted};
use crate::model::{Fleet, Node, Phase, Pod, Rc, RcId, ReasonCode, Roll, SoftwareVersion, Txn};
use crate::plan::simulator::world::World;

/// Whether the pod that this one was to replace has no cause left to go.
fn is_move_called_off(view: &Fleet, pod: &Pod) -> bool {
    let replaced = pod
        .memo
        .replaces
        .as_deref()
        .and_then(|(node, _)| Some((view.node(node)?, view.pod(node, &pod.app)?)));
    replaced.is_some_and(|(node, old)| {
        let is_in_place = view.rc_wanting(old).is_some_and(|rc| is_selected(node, &rc.spec));
        is_in_place && old.healthy && !node.is_draining() && old.status.moving_to.is_none()
    })
}

/// Whether the node's agent, as stored, is too old for the RC.
pub(super) fn is_too_old(node: &Node, rc: &Rc) -> bool {
    // Of the simulator's manifests, only those for new agents have a launchable or a file.
    !(rc.spec.manifest.launchables.is_empty() && rc.spec.manifest.files.is_empty())
        && matches!(node.status.agent_version.as_deref(), None | Some("0.1.0"))
}

/// Whoever makes a write, a server of the cluster's version must be able to read it.
pub(in crate::plan::simulator) fn check_write(fleet: &Fleet, txn: &Txn) -> Verdict {
    match txn.too_new_for(fleet.cluster_version) {
        Some(addition) => Err(format!("version: {addition} was stored under {}", fleet.cluster_version)),
        None => Ok(()),
    }
}

/// No pod is given to an agent that was too old, in the planner's view or at the commit.
pub(super) fn check_new_pods(rcs: &[RcId], view: &Fleet, before: &Fleet, after: &Fleet) -> Verdict {
    for pod in wanted(after, rcs) {
        let is_new = before
            .pod(&pod.node, &pod.app)
            .is_none_or(|was| was.intent != pod.intent && was.beside.is_none());
        let rc = &before.rcs[&pod.rc().unwrap()];
        let is_refused = is_new && [view, before].iter().any(|fleet| is_too_old(&fleet.nodes[&pod.node], rc));
        require!(!is_refused, "agent: {} was given a pod that its agent cannot run", pod.node);
    }
    Ok(())
}

/// A roll that is kept from some nodes by their agents, or by a port that is taken, stops no pod that it cannot replace.
pub(super) fn check_roll(world: &mut World, roll: &Roll, size: u32, view: &Fleet, before: &Fleet) -> Verdict {
    let after = &world.database.fleet;
    let rcs: Vec<_> = roll.rcs().collect();
    let is_rollback = roll.status.phase == Phase::RollingBack;
    let target = &view.rcs[&if is_rollback { roll.old_rc } else { roll.new_rc }.unwrap()];
    let is_closed = |node: &Node| {
        is_selected(node, &target.spec) && (is_too_old(node, target) || ports::is_taken(view, node, target))
    };
    // A partial roll that is dialled back stops pods of its target, and means to replace none with it.
    let is_dialled_back = roll.leave_old && wanted(view, &[target.id]).count() > roll.replicas as usize;
    if target.is_daemon() {
        // A rollback gives up a pod that serves nobody.
        let must_stay = |pod: &&Arc<Pod>| is_closed(&view.nodes[&pod.node]) && (pod.healthy || !is_rollback);
        for pod in wanted(view, &rcs).filter(must_stay) {
            let has_pod =
                |fleet: &Fleet| fleet.pod(&pod.node, &pod.app).is_some_and(|pod| pod.intent.is_some());
            require!(
                has_pod(after) || !has_pod(before),
                "replacement: the pod on {} was stopped for none",
                pod.node
            );
        }
    } else if !is_rollback && !is_dialled_back && view.nodes.values().any(|node| is_closed(node)) {
        // A pod and its replacement count as one. The step's own stops
        // are counted from the view, since nodes may have been deleted after that.
        let counts = |fleet: &Fleet, pod: &Pod| !is_standing_in(fleet, pod) || is_move_called_off(view, pod);
        let count = |fleet| wanted(fleet, &rcs).filter(|pod| counts(fleet, pod)).count();
        let seen = count(view);
        let left = (seen + count(after)).saturating_sub(count(before));
        require!(
            left >= seen.min(size as usize),
            "replacement: the roll went from {seen} pods down to {left}"
        );
    }

    let waits =
        |roll: &Roll| roll.status.reason.as_ref().is_some_and(|why| why.code == ReasonCode::AgentTooOld);
    let target_pods = |fleet| wanted(fleet, &[target.id]).count();
    if waits(roll) && target_pods(after) > target_pods(before) {
        world.tally.note("a roll that waited for an agent went on");
    }
    Ok(())
}

/// The servers know the version of every agent that can reach them, once they may store it.
pub(super) fn check_at_rest(world: &mut World) -> Verdict {
    let fleet = &world.database.fleet;
    for agent in world.agents.iter().filter(|agent| agent.is_connected) {
        let Some(node) = fleet.nodes.get(&agent.name) else { continue };
        let expected = agent.version.filter(|_| fleet.cluster_version > SoftwareVersion::FIRST);
        let stored = node.status.agent_version.as_deref();
        require!(
            stored == expected,
            "settling: {} has the agent {expected:?}, and shows {stored:?}",
            node.name
        );
    }
    for rc in fleet.rcs.values() {
        if wanted(fleet, &[rc.id]).any(|pod| is_too_old(&fleet.nodes[&pod.node], rc)) {
            world.tally.note("a pod outlasted its agent's version");
        }
    }
    Ok(())
}
