//! `rollfarm export`: the cluster's settings, as a file that `apply` takes back with no change.
//!
//! The objects are never read into the model's types, which would drop what a later server added.

use serde::Serialize;
use serde_json::Value;

use crate::cli::kinds::{FileKind, if_found};
use crate::cli::output::terminal::{printable, say};
use crate::cli::output::{WithoutServerFields, pretty_json, yaml};
use crate::client::{Client, Query};
use crate::model::document::Document;
use crate::model::upgrade::is_added_kind;
use crate::model::{Kind, Secret};

#[derive(clap::Args)]
pub struct Export {
    /// [default: all but webhooks, metric sources and identity providers]
    #[arg(value_enum)]
    kind: Option<FileKind>,
    /// [default: all of that kind]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
}

impl Export {
    /// Prints nothing until it has everything, so that a failure leaves no file that looks whole.
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let kinds = match self.kind {
            Some(kind) => vec![kind],
            None => FileKind::all().iter().copied().filter(|kind| !kind.rules.is_secret).collect(),
        };
        let mut documents = Vec::new();
        for kind in kinds {
            for object in self.objects(client, kind).await? {
                documents.push(faithful_yaml(&object)?);
            }
        }
        if documents.is_empty() { Ok(()) } else { say(documents.join("\n---\n")) }
    }

    async fn objects(&self, client: &Client, kind: FileKind) -> anyhow::Result<Vec<WithoutServerFields>> {
        if self.names.is_empty() {
            // The servers keep up their own secrets, such as the certificates of `tls: auto`.
            let (label, value) = Secret::MANAGED;
            let users_own = (kind.wire_name() == Secret::NAME).then(|| format!("{label}!={value}"));
            let query =
                Query::default().if_given(users_own, |query, selector| query.with("selector", selector));
            let all = client.pages(kind.collection(), &query).await;
            // An older server has no route for a newer kind, and so no such objects.
            let all = if is_added_kind(kind.wire_name()) { if_found(all)? } else { Some(all?) };
            return Ok(all.map(|list| list.items).unwrap_or_default());
        }
        let mut objects = Vec::new();
        for name in &self.names {
            objects.push(client.read(&format!("{}/{}", kind.collection(), kind.parse_name(name)?)).await?);
        }
        Ok(objects)
    }
}

/// Characters that could disturb a terminal are printed as escapes, which mean the same only inside
/// double quotes. So a document that would not read back is written as JSON, which is YAML too.
fn faithful_yaml(object: &impl Serialize) -> anyhow::Result<String> {
    let text = yaml(object)?;
    let printed = format!("{}\n", printable(&text));
    let read_back = Document::from_yaml(printed.as_bytes()).ok().and_then(|document| document.read().ok());
    let original: Value = serde_json::to_value(object)?;
    if read_back == Some(original) { Ok(text) } else { pretty_json(object) }
}
