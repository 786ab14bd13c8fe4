//! The envelopes that objects travel in.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::model::{Revision, Span, TokenSpec};

/// One page of a list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct List<T> {
    pub items: Vec<T>,
    /// Watch from the first page's revision to miss nothing.
    pub revision: Revision,
    /// Pass this as `after` for the next page. `None` on the last one.
    pub next: Option<String>,
}

/// One event of a watch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event<T> {
    /// The object exists and matches the filter.
    Put { revision: Revision, object: T },
    /// The object is gone, or no longer matches.
    Delete { revision: Revision, object: T },
    /// Everything up to this revision has been sent.
    Synced { revision: Revision },
    /// History no longer reaches back to the reader, who must start again from a list.
    Expired,
    /// An event from a later version.
    #[serde(other)]
    Unrecognized,
}

/// Facts about the cluster and the server that answered.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Info {
    /// This server's version of Rollfarm.
    #[schema(example = "0.2.0")]
    pub version: String,
    /// Made with the database, so an agent can tell its own cluster from any other.
    pub cluster_id: Uuid,
    pub revision: Revision,
    /// How long a node may be silent before it is lost. Agents set their pace from it.
    pub node_timeout: Span,
    /// What the token of this request allows.
    pub caller: TokenSpec,
}
