//! Creating a roll, which takes hold of both its RCs.

use std::sync::Arc;

use super::actions;
use super::limits::Limits;
use crate::model::{
    FieldError, Fleet, Meta, NewRc, Phase, Pod, Rc, RcId, Roll, RollId, RollMemo, RollRequest, RollStart,
    RollStatus, Time, Txn,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Refusal {
    Invalid(FieldError),
    Held { rc: RcId, roll: RollId },
}

impl From<FieldError> for Refusal {
    fn from(error: FieldError) -> Self {
        Self::Invalid(error)
    }
}

/// The transaction that starts a roll, with the roll as its last write. `spare_id` is for a new RC.
pub(crate) fn start(
    fleet: &Fleet,
    request: &RollRequest,
    id: RollId,
    spare_id: RcId,
    now: Time,
) -> Result<Txn, Refusal> {
    let find = |field: &str, id: RcId| match fleet.rcs.get(&id) {
        Some(rc) => rc.status.roll.map_or(Ok(rc), |roll| Err(Refusal::Held { rc: id, roll })),
        None => Err(FieldError::new(field, format!("there is no RC {id}")).into()),
    };
    let old_before = find("old_rc", request.old_rc)?;
    let (new_before, mut new) = match &request.new_rc {
        NewRc::Existing(id) => find("new_rc", *id).map(|rc| (Some(rc), Rc::clone(rc)))?,
        NewRc::Create(spec) => {
            let mut empty = spec.clone();
            empty.replicas = 0;
            (None, Rc::new(spare_id, empty, now))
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

    let pods = || [old.id, new.id].into_iter().flat_map(|id| fleet.pods_of(id)).map(Arc::as_ref);
    let count = |test: fn(&Pod) -> bool| pods().filter(|pod| test(pod)).count() as u32;
    let start = RollStart {
        old_replicas: old.spec.replicas,
        new_replicas: new.spec.replicas,
        healthy: count(|pod| pod.healthy),
    };
    let mut roll = Roll {
        id,
        app: old.app().clone(),
        owner: None,
        old_rc: Some(old.id),
        new_rc: Some(new.id),
        replicas: request.replicas.unwrap_or(start.total()),
        leave_old: request.leave_old,
        rollout: request.rollout.clone(),
        labels: request.labels.clone(),
        meta: Meta::new(now),
        status: RollStatus {
            phase: Phase::Running,
            old: old.status.counts,
            new: new.status.counts,
            stage: None,
            domain: None,
            floor: 0,
            available: 0,
            deadline: None,
            farm: None,
            reason: Some(actions::pending()),
            failure: None,
            failing_pods: Vec::new(),
            finished_at: None,
        },
        memo: RollMemo {
            start,
            base: count(|pod| pod.intent.is_some()).min(start.total()),
            ..RollMemo::default()
        },
    };
    roll.check()?;
    roll.status.floor = Limits::of(&roll, false).floor;
    let is_available = |since: Time| since + roll.rollout.min_healthy_time <= now;
    roll.status.available = pods().filter(|pod| pod.healthy_since.is_some_and(is_available)).count() as u32;

    if std::mem::take(&mut new.spec.disabled) {
        new.meta.touch(now);
    }
    actions::hold(&mut old, id);
    actions::hold(&mut new, id);
    let mut txn = Txn::default();
    txn.put(Some(old_before), old);
    txn.put(new_before, new);
    txn.put(None, roll);
    Ok(txn)
}
