//! Moving pods between nodes on an operator's word: what a rebalance or a drain does, or would do.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{App, DrainOptions, NodeName};

/// One pod's way to another node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Move {
    pub app: App,
    pub from: NodeName,
    pub to: NodeName,
}

/// What a rebalance may take for granted.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub(crate) struct RebalanceRequest {
    /// Only for a dry run that follows others: their moves, which it takes as made.
    pub assume: Vec<Move>,
}

/// The moves that even out one deployment.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Rebalance {
    pub moves: Vec<Move>,
    /// True if more pods should move than one request does. Ask again once these have.
    pub truncated: bool,
}

/// A drain to look ahead at.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct DrainRequest {
    #[schema(max_items = 1000)]
    pub nodes: Vec<NodeName>,
    /// They are added to those that a node has already.
    #[serde(default)]
    pub drain: DrainOptions,
}

/// What a drain would do, if every new pod came up.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct DrainPlan {
    pub moves: Vec<Move>,
    pub stops: Vec<StoppedPod>,
    pub blocked: Vec<BlockedPod>,
    pub warnings: Vec<String>,
}

/// A pod that a drain would stop without waiting for a replacement.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct StoppedPod {
    pub node: NodeName,
    pub app: App,
    /// Where it would start afterwards. Absent if it would stay down until the drain ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restarts_on: Option<NodeName>,
}

/// A pod that would keep a drain from ending.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct BlockedPod {
    pub node: NodeName,
    pub app: App,
    /// No node that joins or is freed would help it.
    pub stateful: bool,
    /// Why, and the ways out.
    pub message: String,
}
