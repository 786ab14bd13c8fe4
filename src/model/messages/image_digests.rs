//! How the nodes of a release agree on what its tags stand for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::Serial;

/// Digests of images, by their references. An agent sends those that it has found, and gets those that count.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub(crate) struct ImageDigests {
    /// For a pod: that of the intent which the agent is preparing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial: Option<Serial>,
    pub digests: BTreeMap<String, String>,
}
