//! Taking in a wish.

use std::sync::Arc;

use super::status::with_status_after;
use crate::model::{
    Cause, Counts, FieldError, Fleet, History, Meta, Name, Now, Parent, ParentKind, Phase, Rc, RcId, RcSpec,
    Release, ReleaseStatus, Releasing, Roll, RollAction, RollId, Time, Txn, Version, Wish,
};
use crate::plan::{Refusal, replicas, retention, roll};

/// They are stored with the object, which is written at every step. The last good one is always kept too.
const RELEASES_KEPT: usize = 20;

/// A caller's wish for one deployment or daemon set.
pub(crate) struct ApplyRequest<'a, M: Releasing> {
    pub name: &'a Name,
    pub spec: M::Spec,
    /// Anything but `Apply` starts a release even if the wish is unchanged.
    pub cause: Cause,
    pub actor: &'a str,
    /// For the RC and the roll of a release.
    pub ids: (RcId, RollId),
    pub now: Now,
}

/// The transaction, with the object as its last write. If nothing changes, it writes nothing.
pub(crate) fn apply<M: Releasing>(fleet: &Fleet, request: ApplyRequest<'_, M>) -> Result<Txn, Refusal> {
    let (before, wish, mut txn) = (fleet.get::<M>(request.name), M::wish(&request.spec), Txn::default());
    if let Some(before) =
        before.filter(|before| *before.spec() == request.spec && request.cause == Cause::Apply)
    {
        txn.rely_on(before);
        return Ok(txn);
    }
    let (parent, was) = (M::parent(request.name), before.map(|before| M::wish(before.spec())));
    let is_release =
        request.cause != Cause::Apply || was.as_ref().is_none_or(|was| wish.rc.needs_release_after(&was.rc));
    check(fleet, &parent, was.as_ref(), &wish, is_release)?;

    let mut history = before.map(|before| before.history().clone()).unwrap_or_default();
    let mut meta = before.map_or(Meta::new(request.now.at), |before| *before.meta());
    meta.touch(request.now.at);
    let mut change = Change { fleet, wish: &wish, now: request.now, txn: &mut txn };
    let status = match before {
        Some(before) if !is_release => {
            change.in_place(
                &history,
                before.status(),
                was.is_some_and(|was| was.rc.replicas != wish.rc.replicas),
            );
            before.status().clone()
        }
        _ => {
            let release = change.release(parent, &mut history, request.cause, request.actor, request.ids)?;
            before.map_or_else(|| first_status(&release), |before| before.status().clone())
        }
    };
    let object = with_status_after(
        fleet,
        &txn,
        &M::assemble(request.name.clone(), request.spec, meta, status, history),
    );
    txn.put(before, object);
    Ok(txn)
}

/// The spec that wishes for an earlier release again: by default, the last good one before the newest.
pub(crate) fn recall<M: Releasing>(
    fleet: &Fleet,
    object: &M,
    number: Option<u32>,
) -> Result<M::Spec, Refusal> {
    let releases = &object.history().releases;
    let release = match number {
        Some(number) => releases.iter().find(|release| release.number == number).ok_or_else(|| {
            FieldError::new(
                "release",
                format!("there is no release {number} among the {} that are kept", releases.len()),
            )
        })?,
        None => releases
            .iter()
            .skip(1)
            .find(|release| release.outcome == Phase::Succeeded)
            .ok_or(Refusal::NoGoodRelease)?,
    };
    let row = fleet
        .manifests
        .get(&release.sha)
        .ok_or_else(|| FieldError::new("release", "its manifest is no longer stored"))?;
    Ok(M::with_release_fields(object.spec(), row.manifest.clone(), release.node_selector.clone()))
}

/// Deletes it with its RCs, cancels its roll and stops its pods.
pub(crate) fn deletion<M: Releasing>(fleet: &Fleet, object: &Arc<M>, now: Now) -> Txn {
    let mut txn = Txn::default();
    object
        .history()
        .rcs
        .iter()
        .filter_map(|id| fleet.rcs.get(id))
        .for_each(|rc| replicas::remove(&mut txn, fleet, rc, now.at));
    if let Some(roll) = unfinished_roll(fleet, object.history()) {
        let cancel = roll::act(fleet, roll, RollAction::Cancel, None, now);
        txn.writes.extend(cancel.ok().and_then(|mut cancel| cancel.writes.pop()));
    }
    txn.delete(object);
    txn
}

fn unfinished_roll<'a>(fleet: &'a Fleet, history: &History) -> Option<&'a Arc<Roll>> {
    fleet.rolls.get(&history.releases.first()?.roll).filter(|roll| !roll.status.phase.is_finished())
}

fn check(
    fleet: &Fleet,
    parent: &Parent,
    was: Option<&Wish>,
    wish: &Wish,
    is_release: bool,
) -> Result<(), FieldError> {
    if let Some(app) = was.map(|was| &was.rc.manifest.id).filter(|app| **app != wish.rc.manifest.id) {
        return Err(FieldError::new(
            "manifest.id",
            format!("the app is {app} and never changes: give another app another name"),
        ));
    }
    let size = match parent.kind {
        ParentKind::DaemonSet if !wish.rollout.max_surge.is_zero() => {
            return Err(FieldError::new(
                "rollout.max_surge",
                "a daemon set has no spare nodes to surge onto",
            ));
        }
        // Its nodes come and go, so a floor is held against them only when it is about to be used.
        ParentKind::DaemonSet if is_release && was.is_some() => ready_matches(fleet, &wish.rc),
        ParentKind::DaemonSet => 0,
        ParentKind::Deployment | ParentKind::Unrecognized => wish.rc.replicas,
    };
    wish.rollout.check(size, true).map_err(|error| error.under("rollout"))
}

fn ready_matches(fleet: &Fleet, spec: &RcSpec) -> u32 {
    fleet.nodes_matching(&spec.node_selector).filter(|node| node.is_ready()).count() as u32
}

fn first_status(release: &Release) -> ReleaseStatus {
    ReleaseStatus {
        observed_version: 0,
        release: release.number,
        phase: release.outcome,
        rc: release.rc,
        roll: release.roll,
        manifest_sha: release.sha.clone(),
        farm: None,
        counts: Counts::default(),
        skipped_nodes: Vec::new(),
        reason: None,
    }
}

/// One wish on its way into the RCs and the roll.
struct Change<'a> {
    fleet: &'a Fleet,
    wish: &'a Wish,
    now: Now,
    txn: &'a mut Txn,
}

impl Change<'_> {
    fn in_place(&mut self, history: &History, status: &ReleaseStatus, is_scaled: bool) {
        let (fleet, wanted, now) = (self.fleet, self.wish.rc.replicas, self.now.at);
        let befores: Vec<_> = history.rcs.iter().filter_map(|id| fleet.rcs.get(id)).collect();
        let mut rcs: Vec<Rc> = befores.iter().map(|rc| self.refreshed(rc)).collect();
        if let Some(before) = unfinished_roll(fleet, history) {
            let mut roll = Roll {
                rollout: self.wish.rollout.clone(),
                labels: self.wish.rc.labels.clone(),
                ..Roll::clone(before)
            };
            if is_scaled {
                // A rollback goes to the present count, and what is above it is no longer the roll's to keep.
                (roll.replicas, roll.memo.start.old_replicas, roll.memo.base) =
                    (wanted, wanted, roll.memo.base.min(wanted));
            }
            // A roll that is paused or frozen keeps its RCs at their counts, so lowering those lets it shrink too.
            if is_scaled && rcs.iter().map(|rc| rc.spec.replicas).sum::<u32>() > wanted {
                share_out(&mut rcs, status.rc, wanted, now);
            }
            if roll != **before {
                roll.meta.touch(now);
            }
            self.txn.update(before, roll);
        } else if is_scaled {
            share_out(&mut rcs, status.rc, wanted, now);
        }
        befores.into_iter().zip(rcs).for_each(|(before, rc)| self.txn.update(before, rc));
    }

    /// An RC of any of its releases, with the fields that apply in place.
    fn refreshed(&self, before: &Rc) -> Rc {
        let RcSpec { manifest, node_selector, replicas, .. } = before.spec.clone();
        let mut rc = Rc {
            spec: RcSpec { manifest, node_selector, replicas, ..self.wish.rc.clone() },
            ..before.clone()
        };
        if rc.spec != before.spec {
            rc.meta.touch(self.now.at);
        }
        rc
    }

    fn release(
        &mut self,
        parent: Parent,
        history: &mut History,
        cause: Cause,
        actor: &str,
        (rc_id, id): (RcId, RollId),
    ) -> Result<Release, Refusal> {
        let (fleet, wish, now) = (self.fleet, self.wish, self.now.at);
        if cause != Cause::Rollback {
            let unfrozen = roll::check_freeze(fleet, &wish.rc.manifest.id, now);
            self.txn.guards.push(unfrozen.map_err(|freeze| Refusal::Frozen(freeze.explain()))?);
        }
        let last_good = history.last_good().map(|release| release.rc).filter(|rc| fleet.rcs.contains_key(rc));
        let is_needed = |rc: &&Arc<Rc>| Some(rc.id) == last_good || fleet.pods_of(rc.id).next().is_some();
        let (olds, spent): (Vec<_>, Vec<_>) =
            history.rcs.iter().filter_map(|id| fleet.rcs.get(id)).partition(is_needed);
        let mut new =
            Rc { owner: Some(parent), ..Rc::new(rc_id, RcSpec { replicas: 0, ..wish.rc.clone() }, now) };

        let replicas = if new.is_daemon() { ready_matches(fleet, &wish.rc) } else { wish.rc.replicas };
        let old_refs: Vec<&Rc> = olds.iter().map(|rc| rc.as_ref()).collect();
        let mut roll = roll::begin(fleet, id, &new, &old_refs, replicas, wish.rollout.clone(), now);
        (roll.old_rc, roll.labels) = (last_good, wish.rc.labels.clone());
        (roll.memo.cause, roll.memo.start.old_replicas) = (Some(cause), replicas);
        roll.memo.other_rcs = olds.iter().map(|rc| rc.id).filter(|id| Some(*id) != last_good).collect();
        if new.is_daemon() {
            roll.memo.skipped =
                fleet.nodes.values().filter(|node| !node.is_ready()).map(|node| node.name.clone()).collect();
        }
        let number = history.releases.first().map_or(1, |newest| newest.number + 1);
        if let Some(earlier) = unfinished_roll(fleet, history) {
            // What is above the earlier roll's base is its surge, which this one must not build on.
            roll.memo.base = roll.memo.base.min(earlier.size().max(earlier.memo.base));
            self.txn.put(Some(earlier), roll::supersede(earlier, number, self.now));
        }

        spent.into_iter().for_each(|rc| self.txn.delete(rc));
        for before in olds {
            let mut old = self.refreshed(before);
            roll::claim(&mut old, id);
            self.txn.put(Some(before), old);
        }
        roll::claim(&mut new, id);
        let release = Release {
            number,
            sha: new.status.manifest_sha.clone(),
            node_selector: wish.rc.node_selector.clone(),
            actor: actor.to_owned(),
            at: now,
            cause,
            outcome: Phase::Running,
            reason: None,
            version: Version::PENDING,
            rc: rc_id,
            roll: id,
        };
        history.rcs = roll.rcs().collect();
        history.releases.insert(0, release.clone());
        let good = history.last_good().map(|release| release.number);
        history
            .releases
            .retain(|kept| number - kept.number < RELEASES_KEPT as u32 || Some(kept.number) == good);
        self.txn.put(None, new);
        self.txn.put(None, roll);
        retention::keep_manifest(self.txn, fleet, &wish.rc.manifest, now);
        Ok(release)
    }
}

/// Growth goes to the main RC. If there are others, what is not healthy shrinks first, and then they do.
fn share_out(rcs: &mut [Rc], main: RcId, wanted: u32, now: Time) {
    let total: u32 = rcs.iter().map(|rc| rc.spec.replicas).sum();
    let mut surplus = total.saturating_sub(wanted);
    for (spares_healthy, of_main) in [(true, false), (true, true), (false, false), (false, true)] {
        for rc in rcs.iter_mut().filter(|rc| (rc.id == main) == of_main) {
            let spared = if spares_healthy { rc.status.counts.healthy } else { 0 };
            let cut = surplus.min(rc.spec.replicas.saturating_sub(spared));
            rc.set_replicas(rc.spec.replicas - cut, now);
            surplus -= cut;
        }
    }
    for rc in rcs.iter_mut().filter(|rc| rc.id == main) {
        rc.set_replicas(rc.spec.replicas + wanted.saturating_sub(total), now);
    }
}
