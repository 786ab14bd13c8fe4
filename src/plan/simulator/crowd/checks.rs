//! What must hold in the crowd. The sums are made here, and not taken from the view's index.

use super::{Crowd, Verdict};
use crate::model::{Deployment, Fleet, Node, NodeName, Phase, Pod, ReasonCode, Resources, Scheduling};
use crate::plan::Controller;

/// Thousandths of a core, and bytes.
type Amounts = [u64; 2];

fn amounts(resources: Resources) -> Amounts {
    resources.amounts().map(Option::unwrap_or_default)
}

fn used_on(fleet: &Fleet, node: &NodeName) -> Amounts {
    [0, 1].map(|kind| fleet.pods_on(node).map(|pod| amounts(pod.requests)[kind]).sum())
}

fn capacity_of(node: &Node) -> Amounts {
    let (own, reported) = (node.spec.capacity.amounts(), node.status.capacity.amounts());
    [0, 1].map(|kind| own[kind].or(reported[kind]).unwrap_or(u64::MAX))
}

/// No write takes a node past its capacity, and the rows count all that runs or is to run.
pub(super) fn room(crowd: &mut Crowd, before: &Fleet) -> Verdict {
    let fleet = &crowd.database.fleet;
    for (name, host) in &crowd.hosts {
        let (used, capacity) = (used_on(fleet, name), capacity_of(&fleet.nodes[name]));
        for kind in 0..2 {
            let has_grown = used[kind] > used_on(before, name)[kind];
            if has_grown && used[kind] > capacity[kind] {
                return Err(format!("room: {name} has {capacity:?} and was filled to {used:?}"));
            } else if has_grown && used[kind] == capacity[kind] {
                crowd.tally.note("a node filled exactly");
            } else if used[kind] > capacity[kind] {
                crowd.tally.note("a node that shrank below its use");
            }
        }
        let wanted = fleet.pods_on(name).map(|pod| {
            let of_versions = pod.intents().filter_map(|(_, rc)| Some(fleet.rcs.get(&rc?)?.spec.requests));
            (&pod.app, of_versions.fold(Resources::default(), Resources::plus))
        });
        let running = host.processes.keys().map(|(app, _)| {
            let of_sides = (0..2).filter_map(|side| Some(host.processes.get(&(app.clone(), side))?.requests));
            (app, of_sides.fold(Resources::default(), Resources::plus))
        });
        if fleet.pods_on(name).any(|pod| pod.beside.is_some()) {
            crowd.tally.note("two versions counted on a node");
        }
        for (app, requests) in wanted.chain(running) {
            let counted = fleet.pod(name, app).map(|pod| amounts(pod.requests)).unwrap_or_default();
            if (0..2).any(|kind| counted[kind] < amounts(requests)[kind]) {
                return Err(format!(
                    "uncounted: {name}/{app} asks for {requests}, and {counted:?} is counted"
                ));
            }
        }
    }
    Ok(())
}

/// A stateful app gets a node without its data only while it has data on fewer nodes than it wants pods.
pub(super) fn data(crowd: &mut Crowd, before: &Fleet) -> Verdict {
    let fleet = &crowd.database.fleet;
    for deployment in fleet.deployments.values().filter(|deployment| deployment.spec.stateful) {
        let app = &deployment.spec.manifest.id;
        let nodes = crowd.data.entry(app.clone()).or_default();
        let (evicted, staying): (Vec<_>, Vec<_>) = fleet
            .pods_of_app(app)
            .filter(|pod| pod.intent.is_some())
            .partition(|pod| pod.status.moving_to.is_some());
        for pod in evicted {
            nodes.remove(&pod.node);
        }
        let was_evicted = |node: &NodeName| {
            before.pod(node, app).is_some_and(|was| was.intent.is_some() && was.status.moving_to.is_some())
        };
        let is_gone = |node: &NodeName| fleet.pod(node, app).is_none_or(|pod| pod.intent.is_none());
        let stands_in_for_evicted = |pod: &Pod| match pod.memo.replaces.as_deref() {
            Some((node, _)) => was_evicted(node),
            None => before.pods_of_app(app).any(|was| was_evicted(&was.node) && is_gone(&was.node)),
        };
        // The replacement of an eviction that was called off never had the data.
        for was in before.pods_of_app(app).filter(|was| was.intent.is_some() && is_gone(&was.node)) {
            if was.memo.replaces.as_deref().is_some_and(|(node, _)| was_evicted(node) && !is_gone(node)) {
                nodes.remove(&was.node);
            }
        }
        for pod in staying {
            let is_new = before.pod(&pod.node, app).is_none_or(|was| was.intent.is_none());
            if nodes.insert(pod.node.clone()) {
                if is_new && !stands_in_for_evicted(pod) && nodes.len() > deployment.spec.replicas as usize {
                    return Err(format!(
                        "data: {app} was started empty on {}, and has data on {nodes:?}",
                        pod.node
                    ));
                }
            } else if is_new {
                crowd.tally.note("a stateful pod back with its data");
            }
        }
    }
    Ok(())
}

/// A step stops a healthy pod only above the wanted count, or the floor of a release, or where a drain allows.
pub(super) fn floor(crowd: &mut Crowd, controller: &Controller, view: &Fleet, before: &Fleet) -> Verdict {
    let after = &crowd.database.fleet;
    let Some(app) = controller.app(view) else { return Ok(()) };
    let Some(deployment) = before.deployments.values().find(|it| it.spec.manifest.id == *app) else {
        return Ok(());
    };
    let is_stopped = |pod: &Pod| after.pod(&pod.node, app).is_none_or(|now| now.intent != pod.intent);
    let left = after.pods_of_app(app).filter(|pod| pod.healthy).count() as u32;
    // A switch takes one healthy pod out and brings another in.
    if left >= before.pods_of_app(app).filter(|pod| pod.healthy).count() as u32 {
        return Ok(());
    }
    let minimum = deployment.spec.rollout.floor(deployment.spec.replicas);
    for pod in before.pods_of_app(app).filter(|pod| pod.healthy && is_stopped(pod)) {
        let drain = &before.nodes[&pod.node].spec.drain;
        let wanted = wanted(before, deployment);
        let (floor, what) = match controller {
            _ if drain.stop.contains(app) => (0, "a stop regardless of the floor"),
            _ if drain.down_to_floor => (minimum.min(wanted), "a stop down to the floor"),
            Controller::Rc(_) if pod.status.moving_to.is_some() => {
                (minimum.min(wanted), "an eviction below the count")
            }
            // Going back needs no more health than there was to begin with.
            Controller::Roll(id) if view.rolls[id].status.phase == Phase::RollingBack => {
                (minimum.min(view.rolls[id].memo.start.healthy), "a stop by a rollback")
            }
            Controller::Roll(_) => (minimum, "a stop by a release"),
            _ => (wanted, "a stop"),
        };
        if left < floor {
            return Err(format!("floor: stopping {}/{app} left {left} healthy, under {floor}", pod.node));
        }
        if left < wanted {
            crowd.tally.note(what);
        }
    }
    Ok(())
}

/// A release that has stopped partway may leave this under the deployment's count.
fn wanted(fleet: &Fleet, deployment: &Deployment) -> u32 {
    let of_rcs: u32 =
        deployment.history.rcs.iter().filter_map(|rc| fleet.rcs.get(rc)).map(|rc| rc.spec.replicas).sum();
    of_rcs.min(deployment.spec.replicas)
}

/// Whatever is missing has a true reason, and no room is held for nothing.
pub(super) fn at_rest(crowd: &mut Crowd) -> Verdict {
    let fleet = &crowd.database.fleet;
    for rc in fleet.rcs.values().filter(|rc| rc.status.roll.is_none()) {
        let (app, asked) = (rc.app(), amounts(rc.spec.requests));
        let healthy: Vec<_> = fleet.pods_of(rc.id).filter(|pod| pod.healthy).collect();
        if let Some(pod) = healthy.iter().find(|pod| pod.requests != rc.spec.requests) {
            return Err(format!("at rest: {}/{app} still holds {}", pod.node, pod.requests));
        }
        let code = rc.status.reason.as_ref().map(|reason| reason.code);
        let is_moving = healthy.iter().any(|pod| pod.status.moving_to.is_some());
        if code.is_none() && (is_moving || (!rc.is_daemon() && healthy.len() != rc.spec.replicas as usize)) {
            return Err(format!("at rest: {app} has {} healthy pods and no reason", healthy.len()));
        }
        if code != Some(ReasonCode::NoCapacity) {
            continue;
        }
        crowd.tally.note("a wait for room");
        let has_room = |node: &Node| {
            let (used, capacity) = (used_on(fleet, &node.name), capacity_of(node));
            (0..2).all(|kind| asked[kind] == 0 || used[kind] + asked[kind] <= capacity[kind])
        };
        let is_kept_for_daemon = |node: &Node| {
            fleet.daemon_sets.values().any(|set| {
                let asked = fleet.rcs[&set.status.rc].spec.requests;
                fleet.pod(&node.name, &set.spec.manifest.id).is_none_or(|pod| pod.requests != asked)
            })
        };
        let is_open = |node: &Node| {
            rc.is_daemon()
                || (node.spec.scheduling == Scheduling::Open
                    && !is_kept_for_daemon(node)
                    && !crowd.data.contains_key(app))
        };
        let mut empty =
            fleet.nodes_matching(&rc.spec.node_selector).filter(|node| fleet.pod(&node.name, app).is_none());
        if let Some(node) =
            empty.find(|node| is_open(node) && has_room(node) && !rc.memo.failed_on.contains(&node.name))
        {
            return Err(format!("at rest: {app} waits for room, which {} has", node.name));
        }
    }
    Ok(())
}
