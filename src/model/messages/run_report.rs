//! What an agent tells the server about a run.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::model::RunPhase;

/// An agent asks to start a run. Only one ticket is ever allowed to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct RunStart {
    /// Random, and kept in the run's folder.
    pub ticket: Uuid,
}

/// What has become of a run on its node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct RunReport {
    /// The one that it was started with. Null if it has not been.
    #[serde(default)]
    pub ticket: Option<Uuid>,
    /// `pending` says only what its agent is waiting for.
    pub phase: RunPhase,
    #[serde(default)]
    pub exit_code: Option<i32>,
    /// What went wrong, as a clause that follows "It". Cut to 1 KiB.
    #[serde(default)]
    #[schema(example = "exited with code 1")]
    pub message: Option<String>,
    /// Cut to its last 4 KiB.
    #[serde(default)]
    pub log_tail: Option<String>,
}
