//! A pod's output, and how an agent of 0.1.0 is asked for it: by an object that it watches. Later ones get a call.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{App, Declared, Facets, Kind, Labels, LogRequestId, Meta, NodeName, Span, Time};

/// A question to a node's agent. It lasts until the agent answers, or for a few seconds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename = "log_request")]
pub(crate) struct LogRequest {
    pub id: LogRequestId,
    pub node: NodeName,
    pub app: App,
    /// How many of each program's last lines to send, if there is no `after`.
    pub lines: u32,
    /// The `cursor` of an earlier answer: send what has been written since.
    pub after: Option<String>,
    /// How long to wait for output, if there is none after the cursor.
    pub wait: Span,
    #[serde(flatten)]
    pub meta: Meta,
    #[serde(skip)]
    pub memo: LogRequestMemo,
}

/// The answer rides on the request's deletion, so it reaches the asking server and stays in no table of objects.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub(crate) struct LogRequestMemo {
    pub answer: Option<Logs>,
}

/// Some of a pod's output.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Logs {
    pub programs: Vec<ProgramLog>,
    /// Pass this as `after` for what comes next.
    pub cursor: String,
    /// Of a run: it has ended, and no line follows these.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub complete: bool,
    /// Of a pod: when each of its last few versions began, oldest first. Left out if the agent is too old to know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) versions: Vec<VersionStart>,
}

/// The moment, on its host's clock, at which a pod began to run a manifest or was restarted with it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct VersionStart {
    pub at: Time,
    pub sha: crate::model::Sha,
}

/// The standard output and error of one program.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ProgramLog {
    /// Its launchable's name, with the entry point if there are several. `_scripts` for the lifecycle scripts.
    pub name: String,
    /// Oldest first, without their line ends.
    pub lines: Vec<String>,
    /// When each line was written, on its host's clock. Left out if the agent is too old to know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub times: Vec<Time>,
}

impl LogRequest {
    /// No request is waited for this long, so an older one was left by a server that died.
    pub const LIFETIME: Span = Span::from_secs(60);
}

impl Kind for LogRequest {
    type Key = LogRequestId;
    const NAME: &'static str = "log_request";
    const COLLECTION: &'static str = "log-requests";

    fn key(&self) -> LogRequestId {
        self.id
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Declared for LogRequest {
    type Memo = LogRequestMemo;
    const AGENTS_SEE_THEIR_OWN: bool = true;

    fn facets(&self) -> Facets {
        Facets { node: Some(self.node.clone()), ..Facets::of_app(&self.app, &Labels::default()) }
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }

    fn memo(&self) -> Option<&LogRequestMemo> {
        Some(&self.memo)
    }

    fn memo_mut(&mut self) -> Option<&mut LogRequestMemo> {
        Some(&mut self.memo)
    }
}
