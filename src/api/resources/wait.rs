//! Waiting for a roll or a release, with an answer whose status code alone is a correct gate for CI.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use tokio::time::Instant;
use utoipa::openapi::HttpMethod;

use super::releases::ReleaseResource;
use crate::api::framework::call::Call;
use crate::api::framework::error::{ApiError, Code};
use crate::api::framework::limits::RequestClass;
use crate::api::framework::resource::{self, Resource};
use crate::api::framework::route::{Param, ParamType, Route};
use crate::api::framework::{reply, rights, verbs};
use crate::model::{FailingPod, Fleet, Phase, Reason, ReasonCode, Roll, Span, Version};

/// Under the 60 s after which many proxies give up on a silent reply.
const DEFAULT_TIMEOUT: Span = Span::from_secs(50);
/// How often a wait checks that this server can still see the log.
const CHECK_EVERY: Duration = Duration::from_millis(500);

const TIMEOUT: Param = Param {
    name: "timeout",
    of_type: ParamType::Text,
    about: "How long to wait, such as `5m`; `50s` by default.",
};
const VERSION: Param = Param {
    name: "version",
    of_type: ParamType::Number,
    about: "Wait for the change that made this version; the newest by default.",
};
const ANSWERS: &str = "409 once it has ended any other way, or paused on a failure; 408 when the time is up. The errors carry `phase`, \
                       `reason`, `failing_pods` and `roll`. So `curl --fail-with-body --retry 20` is a correct gate.";
const ERRORS: [Code; 4] = [Code::NotFound, Code::WaitTimedOut, Code::RollFailed, Code::ShuttingDown];

pub(super) fn roll_route() -> Route {
    Route::new(HttpMethod::Get, verbs::object_path::<Roll>() + "/wait", wait_for_roll)
        .named("rolls", "wait_for_roll", "Wait for a roll to end")
        .about(format!("200 once it has succeeded; {ANSWERS}"))
        .params(&[TIMEOUT])
        .reply::<Roll>(200, "It has succeeded.")
        .open_to(rights::READERS)
        .class(RequestClass::Waiting)
        .errors(&ERRORS)
}

pub(super) fn release_route<M: ReleaseResource>() -> Route {
    Route::new(HttpMethod::Get, verbs::object_path::<M>() + "/wait", wait_for_release::<M>)
        .named(M::COLLECTION, format!("wait_for_{}", M::NAME), format!("Wait for a change to {}", M::NAMES.0))
        .about(format!(
            "200 once the change's release has succeeded, or for a change in place once the wanted pods are healthy, but never \
             while the wished manifest stands rolled back; {ANSWERS}"
        ))
        .params(&[VERSION, TIMEOUT])
        .reply::<M>(200, "It has succeeded.")
        .open_to(rights::READERS)
        .class(RequestClass::Waiting)
        .errors(&ERRORS)
}

/// Where the thing that is waited for stands.
struct Progress {
    /// `None` while there is more to wait for.
    has_succeeded: Option<bool>,
    phase: Phase,
    reason: Option<Reason>,
    roll: Option<Arc<Roll>>,
}

async fn wait_for_roll(call: Call) -> Result<Response, ApiError> {
    wait(&call, |_, roll: &Arc<Roll>| {
        let phase = roll.status.phase;
        let reason = roll.status.reason.clone();
        Ok(Progress {
            has_succeeded: roll.has_outcome().then_some(phase == Phase::Succeeded),
            phase,
            reason,
            roll: Some(roll.clone()),
        })
    })
    .await
}

async fn wait_for_release<M: ReleaseResource>(call: Call) -> Result<Response, ApiError> {
    let mut version = call.number(VERSION.name)?.map(Version);
    wait(&call, |fleet, object: &Arc<M>| {
        let version = *version.get_or_insert(object.meta().version);
        let newest = object.meta().version;
        if version > newest {
            return Err(ApiError::invalid(
                VERSION.name,
                format!("it has had no such version; the newest is {newest}"),
            ));
        }
        Ok(progress(fleet, object.as_ref(), version))
    })
    .await
}

fn progress<M: ReleaseResource>(fleet: &Fleet, object: &M, version: Version) -> Progress {
    let status = object.status();
    let overtaken = || {
        let reason = Reason::new(
            ReasonCode::Superseded,
            format!("Release {} came after this change.", status.release),
        );
        Progress { has_succeeded: Some(false), phase: Phase::Superseded, reason: Some(reason), roll: None }
    };
    let Some(release) = object.history().releases.iter().find(|release| release.version <= version) else {
        return overtaken();
    };
    let phase = release.outcome;
    let roll = fleet.rolls.get(&release.roll).cloned();
    // Otherwise the change applied in place, on top of that release.
    let started_the_release = release.version == version;
    if release.number != status.release {
        let ended = Progress {
            has_succeeded: Some(phase == Phase::Succeeded),
            phase,
            reason: release.reason.clone(),
            roll,
        };
        return if started_the_release { ended } else { overtaken() };
    }
    let counts = status.counts;
    // Lost nodes are not a daemon set's to wait for.
    let is_daemon = fleet.rcs.get(&status.rc).is_some_and(|rc| rc.is_daemon());
    let is_settled =
        status.reason.as_ref().is_none_or(|reason| is_daemon && matches!(reason.code, ReasonCode::NodeLost));
    let is_healthy = status.observed_version >= version.0
        && (counts.healthy > 0 || !is_daemon)
        && (is_settled || (counts.healthy, counts.current) == (counts.desired, counts.desired));
    let has_succeeded = match phase {
        Phase::Succeeded => (started_the_release || is_healthy).then_some(true),
        // The failed release's RC is the only one left, so a healthy pod can only be running the wanted manifest.
        Phase::Failed | Phase::Cancelled if !started_the_release && object.history().rcs == [release.rc] => {
            let is_decided = status.observed_version >= version.0 && (is_healthy || counts.unhealthy > 0);
            is_decided.then_some(is_healthy)
        }
        _ if phase.is_finished() => Some(false),
        _ => roll.as_ref().is_some_and(|roll| roll.has_outcome()).then_some(false),
    };
    Progress { has_succeeded, phase, reason: status.reason.clone(), roll }
}

async fn wait<K: Resource>(
    call: &Call,
    judge: impl FnMut(&Fleet, &Arc<K>) -> Result<Progress, ApiError>,
) -> Result<Response, ApiError> {
    let mut refusal = match outcome(call, judge).await {
        Ok(object) => {
            return Ok(reply::with_etag(
                reply::json(&call.caller.shown(object.clone()))?,
                object.meta().version,
            ));
        }
        Err(refusal) => refusal,
    };
    let problem = &mut refusal.problem;
    if let Some(roll) = problem.roll.as_mut().filter(|roll| !call.caller.spec().owns(&roll.app)) {
        FailingPod::hide_logs(&mut roll.status.failing_pods);
        FailingPod::hide_logs(&mut problem.failing_pods);
    }
    Err(refusal)
}

async fn outcome<K: Resource>(
    call: &Call,
    mut judge: impl FnMut(&Fleet, &Arc<K>) -> Result<Progress, ApiError>,
) -> Result<Arc<K>, ApiError> {
    let api = &call.api;
    let key = call.key::<K>()?;
    let timeout = call.param(TIMEOUT.name)?.unwrap_or(DEFAULT_TIMEOUT);
    let deadline = Instant::now() + timeout.duration();
    let mut revisions = api.feed.revisions();
    call.sync().await?;
    let created_at = resource::find::<K>(&api.feed.view(), &key)?.meta().created_at;
    let mut is_time_up = false;
    loop {
        let fleet = api.feed.view();
        api.check_token(&call.caller)?;
        let Some(object) = fleet.get::<K>(&key).filter(|object| object.meta().created_at == created_at)
        else {
            let deleted =
                Progress { has_succeeded: Some(false), phase: Phase::Cancelled, reason: None, roll: None };
            return Err(
                deleted.into_error(Code::RollFailed, "It was deleted before it had succeeded.".to_owned())
            );
        };
        let progress = judge(&fleet, object)?;
        match progress.has_succeeded {
            Some(true) => return Ok(object.clone()),
            Some(false) => {
                let detail = match progress.phase {
                    Phase::Paused => "The roll has paused on a failure.".to_owned(),
                    Phase::RolledBack => "The roll was rolled back.".to_owned(),
                    phase => format!("The roll has ended as {phase}."),
                };
                return Err(progress.into_error(Code::RollFailed, detail));
            }
            None if is_time_up => {
                let farms = api.farm_selectors().await?;
                let progress = object
                    .without_farm(&fleet, &farms)
                    .map_or(Ok(progress), |shown| judge(&fleet, &Arc::new(shown)))?;
                let troubled =
                    progress.roll.as_ref().map(|roll| pods_in_trouble(&fleet, roll)).unwrap_or_default();
                let mut late =
                    progress.into_error(Code::WaitTimedOut, format!("It has not finished after {timeout}."));
                if late.problem.failing_pods.is_empty() {
                    late.problem.failing_pods = troubled;
                }
                return Err(late);
            }
            None => drop(fleet),
        }
        is_time_up = Instant::now() >= deadline;
        if is_time_up || api.feed.is_cut_off(api.max_time_cut_off()) {
            call.sync().await?;
        } else {
            let change =
                tokio::time::timeout_at(deadline.min(Instant::now() + CHECK_EVERY), revisions.changed());
            api.stopping.run_until_cancelled(change).await.ok_or_else(ApiError::shutting_down)?.ok();
        }
    }
}

impl Progress {
    fn into_error(self, code: Code, mut detail: String) -> ApiError {
        if let Some(reason) = &self.reason {
            detail += &format!(" {}", reason.message);
        }
        let mut error = ApiError::new(code, detail);
        error.problem.phase = Some(self.phase);
        error.problem.reason = self.reason;
        error.problem.failing_pods =
            self.roll.iter().flat_map(|roll| roll.status.failing_pods.clone()).collect();
        error.problem.roll = self.roll.map(|roll| Box::new(Arc::unwrap_or_clone(roll)));
        error
    }
}

/// The new pods that are failing now, though the roll has not given up on them.
fn pods_in_trouble(fleet: &Fleet, roll: &Roll) -> Vec<FailingPod> {
    let pods = roll.new_rc.into_iter().flat_map(|rc| fleet.pods_of(rc));
    let failing = pods.filter_map(|pod| {
        let reality = pod.current_reality()?;
        let reason = pod.status.reason.as_ref()?;
        let is_failing = reason.code != ReasonCode::PodStarting || reality.log_tail.is_some();
        is_failing.then(|| FailingPod {
            node: pod.node.clone(),
            message: reason.message.clone(),
            log_tail: reality.log_tail.clone(),
        })
    });
    failing.take(FailingPod::MOST_SHOWN).collect()
}
