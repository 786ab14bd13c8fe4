//! A pod's output, fetched from an agent that has no port open.
//!
//! The server that is asked stores a request and watches it. The agent sees it on its own watch and
//! posts the answer to whichever server it uses, which deletes the request with the answer on it.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use utoipa::openapi::HttpMethod;
use uuid::Uuid;

use crate::api::Api;
use crate::api::framework::call::Call;
use crate::api::framework::error::{ApiError, Code};
use crate::api::framework::limits::RequestClass;
use crate::api::framework::route::{Param, ParamType, Route};
use crate::api::framework::{reply, resource, verbs};
use crate::feed::{Watch, WatchError, WatchEvent, WatchRequest};
use crate::model::document::Tolerance;
use crate::model::{
    Filter, Kind, LogRequest, LogRequestId, Logs, Meta, Pod, PodKey, Revision, Role, Span, Stored, Txn, Write,
};
use crate::store::{Lane, Outcome};

const DEFAULT_LINES: u64 = 100;
const MAX_LINES: u64 = 10_000;
const MAX_CURSOR_BYTES: usize = 4096;
/// With the time to answer, within [`LogRequest::LIFETIME`] and the idle timeout of common proxies.
const LONGEST_WAIT: Span = Span::from_secs(30);
const TIME_TO_ANSWER: Duration = Duration::from_secs(10);
/// Each is a task and a few open files in the node's agent.
const MAX_WAITING_PER_NODE: usize = 64;
/// An agent sends 256 KiB of output, which JSON's escapes can make six times as long.
const ANSWER_LIMIT: usize = 2 * 1024 * 1024;

const PARAMS: [Param; 3] = [
    Param {
        name: "lines",
        of_type: ParamType::Number,
        about: "How many of each program's last lines: 0 to 10000, and 100 by default.",
    },
    Param {
        name: "after",
        of_type: ParamType::Text,
        about: "The `cursor` of an earlier reply: send what has been written since.",
    },
    Param {
        name: "wait",
        of_type: ParamType::Text,
        about: "With `after`: how long to wait for new output, up to `30s`.",
    },
];

pub(super) fn routes() -> Vec<Route> {
    let mut answer = Route::new(HttpMethod::Post, "/v1/log-requests/{id}/answer", answer)
        .named(Pod::COLLECTION, "answer_log_request", "Answer a request for logs")
        .about("For agents, which see requests with `GET /v1/watch?kinds=pod,log_request&node=NAME`.")
        .open_to(&[Role::Node])
        .body::<Logs>()
        .body_limit(ANSWER_LIMIT)
        .reply_of(204, "It was passed on.", None)
        .errors(&[Code::NotFound]);
    answer.schema::<LogRequest>();
    let ask = Route::new(HttpMethod::Get, verbs::object_path::<Pod>() + "/logs", ask)
        .named(Pod::COLLECTION, "get_pod_logs", "Read a pod's recent output")
        .about("Its agent is asked, through any server. One reply holds at most 256 KiB of output.")
        .open_to(&[Role::Deployer])
        .class(RequestClass::Waiting)
        .params(&PARAMS)
        .reply::<Logs>(200, "The output.")
        .errors(&[Code::NotFound, Code::AgentSilent, Code::TooManyRequests]);
    vec![ask, answer]
}

async fn ask(call: Call) -> Result<Response, ApiError> {
    let api = &call.api;
    let request = read_request(&call)?;
    call.caller.check_owns(&request.app)?;
    call.sync().await?;
    let revision = check_can_ask(api, &request)?;
    let filter =
        Filter { kinds: vec![LogRequest::NAME], node: Some(request.node.clone()), ..Filter::default() };
    let watch = WatchRequest {
        filter,
        since: Some(revision),
        coalesce: false,
        pulse: TIME_TO_ANSWER,
        token: call.caller.id(),
    };
    let watch = api.feed.watch(watch).await?;

    let id = request.id;
    let node = request.node.clone();
    let patience = request.wait.duration() + TIME_TO_ANSWER;
    let mut txn = Txn::default();
    txn.put(None, request);
    api.committer.commit(txn, Lane::Users).await?;
    let answered =
        api.stopping.run_until_cancelled(tokio::time::timeout(patience, answer_to(id, watch))).await;
    match answered.ok_or_else(ApiError::shutting_down)? {
        Ok(Ok(Some(logs))) => api.check_token(&call.caller).and_then(|()| reply::json(&logs)),
        Ok(Err(WatchError::Store(error))) => Err(error.into()),
        Ok(Ok(None) | Err(WatchError::Expired)) | Err(_) => {
            let unanswered = api.feed.view().log_requests.get(&id).map(Txn::deleting);
            if let Some(txn) = unanswered {
                api.committer.commit(txn, Lane::Users).await?;
            }
            Err(ApiError::new(
                Code::AgentSilent,
                format!("The agent of {node} did not answer. Check that it runs."),
            ))
        }
    }
}

fn read_request(call: &Call) -> Result<LogRequest, ApiError> {
    let pod = call.key::<Pod>()?;
    let lines = call.number("lines")?.unwrap_or(DEFAULT_LINES);
    let after = call.text("after");
    let wait = call.param::<Span>("wait")?.unwrap_or_default();
    if lines > MAX_LINES {
        return Err(ApiError::invalid("lines", format!("must be at most {MAX_LINES}")));
    }
    if wait > LONGEST_WAIT {
        return Err(ApiError::invalid("wait", format!("must be at most {LONGEST_WAIT}")));
    }
    if after.is_some_and(|cursor| {
        cursor.len() > MAX_CURSOR_BYTES || !cursor.bytes().all(|byte| byte.is_ascii_graphic())
    }) {
        return Err(ApiError::invalid("after", "expected the cursor of an earlier reply"));
    }
    Ok(LogRequest {
        id: Uuid::new_v4().into(),
        node: pod.node,
        app: pod.app,
        lines: lines as u32,
        after: after.map(str::to_owned),
        wait,
        meta: Meta::new(call.api.database.clock().now().at),
        memo: Default::default(),
    })
}

/// Returns the revision of the view that it checked.
fn check_can_ask(api: &Api, request: &LogRequest) -> Result<Revision, ApiError> {
    let fleet = api.feed.view();
    let node = &request.node;
    resource::find::<Pod>(&fleet, &PodKey { node: node.clone(), app: request.app.clone() })?;
    if !fleet.node(node).is_some_and(|node| node.is_ready()) {
        let detail =
            format!("Node {node} is lost, so its agent cannot be asked. The logs are in its data folder.");
        return Err(ApiError::new(Code::AgentSilent, detail));
    }
    if fleet.log_requests.values().filter(|other| other.node == *node).count() >= MAX_WAITING_PER_NODE {
        let detail =
            format!("{MAX_WAITING_PER_NODE} requests for the logs of {node} are waiting. Try again shortly.");
        return Err(ApiError::new(Code::TooManyRequests, detail));
    }
    Ok(fleet.revision)
}

async fn answer_to(id: LogRequestId, mut watch: Watch) -> Result<Option<Logs>, WatchError> {
    loop {
        for event in watch.next().await? {
            if let WatchEvent::Change(change) = event
                && let Some(request) = LogRequest::from_record(&change.entry.record)
                && request.id == id
                && change.is_delete
            {
                return Ok(request.memo.answer.clone());
            }
        }
    }
}

async fn answer(call: Call) -> Result<Response, ApiError> {
    let id = call.key::<LogRequest>()?;
    let logs = call.document()?.read_tolerating::<Logs>(Tolerance::Fields)?;
    call.sync().await?;
    let before = resource::find::<LogRequest>(&call.api.feed.view(), &id)?.clone();
    call.caller.check_node(Some(&before.node))?;
    let mut answered = LogRequest::clone(&before);
    answered.memo.answer = Some(logs);
    let before = Some(LogRequest::record(before));
    let after = LogRequest::record(Arc::new(answered));
    let txn = Txn { writes: vec![Write { before, after, delete: true }], ..Txn::default() };
    match call.api.committer.commit(txn, Lane::Users).await? {
        Outcome::Done { .. } => Ok(StatusCode::NO_CONTENT.into_response()),
        Outcome::Refused | Outcome::Fenced | Outcome::Late => Err(ApiError::not_found::<LogRequest>(&id)),
    }
}
