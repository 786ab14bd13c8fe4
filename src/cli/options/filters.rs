//! The options that narrow a list or a watch.

use crate::cli::kinds::{CliKind, if_found};
use crate::client::{Client, Query};
use crate::model::{App, DaemonSet, Deployment, Name, NodeName, Rc};

// The variables say `FILTER`, or an agent's `ROLLFARM_NODE` would narrow every list on its host.
#[derive(clap::Args)]
pub struct Filters {
    /// Only those whose labels match, as in 'role=web,zone in (a,b)'
    #[arg(short = 'l', long, env = "ROLLFARM_FILTER_SELECTOR")]
    selector: Option<String>,
    /// Only those of this app
    #[arg(long, env = "ROLLFARM_FILTER_APP")]
    app: Option<App>,
    /// Only this node, or its pods or runs
    #[arg(long, env = "ROLLFARM_FILTER_NODE")]
    node: Option<NodeName>,
    /// Only the pods of this deployment, daemon set or RC
    #[arg(long, env = "ROLLFARM_FILTER_OWNER", value_name = "NAME")]
    owner: Option<String>,
    /// Only the runs of this task
    #[arg(long, env = "ROLLFARM_FILTER_TASK", value_name = "NAME")]
    task: Option<Name>,
}

impl Filters {
    pub async fn query(&self, client: &Client) -> anyhow::Result<Query> {
        let query = Query::default()
            .if_given(self.selector.as_ref(), Query::selector)
            .if_given(self.app.as_ref(), Query::app)
            .if_given(self.node.as_ref(), Query::node)
            .if_given(self.task.as_ref(), Query::task);
        match &self.owner {
            Some(owner) => Ok(query.owner(find_owner(client, owner).await?)),
            None => Ok(query),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.selector.is_none()
            && self.app.is_none()
            && self.node.is_none()
            && self.owner.is_none()
            && self.task.is_none()
    }
}

/// The name of a deployment or a daemon set, or else the id of an RC. A name that could be either is
/// taken as the former, since that covers the pods of every release.
async fn find_owner(client: &Client, owner: &str) -> anyhow::Result<String> {
    if let Ok(name) = owner.parse::<Name>()
        && (if_found(client.get::<Deployment>(&name).await)?.is_some()
            || if_found(client.get::<DaemonSet>(&name).await)?.is_some())
    {
        return Ok(name.to_string());
    }
    Ok(Rc::find(client, owner).await?.to_string())
}
