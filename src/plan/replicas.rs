//! The planner of an RC that no roll has claimed. Its floor is the count that it wants.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::leaving::{self, Leaving};
use super::pod_set::{PodSet, TARGET};
use super::{Context, Plan, brake, explain, repair};
use crate::model::{Fleet, Guard, Kind, Pod, Rc, RcId, Reason, ReasonCode, Span, Time, Txn};

pub(super) fn plan(context: Context<'_>, before: &Arc<Rc>) -> Plan {
    let siblings = Siblings::of(context.fleet, before);
    let floor = before.spec.replicas + siblings.wanted - siblings.healthy;
    let mut pods = PodSet::gather(context, vec![before], floor, Span::ZERO);
    let mut rc = pods.copy_of_rc(TARGET);
    if !rc.spec.disabled {
        repair::retire_replaced(&mut pods);
        repair::resize(&mut pods, TARGET, rc.spec.replicas);
        rc.memo = repair::mend(&mut pods, TARGET);
    }
    rc.status.reason = blocker(&pods, &rc);
    pods.update_status(TARGET, &mut rc);

    let relies_on_siblings = siblings.healthy > 0 && pods.moves() > 0;
    let wake_at = pods.alarm.rings_at;
    let mut txn = pods.into_txn(vec![Some(rc)]);
    if relies_on_siblings {
        let app = before.app().clone();
        txn.guards.push(Guard::Healthy { app, owners: siblings.ids, at_least: siblings.healthy });
    }
    Plan { txn, wake_at }
}

/// The other RCs of an RC's deployment. A release that stopped halfway leaves several, and they have one floor.
struct Siblings {
    ids: Vec<RcId>,
    wanted: u32,
    /// At most `wanted`, since their surplus may stop at any moment.
    healthy: u32,
}

impl Siblings {
    fn of(fleet: &Fleet, rc: &Rc) -> Self {
        let deployment = rc.owner.as_ref().and_then(|parent| fleet.deployments.get(&parent.name));
        let all = deployment.map_or(&[][..], |deployment| &deployment.history.rcs);
        let ids: Vec<RcId> = all.iter().copied().filter(|id| *id != rc.id).collect();
        let wanted = ids.iter().filter_map(|id| fleet.rcs.get(id)).map(|rc| rc.spec.replicas).sum();
        let healthy = ids.iter().flat_map(|id| fleet.pods_of(*id)).filter(|pod| pod.healthy).count() as u32;
        Self { ids, wanted, healthy: healthy.min(wanted) }
    }
}

/// Deletes RCs of one app and stops all their pods at once. No floor applies.
pub(crate) fn remove(txn: &mut Txn, fleet: &Fleet, rcs: &[&Arc<Rc>], now: Time) {
    let is_removed = |pod: &Pod| pod.intent.is_some() && rcs.iter().any(|rc| Some(rc.id) == pod.rc());
    // Two of the RCs may share a slot, whose row is written once.
    let rows = rcs.iter().flat_map(|rc| fleet.pods_of(rc.id).chain(fleet.pods_beside(rc.id)));
    for before in BTreeMap::from_iter(rows.map(|pod| (&pod.node, pod))).into_values() {
        let stop = |pod: &mut Pod| {
            if is_removed(pod) {
                pod.stop(fleet.is_ready(&before.node), now);
            }
        };
        let mut pod = Pod::clone(before);
        stop(&mut pod);
        pod.edit_beside(stop);
        if pod != **before {
            txn.put(Some(before), pod);
        }
    }
    rcs.iter().for_each(|rc| txn.delete(rc));
}

fn blocker(pods: &PodSet<'_>, rc: &Rc) -> Option<Reason> {
    let fleet = pods.context.fleet;
    let wanted = rc.spec.replicas;
    let current = pods.all().count() as u32;
    let down = explain::worst(pods.all().filter(|placed| placed.is_down()));
    let stuck = explain::worst(pods.counted().filter(|placed| placed.leaving.is_some()));

    let has_its_count = current == wanted && pods.size(TARGET) == wanted;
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
        && pods.all().any(|placed| !placed.node.is_ready() || placed.pod.memo.failed_since.is_some())
    {
        return Some(brake::reason(fleet));
    }
    if pods.size(TARGET) < wanted {
        return Some(explain::too_few_nodes(pods, wanted, pods.free_but_for_agent()));
    }
    if let Some(stuck) = stuck {
        return Some(cannot_move(pods, &stuck));
    }
    if let Some(reason) = waiting_for_replacement(pods) {
        return Some(reason);
    }
    if let Some(down) = down {
        return Some(waiting_or_moving(pods, rc, &down));
    }
    if current > wanted {
        let message = "Its surplus pods stay while those of its deployment's other versions are down. \
                       Mend those, or start a release.";
        return Some(Reason::new(ReasonCode::Floor, message));
    }
    explain::restarts(pods).or_else(|| explain::exits(pods, pods.stopping.keys().copied()))
}

fn waiting_for_replacement(pods: &PodSet<'_>) -> Option<Reason> {
    let mut evicted = pods.all().filter(|placed| placed.leaving == Some(Leaving::Evicted));
    let (old, new) = evicted.find_map(|old| Some((old, pods.get(old.replaced_by?))))?;
    let way_out = format!("`rollfarm evict --cancel {}` calls the move off.", old.pod.key());
    Some(match explain::worst([new].into_iter().filter(|new| new.is_down())) {
        Some(down) => explain::append(down.waiting_reason(), &way_out),
        None => {
            let message = format!(
                "The pod on {} stops once the one on {} has stayed healthy, and the floor allows. {way_out}",
                old.node.name, new.node.name
            );
            Reason::new(ReasonCode::PodStarting, message)
        }
    })
}

fn waiting_or_moving(pods: &PodSet<'_>, rc: &Rc, down: &explain::Worst<'_>) -> Reason {
    let reason = down.waiting_reason();
    if pods.homes.is_some() {
        let way_out = format!(
            "It stays with its data; `rollfarm evict {} --abandon-data` starts it afresh elsewhere.",
            down.placed.pod.key()
        );
        let is_stuck = !down.placed.node.is_ready() || down.placed.pod.memo.failed_since.is_some();
        return if is_stuck { explain::append(reason, &way_out) } else { reason };
    }
    match leaving::reschedule_time(&pods.context, rc, down.placed.node, &down.placed.pod) {
        Some(time) => {
            explain::append(reason, &format!("It moves to another node at {}, if one is free.", time.brief()))
        }
        None if down.placed.node.is_ready() => reason,
        None => explain::append(reason, "It is pinned there; drain or delete the node to move it."),
    }
}

fn cannot_move(pods: &PodSet<'_>, stuck: &explain::Worst<'_>) -> Reason {
    let why = match stuck.placed.leaving {
        Some(Leaving::Draining) => "the node is draining".to_owned(),
        Some(Leaving::Evicted) => "it was evicted".to_owned(),
        Some(Leaving::Unmatched) => "the node no longer matches".to_owned(),
        Some(Leaving::Lost | Leaving::Failed) | None => explain::trouble(stuck.placed),
    };
    let stays = format!(
        "The pod on {} ({why}){} cannot move",
        stuck.placed.node.name,
        explain::and_more(stuck.others)
    );
    if let Some(reason) = explain::agents_too_old(&stays, pods.needs(TARGET), pods.free_but_for_agent())
        .or_else(|| explain::no_room(&stays, pods))
    {
        return reason;
    }
    let message =
        format!("{stays}, as no node is free: {}. Add or open a node.", explain::count_obstacles(pods));
    Reason::new(ReasonCode::NoSpareNode, message)
}
