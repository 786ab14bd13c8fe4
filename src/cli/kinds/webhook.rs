//! Webhooks. Only a URL's origin is shown, since the rest is often a credential. `-o yaml` has it all.

use super::{CliKind, FileRules, Turn};
use crate::cli::output::table::Sheet;
use crate::cli::output::time::age;
use crate::cli::output::words::{message_and_code, message_of};
use crate::client::Client;
use crate::model::{Webhook, WebhookSpec};

impl CliKind for Webhook {
    const SPELLINGS: &[&str] = &["webhook", "webhooks"];
    const PLACE_IN_HELP: u8 = 11;
    const TITLE: &str = "webhook";
    const COLUMNS: &[&str] = &["NAME", "TO", "AGE", "REASON"];
    /// It goes first, so that it hears of a release that fails.
    const IN_FILES: Option<FileRules> = Some(FileRules {
        turn: Turn::First,
        is_secret: true,
        is_pruned: true,
        ..FileRules::for_spec::<WebhookSpec>()
    });

    fn row(&self) -> Vec<String> {
        vec![
            self.name.to_string(),
            self.spec.origin(),
            age(self.meta.created_at),
            message_of(self.status.reason.as_ref()),
        ]
    }

    async fn describe(&self, _: &Client) -> anyhow::Result<Sheet> {
        Ok(Sheet::default()
            .field("Webhook", &self.name)
            .field("To", self.spec.origin())
            .field("Delivered", format!("through event {}", self.status.delivered_through))
            .field("Reason", message_and_code(self.status.reason.as_ref()))
            .field("Labels", &self.spec.labels))
    }
}
