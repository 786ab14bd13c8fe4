//! The promises, as checks. They share no arithmetic with the planners, so that one slip cannot pass both.

pub(super) mod at_rest;
pub(super) mod emergencies;
mod ports;
pub(super) mod reports;
mod rules;
pub(super) mod runs;
pub(super) mod secrets;
pub(super) mod steps;
pub(super) mod traffic;
pub(super) mod versions;

use std::sync::Arc;

use crate::model::{Amount, Fleet, Node, Pod, Rc, RcId, RcSpec, Scheduling};

/// A violation begins with the name of what it breaks, such as `floor:`.
pub(super) type Verdict = Result<(), String>;

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}

use require;

fn wanted<'a>(fleet: &'a Fleet, rcs: &'a [RcId]) -> impl Iterator<Item = &'a Arc<Pod>> {
    let is_ours = |pod: &Pod| pod.rc().is_some_and(|rc| rcs.contains(&rc));
    fleet
        .pods
        .values()
        .filter(move |pod| pod.intent.is_some() && is_ours(pod) && fleet.nodes.contains_key(&pod.node))
}

fn share(amount: Amount, size: u32) -> f64 {
    match amount {
        Amount::Count(count) => count.into(),
        Amount::Percent(percent) => f64::from(size * u32::from(percent)) / 100.0,
    }
}

/// Whether the pod is the replacement of one that is still there.
fn is_standing_in(fleet: &Fleet, pod: &Pod) -> bool {
    let replaced =
        pod.memo.replaces.as_deref().and_then(|(node, serial)| Some((fleet.pod(node, &pod.app)?, serial)));
    replaced.is_some_and(|(old, serial)| old.intent.as_ref().is_some_and(|intent| intent.serial == *serial))
}

fn is_open(node: &Node) -> bool {
    node.is_ready() && node.spec.scheduling == Scheduling::Open
}

/// Whether a daemon set's RC may count this node as one of its own.
fn is_within_reach(fleet: &Fleet, node: &Node, target: &Rc, rcs: &[RcId]) -> bool {
    let holder = fleet.pod(&node.name, target.app()).and_then(|pod| pod.intents().next()?.1);
    let last_good =
        target.status.roll.and_then(|roll| fleet.rolls.get(&roll)?.old_rc).and_then(|rc| fleet.rcs.get(&rc));
    let is_kept_off = |rc: &Rc| versions::is_too_old(node, rc) || ports::is_taken(fleet, node, rc);
    let can_run_neither = is_kept_off(target) && last_good.is_some_and(|rc| is_kept_off(rc));
    is_selected(node, &target.spec) && holder.map_or(!can_run_neither, |holder| rcs.contains(&holder))
}

fn is_selected(node: &Node, spec: &RcSpec) -> bool {
    spec.confinement.iter().chain([&spec.node_selector]).all(|selector| node.matches(selector))
}
