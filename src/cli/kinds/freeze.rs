//! Freezes.

use super::{CliKind, FileRules, Turn};
use crate::cli::output::table::{Sheet, or_blank};
use crate::cli::output::time::{age, now};
use crate::client::Client;
use crate::model::{Freeze, FreezeSpec, Time};

impl CliKind for Freeze {
    const SPELLINGS: &[&str] = &["freeze", "freezes"];
    const PLACE_IN_HELP: u8 = 3;
    const TITLE: &str = "freeze";
    const COLUMNS: &[&str] = &["NAME", "STATE", "APPS", "UNTIL", "AGE", "MESSAGE"];
    /// It goes last, or it would stop the very releases that came with it.
    const IN_FILES: Option<FileRules> =
        Some(FileRules { turn: Turn::AfterWait, is_pruned: true, ..FileRules::for_spec::<FreezeSpec>() });

    fn row(&self) -> Vec<String> {
        vec![
            self.name.to_string(),
            state(self).to_owned(),
            self.spec.apps.join(","),
            or_blank(self.spec.until.map(Time::brief)),
            age(self.meta.created_at),
            or_blank(self.spec.message.as_ref()),
        ]
    }

    async fn describe(&self, _: &Client) -> anyhow::Result<Sheet> {
        Ok(Sheet::default()
            .field("Freeze", &self.name)
            .field("State", state(self))
            .field("Apps", self.spec.apps.join(", "))
            .field("Until", self.spec.until.map_or("it is deleted".to_owned(), Time::brief))
            .field("Message", or_blank(self.spec.message.as_ref()))
            .field("Labels", &self.spec.labels))
    }
}

/// An expired freeze stays until it is deleted.
pub fn is_active(freeze: &Freeze) -> bool {
    freeze.spec.until.is_none_or(|until| now() < until)
}

fn state(freeze: &Freeze) -> &'static str {
    if is_active(freeze) { "active" } else { "expired" }
}
