//! What an agent of 0.2 or later gets on its watch besides the kinds that it names: its runs, and calls.
//!
//! It asks with a header, since a 0.1.0 server would refuse a kind that it does not know.

use futures_util::{Stream, StreamExt};

use super::call::Call;
use super::error::ApiError;
use super::route::{Param, ParamType};
use super::watch::Frame;
use crate::model::{AgentCall, Filter, Kind, LogRequest, Report, Revision, Run};
use crate::relay::{Address, Mailbox, Message};

pub(super) const AGENT_VERSION: Param = Param {
    name: Report::AGENT_VERSION_HEADER,
    of_type: ParamType::Header,
    about: "For an agent, with `node` and the kind `log_request`: also send the node's runs, and each `AgentCall`.",
};

/// Returns the mailbox for the agent's calls, if this is such a watch.
pub(super) fn extend(call: &Call, filter: &mut Filter) -> Result<Option<Mailbox>, ApiError> {
    // Only an admin and the node itself may watch that kind.
    let is_of_agent = filter.kinds.contains(&LogRequest::NAME) && call.header(AGENT_VERSION.name)?.is_some();
    let Some(node) = filter.node.clone().filter(|_| is_of_agent) else { return Ok(None) };
    filter.kinds.push(Run::NAME);
    Ok(Some(call.api.relay.open(Address::Agent(node))))
}

/// It ends when `events` does.
pub(super) fn with_calls(
    events: impl Stream<Item = String>,
    mut calls: Mailbox,
) -> impl Stream<Item = String> {
    async_stream::stream! {
        let mut events = std::pin::pin!(events);
        loop {
            let chunk = tokio::select! {
                chunk = events.next() => chunk,
                Some(Message::Call(call)) = calls.next() => Some(event_of(&call)),
            };
            let Some(chunk) = chunk else { break };
            yield chunk;
        }
    }
}

fn event_of(call: &AgentCall) -> String {
    let (mut event, json) = (String::new(), serde_json::json!(call).to_string());
    Frame { is_delete: false, kind: AgentCall::KIND, revision: Revision(0), has_id: false, json: &json }
        .write(&mut event);
    event
}
