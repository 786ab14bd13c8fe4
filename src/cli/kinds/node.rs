//! Nodes.

use super::shared::pods_block;
use super::{CliKind, FileRules, Turn};
use crate::cli::output::table::{Sheet, or_blank};
use crate::cli::output::time::{age, time_and_age};
use crate::cli::output::words::message_and_code;
use crate::client::{Client, Query};
use crate::model::{Node, NodeSpec};

impl CliKind for Node {
    const SPELLINGS: &[&str] = &["node", "nodes"];
    const PLACE_IN_HELP: u8 = 4;
    const TITLE: &str = "node";
    const COLUMNS: &[&str] = &["NAME", "STATE", "SCHEDULING", "ADDRESS", "AGENT", "AGE", "LABELS"];
    /// It goes first, so that releases find it with its new labels.
    const IN_FILES: Option<FileRules> =
        Some(FileRules { turn: Turn::First, ..FileRules::for_spec::<NodeSpec>() });

    fn row(&self) -> Vec<String> {
        vec![
            self.name.to_string(),
            self.status.state.to_string(),
            self.spec.scheduling.to_string(),
            or_blank(self.spec.address.as_ref()),
            or_blank(self.status.agent_version.as_ref()),
            age(self.meta.created_at),
            self.spec.labels.to_string(),
        ]
    }

    async fn describe(&self, client: &Client) -> anyhow::Result<Sheet> {
        Ok(Sheet::default()
            .field("Node", &self.name)
            .field("State", format_args!("{} since {}", self.status.state, time_and_age(self.status.since)))
            .field("Reason", message_and_code(self.status.reason.as_ref()))
            .field("Scheduling", self.spec.scheduling)
            .field("Address", or_blank(self.spec.address.as_ref()))
            .field(
                "Agent",
                self.status.agent_version.as_deref().unwrap_or("not reported, so it counts as 0.1.0"),
            )
            .field("Labels", &self.spec.labels)
            .block("Pods", pods_block(client, Query::default().node(&self.name)).await?))
    }
}
