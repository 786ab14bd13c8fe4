//! Bringing a live fleet back to a restored database without an outage.
//!
//! After a restore, or a failover that lost writes, nodes run pods that the database has never heard
//! of. Shown the old intents, every agent would go back at once. So it happens in three steps:
//!
//! 1. A node is *unheard* until its first report after the jump in revisions. Its agent's watch waits
//!    for that, and no step stops a healthy pod while it counts on pods of such a node.
//! 2. That report makes each healthy pod's present run its intent, so the agent has nothing to do.
//! 3. The pod's RC then replaces it under the floor of a release, in [`undo`].

mod undo;

use std::sync::Arc;

pub(super) use self::undo::{replace_strays_of_target, undo};
use super::{Context, Controller, Plan};
use crate::model::{
    Fleet, Health, Intent, Kind, Node, Pod, PodKey, PodReport, PodState, Rc, Reason, ReasonCode, Record,
    Span, Time, Txn, additions,
};

/// A first report need not change any pod, so nothing else would wake the controller.
const LOOK_AGAIN_AFTER: Span = Span::from_secs(1);

/// Whether what the database says of this node's pods may be from before a restore.
pub(crate) fn is_unheard(fleet: &Fleet, node: &Node) -> bool {
    // Revisions jump to the time in microseconds.
    let is_from_before = node.meta.created_at.unix_micros().unsigned_abs() < fleet.jumped_to.0;
    is_from_before
        && node.memo.heard_after != Some(fleet.jumped_to)
        && fleet.may_store(&additions::HEARD_AFTER)
}

/// Takes a pod that a node runs for a wish that the database has lost as wanted. False if it is no such pod.
pub(super) fn adopt(txn: &mut Txn, fleet: &Fleet, node: &Node, reported: &PodReport, now: Time) -> bool {
    if !is_unheard(fleet, node) || (reported.state, reported.health) != (PodState::Running, Health::Passing) {
        return false;
    }
    let before = fleet.pod(&node.name, &reported.app);
    let last_known = before.map_or(0, |pod| pod.meta.version.0);
    if !(last_known + 1..fleet.jumped_to.0).contains(&reported.serial.0) {
        return false;
    }
    let owner = before.filter(|pod| pod.intent.is_some()).and_then(|pod| fleet.rcs.get(&pod.rc()?));
    let Some(rc) = owner.or_else(|| rc_for_extra_pod(fleet, node, reported)) else { return false };
    if owner.is_none() {
        // As with any new pod, whoever saw this RC without it must be refused.
        txn.put(Some(rc), Rc::clone(rc));
    }
    let vacant = || Pod::vacant(PodKey { node: node.name.clone(), app: reported.app.clone() }, now);
    let mut pod = before.map_or_else(vacant, |pod| Pod::clone(pod));
    pod.want(rc.as_owner(), reported.sha.clone(), &rc.spec.pod_labels, true, now);
    pod.requests = pod.requests.at_least(rc.spec.requests);
    pod.intent = Some(Intent { sha: reported.sha.clone(), serial: reported.serial });
    pod.observe(Some(reported.to_reality()), now);
    txn.put(before, pod);
    true
}

/// The node must match, or any node could put itself among an app's members.
fn rc_for_extra_pod<'a>(fleet: &'a Fleet, node: &Node, reported: &PodReport) -> Option<&'a Arc<Rc>> {
    let candidates = fleet.rcs_wanting_pods(&reported.app);
    let usable = candidates.filter(|rc| rc.spec.selects(node) && fleet.damage(Rc::NAME, &rc.id).is_none());
    usable.max_by_key(|rc| rc.spec.replicas)
}

/// What to do in place of a step that stops a healthy pod, if its floor would count pods that may be gone.
pub(super) fn hold_back(context: Context<'_>, controller: &Controller, step: &Txn) -> Option<Plan> {
    let fleet = context.fleet;
    let stops_healthy_pod = || {
        step.writes.iter().any(|write| {
            matches!((&write.before, &write.after), (Some(Record::Pod(before)), Record::Pod(after))
                if before.healthy && before.intent != after.intent)
        })
    };
    if fleet.jumped_to.0 == 0 || !stops_healthy_pod() {
        return None;
    }
    let rcs = controller.rcs(fleet);
    let healthy = rcs.iter().flat_map(|rc| fleet.pods_of(rc.id)).filter(|pod| pod.healthy);
    let mut nodes = healthy.filter_map(|pod| fleet.node(&pod.node));
    nodes.find(|node| is_unheard(fleet, node))?;
    let message = "The database was restored or failed over, so no pod stops until its nodes have reported or are lost.";
    let halted = super::halt(fleet, controller, Reason::new(ReasonCode::Restoring, message));
    Some(Plan { wake_at: Some(context.now.at + LOOK_AGAIN_AFTER), ..halted })
}
