//! What the pods of a node really use. Its agent is asked, and the answer is not stored.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{App, Cores, Resources, RunId, Size};

/// What the pods and runs of one node use at this moment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Usage {
    pub pods: Vec<PodUsage>,
}

/// What all the processes of one pod or run use.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct PodUsage {
    pub app: App,
    /// Set if it is a run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunId>,
    /// Over half a second.
    pub cpu: Cores,
    /// Memory that several processes share counts once.
    pub memory: Size,
    /// What it has asked for. The server fills this in.
    #[serde(default)]
    pub requests: Resources,
}
