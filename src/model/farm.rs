//! A live server that runs controllers.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Selector, Time};

/// The workers inside one live server.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename = "farm")]
#[non_exhaustive]
pub struct Farm {
    /// The server's `--name`, which `status.farm` refers to.
    #[schema(example = "control-1:7640")]
    pub name: String,
    /// The controllers that it may run, by their labels.
    pub selector: Selector,
    /// The shards that it holds, out of 64.
    pub shards: Vec<u16>,
    /// Whether it is the one that marks silent nodes as lost.
    pub liveness: bool,
    pub joined_at: Time,
}
