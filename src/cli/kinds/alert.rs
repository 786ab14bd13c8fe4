//! Alerts.

use super::{CliKind, FileRules};
use crate::cli::output::table::{Sheet, or_blank};
use crate::cli::output::time::{age, time_and_age};
use crate::client::Client;
use crate::model::Alert;

impl CliKind for Alert {
    const SPELLINGS: &[&str] = &["alert", "alerts"];
    const PLACE_IN_HELP: u8 = 9;
    const TITLE: &str = "alert";
    const COLUMNS: &[&str] = &["NAME", "APP", "AGE", "MESSAGE"];
    const IN_FILES: Option<FileRules> = None;
    const HAS_LABELS: bool = false;
    const WHY_NOT_DELETED: Option<&str> =
        Some("an alert clears with its cause; to dismiss a roll's, delete the roll");

    fn row(&self) -> Vec<String> {
        vec![
            self.name.to_string(),
            or_blank(self.app.as_ref()),
            age(self.meta.created_at),
            self.message.clone(),
        ]
    }

    async fn describe(&self, _: &Client) -> anyhow::Result<Sheet> {
        Ok(Sheet::default()
            .field("Alert", self.code)
            .field("App", or_blank(self.app.as_ref()))
            .field("Node", or_blank(self.node.as_ref()))
            .field("Roll", or_blank(self.roll))
            .field("Task", or_blank(self.task.as_ref()))
            .field("Since", time_and_age(self.meta.created_at))
            .field("Message", &self.message))
    }
}
