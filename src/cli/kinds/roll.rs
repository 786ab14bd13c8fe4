//! Rolls.

use super::shared::rollout::{stage_in_words, verdicts, with_rollout};
use super::shared::{find, pods_block};
use super::{CliKind, FileRules};
use crate::cli::output::table::{Sheet, or_blank};
use crate::cli::output::time::{age, time_and_age};
use crate::cli::output::words::{
    counts_in_words, failing_pods, message_and_code, message_of, release_or_blank, yes_or_blank,
};
use crate::client::{Client, Query};
use crate::model::{Roll, RollId, Time};

impl CliKind for Roll {
    const SPELLINGS: &[&str] = &["roll", "rolls"];
    const PLACE_IN_HELP: u8 = 8;
    const TITLE: &str = "roll";
    const COLUMNS: &[&str] =
        &["ID", "APP", "OWNER", "PHASE", "NEW", "OLD", "FLOOR", "AGE", "RELEASE", "REASON"];
    const IN_FILES: Option<FileRules> = None;

    fn row(&self) -> Vec<String> {
        let status = &self.status;
        vec![
            self.id.short(),
            self.app.to_string(),
            or_blank(self.owner.as_ref().map(|owner| &owner.name)),
            status.phase.to_string(),
            format!("{}/{}", status.new.healthy, self.replicas),
            status.old.healthy.to_string(),
            status.floor.to_string(),
            age(self.meta.created_at),
            release_or_blank(self.release.as_ref()),
            message_of(status.reason.as_ref().or(status.failure.as_ref())),
        ]
    }

    async fn describe(&self, client: &Client) -> anyhow::Result<Sheet> {
        let status = &self.status;
        let pods = if status.phase.is_finished() {
            String::new()
        } else {
            pods_block(client, Query::default().app(&self.app)).await?
        };
        let sheet = Sheet::default()
            .field("Roll", self.id)
            .field("App", &self.app)
            .field("Owner", or_blank(self.owner.as_ref()))
            .field("Release", release_or_blank(self.release.as_ref()))
            .field("Phase", status.phase)
            .field("Stage", or_blank(stage_in_words(self)))
            .field("Traffic", or_blank(status.traffic.map(|share| format!("{share} to the new version"))))
            .field("Working on", or_blank(status.domain.as_ref()))
            .field("Reason", message_and_code(status.reason.as_ref()))
            .field(
                "Failure",
                message_and_code(status.failure.as_ref().filter(|_| status.failure != status.reason)),
            )
            .field("Old RC", or_blank(self.old_rc))
            .field("Old pods", counts_in_words(&status.old))
            .field("New RC", or_blank(self.new_rc))
            .field("New pods", counts_in_words(&status.new))
            .field("Available", format_args!("{}, over a floor of {}", status.available, status.floor))
            .field("Deadline", or_blank(status.deadline.map(Time::brief)))
            .field("Finished", or_blank(status.finished_at.map(time_and_age)))
            .field("Replicas", self.replicas)
            .field("Leave old", yes_or_blank(self.leave_old));
        Ok(with_rollout(sheet, &self.rollout)
            .field("Labels", &self.labels)
            .field("Farm", or_blank(status.farm.as_ref()))
            .block("Verdicts", verdicts(self))
            .block("Failing pods", failing_pods(&status.failing_pods))
            .block("Pods", pods))
    }

    /// An app stands for its unfinished roll, or else for its newest.
    async fn find(client: &Client, name: &str) -> anyhow::Result<RollId> {
        let of_app = |all: &[Roll]| {
            let rolls = || all.iter().filter(|roll| roll.app.as_str() == name);
            let unfinished: Vec<RollId> =
                rolls().filter(|roll| !roll.status.phase.is_finished()).map(|roll| roll.id).collect();
            match rolls().max_by_key(|roll| roll.meta.created_at) {
                Some(newest) if unfinished.is_empty() => vec![newest.id],
                _ => unfinished,
            }
        };
        find::by_id_or_app(client, name, of_app).await
    }

    fn short_name(&self) -> String {
        self.id.short()
    }

    fn sort(rolls: &mut [&Self]) {
        rolls.sort_by_key(|roll| roll.meta.created_at);
    }
}
