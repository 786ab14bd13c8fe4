//! `rollfarm describe`.

use crate::cli::kinds::{CliKind, KindName, OnKind};
use crate::cli::output::terminal::say;
use crate::cli::output::time::time_and_age;
use crate::client::Client;

#[derive(clap::Args)]
pub struct Describe {
    kind: KindName,
    /// Its name, a pod's NODE/APP, or an RC's or a roll's id or app
    name: String,
}

impl Describe {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        self.kind.dispatch(&self, client).await
    }
}

impl OnKind for Describe {
    async fn run_on<K: CliKind>(&self, client: &Client) -> anyhow::Result<()> {
        let object = client.get::<K>(&K::find(client, &self.name).await?).await?;
        let sheet = object.describe(client).await?;
        say(sheet
            .field("Created", time_and_age(object.meta().created_at))
            .field("Version", object.meta().version))
    }
}
