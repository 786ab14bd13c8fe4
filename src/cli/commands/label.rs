//! `rollfarm label`.

use std::collections::BTreeMap;

use anyhow::ensure;
use serde_json::json;

use crate::cli::kinds::{CliKind, KindName, OnKind};
use crate::cli::options::Change;
use crate::client::Client;
use crate::model::{LabelKey, Labels};

#[derive(clap::Args)]
pub struct Label {
    kind: KindName,
    /// Its name, a pod's NODE/APP, or an RC's or a roll's id or app
    name: String,
    /// KEY=VALUE sets a label, and KEY- removes one
    #[arg(required = true, value_name = "CHANGE", value_parser = parse_change)]
    changes: Vec<(String, Option<String>)>,
    #[command(flatten)]
    change: Change,
}

/// A label and its new value. In a merge patch, `None` removes it.
fn parse_change(text: &str) -> anyhow::Result<(String, Option<String>)> {
    match text.strip_suffix('-') {
        Some(key) if !key.contains('=') => Ok((key.parse::<LabelKey>()?.to_string(), None)),
        _ => Ok(Labels::pair(text).map(|(key, value)| (key, Some(value)))?),
    }
}

impl Label {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        self.kind.dispatch(&self, client).await
    }
}

impl OnKind for Label {
    async fn run_on<K: CliKind>(&self, client: &Client) -> anyhow::Result<()> {
        ensure!(K::HAS_LABELS, "{}s cannot be labelled", K::TITLE);
        let labels: BTreeMap<_, _> = self.changes.iter().cloned().collect();
        self.change.patch::<K>(client, &self.name, json!({"labels": labels}), "Labelled").await
    }
}
