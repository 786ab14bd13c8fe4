//! What a node's pods really use. As with logs, its agent is asked, and nothing is stored.

use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use utoipa::openapi::HttpMethod;
use uuid::Uuid;

use super::agent_calls::{self, key_and_id, silent};
use crate::api::framework::call::Call;
use crate::api::framework::error::{ApiError, Code};
use crate::api::framework::limits::RequestClass;
use crate::api::framework::route::Route;
use crate::api::framework::{reply, resource, rights, verbs};
use crate::model::document::Tolerance;
use crate::model::{AgentCall, Kind, Node, Role, Usage};
use crate::relay::{Address, Message};

const TIME_TO_ANSWER: Duration = Duration::from_secs(10);

pub(super) fn routes() -> Vec<Route> {
    let path = verbs::object_path::<Node>() + "/usage";
    vec![
        Route::new(HttpMethod::Get, &path, ask)
            .named(Node::COLLECTION, "get_node_usage", "See what a node's pods really use")
            .about("Its agent is asked, through any server, and measures for half a second.")
            .open_to(rights::READERS)
            .class(RequestClass::Waiting)
            .reply::<Usage>(200, "Each pod and run that has a process.")
            .errors(&[Code::NotFound, Code::AgentSilent, Code::AgentTooOld]),
        Route::new(HttpMethod::Post, path + "/{id}", answer)
            .named(Node::COLLECTION, "answer_usage_call", "Answer a call for usage")
            .about("For agents, which get each `AgentCall` on their watch.")
            .open_to(&[Role::Node])
            .body::<Usage>()
            .reply_of(204, "It was passed on, if anyone still waits for it.", None)
            .errors(&[Code::NotFound]),
    ]
}

async fn ask(call: Call) -> Result<Response, ApiError> {
    let node = call.key::<Node>()?;
    call.sync().await?;
    resource::find::<Node>(&call.api.feed.view(), &node)?;
    agent_calls::check_can_call(&call, &node, "usage")?;
    let id = Uuid::new_v4().into();
    let mut mailbox = call.api.relay.open(Address::Answer(node.clone(), id));
    let question = AgentCall { usage: Some(id), ..AgentCall::default() };
    let Message::Usage(mut usage) =
        agent_calls::call(&call, &node, question, &mut mailbox, TIME_TO_ANSWER).await?
    else {
        return Err(silent(&node));
    };
    let fleet = call.api.feed.view();
    for one in &mut usage.pods {
        let requests = match one.run {
            Some(run) => fleet.runs.get(&run).map(|run| run.requests),
            None => fleet.pod(&node, &one.app).map(|pod| pod.requests),
        };
        one.requests = requests.unwrap_or_default();
    }
    reply::json(&usage)
}

async fn answer(call: Call) -> Result<Response, ApiError> {
    let (node, id) = key_and_id(&call)?;
    let usage = call.document()?.read_tolerating(Tolerance::Fields)?;
    call.api.relay.send(Address::Answer(node, id), Message::Usage(usage)).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}
