//! Waiting for a roll, with an answer whose status code alone is a correct gate for CI.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use tokio::time::Instant;
use utoipa::openapi::HttpMethod;

use super::call::Call;
use super::error::{ApiError, Code};
use super::resource::{self, Resource};
use super::route::{Param, Route, Shape};
use super::{reply, verbs};
use crate::model::{FailingPod, Fleet, Phase, ReasonCode, Roll, Span};

/// Under the 60 s after which many proxies give up on a silent reply.
const DEFAULT_TIMEOUT: Span = Span::from_secs(50);
/// How often a wait checks that this server can still see the log.
const CHECK_EVERY: Duration = Duration::from_millis(500);

const TIMEOUT: Param =
    Param { name: "timeout", shape: Shape::Text, about: "How long to wait, such as `5m`; `50s` by default." };

pub(super) fn route() -> Route {
    Route::new(HttpMethod::Get, verbs::object_path::<Roll>() + "/wait", wait)
        .named("rolls", "wait_for_roll", "Wait for a roll to end")
        .about(
            "200 once it has succeeded; 409 once it has ended any other way, or paused on a failure; 408 when the time is \
             up. The errors carry `roll`, `reason` and `failing_pods`. So `curl --fail-with-body --retry 20` is a correct gate.",
        )
        .params(&[TIMEOUT])
        .reply::<Roll>(200, "It has succeeded.")
        .errors(&[Code::NotFound, Code::WaitTimedOut, Code::RollFailed, Code::ShuttingDown])
}

async fn wait(call: Call) -> Result<Response, ApiError> {
    let (api, id) = (&call.api, call.key::<Roll>()?);
    let timeout = call.param(TIMEOUT.name)?.unwrap_or(DEFAULT_TIMEOUT);
    let (deadline, mut revisions) = (Instant::now() + timeout.duration(), api.feed.revisions());
    api.feed.sync().await?;
    let mut roll = resource::find::<Roll>(&api.feed.view(), &id)?.clone();

    while !roll.has_outcome() {
        let is_time_up = Instant::now() >= deadline;
        if is_time_up || api.feed.is_cut_off(api.patience()) {
            api.feed.sync().await?;
        } else {
            let change =
                tokio::time::timeout_at(deadline.min(Instant::now() + CHECK_EVERY), revisions.changed());
            api.stopping.run_until_cancelled(change).await.ok_or_else(ApiError::shutting_down)?.ok();
        }
        let fleet = api.feed.view();
        let Some(latest) = fleet.rolls.get(&id) else {
            return Err(about(
                &roll,
                Code::RollFailed,
                "The roll was deleted before it had succeeded.".to_owned(),
            ));
        };
        roll = latest.clone();
        if is_time_up && !roll.has_outcome() {
            let farms = api.live_farms.selectors(&api.database).await?;
            let roll = roll.without_farm(&fleet, &farms).map_or(roll, Arc::new);
            let mut late = about(
                &roll,
                Code::WaitTimedOut,
                format!("After {timeout} the roll's phase is {}.", roll.status.phase),
            );
            if late.problem.failing_pods.is_empty() {
                late.problem.failing_pods = pods_in_trouble(&fleet, &roll);
            }
            return Err(late);
        }
    }
    let outcome = match roll.status.phase {
        Phase::Succeeded => return Ok(reply::with_etag(reply::json(&roll)?, roll.meta.version)),
        Phase::Paused => "The roll has paused on a failure.".to_owned(),
        Phase::RolledBack => "The roll was rolled back.".to_owned(),
        phase => format!("The roll has ended as {phase}."),
    };
    Err(about(&roll, Code::RollFailed, outcome))
}

fn about(roll: &Roll, code: Code, mut detail: String) -> ApiError {
    roll.status.reason.iter().for_each(|reason| detail += &format!(" {}", reason.message));
    let mut error = ApiError::new(code, detail);
    error.problem.reason.clone_from(&roll.status.reason);
    error.problem.failing_pods.clone_from(&roll.status.failing_pods);
    error.problem.roll = Some(Box::new(roll.clone()));
    error
}

/// The new pods that are failing now, though the roll has not given up on them.
fn pods_in_trouble(fleet: &Fleet, roll: &Roll) -> Vec<FailingPod> {
    let pods = roll.new_rc.into_iter().flat_map(|rc| fleet.pods_of(rc));
    let failing = pods.filter_map(|pod| {
        let (reality, reason) = (pod.answer()?, pod.status.reason.as_ref()?);
        let is_failing = reason.code != ReasonCode::PodStarting || reality.log_tail.is_some();
        is_failing.then(|| FailingPod {
            node: pod.node.clone(),
            message: reason.message.clone(),
            log_tail: reality.log_tail.clone(),
        })
    });
    failing.take(FailingPod::MOST_SHOWN).collect()
}
