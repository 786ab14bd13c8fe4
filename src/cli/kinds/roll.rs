//! Rolls.

use super::{Shown, coded, find, message, pods_block, spelt_out};
use crate::cli::table::{Sheet, age, moment, or_blank};
use crate::cli::terminal::{indented, one_line};
use crate::client::{Client, Query};
use crate::model::{FailingPod, Roll, RollId, Time};

impl Shown for Roll {
    const TITLE: &str = "roll";
    const COLUMNS: &[&str] = &["ID", "APP", "PHASE", "NEW", "OLD", "FLOOR", "AGE", "REASON"];

    fn row(&self) -> Vec<String> {
        let status = &self.status;
        vec![
            self.id.short(),
            self.app.to_string(),
            status.phase.to_string(),
            format!("{}/{}", status.new.healthy, self.replicas),
            status.old.healthy.to_string(),
            status.floor.to_string(),
            age(self.meta.created_at),
            message(status.reason.as_ref().or(status.failure.as_ref())),
        ]
    }

    async fn describe(&self, client: &Client) -> anyhow::Result<Sheet> {
        let (status, rollout) = (&self.status, &self.rollout);
        let pods = match status.phase.is_finished() {
            true => String::new(),
            false => pods_block(client, Query::default().app(&self.app)).await?,
        };
        Ok(Sheet::default()
            .field("Roll", self.id)
            .field("App", &self.app)
            .field("Phase", status.phase)
            .field("Reason", coded(status.reason.as_ref()))
            .field("Failure", coded(status.failure.as_ref().filter(|_| status.failure != status.reason)))
            .field("Old RC", or_blank(self.old_rc))
            .field("Old pods", spelt_out(&status.old))
            .field("New RC", or_blank(self.new_rc))
            .field("New pods", spelt_out(&status.new))
            .field("Available", format_args!("{}, over a floor of {}", status.available, status.floor))
            .field("Deadline", or_blank(status.deadline.map(Time::brief)))
            .field("Finished", or_blank(status.finished_at.map(moment)))
            .field("Replicas", self.replicas)
            .field("Leave old", if self.leave_old { "yes" } else { "" })
            .field("Minimum replicas", rollout.minimum_replicas)
            .field("Max surge", rollout.max_surge)
            .field("Max in flight", or_blank(rollout.max_in_flight))
            .field("Min healthy time", rollout.min_healthy_time)
            .field("Roll delay", rollout.roll_delay)
            .field("Progress deadline", rollout.progress_deadline)
            .field("Max failures", rollout.max_failures)
            .field("On failure", rollout.on_failure)
            .field("Labels", &self.labels)
            .field("Farm", or_blank(status.farm.as_ref()))
            .block("Failing pods", failing_pods(&status.failing_pods))
            .block("Pods", pods))
    }

    /// An app stands for its unfinished roll, or else for its newest.
    async fn find(client: &Client, name: &str) -> anyhow::Result<RollId> {
        let of_app = |all: &[Roll]| {
            let (finished, unfinished): (Vec<&Roll>, Vec<&Roll>) = all
                .iter()
                .filter(|roll| roll.app.as_str() == name)
                .partition(|roll| roll.status.phase.is_finished());
            let newest = finished.into_iter().max_by_key(|roll| roll.meta.created_at);
            let meant = if unfinished.is_empty() { Vec::from_iter(newest) } else { unfinished };
            meant.iter().map(|roll| roll.id).collect()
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

/// Each pod's fault, over its last lines of output.
pub(in crate::cli) fn failing_pods(pods: &[FailingPod]) -> String {
    let lines = pods.iter().flat_map(|pod| {
        let output = pod.log_tail.as_deref().map(|tail| indented(tail, "  | "));
        std::iter::once(format!("{}: {}", pod.node, one_line(&pod.message))).chain(output)
    });
    lines.collect::<Vec<_>>().join("\n")
}
