//! An agent's request to act as a node.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{AgentId, Span};

/// An agent's request to act as a node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Claim {
    pub agent_id: AgentId,
    /// The agent's IP address, by which an alert tells a person which host was refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = "192.0.2.10")]
    pub address: Option<IpAddr>,
    /// How long it has been asking. If the node has reported meanwhile, two agents are alive.
    #[serde(default)]
    pub waited: Span,
    /// Whether a server has accepted this id before. Only such an agent takes over a node while its alert fires.
    #[serde(default)]
    pub was_accepted: bool,
}
