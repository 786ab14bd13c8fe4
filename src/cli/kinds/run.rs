//! Runs.

use super::shared::find;
use super::{CliKind, FileRules};
use crate::cli::output::table::{Sheet, or_blank};
use crate::cli::output::time::{age, time_and_age};
use crate::cli::output::words::{command_line, message_and_code, message_of};
use crate::client::Client;
use crate::model::{Run, RunId, Time};

impl CliKind for Run {
    const SPELLINGS: &[&str] = &["run", "runs"];
    const PLACE_IN_HELP: u8 = 2;
    const TITLE: &str = "run";
    const COLUMNS: &[&str] = &["ID", "OF", "PHASE", "EXIT", "NODE", "AGE", "RELEASE", "REASON"];
    const IN_FILES: Option<FileRules> = None;
    const HAS_LABELS: bool = false;

    fn row(&self) -> Vec<String> {
        let status = &self.status;
        vec![
            self.id.short(),
            self.origin(),
            status.phase.to_string(),
            or_blank(status.exit_code),
            or_blank(status.node.as_ref()),
            age(self.meta.created_at),
            or_blank(self.release),
            message_of(status.reason.as_ref()),
        ]
    }

    async fn describe(&self, _: &Client) -> anyhow::Result<Sheet> {
        let status = &self.status;
        Ok(Sheet::default()
            .field("Run", self.id)
            .field("Of", self.origin())
            .field("Release", or_blank(self.release))
            .field("Command", command_line(&self.command))
            .field("Phase", status.phase)
            .field("Exit code", or_blank(status.exit_code))
            .field("Reason", message_and_code(status.reason.as_ref()))
            .field("Node", or_blank(status.node.as_ref()))
            .field("Asked for by", &self.actor)
            .field("Slot", or_blank(self.scheduled_for.map(Time::brief)))
            .field("Started", or_blank(status.started_at.map(time_and_age)))
            .field("Finished", or_blank(status.finished_at.map(time_and_age)))
            .field("Timeout", or_blank(self.timeout))
            .field("Attempt", or_blank(Some(self.attempt).filter(|attempt| *attempt > 1)))
            .field("Retry at", or_blank(status.retry_at.map(Time::brief)))
            .field("Retried as", or_blank(status.retried_as))
            .block("Last lines", or_blank(status.log_tail.as_ref())))
    }

    /// A task or an app stands for its newest run.
    async fn find(client: &Client, name: &str) -> anyhow::Result<RunId> {
        let newest = |all: &[Run]| {
            let newest_of = |is_meant: &dyn Fn(&Run) -> bool| {
                all.iter().filter(|run| is_meant(run)).max_by_key(|run| run.meta.created_at).map(|run| run.id)
            };
            let of_task = newest_of(&|run| run.task.as_ref().is_some_and(|task| task.as_str() == name));
            Vec::from_iter(of_task.or_else(|| newest_of(&|run| run.app.as_str() == name)))
        };
        find::by_id_or_app(client, name, newest).await
    }

    /// A task or an app stands for its one run that is going on.
    async fn find_to_delete(client: &Client, name: &str) -> anyhow::Result<RunId> {
        let is_meant = |run: &&Run| {
            run.goes_on()
                && (run.app.as_str() == name || run.task.as_ref().is_some_and(|task| task.as_str() == name))
        };
        find::by_id_or_app(client, name, |all: &[Run]| {
            all.iter().filter(is_meant).map(|run| run.id).collect()
        })
        .await
    }

    fn short_name(&self) -> String {
        self.id.short()
    }

    fn sort(runs: &mut [&Self]) {
        runs.sort_by_key(|run| run.meta.created_at);
    }
}
