//! Which versions of Rollfarm make up a cluster.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::SoftwareVersion;

/// The versions of Rollfarm in a cluster, and so how far an upgrade has come.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Versions {
    /// The version whose features the cluster may use. It rises by itself once no older server is live, and older
    /// servers are shut out from then on. Until it reaches 0.2.0, agents' versions are not recorded.
    #[schema(example = "0.2.0")]
    pub cluster_version: String,
    /// Every live server, also those on `--no-farms`.
    pub servers: Vec<ServerVersion>,
    /// Oldest first.
    pub agents: Vec<AgentCount>,
}

/// One live server.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ServerVersion {
    /// Its `--name`. A 0.1.0 server on `--no-farms` has none, and is described by its database connection.
    #[schema(example = "control-1:7640")]
    pub name: String,
    #[schema(example = "0.2.0")]
    pub version: String,
}

/// How many nodes have one version of the agent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct AgentCount {
    /// Null for those that have reported none, which count as 0.1.0.
    #[schema(example = "0.2.0")]
    pub version: Option<String>,
    pub nodes: u32,
}

impl ServerVersion {
    pub(crate) fn is_older_than(&self, version: SoftwareVersion) -> bool {
        self.version.parse::<SoftwareVersion>().unwrap_or_default() < version
    }
}
