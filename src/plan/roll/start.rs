//! Creating a roll, which claims its RCs.

use super::actions;
use super::limits::Limits;
use super::rules::freeze;
use crate::model::{
    Counts, FieldError, Fleet, Labels, Meta, NewRc, Pod, Rc, RcId, Roll, RollId, RollMemo, RollRequest,
    RollStart, RollStatus, Rollout, Time, Txn,
};
use crate::plan::{Refusal, secrets};

/// The transaction that starts a roll. `new_rc_id` is used if the request creates an RC.
pub(crate) fn start(
    fleet: &Fleet,
    request: &RollRequest,
    id: RollId,
    new_rc_id: RcId,
    now: Time,
) -> Result<Txn, Refusal> {
    let find = |field: &str, id: RcId| {
        let rc = fleet.rcs.get(&id).ok_or_else(|| FieldError::new(field, format!("there is no RC {id}")))?;
        Refusal::unless_free(rc).map(|()| rc)
    };
    let mut txn = Txn::default();
    let old_before = find("old_rc", request.old_rc)?;
    let (new_before, mut new) = match &request.new_rc {
        NewRc::Existing(id) => find("new_rc", *id).map(|rc| (Some(rc), Rc::clone(rc)))?,
        NewRc::Create(spec) => {
            let mut empty = spec.clone();
            empty.replicas = 0;
            empty.confinement = empty.confinement.or(old_before.spec.confinement.clone());
            let mut rc = Rc::new(new_rc_id, empty, now);
            rc.memo.secrets =
                secrets::pin(fleet, &mut txn, &spec.manifest).map_err(|error| error.under("new_rc"))?;
            (None, rc)
        }
    };
    let mut old = Rc::clone(old_before);
    if new.id == old.id {
        return Err(FieldError::new("new_rc", "must be another RC than old_rc").into());
    }
    if new.app() != old.app() {
        let message =
            format!("its app is {}, but old_rc's is {}: a roll stays within one app", new.app(), old.app());
        return Err(FieldError::new("new_rc", message).into());
    }

    let replicas = request.replicas.unwrap_or(old.spec.replicas + new.spec.replicas);
    let mut roll = new_roll(fleet, id, &new, &[&old], replicas, request.rollout.clone(), now);
    roll.old_rc = Some(old.id);
    roll.leave_old = request.leave_old;
    roll.labels = request.labels.clone();
    roll.check()?;
    roll.rollout.strategy.check_suits(&new.spec.manifest, false)?;
    roll.status.floor = Limits::of(&roll, false).floor;

    if new.spec.disabled {
        new.spec.disabled = false;
        new.meta.touch(now);
    }
    actions::claim(&mut old, id);
    actions::claim(&mut new, id);
    txn.guards.push(freeze::admit(fleet, &roll.app, now)?);
    txn.put(Some(old_before), old);
    txn.put(new_before, new);
    txn.put(None, roll);
    Ok(txn)
}

/// A roll to `new` that records the present counts of its RCs. The caller says which of `olds` is `old_rc`.
pub(in crate::plan) fn new_roll(
    fleet: &Fleet,
    id: RollId,
    new: &Rc,
    olds: &[&Rc],
    replicas: u32,
    rollout: Rollout,
    now: Time,
) -> Roll {
    let pods = || olds.iter().chain([&new]).flat_map(|rc| fleet.pods_of(rc.id));
    let count = |test: &dyn Fn(&Pod) -> bool| pods().filter(|pod| test(pod)).count() as u32;
    let old = Counts::total(olds.iter().map(|rc| rc.status.counts));
    let old_replicas = olds.iter().map(|rc| rc.spec.replicas).sum();
    let start =
        RollStart { old_replicas, new_replicas: new.spec.replicas, healthy: count(&|pod| pod.healthy) };
    let status = RollStatus {
        old,
        new: new.status.counts,
        floor: rollout.floor(replicas),
        available: count(&|pod| {
            pod.healthy_since.is_some_and(|since| since + rollout.min_healthy_time <= now)
        }),
        reason: Some(actions::pending()),
        ..RollStatus::at_start(&rollout)
    };
    Roll {
        id,
        app: new.app().clone(),
        owner: new.owner.clone(),
        release: new.release.clone(),
        old_rc: None,
        new_rc: Some(new.id),
        replicas,
        leave_old: false,
        rollout,
        labels: Labels::default(),
        meta: Meta::new(now),
        status,
        memo: RollMemo {
            start,
            base: count(&|pod| pod.intent.is_some()).min(start.total()),
            ..RollMemo::default()
        },
    }
}
