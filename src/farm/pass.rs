//! One pass: plan one controller from the view, and commit the step.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::Instant;

use super::queue::Setbacks;
use super::shards::Ownership;
use super::{Farm, progress};
use crate::metrics::METRICS;
use crate::model::{Fleet, Guard, Lease, Phase, Reason, ReasonCode, Txn};
use crate::plan::{self, Context, Controller, Plan};
use crate::store::{Lane, Outcome, StoreError};

/// The pods that one step may write. It bounds how long one app holds the counter.
const STEP_BUDGET: usize = 2000;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(2);

/// How a pass ended.
enum End {
    /// Nothing more is needed until a change, or until this much time has passed.
    Settled(Option<Duration>),
    Refused,
    /// Its step only reports progress, and can wait this long.
    Deferred(Duration),
    /// Try again after a pause.
    Hindered,
}

impl Farm {
    pub(super) async fn work(self: Arc<Self>) {
        loop {
            let (controller, mut setbacks) = self.queue.take().await;
            // A panic outside the planner must still hand the key back, or its app would never be planned again.
            let passed = AssertUnwindSafe(self.pass(&controller, setbacks)).catch_unwind().await;
            let passed = passed.unwrap_or_else(|_| {
                tracing::error!(%controller, "a pass panicked");
                METRICS.pass_errors.inc();
                Ok(End::Hindered)
            });
            let end = passed.unwrap_or_else(|error| {
                METRICS.pass_errors.inc();
                match error {
                    // The feed reports an outage, once for everyone.
                    StoreError::Away(_) | StoreError::Standby => {
                        tracing::debug!(%controller, %error, "a pass failed")
                    }
                    StoreError::Refused(_) | StoreError::Pooled | StoreError::TooNew(_) => {
                        tracing::error!(%controller, %error, "a pass failed")
                    }
                }
                End::Hindered
            });
            let again = match end {
                End::Settled(wait) => {
                    setbacks =
                        Setbacks { refusals: setbacks.refusals.saturating_sub(1), ..Setbacks::default() };
                    wait
                }
                End::Refused => {
                    setbacks = Setbacks {
                        refusals: (setbacks.refusals + 1).min(STEP_BUDGET.ilog2()),
                        errors: 0,
                        ..setbacks
                    };
                    Some(Duration::ZERO)
                }
                End::Deferred(wait) => {
                    setbacks = Setbacks {
                        deferred_since: setbacks.deferred_since.or(Some(Instant::now())),
                        errors: 0,
                        ..setbacks
                    };
                    Some(wait)
                }
                End::Hindered => {
                    setbacks.errors = setbacks.errors.saturating_add(1);
                    Some((FIRST_RETRY * (1 << (setbacks.errors - 1).min(8))).min(LONGEST_RETRY))
                }
            };
            self.queue.finish(controller, again, setbacks);
            // A pass that writes nothing never waits, and a full pass is thousands of them.
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn pass(&self, controller: &Controller, setbacks: Setbacks) -> Result<End, StoreError> {
        // Asked first, since most wake-ups on a cluster of several servers are another's.
        if matches!(self.ownership(controller, &self.feed.view()), Ownership::NotOurs) {
            return Ok(End::Settled(None));
        }
        self.arrivals.room().await;
        let mut fleet = Fleet::clone(&self.feed.view());
        fleet.arriving = self.arrivals.loads();
        let lease = match self.ownership(controller, &fleet) {
            Ownership::Ours(lease) => lease,
            Ownership::NotOurs => return Ok(End::Settled(None)),
            Ownership::Unsure => return Ok(End::Hindered),
        };
        let began = Instant::now();
        let end = self.step(controller, fleet, lease, setbacks).await;
        METRICS.pass_seconds.observe(began.elapsed().as_secs_f64());
        end
    }

    fn ownership(&self, controller: &Controller, fleet: &Fleet) -> Ownership {
        let ownership = |app| self.shards.ownership(app, &controller.labels(fleet), fleet.revision);
        controller.app(fleet).map_or(Ownership::NotOurs, ownership)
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
        let context = Context {
            fleet: &fleet,
            now: self.database.clock().now(),
            farm: &self.settings.name,
            budget,
            node_timeout: self.settings.node_timeout,
        };
        let (Plan { mut txn, wake_at }, has_panicked) = contain(plan::plan, context, controller);
        plan::alerts::add_roll_alerts(&fleet, &mut txn, context.now.at);
        txn.tell(plan::audit::events(&fleet, &txn, context.now.at));
        drop(fleet);

        let until_wake = || wake_at.map(|time| (time - self.database.clock().now().at).duration());
        if !txn.is_empty() {
            let deferred_for = setbacks.deferred_since.map_or(Duration::ZERO, |since| since.elapsed());
            let pause = progress::pause(self.queue.busy()).saturating_sub(deferred_for);
            if !pause.is_zero() && progress::only_reports_progress(&txn) {
                return Ok(End::Deferred(until_wake().map_or(pause, |wait| wait.min(pause))));
            }
            txn.guards.push(Guard::Lease(lease));
            let (writes, _expected) = (txn.writes.len(), self.arrivals.expect(&txn));
            let phase_change = phase_change(&txn);
            match self.committer.commit(txn, Lane::Farms).await? {
                Outcome::Done { revision, .. } => {
                    tracing::debug!(%controller, writes, %revision, "stepped");
                    if let Some((phase, reason)) = phase_change {
                        tracing::info!(%controller, %phase, reason, "a roll changed phase");
                    }
                    self.feed.reach(revision).await?;
                }
                Outcome::Refused | Outcome::Late => return self.feed.sync().await.map(|()| End::Refused),
                Outcome::Fenced => {
                    tracing::warn!(%controller, "a step was fenced: another server has taken its shard");
                    return Ok(End::Hindered);
                }
            }
        }
        if has_panicked {
            return Ok(End::Hindered);
        }
        Ok(End::Settled(until_wake()))
    }
}

fn phase_change(txn: &Txn) -> Option<(Phase, Option<String>)> {
    let status = &txn.writes.last()?.roll_in_new_phase()?.status;
    Some((status.phase, status.reason.as_ref().map(|reason| reason.message.clone())))
}

/// Runs a planner. If it panics, the plan is to say so on the object, and the flag is set.
fn contain(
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
        let (plan, has_panicked) = contain(|_, _| panic!("boom"), bench.context(), &controller);

        assert!(has_panicked);
        let [write] = plan.txn.writes.as_slice() else { panic!("expected one write") };
        let Record::Rc(rc) = &write.after else { panic!("expected the RC") };
        let reason = rc.status.reason.as_ref().unwrap();
        assert!(reason.code == ReasonCode::InternalError && reason.message.contains("boom"));
    }
}
