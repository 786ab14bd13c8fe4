//! Waiting for a run to end.

use std::sync::Arc;

use axum::response::Response;
use tokio::time::Instant;
use utoipa::openapi::HttpMethod;

use super::{DEFAULT_TIMEOUT, TIMEOUT, until_change};
use crate::api::framework::call::Call;
use crate::api::framework::error::{ApiError, Code};
use crate::api::framework::limits::RequestClass;
use crate::api::framework::route::Route;
use crate::api::framework::{reply, resource, rights, verbs};
use crate::model::{Kind, Run, RunPhase};

pub(in crate::api::resources) fn route() -> Route {
    Route::new(HttpMethod::Get, verbs::object_path::<Run>() + "/wait", wait)
        .named(Run::COLLECTION, "wait_for_run", "Wait for a run to end")
        .about("200 once it has succeeded; 409 once it has failed, been cancelled or been lost; 408 when the time is up. The errors carry `reason` and `run`. A retry is another run.")
        .params(&[TIMEOUT])
        .reply::<Run>(200, "It has succeeded.")
        .open_to(rights::READERS)
        .class(RequestClass::Waiting)
        .errors(&[Code::NotFound, Code::WaitTimedOut, Code::RunFailed, Code::ShuttingDown])
}

async fn wait(call: Call) -> Result<Response, ApiError> {
    let id = call.key::<Run>()?;
    let timeout = call.param(TIMEOUT.name)?.unwrap_or(DEFAULT_TIMEOUT);
    let deadline = Instant::now() + timeout.duration();
    let mut revisions = call.api.feed.revisions();
    call.sync().await?;
    let mut is_time_up = false;
    loop {
        call.api.check_token(&call.caller)?;
        let run = call.caller.shown(resource::find::<Run>(&call.api.feed.view(), &id)?.clone());
        match run.status.phase {
            RunPhase::Succeeded => return Ok(reply::with_etag(reply::json(&run)?, run.meta.version)),
            phase if phase.is_finished() => {
                return Err(error(Code::RunFailed, format!("The run has ended as {phase}."), run));
            }
            _ if is_time_up => {
                return Err(error(Code::WaitTimedOut, format!("It has not finished after {timeout}."), run));
            }
            _ => is_time_up = until_change(&call, &mut revisions, deadline).await?,
        }
    }
}

fn error(code: Code, mut detail: String, run: Arc<Run>) -> ApiError {
    if let Some(reason) = &run.status.reason {
        detail += &format!(" {}", reason.message);
    }
    let mut error = ApiError::new(code, detail);
    error.problem.reason.clone_from(&run.status.reason);
    error.problem.run = Some(Box::new(Arc::unwrap_or_clone(run)));
    error
}
