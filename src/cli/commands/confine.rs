//! `rollfarm confine`.

use anyhow::ensure;
use serde_json::json;

use crate::cli::kinds::{CliKind, KindName, OnKind};
use crate::cli::options::Change;
use crate::client::Client;
use crate::model::{DaemonSet, Deployment, Kind, Rc, Selector, Task};

#[derive(clap::Args)]
pub struct Confine {
    /// One of deployment, daemon-set, task and rc
    #[arg(hide_possible_values = true)]
    kind: KindName,
    /// Its name, or an RC's id or app
    name: String,
    /// The nodes, as in team=shop; '*' lifts the confinement. Pods on other nodes move
    selector: Selector,
    #[command(flatten)]
    change: Change,
}

impl Confine {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        self.kind.dispatch(&self, client).await
    }
}

impl OnKind for Confine {
    async fn run_on<K: CliKind>(&self, client: &Client) -> anyhow::Result<()> {
        let is_workload = [Deployment::NAME, DaemonSet::NAME, Task::NAME, Rc::NAME].contains(&K::NAME);
        ensure!(is_workload, "only a deployment, a daemon set, a task or an RC can be confined");
        let confinement = Some(&self.selector).filter(|selector| **selector != Selector::all());
        let done = if confinement.is_some() { "Confined" } else { "Lifted the confinement of" };
        self.change.patch::<K>(client, &self.name, json!({"confinement": confinement}), done).await
    }
}
