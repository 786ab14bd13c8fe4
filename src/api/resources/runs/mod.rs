//! Runs: starting one, waiting for it, and cancelling it.

pub(super) mod for_agents;

use std::sync::Arc;

use axum::response::Response;
use utoipa::openapi::HttpMethod;
use uuid::Uuid;

use super::{logs, wait};
use crate::api::framework::call::Call;
use crate::api::framework::decision::Decision;
use crate::api::framework::error::{ApiError, Code};
use crate::api::framework::idempotency::IDEMPOTENCY_KEY;
use crate::api::framework::resource::{self, Deletable, Resource};
use crate::api::framework::route::{Param, Route};
use crate::api::framework::verbs;
use crate::api::framework::write::{self, DRY_RUN, IF_MATCH};
use crate::model::{Fleet, Kind, Now, Role, Run, RunId, RunRequest, Txn};
use crate::plan::runs;

impl Resource for Run {
    const NOUN: (&str, &str) = ("a run", "runs");
    const ABOUT: &str = "Executions that are meant to end: hooks, the slots of tasks, and one-off commands.";
    const KEY_PATH: &str = "{id}";
    const FILTERS: &[Param] = &[verbs::TASK, verbs::APP, verbs::NODE, verbs::UNFINISHED];
    const WRITERS: &[Role] = &[Role::Deployer];

    fn routes() -> Vec<Route> {
        let create = Route::new(HttpMethod::Post, verbs::collection_path::<Run>(), create)
            .named(Self::COLLECTION, "create_run", "Start a run")
            .about("Of a task, or of a command in a deployment's last good release. It starts at most once, also during a freeze.")
            .open_to(Self::WRITERS)
            .params(&[IDEMPOTENCY_KEY, DRY_RUN])
            .body::<RunRequest>()
            .reply::<Run>(201, "The new run.")
            .errors(&[Code::NoGoodRelease, Code::IdempotencyKeyReused, Code::UpgradePending]);
        let cancel = Route::new(HttpMethod::Post, verbs::object_path::<Run>() + "/cancel", cancel)
            .named(Self::COLLECTION, "cancel_run", "Cancel a run")
            .about("One that has started gets its launchable's stop signal, and is `cancelled` once it has exited. No retry follows.")
            .open_to(Self::WRITERS)
            .params(&[IF_MATCH, IDEMPOTENCY_KEY, DRY_RUN])
            .reply::<Run>(200, "The run as it is now.")
            .errors(&[Code::NotFound, Code::WrongPhase, Code::VersionMismatch, Code::IdempotencyKeyReused]);
        let mut routes = verbs::read_routes::<Run>();
        routes.extend([create, cancel, verbs::delete_route::<Run>(), wait::run::route(), logs::run_route()]);
        routes.extend(for_agents::routes());
        routes
    }
}

impl Deletable for Run {
    const DELETION: &str = "Its output goes with it. Refused until it has finished, and while a release or its retry decides by it.";

    fn deletion(run: &Arc<Self>, fleet: &Fleet, _: bool, _: Now) -> Result<Txn, ApiError> {
        let why = if run.goes_on() {
            "It has not finished. Cancel it first."
        } else if runs::retention::is_needed_by_release(fleet, run) {
            "A retry of its release would run its hook again without it."
        } else {
            return Ok(Txn::deleting(run));
        };
        Err(ApiError::new(Code::InUse, why))
    }
}

async fn create(call: Call) -> Result<Response, ApiError> {
    let request: RunRequest = call.document_to_store()?.read()?;
    let id = RunId::from(Uuid::new_v4());
    write::write(&call, |fleet, now| {
        // So that a caller learns nothing of another's app from a refusal.
        let of_task = request.task.as_ref().and_then(|name| Some(&fleet.tasks.get(name)?.app));
        let of_deployment =
            request.deployment.as_ref().and_then(|name| Some(&fleet.deployments.get(name)?.spec.manifest.id));
        of_task.into_iter().chain(of_deployment).try_for_each(|app| call.caller.check_owns(app))?;
        let txn = runs::requested(fleet, &request, id, &call.caller.spec().name, now.at)?;
        let unplaced = txn.written::<Run>(&id).filter(|(run, _)| run.status.node.is_none());
        let warning = unplaced.and_then(|(run, _)| Some(run.status.reason.as_ref()?.message.clone()));
        Ok(Decision::create::<Run>(&id, txn).warn(warning))
    })
    .await
}

async fn cancel(call: Call) -> Result<Response, ApiError> {
    let id = call.key::<Run>()?;
    call.no_body()?;
    write::write(&call, |fleet, now| {
        let before = resource::find_to_change::<Run>(&call, fleet, &id)?;
        let has_ended =
            || ApiError::new(Code::WrongPhase, format!("It has {} already.", before.status.phase));
        Ok(Decision::replace(before, runs::cancelled(fleet, before, now.at).ok_or_else(has_ended)?, now.at))
    })
    .await
}
