//! `rollfarm describe`.

use super::kinds::{KindName, Shown, Verb};
use super::table::moment;
use super::terminal::say;
use crate::client::Client;

#[derive(clap::Args)]
pub(crate) struct Describe {
    kind: KindName,
    /// Its name, a pod's NODE/APP, or an RC's or a roll's id or app
    name: String,
}

impl Describe {
    pub(super) async fn run(self, client: &Client) -> anyhow::Result<()> {
        self.kind.dispatch(&self, client).await
    }
}

impl Verb for Describe {
    async fn run_on<K: Shown>(&self, client: &Client) -> anyhow::Result<()> {
        let object = client.get::<K>(&K::find(client, &self.name).await?).await?;
        let sheet = object.describe(client).await?;
        say(sheet.field("Created", moment(object.meta().created_at)).field("Version", object.meta().version))
    }
}
