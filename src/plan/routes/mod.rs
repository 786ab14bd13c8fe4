//! What proxies serve, and how a pod leaves them.

pub(crate) mod certificates;
pub(crate) mod claims;
pub(crate) mod draining;
pub(crate) mod status;

use std::sync::Arc;

use crate::model::{Fleet, Member, Percent, Pod, Roll, Route, Target};

/// Whether a route leads to this version of a pod, once that is healthy.
pub(crate) fn chooses(fleet: &Fleet, route: &Route, pod: &Pod) -> bool {
    // A pod without an owner is only its node's word.
    let Some(owner) = &pod.owner else { return false };
    match &route.spec.pod_cluster {
        Some(name) => fleet.pod_clusters.get(name).is_some_and(|cluster| {
            cluster.spec.app == route.app && cluster.spec.chooses(owner.name.as_ref(), &pod.labels)
        }),
        None => owner.name == route.spec.deployment,
    }
}

/// The unfinished roll of the route's pods. Of several behind one pod cluster, one that sets a share comes first.
pub(crate) fn roll_of<'a>(fleet: &'a Fleet, route: &Route) -> Option<&'a Arc<Roll>> {
    let cluster = route.spec.pod_cluster.as_ref().and_then(|name| fleet.pod_clusters.get(name));
    let rcs = fleet.rcs_wanting_pods(&route.app).filter(|rc| {
        let owner = rc.owner.as_ref().map(|owner| &owner.name);
        match cluster {
            Some(cluster) => cluster.spec.chooses(owner, &rc.spec.pod_labels),
            None => owner.is_some() && owner == route.spec.deployment.as_ref(),
        }
    });
    rcs.filter_map(|rc| fleet.rolls.get(&rc.status.roll?)).min_by_key(|roll| roll.status.traffic.is_none())
}

/// Every version that a request on the route may reach, in the order of their nodes.
pub(crate) fn targets(fleet: &Fleet, route: &Route) -> Vec<Target> {
    let roll = roll_of(fleet, route);
    let reaches_beside =
        |roll: &&Arc<Roll>| roll.status.traffic > Some(Percent::ZERO) || !route.spec.preview_hosts.is_empty();
    let new_rc = roll.filter(reaches_beside).and_then(|roll| roll.new_rc);
    // A node is also lost when only its agent is away. With no other pod to ask, those that it had are worth a try.
    let has_none = !fleet.pods_of_app(&route.app).any(|pod| pod.is_serving() && chooses(fleet, route, pod));
    let target = |pod: &Pod, serves: bool| {
        let may_answer = pod.is_serving() || (serves && has_none && pod.memo.healthy_at_loss.is_some());
        let reality = pod
            .current_reality()
            .filter(|reality| reality.port.is_some() && may_answer && chooses(fleet, route, pod))?;
        let rc = pod.rc()?;
        Some(Target {
            route: route.name.clone(),
            node: pod.node.clone(),
            serial: reality.serial,
            endpoint: Member::of(pod, fleet.node(&pod.node).map(AsRef::as_ref)).endpoint(),
            rc,
            release: fleet.rcs.get(&rc).and_then(|rc| rc.release.as_ref()).map(|release| release.number),
            serves,
        })
    };
    let mut targets = Vec::new();
    for pod in fleet.pods_of_app(&route.app) {
        targets.extend(target(pod, true));
        if new_rc.is_some() && pod.rc_beside() == new_rc {
            targets.extend(pod.other_version().and_then(|other| target(&other, false)));
        }
    }
    targets
}
