//! A live server that runs controllers.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Selector, SoftwareVersion, Time};

/// The workers inside one live server.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename = "farm")]
#[non_exhaustive]
pub struct Farm {
    /// The server's `--name`, which `status.farm` refers to.
    #[schema(example = "control-1:7640")]
    pub name: String,
    /// The server's version of Rollfarm.
    #[serde(default = "first_version")]
    #[schema(required = true, example = "0.2.0")]
    pub version: String,
    /// The controllers that it may run, by their labels.
    pub selector: Selector,
    /// The shards that it holds, out of 64.
    pub shards: Vec<u16>,
    /// Whether it is the one that marks silent nodes as lost.
    pub liveness: bool,
    pub joined_at: Time,
}

/// A 0.1.0 server does not send the field.
fn first_version() -> String {
    SoftwareVersion::FIRST.to_string()
}
