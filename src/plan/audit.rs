//! What a farm's transaction does and why, as entries for the audit log.
//!
//! They are read off the transaction, so no planner can make a move and forget to tell of it.

use std::collections::BTreeMap;

use crate::model::{
    Alert, AuditEvent, Fleet, NodeName, Phase, Pod, PodState, Rc, Record, Roll, Stored, Time, Txn, Write,
};

/// A step may move thousands of pods.
const NODES_NAMED: usize = 5;

/// `fleet` is the view that `txn` was planned from.
pub(crate) fn events(fleet: &Fleet, txn: &Txn, now: Time) -> Vec<AuditEvent> {
    moves(fleet, txn, now).into_iter().chain(changes_of_state(fleet, &txn.writes, now)).collect()
}

pub(crate) fn changes_of_state(fleet: &Fleet, writes: &[Write], now: Time) -> Vec<AuditEvent> {
    let event = |write: &Write| {
        let (action, detail) = change_of_state(fleet, write)?;
        Some(AuditEvent::about(&write.after, action, detail, now))
    };
    writes.iter().filter_map(event).collect()
}

fn change_of_state(fleet: &Fleet, write: &Write) -> Option<(String, String)> {
    if let Some(roll) = write.roll_in_new_phase() {
        return Some((roll.status.phase.to_string(), describe_roll(fleet, roll)));
    }
    match (&write.before, &write.after) {
        (Some(Record::Node(before)), Record::Node(node)) if before.status.state != node.status.state => {
            let why = if node.is_ready() {
                "Its agent reports again."
            } else {
                "Its agent has not reported for a node timeout."
            };
            Some((node.status.state.to_string(), why.to_owned()))
        }
        (_, Record::Alert(alert)) if write.delete => {
            Some((Alert::RESOLVED.to_owned(), format!("The alert was: {}", alert.message)))
        }
        (None, Record::Alert(alert)) => Some((Alert::FIRING.to_owned(), alert.message.clone())),
        _ => None,
    }
}

/// Which roll this is, and where it stands, in a sentence or two.
pub(super) fn describe_roll(fleet: &Fleet, roll: &Roll) -> String {
    let status = &roll.status;
    let title = match &roll.owner {
        Some(parent) => {
            let histories = [
                fleet.deployments.get(&parent.name).map(|one| &one.history),
                fleet.daemon_sets.get(&parent.name).map(|one| &one.history),
            ];
            let mut releases = histories.into_iter().flatten().flat_map(|history| &history.releases);
            let number = releases.find(|release| release.roll == roll.id).map(|release| release.number);
            number.map_or_else(
                || format!("A release of {parent}"),
                |number| format!("Release {number} of {parent}"),
            )
        }
        None => format!("The roll of {}", roll.app),
    };
    let reason = status.failure.as_ref().or(status.reason.as_ref());
    let why = reason.map_or_else(
        || format!("{} new pod(s) are healthy.", status.new.healthy),
        |reason| reason.message.clone(),
    );
    let verb = match status.phase {
        Phase::Succeeded | Phase::Failed => "has",
        Phase::RolledBack | Phase::Cancelled | Phase::Superseded => "was",
        Phase::Running | Phase::Holding | Phase::Paused | Phase::RollingBack | Phase::Unrecognized => "is",
    };
    format!("{title} {verb} {}. {why}", status.phase.to_string().replace('_', " "))
}

/// One event for all the pods of a step, about the roll or the RC that it belongs to.
fn moves(fleet: &Fleet, txn: &Txn, now: Time) -> Option<AuditEvent> {
    let mut groups: BTreeMap<(String, String), Vec<&NodeName>> = BTreeMap::new();
    let mut mover = None;
    for write in &txn.writes {
        let Record::Pod(pod) = &write.after else { continue };
        let was = write.before.as_ref().and_then(Pod::from_record).filter(|was| was.intent.is_some());
        let intent = pod.intent.as_ref().filter(|_| !write.delete);
        let what = match (was, intent) {
            (Some(was), Some(intent)) if was.intent.as_ref() != Some(intent) => {
                (format!("Switched to {} on", intent.sha.short()), String::new())
            }
            (None, Some(intent)) => {
                let replaced = pod.memo.replaces.as_ref().and_then(|(node, _)| fleet.pod(node, &pod.app));
                let why = replaced.and_then(|replaced| trouble(fleet, replaced));
                (
                    format!("Placed {} on", intent.sha.short()),
                    why.map(|why| format!(", to replace a pod elsewhere whose {why}")).unwrap_or_default(),
                )
            }
            (Some(was), None) => (
                "Removed the pod on".to_owned(),
                trouble(fleet, was).map(|why| format!(", as its {why}")).unwrap_or_default(),
            ),
            (Some(_), Some(_)) | (None, None) => continue,
        };
        groups.entry(what).or_default().push(&pod.node);
        mover = mover.or(pod.rc()).or(was.and_then(|was| was.rc()));
    }
    let rc = fleet.rcs.get(&mover?)?;
    let (subject, goal) = match rc.status.roll.and_then(|roll| fleet.rolls.get(&roll)) {
        Some(roll) => {
            let (phase, floor) = (roll.status.phase.to_string().replace('_', " "), roll.status.floor);
            (Roll::record(roll.clone()), format!("The roll is {phase}, with a floor of {floor}."))
        }
        None if rc.is_daemon() => {
            (Rc::record(rc.clone()), format!("It wants a pod wherever {} matches.", rc.spec.node_selector))
        }
        None => (Rc::record(rc.clone()), format!("It wants {} pod(s).", rc.spec.replicas)),
    };
    let sentences =
        groups.into_iter().map(|((what, why), nodes)| format!("{what} {}{why}. ", listed(&nodes)));
    Some(AuditEvent::about(&subject, "move_pods", sentences.chain([goal]).collect(), now))
}

/// Why a pod cannot stay where it is.
fn trouble(fleet: &Fleet, pod: &Pod) -> Option<&'static str> {
    let (node, rc) = (fleet.node(&pod.node)?, pod.rc().and_then(|id| fleet.rcs.get(&id)));
    let causes = [
        (!node.is_ready(), "node is lost"),
        (node.is_draining(), "node is draining"),
        (rc.is_some_and(|rc| !node.matches(&rc.spec.node_selector)), "node no longer matches"),
        (pod.answer().is_some_and(|reality| reality.state == PodState::Failed), "program has failed"),
    ];
    causes.into_iter().find_map(|(holds, cause)| holds.then_some(cause))
}

fn listed(nodes: &[&NodeName]) -> String {
    let named = nodes.iter().take(NODES_NAMED).map(|node| node.as_str()).collect::<Vec<_>>().join(", ");
    match nodes.len().saturating_sub(NODES_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
