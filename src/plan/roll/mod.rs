//! The roll step.
//!
//! There is a *target* RC, and all the roll's other pods are *old*, however many versions they are
//! of. A rollback is the same step with the last good RC as the target. Each pass judges progress,
//! then sheds, adds and finishes, a file for each rule; stages, domains and freezes only narrow or
//! halt those. Lastly it makes the repairs that the held RCs cannot make for themselves. One
//! transaction moves the pods and the RCs' counts, so no slack is ever spent twice.

mod actions;
mod add;
mod adopt;
mod domain;
mod failure;
mod finish;
mod flight;
mod limits;
mod shed;
mod stages;
mod start;
pub(super) mod timeline;
mod waiting;

use std::sync::Arc;

pub(crate) use actions::{WrongPhase, act};
pub(super) use actions::{claim, supersede};
pub(crate) use start::start;
pub(super) use start::{begin, check_freeze};

use self::flight::Flight;
use self::limits::Limits;
use self::waiting::Wait;
use super::pod_set::{PodSet, RcIndex};
use super::{Context, Controller, Plan, brake, earliest, repair, replicas};
use crate::model::{Counts, Guard, Mark, Phase, Rc, Reason, ReasonCode, Roll};

const TARGET: RcIndex = 0;

/// One pass over one roll.
struct Step<'a> {
    /// The rows as they will be written. The RCs are in the order of the pods's groups.
    roll: Roll,
    rcs: Vec<Rc>,
    pods: PodSet<'a>,
    limits: Limits,
    guards: Vec<Guard>,
}

pub(super) fn plan(context: Context<'_>, before: &Arc<Roll>) -> Plan {
    let back = before.status.phase == Phase::RollingBack;
    let Some(mut rcs) = before
        .rcs()
        .map(|id| context.fleet.rcs.get(&id))
        .collect::<Option<Vec<_>>>()
        .filter(|rcs| !rcs.is_empty())
    else {
        let reason =
            Reason::new(ReasonCode::InternalError, "One of its RCs is missing from the database. Cancel it.");
        return Plan {
            txn: super::give_reason(context.fleet, &Controller::Roll(before.id), reason),
            wake_at: None,
        };
    };
    // They come newest first, so the last good one is at the end.
    rcs.rotate_right(usize::from(back));
    let mut roll = Roll::clone(before);
    let limits = if rcs[TARGET].is_daemon() {
        Limits::of_daemon(before, back, context.fleet, &rcs)
    } else {
        Limits::of(before, back)
    };
    if rcs[TARGET].is_daemon() {
        roll.replicas = limits.size;
    }
    let copies = rcs.iter().map(|rc| Rc::clone(rc)).collect();
    let mut pods = PodSet::gather(context, rcs, limits.floor, before.rollout.min_healthy_time);
    pods.mark = Some(Mark { roll: before.id, rollback: back, at: before.memo.clock.read(context.now) });
    let mut step = Step { roll, rcs: copies, pods, limits, guards: Vec::new() };

    let wait = step.advance();
    if !step.roll.status.phase.is_finished() && wait != Wait::Turned {
        step.repair(&wait);
    }
    step.conclude(before, &wait)
}

impl Step<'_> {
    fn is_daemon(&self) -> bool {
        self.rcs[TARGET].is_daemon()
    }

    fn advance(&mut self) -> Wait {
        let Context { fleet, now, .. } = self.pods.context;
        if self.is_daemon() && self.rcs[TARGET].spec.disabled {
            return Wait::Disabled;
        }
        repair::retire_replaced(&mut self.pods);
        if self.roll.status.phase == Phase::Paused {
            return Wait::Paused;
        }
        if brake::is_on(fleet) {
            return Wait::Brake;
        }
        failure::note_progress(self);
        if let Some(failure) = failure::judge(self) {
            failure::give_up(self, failure);
            return Wait::Turned;
        }
        if !self.limits.is_urgent {
            match check_freeze(fleet, &self.roll.app, now.at) {
                Ok(still_unfrozen) => self.guards.push(still_unfrozen),
                Err(freeze) => {
                    freeze.spec.until.map(|until| self.pods.is_due(until));
                    return Wait::Frozen(freeze.explain());
                }
            }
        }

        let repairs = self.pods.moves();
        let wait = self.take_step();
        if self.pods.moves() > repairs {
            self.count_pods();
        }
        if wait == Wait::Done {
            for (rc_index, rc) in self.rcs.iter_mut().enumerate() {
                rc.set_replicas(if rc_index == TARGET { self.limits.goal } else { self.limits.keep }, now.at);
            }
            actions::end(
                &mut self.roll,
                if self.limits.is_rollback { Phase::RolledBack } else { Phase::Succeeded },
                now,
            );
        }
        wait
    }

    fn take_step(&mut self) -> Wait {
        if self.limits.has_nowhere {
            return Wait::NoWay;
        }
        if adopt::adopt(self) {
            return Wait::More;
        }
        let (stage, domain) = (stages::enter(self), domain::enter(self));
        shed::shed(self, domain.as_ref());
        let goal = stage.as_ref().map_or(self.limits.goal, |stage| stage.goal);
        let stopped_by = add::add(self, goal, domain.as_ref());
        match stage {
            Some(stage) => stage.holding_until.map(Wait::Hold).or(stopped_by).unwrap_or(Wait::Flight),
            None => finish::finish(self, stopped_by),
        }
    }

    fn count_pods(&mut self) {
        for (rc_index, rc) in self.rcs.iter_mut().enumerate() {
            rc.set_replicas(self.pods.size(rc_index), self.pods.context.now.at);
        }
    }

    fn repair(&mut self, wait: &Wait) {
        if *wait == Wait::Disabled {
            return;
        }
        if self.is_daemon() {
            self.serve_new_nodes();
            self.count_pods();
        }
        // A roll that moves replaces a missing pod with a new one, so only a halted one restores the counts.
        let is_halted = !self.is_daemon() && matches!(wait, Wait::Paused | Wait::Frozen(_) | Wait::Hold(_));
        for (rc_index, rc) in self.rcs.iter_mut().enumerate().filter(|(_, rc)| !rc.spec.disabled) {
            if is_halted {
                let room = self.limits.base.saturating_sub(self.pods.total());
                let wanted = rc.spec.replicas.min(self.pods.size(rc_index) + room);
                repair::resize(&mut self.pods, rc_index, wanted);
            }
            rc.memo = repair::mend(&mut self.pods, rc_index);
        }
    }

    /// A node that joins a daemon set gets a pod at once. If the step had no room for one of the new
    /// version, it gets the last good one.
    fn serve_new_nodes(&mut self) {
        let last_good = self.rcs.iter().position(|rc| Some(rc.id) == self.roll.old_rc);
        let Some(rc_index) = last_good.or((self.rcs.len() == 1).then_some(TARGET)) else { return };
        for node in self
            .pods
            .free_nodes(rc_index)
            .filter(|node| self.pods.needs(TARGET).matches(node))
            .collect::<Vec<_>>()
        {
            if self.pods.has_budget() {
                self.pods.place(node, rc_index);
            }
        }
    }

    /// Sets the clocks and the statuses, and turns the step into a transaction.
    fn conclude(mut self, before: &Arc<Roll>, wait: &Wait) -> Plan {
        let (context, phase) = (self.pods.context, self.roll.status.phase);
        if !phase.is_finished() && *wait != Wait::Turned {
            let flight = Flight::of(&self);
            self.roll.memo.clock.set_running(wait.runs_the_clock(&flight), context.now);
            self.roll.memo.hold.iter_mut().for_each(|hold| hold.set_running(!wait.is_halt(), context.now));
            self.roll.status.deadline = failure::deadline(&self, &flight);
            self.roll.status.reason = Some(waiting::reason(&self, wait, &flight));
            self.roll.status.floor = self.limits.floor;
        }
        for (rc_index, rc) in self.rcs.iter_mut().enumerate() {
            replicas::observe(rc, &self.pods, rc_index);
            if phase.is_finished() { actions::unclaim(rc) } else { actions::claim(rc, self.roll.id) }
        }
        let counts = |is_new: bool| {
            let side = self.rcs.iter().filter(|rc| (Some(rc.id) == self.roll.new_rc) == is_new);
            Counts::total(side.map(|rc| rc.status.counts))
        };
        (self.roll.status.old, self.roll.status.new) = (counts(false), counts(true));
        self.roll.status.available = self.pods.available;
        self.roll.status.farm = Some(context.farm.to_owned());

        if phase == Phase::Succeeded {
            // Success must be true when it is written, and not only in the view that it was planned from.
            let (app, owners) = (self.roll.app.clone(), vec![self.rcs[TARGET].id]);
            self.guards.push(Guard::Healthy { app, owners, at_least: self.roll.status.new.healthy });
        }
        let drops_old_rcs = match phase {
            Phase::Succeeded => !self.roll.leave_old,
            _ => phase == Phase::RolledBack && self.roll.owner.is_some(),
        };
        let rcs = self
            .rcs
            .into_iter()
            .enumerate()
            .map(|(rc_index, rc)| (rc_index == TARGET || !drops_old_rcs).then_some(rc));
        let wake_at = earliest(self.pods.wake_at, self.roll.status.deadline).filter(|_| !phase.is_finished());
        let mut txn = self.pods.into_txn(rcs.collect());
        txn.guards.extend(self.guards);
        txn.update(before, self.roll);
        Plan { txn, wake_at }
    }
}
