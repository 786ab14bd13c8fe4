//! Tasks.

use super::{CliKind, FileRules, Turn};
use crate::cli::output::table::{Sheet, or_blank};
use crate::cli::output::time::{age, now};
use crate::cli::output::words::{command_line, message_and_code, message_of, yes_or_blank};
use crate::cli::output::yaml;
use crate::client::{Client, Query};
use crate::model::{Run, Task, TaskSpec, Time};

impl CliKind for Task {
    const SPELLINGS: &[&str] = &["task", "tasks"];
    const PLACE_IN_HELP: u8 = 2;
    const TITLE: &str = "task";
    const COLUMNS: &[&str] = &["NAME", "APP", "SCHEDULE", "NEXT RUN", "LAST RUN", "REASON"];
    /// It goes after the wait, since a new command may need the new release.
    const IN_FILES: Option<FileRules> = Some(FileRules {
        check_body: |body| TaskSpec::read(body).map(drop),
        turn: Turn::AfterWait,
        is_pruned: true,
        ..FileRules::for_spec::<TaskSpec>()
    });

    fn row(&self) -> Vec<String> {
        let last = self.status.last_run.map(|last| format!("{}, {} ago", last.phase, age(last.created_at)));
        vec![
            self.name.to_string(),
            self.app.to_string(),
            or_blank(self.spec.schedule.as_ref()),
            or_blank(self.status.next_run.map(Time::brief)),
            or_blank(last),
            message_of(self.status.reason.as_ref()),
        ]
    }

    async fn describe(&self, client: &Client) -> anyhow::Result<Sheet> {
        let spec = &self.spec;
        let runs = client.list::<Run>(&Query::default().task(&self.name)).await?.items;
        Ok(Sheet::default()
            .field("Task", &self.name)
            .field("App", &self.app)
            .field("Deployment", or_blank(spec.deployment.as_ref()))
            .field("Node selector", or_blank(spec.node_selector.as_ref()))
            .field("Confined to", or_blank(spec.confinement.as_ref()))
            .field("Launchable", or_blank(spec.launchable.as_ref()))
            .field("Command", command_line(&spec.command))
            .field("Schedule", or_blank(spec.schedule.as_ref()))
            .field("Time zone", or_blank(spec.time_zone.as_ref()))
            .field("Suspended", yes_or_blank(spec.suspended))
            .field("Reason", message_and_code(self.status.reason.as_ref()))
            .field("Requests", spec.requests.in_words())
            .field("Timeout", spec.timeout)
            .field("Retries", spec.retries)
            .field("Start deadline", spec.start_deadline)
            .field("Labels", &spec.labels)
            .block("Next runs", next_slots(self).join("\n"))
            .block("Runs", if runs.is_empty() { String::new() } else { super::table_of(&runs) })
            .block("Manifest", or_blank(spec.manifest.as_ref().map(yaml).transpose()?)))
    }
}

/// In its own time zone.
pub fn next_slots(task: &Task) -> Vec<String> {
    let Ok(Some(schedule)) = task.spec.parsed_schedule() else { return Vec::new() };
    task.next_slots(now()).into_iter().map(|slot| schedule.local(slot)).collect()
}
