//! One pass: plan one controller from the view, and commit the step.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::Instant;

use super::queue::Setbacks;
use super::shards::Ownership;
use super::{Farm, progress};
use crate::backoff::Backoff;
use crate::metrics::METRICS;
use crate::model::{Fleet, Guard, Lease, Reason, ReasonCode, Revision, Roll};
use crate::plan::{self, Context, Controller, Plan};
use crate::store::{Lane, Outcome, StoreError};

/// The pods that one step may write. It bounds how long one app keeps the revision counter locked.
pub(super) const STEP_BUDGET: usize = 2000;
const RETRIES: Backoff = Backoff::exact(Duration::from_millis(100), Duration::from_secs(2));

/// How a pass ended.
#[derive(Clone, Copy)]
enum End {
    /// Nothing more is needed until a change, or until this much time has passed.
    Settled(Option<Duration>),
    /// A guard did not pass, so the step must be planned again.
    Refused,
    /// Its step only reports progress, and can wait this long.
    Deferred(Duration),
    /// Try again after a pause.
    Failed,
}

impl End {
    /// Notes the end in the controller's setbacks, and returns the longest wait for its next pass.
    fn note_in(self, setbacks: &mut Setbacks) -> Option<Duration> {
        match self {
            Self::Settled(wait) => {
                // The budget grows back as it shrank, by halves.
                *setbacks = Setbacks { refusals: setbacks.refusals.saturating_sub(1), ..Setbacks::default() };
                wait
            }
            Self::Refused => {
                // No further than to a budget of one pod.
                setbacks.refusals = (setbacks.refusals + 1).min(STEP_BUDGET.ilog2());
                setbacks.errors = 0;
                Some(Duration::ZERO)
            }
            Self::Deferred(wait) => {
                setbacks.deferred_since.get_or_insert_with(Instant::now);
                setbacks.errors = 0;
                Some(wait)
            }
            Self::Failed => {
                setbacks.errors = setbacks.errors.saturating_add(1);
                Some(RETRIES.pause_after(setbacks.errors))
            }
        }
    }
}

impl Farm {
    pub(super) async fn work(self: Arc<Self>) {
        loop {
            let (controller, mut setbacks) = self.queue.take().await;
            // A panic outside the planner must still hand the key back, or its app would never be planned again.
            let end = match AssertUnwindSafe(self.pass(&controller, setbacks)).catch_unwind().await {
                Ok(Ok(end)) => end,
                Ok(Err(error)) => {
                    log_error(&controller, &error);
                    METRICS.pass_errors.inc();
                    End::Failed
                }
                Err(_) => {
                    tracing::error!(%controller, "a pass panicked");
                    METRICS.pass_errors.inc();
                    End::Failed
                }
            };
            let again = end.note_in(&mut setbacks);
            self.queue.finish(controller, again, setbacks);
            // A pass that writes nothing never waits, and a sweep is thousands of them.
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn pass(&self, controller: &Controller, setbacks: Setbacks) -> Result<End, StoreError> {
        // Most wake-ups on a cluster of several servers are another's, and need not wait for room.
        let view = self.feed.view();
        if matches!(self.ownership(controller, &view, view.revision), Ownership::NotOurs) {
            return Ok(End::Settled(None));
        }
        drop(view);
        self.arrivals.wait_for_room().await;
        let view = self.feed.view();
        let lease = match self.ownership(controller, &view, view.revision) {
            Ownership::Ours(lease) => lease,
            Ownership::NotOurs => return Ok(End::Settled(None)),
            Ownership::Unsure => return Ok(End::Failed),
        };
        let mut fleet = Arc::unwrap_or_clone(view);
        fleet.uncommitted_pods = self.arrivals.loads();
        let began = Instant::now();
        let end = self.step(controller, fleet, lease, setbacks).await;
        METRICS.pass_seconds.observe(began.elapsed().as_secs_f64());
        end
    }

    /// `read_to` is how far this server has read the log.
    pub(super) fn ownership(&self, controller: &Controller, fleet: &Fleet, read_to: Revision) -> Ownership {
        match controller.app(fleet) {
            Some(app) => self.shards.ownership(app, &controller.labels(fleet), read_to),
            None => Ownership::NotOurs,
        }
    }

    /// With its alerts and audit events. The flag is set if the planner has panicked.
    pub(super) fn plan(&self, controller: &Controller, fleet: &Fleet, budget: usize) -> (Plan, bool) {
        let context = Context {
            fleet,
            now: self.database.clock().now(),
            farm: &self.settings.name,
            budget,
            node_timeout: self.settings.node_timeout,
        };
        let (mut plan, has_panicked) = plan_despite_panic(plan::plan, context, controller);
        plan::alerts::add_roll_alerts(fleet, &mut plan.txn, context.now.at);
        plan.txn.add_events(plan::audit::events(fleet, &plan.txn, context.now.at));
        (plan, has_panicked)
    }

    async fn step(
        &self,
        controller: &Controller,
        fleet: Fleet,
        lease: Lease,
        setbacks: Setbacks,
    ) -> Result<End, StoreError> {
        // Each pod that a step writes is guarded, so a large step over busy pods may be refused
        // again and again. A smaller one gets through.
        let budget = STEP_BUDGET >> setbacks.refusals;
        let (Plan { mut txn, wake_at }, has_panicked) = self.plan(controller, &fleet, budget);
        drop(fleet);

        let until_wake = || wake_at.map(|time| (time - self.database.clock().now().at).duration());
        if !txn.is_empty() {
            let deferred_for = setbacks.deferred_since.map_or(Duration::ZERO, |since| since.elapsed());
            let pause = progress::pause(self.queue.busy()).saturating_sub(deferred_for);
            if !pause.is_zero() && progress::only_reports_progress(&txn) {
                return Ok(End::Deferred(until_wake().map_or(pause, |wait| wait.min(pause))));
            }
            txn.guards.push(Guard::Lease(lease));
            let writes = txn.writes.len();
            // Until this is dropped, other steps count the pods of this one as placed.
            let _arriving = self.arrivals.announce(&txn);
            let roll_in_new_phase = txn.roll_in_new_phase();
            match self.committer.commit(txn, Lane::Farms).await? {
                Outcome::Done { revision, .. } => {
                    tracing::debug!(%controller, writes, %revision, "stepped");
                    if let Some(roll) = roll_in_new_phase {
                        log_new_phase(controller, &roll);
                    }
                    self.feed.reach(revision).await?;
                }
                Outcome::Refused | Outcome::Late => {
                    self.feed.sync().await?;
                    return Ok(End::Refused);
                }
                Outcome::Fenced => {
                    tracing::warn!(%controller, "a step was fenced: another server has taken its shard");
                    return Ok(End::Failed);
                }
            }
        }
        if has_panicked {
            return Ok(End::Failed);
        }
        Ok(End::Settled(until_wake()))
    }
}

pub(super) fn log_new_phase(controller: &Controller, roll: &Roll) {
    let reason = roll.status.reason.as_ref().map(|reason| &reason.message);
    tracing::info!(%controller, phase = %roll.status.phase, reason, "a roll changed phase");
}

fn log_error(controller: &Controller, error: &StoreError) {
    if error.is_outage() {
        // The feed and the committer report an outage, once for everyone.
        tracing::debug!(%controller, %error, "a pass failed");
    } else {
        tracing::error!(%controller, %error, "a pass failed");
    }
}

/// Runs a planner. If it panics, the plan is to say so on the object, and the flag is set.
fn plan_despite_panic(
    planner: fn(Context<'_>, &Controller) -> Plan,
    context: Context<'_>,
    controller: &Controller,
) -> (Plan, bool) {
    match catch_unwind(AssertUnwindSafe(|| planner(context, controller))) {
        Ok(plan) => (plan, false),
        Err(panic) => {
            let cause =
                panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            let cause = cause.unwrap_or("no message");
            tracing::error!(%controller, cause, "a planner panicked");
            METRICS.pass_errors.inc();
            let message = format!(
                "Its planner hit a bug in Rollfarm ({cause}) and will try again. Please report this."
            );
            (plan::halt(context.fleet, controller, Reason::new(ReasonCode::InternalError, message)), true)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Record;
    use crate::plan::tests::Bench;

    #[test]
    fn a_panic_in_a_planner_becomes_the_reason_of_its_object_and_nothing_else() {
        let mut bench = Bench::with_nodes(2);
        let controller = Controller::Rc(bench.running(2));
        let (plan, has_panicked) = plan_despite_panic(|_, _| panic!("boom"), bench.context(), &controller);

        assert!(has_panicked);
        let [write] = plan.txn.writes.as_slice() else { panic!("expected one write") };
        let Record::Rc(rc) = &write.after else { panic!("expected the RC") };
        let reason = rc.status.reason.as_ref().unwrap();
        assert!(reason.code == ReasonCode::InternalError && reason.message.contains("boom"));
    }
}
