//! The deployment or daemon set that a command names.

use std::str::FromStr;

use anyhow::bail;
use clap::ValueEnum;

use crate::cli::kinds::{KindName, Workload, if_found};
use crate::cli::output::Verbatim;
use crate::client::Client;
use crate::model::{DaemonSet, Deployment, Name};

/// `NAME`, `deployment/NAME` or `daemon-set/NAME`.
#[derive(Clone)]
pub struct Target {
    kind: Option<KindName>,
    name: Name,
}

/// A command that works on either kind.
pub trait OnTarget {
    type Output;

    async fn run_on<K: Workload>(
        &self,
        client: &Client,
        object: &Verbatim<K>,
    ) -> anyhow::Result<Self::Output>;
}

impl FromStr for Target {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let Some((kind, name)) = text.split_once('/') else {
            return Ok(Self { kind: None, name: text.parse()? });
        };
        match KindName::from_str(kind, false) {
            Ok(kind @ (KindName::Deployment | KindName::DaemonSet)) => {
                Ok(Self { kind: Some(kind), name: name.parse()? })
            }
            _ => bail!("write NAME, deployment/NAME or daemon-set/NAME"),
        }
    }
}

impl Target {
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// Reads the object, and runs the command with its type.
    pub async fn dispatch<C: OnTarget>(&self, command: &C, client: &Client) -> anyhow::Result<C::Output> {
        let name = &self.name;
        let (deployment, daemon_set): (Option<Verbatim<Deployment>>, Option<Verbatim<DaemonSet>>) =
            match self.kind {
                Some(KindName::DaemonSet) => (None, Some(client.get(name).await?)),
                Some(_) => (Some(client.get(name).await?), None),
                None => (if_found(client.get(name).await)?, if_found(client.get(name).await)?),
            };
        match (deployment, daemon_set) {
            (Some(deployment), None) => command.run_on::<Deployment>(client, &deployment).await,
            (None, Some(daemon_set)) => command.run_on::<DaemonSet>(client, &daemon_set).await,
            (Some(_), Some(_)) => {
                bail!("{name} is a deployment and a daemon set: write deployment/{name} or daemon-set/{name}")
            }
            (None, None) => {
                bail!("no deployment or daemon set is named {name}: `rollfarm status` lists them")
            }
        }
    }
}
