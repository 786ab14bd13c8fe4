//! What applying a wish would do.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::model::{Hold, Hooks, NodeName, Reason};

/// What a `PUT` of the same body would do, if every new pod came up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Preview {
    /// The number of the release that it would start. Null if it would start none.
    pub release: Option<u32>,
    /// Every writable field that would change, the manifest's included. Empty for a new object.
    pub diff: Vec<Difference>,
    /// Present if it starts a release while the present fields are not those of the last good one, as after an automatic rollback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since_last_good: Option<SinceLastGood>,
    /// Those that its release would run.
    #[serde(default, skip_serializing_if = "Hooks::is_empty")]
    pub hooks: Hooks,
    /// The moves, in order. Each wave waits for the pods of the one before.
    pub waves: Vec<Wave>,
    /// True if there are more waves than the 200 shown.
    pub truncated: bool,
    /// Why it would stop short of the wish.
    pub blocked: Option<Reason>,
    /// Why the other nodes would have no pod.
    pub excluded: Vec<Exclusion>,
    pub warnings: Vec<String>,
    /// The `name` in the body, if it is not the path's. A `PUT` would still write the object in the path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other_name: Option<String>,
}

/// How a release would differ from the last one that was seen to work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SinceLastGood {
    /// The number of that release.
    pub release: u32,
    /// The fields of `manifest`, `node_selector` and `requests` that differ.
    pub diff: Vec<Difference>,
}

/// One field that would change. A side is null where the field is absent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Difference {
    #[schema(example = "manifest.launchables.server.env.VERSION")]
    pub path: String,
    pub from: Value,
    pub to: Value,
    /// The field is absent before. This tells that apart from a null of the user's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub added: bool,
    /// The field is absent afterwards.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub removed: bool,
}

/// Moves that happen together.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Wave {
    /// Nodes on which the new version starts beside the old one. A later wave has them in `replace`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub beside: Vec<NodeName>,
    /// Nodes whose pod is replaced where it is.
    pub replace: Vec<NodeName>,
    /// Nodes that get a pod.
    pub add: Vec<NodeName>,
    /// Nodes that lose theirs.
    pub remove: Vec<NodeName>,
    /// The stage's hold that follows this wave.
    pub hold: Option<Hold>,
}

/// Nodes that are left out for one cause.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Exclusion {
    #[schema(example = "40 do not match role=web")]
    pub why: String,
    pub count: u32,
    /// Up to 50 of them.
    pub nodes: Vec<NodeName>,
}
