//! Rolls.

use super::{Shown, coded, find, message, pods_block, spelt_out};
use crate::cli::table::{Sheet, age, moment, or_blank};
use crate::cli::terminal::{indented, one_line};
use crate::client::{Client, Query};
use crate::model::{FailingPod, Roll, RollId, Rollout, Time};

impl Shown for Roll {
    const TITLE: &str = "roll";
    const COLUMNS: &[&str] = &["ID", "APP", "OWNER", "PHASE", "NEW", "OLD", "FLOOR", "AGE", "REASON"];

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
            message(status.reason.as_ref().or(status.failure.as_ref())),
        ]
    }

    async fn describe(&self, client: &Client) -> anyhow::Result<Sheet> {
        let status = &self.status;
        let pods = match status.phase.is_finished() {
            true => String::new(),
            false => pods_block(client, Query::default().app(&self.app)).await?,
        };
        let sheet = Sheet::default()
            .field("Roll", self.id)
            .field("App", &self.app)
            .field("Owner", or_blank(self.owner.as_ref()))
            .field("Phase", status.phase)
            .field("Stage", or_blank(stage_in_words(self)))
            .field("Working on", or_blank(status.domain.as_ref()))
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
            .field("Leave old", if self.leave_old { "yes" } else { "" });
        Ok(with_rollout(sheet, &self.rollout)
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

pub(super) fn with_rollout(sheet: Sheet, rollout: &Rollout) -> Sheet {
    let stages: Vec<String> =
        rollout.stages.iter().map(|stage| format!("{}:{}", stage.replicas, stage.hold)).collect();
    sheet
        .field("Minimum replicas", rollout.minimum_replicas)
        .field("Max surge", rollout.max_surge)
        .field("Max in flight", or_blank(rollout.max_in_flight))
        .field("Min healthy time", rollout.min_healthy_time)
        .field("Roll delay", rollout.roll_delay)
        .field("Progress deadline", rollout.progress_deadline)
        .field("Max failures", rollout.max_failures)
        .field("On failure", rollout.on_failure)
        .field("Stages", stages.join(", "))
        .field("Domain", or_blank(rollout.domain.as_ref()))
}

/// Counted from 1, as people do.
pub(super) fn stage_in_words(roll: &Roll) -> Option<String> {
    let (index, stages) = (roll.status.stage? as usize, &roll.rollout.stages);
    Some(match stages.get(index) {
        Some(stage) => {
            format!("{} of {} (new pods: {}, hold: {})", index + 1, stages.len(), stage.replicas, stage.hold)
        }
        None => "past the last".to_owned(),
    })
}

/// Each pod's fault, over its last lines of output.
pub(in crate::cli) fn failing_pods(pods: &[FailingPod]) -> String {
    let lines = pods.iter().flat_map(|pod| {
        let output = pod.log_tail.as_deref().map(|tail| indented(tail, "  | "));
        std::iter::once(format!("{}: {}", pod.node, one_line(&pod.message))).chain(output)
    });
    lines.collect::<Vec<_>>().join("\n")
}
