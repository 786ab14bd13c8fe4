//! What all commands that write have in common.

use clap::builder::BoolishValueParser;

use super::kinds::Shown;
use super::output::{Output, Verbatim};
use crate::client::Client;
use crate::model::{Kind, Version};

#[derive(clap::Args)]
pub(super) struct Write {
    /// Have the server check it, and change nothing
    #[arg(long, env = "ROLLFARM_DRY_RUN", value_parser = BoolishValueParser::new())]
    pub dry_run: bool,
    #[command(flatten)]
    pub output: Output,
}

// A write to an object that exists.
#[derive(clap::Args)]
pub(super) struct Change {
    /// Refuse unless the object still has this version
    #[arg(long, env = "ROLLFARM_IF_VERSION", value_name = "VERSION")]
    if_version: Option<u64>,
    #[command(flatten)]
    pub write: Write,
}

impl Write {
    pub fn client(&self, client: &Client) -> Client {
        if self.dry_run { client.dry_run() } else { client.clone() }
    }

    /// Prints the object as the write left it, or for people the sentence.
    pub fn confirm<K: Kind>(&self, object: &Verbatim<K>, sentence: String) -> anyhow::Result<()> {
        let caveat = if self.dry_run { " (Dry run: nothing was changed.)" } else { "" };
        self.output.print(object, [object.key()], || Ok(format!("{sentence}{caveat}")))
    }
}

impl Change {
    pub fn client(&self, client: &Client) -> Client {
        let client = self.write.client(client);
        self.if_version.map_or_else(|| client.clone(), |version| client.if_match(Version(version)))
    }

    /// `done` is the verb that tells a person of it.
    pub async fn patch<K: Shown>(
        &self,
        client: &Client,
        name: &str,
        patch: serde_json::Value,
        done: &str,
    ) -> anyhow::Result<()> {
        let object = self.client(client).patch::<Verbatim<K>>(&K::find(client, name).await?, &patch).await?;
        self.write.confirm(&object, format!("{done} {} {}.", K::TITLE, object.short_name()))
    }
}
