//! A deployment's or daemon set's status and history, worked out from its RCs and its roll.

use std::sync::Arc;

use crate::model::{
    Counts, DaemonSet, Deployment, Fleet, Parent, ParentKind, Phase, Rc, Reason, ReasonCode, Release,
    Releasing, Roll, Txn, Version,
};
use crate::plan::explain;

const SKIPPED_NODES_SHOWN: usize = 100;

/// Adds the owner's new status to a transaction about its RCs or its roll, keeping the last write last.
pub(crate) fn update_owner_status(fleet: &Fleet, txn: &mut Txn, parent: Option<&Parent>) {
    fn update_status_of<M: Releasing>(fleet: &Fleet, txn: &mut Txn, parent: &Parent) {
        let Some(before) = fleet.get::<M>(&parent.name) else { return };
        let (after, last) = (with_status_after(fleet, txn, before.as_ref()), txn.writes.pop());
        txn.update(before, after);
        txn.writes.extend(last);
    }
    match parent.map(|parent| (parent.kind, parent)) {
        Some((ParentKind::Deployment, parent)) => update_status_of::<Deployment>(fleet, txn, parent),
        Some((ParentKind::DaemonSet, parent)) => update_status_of::<DaemonSet>(fleet, txn, parent),
        Some((ParentKind::Unrecognized, _)) | None => {}
    }
}

/// The object as it stands once `txn` has committed.
pub(super) fn with_status_after<M: Releasing>(fleet: &Fleet, txn: &Txn, object: &M) -> M {
    let rc = |id| {
        txn.written::<Rc>(id).map_or(fleet.rcs.get(id), |(rc, is_deleted)| Some(rc).filter(|_| !is_deleted))
    };
    let roll = |release: &Release| {
        txn.written::<Roll>(&release.roll).map(|(roll, _)| roll).or(fleet.rolls.get(&release.roll))
    };
    let (mut status, mut history) = (object.status().clone(), object.history().clone());
    let rcs: Vec<&Arc<Rc>> = object.history().rcs.iter().filter_map(rc).collect();
    history.rcs = rcs.iter().map(|rc| rc.id).collect();
    for release in history.releases.iter_mut().filter(|release| !release.outcome.is_finished()) {
        if let Some(roll) = roll(release) {
            release.outcome = roll.status.phase;
            release.reason = roll.status.reason.clone().filter(|_| release.outcome.is_finished());
        }
    }
    let Some(newest) = history.releases.first() else { return object.clone() };
    let is_given_up =
        matches!(newest.outcome, Phase::RollingBack | Phase::RolledBack | Phase::Failed | Phase::Cancelled);
    let meant = history.last_good().filter(|_| is_given_up).unwrap_or(newest);
    let main = rcs.iter().find(|rc| rc.id == meant.rc);
    (status.release, status.phase, status.roll) = (newest.number, newest.outcome, newest.roll);
    (status.rc, status.manifest_sha) = (meant.rc, meant.sha.clone());
    status.farm = rcs.iter().find_map(|rc| rc.status.farm.clone());

    let mut desired = M::wish(object.spec()).rc.replicas;
    if M::PARENT == ParentKind::DaemonSet {
        let matching = || fleet.nodes_matching(&meant.node_selector);
        desired = matching().count() as u32;
        let lost = matching().filter(|node| !node.is_ready());
        status.skipped_nodes = lost.take(SKIPPED_NODES_SHOWN).map(|node| node.name.clone()).collect();
    }
    let sum = Counts::total(rcs.iter().map(|rc| rc.status.counts));
    let unknown = (sum.real - sum.healthy - sum.unhealthy) + desired.saturating_sub(sum.current);
    status.counts = Counts { desired, unknown, ..sum };

    let is_observed = rcs.iter().all(|rc| rc.status.has_observed(rc.meta.version));
    if is_observed && object.meta().version != Version::PENDING {
        status.observed_version = object.meta().version.0;
    }
    let of_rc = match is_observed {
        true => main.and_then(|rc| rc.status.reason.clone()),
        false => Some(Reason::new(ReasonCode::Pending, "Waiting for a farm to act on the change.")),
    };
    status.reason = match newest.outcome.is_finished() {
        true => aftermath(newest, meant, of_rc),
        false => roll(newest).and_then(|roll| roll.status.reason.clone()),
    };
    object.with(status, history)
}

/// A release that did not succeed stays the reason, since the wish is still unmet.
fn aftermath(newest: &Release, meant: &Release, of_rc: Option<Reason>) -> Option<Reason> {
    let Some(failure) = newest.reason.clone() else { return of_rc };
    let (number, good) = (newest.number, meant.number);
    let way_out = match newest.outcome {
        Phase::RolledBack => {
            format!("Release {number} was rolled back to release {good}: apply a fix, or retry.")
        }
        _ if good != number => {
            format!("Release {number} stopped partway: apply a fix, retry, or roll back to release {good}.")
        }
        _ => format!("Release {number} has stopped: apply a fix, or retry."),
    };
    let reason = explain::then(failure, &way_out);
    let other_trouble = of_rc.filter(|other| good != number && other.code != ReasonCode::Pending);
    Some(other_trouble.into_iter().fold(reason, |reason, other| explain::then(reason, &other.message)))
}
