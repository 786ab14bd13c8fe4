//! The planner of an RC that no roll holds. Its floor is the count that it wants.

use std::sync::Arc;

use super::pod_set::{Condition, Leaving, PlacedPod, PodSet, RcIndex};
use super::{Context, Plan, brake, explain, repair};
use crate::model::{Fleet, Guard, Pod, Rc, RcId, Reason, ReasonCode, Span, Time, Txn};

const ONLY: RcIndex = 0;

pub(super) fn plan(context: Context<'_>, before: &Arc<Rc>) -> Plan {
    let mut rc = Rc::clone(before);
    // A release that stopped halfway leaves a deployment several RCs, and they have one floor.
    let deployment = rc.owner.as_ref().and_then(|parent| context.fleet.deployments.get(&parent.name));
    let siblings: Vec<RcId> =
        deployment.iter().flat_map(|one| &one.history.rcs).copied().filter(|id| *id != rc.id).collect();
    let they_want: u32 =
        siblings.iter().filter_map(|id| context.fleet.rcs.get(id)).map(|rc| rc.spec.replicas).sum();
    let they_have =
        (siblings.iter().flat_map(|id| context.fleet.pods_of(*id)).filter(|pod| pod.healthy).count() as u32)
            .min(they_want);
    let mut pods =
        PodSet::gather(context, vec![before], rc.spec.replicas + they_want - they_have, Span::ZERO);
    if !rc.spec.disabled {
        repair::retire_replaced(&mut pods);
        repair::resize(&mut pods, ONLY, rc.spec.replicas);
        rc.memo = repair::mend(&mut pods, ONLY);
    }
    rc.status.reason = blocker(&pods, &rc);
    observe(&mut rc, &pods, ONLY);
    let of_siblings = (they_have > 0 && pods.moves() > 0).then(|| Guard::Healthy {
        app: pods.app.clone(),
        owners: siblings,
        at_least: they_have,
    });
    let mut plan = Plan { wake_at: pods.wake_at, txn: pods.into_txn(vec![Some(rc)]) };
    plan.txn.guards.extend(of_siblings);
    plan
}

/// Deletes an RC and stops all its pods at once. No floor applies.
pub(crate) fn remove(txn: &mut Txn, fleet: &Fleet, rc: &Arc<Rc>, now: Time) {
    for before in fleet.pods_of(rc.id).filter(|pod| pod.intent.is_some()) {
        let mut pod = Pod::clone(before);
        pod.stop(fleet.is_ready(&pod.node), now);
        txn.put(Some(before), pod);
    }
    txn.delete(rc);
}

/// Brings an RC's status up to date with its pods.
pub(super) fn observe(rc: &mut Rc, pods: &PodSet<'_>, rc_index: RcIndex) {
    rc.status.counts = pods.counts(rc_index, rc.spec.replicas);
    rc.status.farm = Some(pods.context.farm.to_owned());
    rc.status.observe(rc.meta.version);
}

fn blocker(pods: &PodSet<'_>, rc: &Rc) -> Option<Reason> {
    let (wanted, fleet) = (rc.spec.replicas, pods.context.fleet);
    let members = || pods.all().map(|(_, placed)| placed);
    let down = explain::worst(members().filter(|placed| placed.condition == Condition::Down));
    let stuck =
        explain::worst(pods.counted().map(|(_, placed)| placed).filter(|placed| placed.leaving.is_some()));
    let current = members().count();

    let has_its_count = current == wanted as usize && pods.size(ONLY) == wanted;
    if rc.spec.disabled && (!has_its_count || down.is_some() || stuck.is_some()) {
        let message = format!(
            "It is disabled with {} healthy of {current} placed and {wanted} wanted. Enable it to let it act.",
            pods.available
        );
        return Some(Reason::new(ReasonCode::Disabled, message));
    }
    if !pods.has_budget() {
        return Some(explain::more_to_move());
    }
    if brake::is_on(fleet)
        && members().any(|placed| !placed.node.is_ready() || placed.pod.memo.failed_since.is_some())
    {
        return Some(brake::reason(fleet));
    }
    if pods.size(ONLY) < wanted {
        let message = format!(
            "{} of {wanted} pods {} no node: {}. Add or open a node, or lower replicas.",
            wanted - pods.size(ONLY),
            if wanted - pods.size(ONLY) == 1 { "has" } else { "have" },
            explain::census(pods, ONLY)
        );
        return Some(Reason::new(ReasonCode::NoNodes, message));
    }
    if let Some((placed, others)) = stuck {
        return Some(cannot_move(pods, placed, others));
    }
    if let Some((placed, others)) = down {
        let next = match pods.moves_at(rc, placed.node, &placed.pod) {
            Some(time) => format!("It moves to another node at {}.", time.brief()),
            None if !placed.node.is_ready() => {
                "It is pinned there; drain or delete the node to move it.".to_owned()
            }
            None => return Some(explain::waiting_on(placed, others)),
        };
        return Some(explain::then(explain::waiting_on(placed, others), &next));
    }
    if current > wanted as usize {
        let message = "Its surplus pods stay while those of its deployment's other versions are down. Mend those, or start a release.";
        return Some(Reason::new(ReasonCode::Floor, message));
    }
    explain::exits(pods.stopping.keys().copied())
}

fn cannot_move(pods: &PodSet<'_>, placed: &PlacedPod<'_>, others: usize) -> Reason {
    let why = match placed.leaving {
        Some(Leaving::Draining) => "the node is draining".to_owned(),
        Some(Leaving::Unmatched) => "the node no longer matches".to_owned(),
        Some(Leaving::Lost | Leaving::Failed) | None => explain::trouble(placed),
    };
    let message = format!(
        "The pod on {} ({why}){} cannot move, as no node is free: {}. Add or open a node.",
        placed.node.name,
        explain::and_more(others),
        explain::census(pods, placed.rc_index)
    );
    Reason::new(ReasonCode::NoSpareNode, message)
}
