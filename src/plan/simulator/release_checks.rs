//! The checks on stages, domains and freezes, and on deployments and daemon sets at rest.

use std::collections::BTreeSet;

use super::checks::{Verdict, is_standing_in, require, share, wanted};
use super::world::World;
use crate::model::{Cause, Fleet, Node, Phase, Pod, Rc, RcId, ReasonCode, Releasing, Roll};

/// Whether a daemon set's RC may count this node as one of its own.
pub(super) fn is_within_reach(fleet: &Fleet, node: &Node, target: &Rc, rcs: &[RcId]) -> bool {
    let holder =
        fleet.pod(&node.name, target.app()).filter(|pod| pod.intent.is_some()).and_then(|pod| pod.rc());
    node.matches(&target.spec.node_selector) && holder.is_none_or(|holder| rcs.contains(&holder))
}

/// A step may replace a healthy pod only as far as its freeze, its stage and its domain allow.
pub(super) fn narrowing(world: &mut World, roll: &Roll, size: u32, view: &Fleet, before: &Fleet) -> Verdict {
    let after = &world.database.fleet;
    let new = [roll.new_rc.unwrap()];
    let stepped = &after.rolls[&roll.id];
    let is_replaced = |pod: &&std::sync::Arc<Pod>| {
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
        Some(ReasonCode::Holding) => {
            roll.rollout.stages[roll.memo.stage as usize].hold == crate::model::Hold::Manual
        }
        Some(ReasonCode::Frozen) => {
            roll.status.phase != Phase::RollingBack
                && fleet.freezes.values().any(|freeze| freeze.spec.until.is_none())
        }
        Some(ReasonCode::Disabled) => fleet.daemon_sets.values().any(|set| set.spec.disabled),
        _ => false,
    }
}

pub(super) fn is_true_of_daemon(fleet: &Fleet, rc: &Rc, code: Option<ReasonCode>) -> bool {
    let set = fleet.daemon_sets.values().next().unwrap();
    let id = [rc.id];
    let selector = &rc.spec.node_selector;
    let matching = || fleet.nodes.values().filter(|node| node.matches(selector));
    let pod_on = |node: &Node| fleet.pod(&node.name, rc.app()).filter(|pod| pod.intent.is_some());
    let is_served =
        set.status.rc != rc.id || matching().all(|node| !node.is_ready() || pod_on(node).is_some());
    let has_strays = wanted(fleet, &id).any(|pod| !fleet.nodes[&pod.node].matches(selector));
    let is_in_order = is_served && !has_strays;
    match code {
        None => is_in_order && wanted(fleet, &id).all(|pod| pod.healthy),
        Some(ReasonCode::Disabled) => rc.spec.disabled,
        Some(ReasonCode::NoNodes) => {
            matching().next().is_none()
                || (is_in_order
                    && matching().filter_map(|node| pod_on(node)).any(|pod| pod.rc() != Some(rc.id)))
        }
        Some(ReasonCode::NodeLost) => is_in_order && matching().any(|node| !node.is_ready()),
        Some(ReasonCode::PodFailed | ReasonCode::PodUnhealthy) => {
            is_in_order && wanted(fleet, &id).any(|pod| !pod.healthy)
        }
        Some(_) => false,
    }
}

/// A deployment or daemon set has no reason only if its wish is what runs.
pub(super) fn at_rest<M: Releasing>(world: &mut World) -> Verdict {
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
        let runs_wish =
            pods.iter().all(|pod| pod.healthy && pod.intent.as_ref().unwrap().sha == status.manifest_sha)
                && (status.phase, pods.len(), &fleet.rcs[&status.rc].spec.manifest)
                    == (Phase::Succeeded, status.counts.desired as usize, &wish.manifest);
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
