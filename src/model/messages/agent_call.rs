//! Questions to an agent that are not stored. Agents only dial out, so each arrives on the agent's own watch.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{App, ExecId, ExecRequest, LogRequestId, RunId, Span, Time};

/// A question to a node's agent. It has one of `logs`, `exec` and `usage`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename = "call")]
pub(crate) struct AgentCall {
    /// Left out for `usage`, which is about the whole node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub app: Option<App>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub logs: Option<LogsCall>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exec: Option<ExecCall>,
    /// Asks what the node's pods use, and is the id of the answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<LogRequestId>,
}

/// Asks for the output of the app's pod, or of one run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct LogsCall {
    pub id: LogRequestId,
    pub run: Option<RunId>,
    pub query: LogQuery,
}

/// Which lines to send.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct LogQuery {
    /// How many of each program's last lines, if there is no `after`.
    pub lines: u32,
    /// The `cursor` of an earlier answer: send what has been written since.
    pub after: Option<String>,
    /// How long to wait for output, if there is none after the cursor.
    pub wait: Span,
    /// Only what was written from then on.
    pub since: Option<Time>,
    /// Only this program, or those of this launchable.
    pub program: Option<String>,
    /// Only the output of the last process that has ended.
    pub previous: bool,
    /// The output of the pod's second version, or of the last one that it had.
    #[serde(default)]
    pub beside: bool,
}

/// Asks for a command to be run beside the app's pod.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct ExecCall {
    pub id: ExecId,
    pub request: ExecRequest,
}

impl AgentCall {
    pub const KIND: &str = "call";
}

impl LogQuery {
    /// The cursor before the first line.
    pub const START: &str = "0";

    pub fn takes_program(&self, name: &str) -> bool {
        let is_within = |wanted: &String| {
            name.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        self.program.as_ref().is_none_or(is_within)
    }
}
