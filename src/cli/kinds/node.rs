//! Nodes.

use super::{Shown, coded, pods_block};
use crate::cli::table::{Sheet, age, moment, or_blank};
use crate::client::{Client, Query};
use crate::model::Node;

impl Shown for Node {
    const TITLE: &str = "node";
    const COLUMNS: &[&str] = &["NAME", "STATE", "SCHEDULING", "ADDRESS", "AGE", "LABELS"];

    fn row(&self) -> Vec<String> {
        vec![
            self.name.to_string(),
            self.status.state.to_string(),
            self.spec.scheduling.to_string(),
            or_blank(self.spec.address.as_ref()),
            age(self.meta.created_at),
            self.spec.labels.to_string(),
        ]
    }

    async fn describe(&self, client: &Client) -> anyhow::Result<Sheet> {
        Ok(Sheet::default()
            .field("Node", &self.name)
            .field("State", format_args!("{} since {}", self.status.state, moment(self.status.since)))
            .field("Reason", coded(self.status.reason.as_ref()))
            .field("Scheduling", self.spec.scheduling)
            .field("Address", or_blank(self.spec.address.as_ref()))
            .field("Labels", &self.spec.labels)
            .block("Pods", pods_block(client, Query::default().node(&self.name)).await?))
    }
}
