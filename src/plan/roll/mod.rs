//! The roll step.
//!
//! There is a *target* RC, and all the roll's other pods are *old*. A rollback is the same step
//! with the two sides swapped. Each pass judges progress, then sheds, adds and finishes, a file
//! for each rule, and lastly makes the repairs that the held RCs cannot make for themselves. One
//! transaction moves the pods and the RCs' counts, so no slack is ever spent twice.

mod actions;
mod add;
mod failure;
mod finish;
mod flight;
mod limits;
mod shed;
mod start;
mod waiting;

use std::sync::Arc;

pub(crate) use actions::{WrongPhase, act};
pub(crate) use start::{Refusal, start};

use self::flight::Flight;
use self::limits::Limits;
use self::waiting::Wait;
use super::crew::{Crew, Group};
use super::{Context, Controller, Plan, brake, earliest, repair, replicas};
use crate::model::{Counts, Guard, Mark, Phase, Rc, Reason, ReasonCode, Roll};

const TARGET: Group = 0;

/// One pass over one roll.
struct Step<'a> {
    /// The row as it will be written.
    roll: Roll,
    crew: Crew<'a>,
    limits: Limits,
}

pub(super) fn plan(context: Context<'_>, before: &Arc<Roll>) -> Plan {
    let back = before.status.phase == Phase::RollingBack;
    let sides = if back { [before.old_rc, before.new_rc] } else { [before.new_rc, before.old_rc] };
    let rcs = sides.iter().map(|id| context.fleet.rcs.get(id.as_ref()?)).collect::<Option<Vec<_>>>();
    let Some(rcs) = rcs else {
        let reason =
            Reason::new(ReasonCode::InternalError, "One of its RCs is missing from the database. Cancel it.");
        return super::halt(context.fleet, &Controller::Roll(before.id), reason);
    };
    let limits = Limits::of(before, back);
    let mut crew = Crew::gather(context, rcs, limits.floor, before.rollout.min_healthy_time);
    crew.mark = Some(Mark { roll: before.id, rollback: back, at: before.memo.clock.read(context.now) });
    let mut step = Step { roll: Roll::clone(before), crew, limits };

    let mut rcs: Vec<Rc> = step.crew.rcs.iter().map(|rc| Rc::clone(rc)).collect();
    let wait = step.advance(&mut rcs);
    if !step.roll.status.phase.is_finished() {
        step.repair(&mut rcs, &wait);
    }
    step.conclude(before, rcs, &wait)
}

impl Step<'_> {
    fn advance(&mut self, rcs: &mut [Rc]) -> Wait {
        if self.roll.status.phase == Phase::Paused {
            return Wait::Paused;
        }
        if brake::is_on(self.crew.context.fleet) {
            return Wait::Brake;
        }
        repair::retire_replaced(&mut self.crew);
        let repairs = self.crew.moves();
        failure::note_progress(self);
        if let Some(failure) = failure::judge(self) {
            failure::give_up(self, failure);
            return Wait::Turned;
        }

        shed::shed(self);
        let stopped_by = add::add(self);
        let wait = finish::finish(self, stopped_by);
        if self.crew.moves() > repairs {
            for (group, rc) in rcs.iter_mut().enumerate() {
                self.set_replicas(rc, self.crew.size(group));
            }
        }
        if wait == Wait::Done {
            self.set_replicas(&mut rcs[TARGET], self.limits.goal);
            self.set_replicas(&mut rcs[TARGET + 1], self.limits.keep);
            let phase = if self.limits.back { Phase::RolledBack } else { Phase::Succeeded };
            actions::end(&mut self.roll, phase, self.crew.context.now);
        }
        wait
    }

    /// A running roll replaces a missing pod with a new one, so only a paused one restores the counts.
    fn repair(&mut self, rcs: &mut [Rc], wait: &Wait) {
        if matches!(wait, Wait::Paused | Wait::Brake) {
            repair::retire_replaced(&mut self.crew);
        }
        for (group, rc) in rcs.iter_mut().enumerate().filter(|(_, rc)| !rc.spec.disabled) {
            if *wait == Wait::Paused {
                repair::resize(&mut self.crew, group, rc.spec.replicas);
            }
            if *wait != Wait::Turned {
                rc.memo = repair::mend(&mut self.crew, group);
            }
        }
    }

    fn set_replicas(&self, rc: &mut Rc, replicas: u32) {
        if rc.spec.replicas != replicas {
            rc.spec.replicas = replicas;
            rc.meta.touch(self.crew.context.now.at);
        }
    }

    /// Sets the clock and the statuses, and turns the step into a transaction.
    fn conclude(mut self, before: &Arc<Roll>, mut rcs: Vec<Rc>, wait: &Wait) -> Plan {
        let (context, phase) = (self.crew.context, self.roll.status.phase);
        if !phase.is_finished() && *wait != Wait::Turned {
            let flight = Flight::of(&self);
            self.roll.memo.clock.set_running(wait.runs_the_clock(&flight), context.now);
            self.roll.status.deadline = failure::deadline(&self, &flight);
            self.roll.status.reason = Some(waiting::reason(&self, wait, &flight));
            self.roll.status.floor = self.limits.floor;
        }
        for (group, rc) in rcs.iter_mut().enumerate() {
            replicas::observe(rc, &self.crew, group);
            if phase.is_finished() { actions::release(rc) } else { actions::hold(rc, self.roll.id) }
        }
        let counts = |is_new: bool| {
            let side = rcs.iter().filter(|rc| (Some(rc.id) == self.roll.new_rc) == is_new);
            side.fold(Counts::default(), |sum, rc| sum + rc.status.counts)
        };
        (self.roll.status.old, self.roll.status.new) = (counts(false), counts(true));
        self.roll.status.available = self.crew.up;
        self.roll.status.farm = Some(context.farm.to_owned());

        let is_spent =
            |rc: &Rc| phase == Phase::Succeeded && !self.roll.leave_old && Some(rc.id) == self.roll.old_rc;
        let rcs = rcs.into_iter().map(|rc| (!is_spent(&rc)).then_some(rc)).collect();
        let wake_at = earliest(self.crew.wake_at, self.roll.status.deadline).filter(|_| !phase.is_finished());
        // Success must be true when it is written, and not only in the view that it was planned from.
        let success = (phase == Phase::Succeeded).then(|| Guard::Healthy {
            app: self.roll.app.clone(),
            owners: vec![self.crew.rcs[TARGET].id],
            at_least: self.roll.status.new.healthy,
        });
        let mut txn = self.crew.into_txn(rcs);
        txn.guards.extend(success);
        txn.update(before, self.roll);
        Plan { txn, wake_at }
    }
}
