//! How the apps are and what needs a person, as the server judges it for the CLI and the dashboard alike.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::values::text::display_as_on_the_wire;
use crate::model::{AlertCode, App, AppHealth, Phase, RcId, ReleaseTag, RollId, Sha, Time};

/// The state of the cluster or of one app, at a glance.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Overview {
    /// What needs attention, worst first.
    pub concerns: Vec<Concern>,
    /// In the order of their concerns, and then of their names.
    pub workloads: Vec<WorkloadSummary>,
    pub totals: Totals,
}

/// Something that needs a person, or soon will.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Concern {
    pub severity: Severity,
    /// The kind of the object that it is about, or `cluster`.
    #[schema(example = "deployment")]
    pub kind: String,
    /// That object's name or id. Null if it is about several, or about the cluster.
    pub name: Option<String>,
    pub app: Option<App>,
    /// The roll that has more to say.
    pub roll: Option<RollId>,
    /// The alert that this concern repeats, if any.
    pub alert: Option<AlertCode>,
    /// A few words, for people.
    #[schema(example = "short of pods, holding")]
    pub summary: String,
    /// The cause and the way out, for people.
    pub message: String,
}

/// `critical` means that users may be harmed now, or that Rollfarm cannot act. Later versions may add values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Severity {
    Critical,
    Warning,
    /// A value from a later version.
    #[serde(other)]
    Unrecognized,
}

display_as_on_the_wire!(Severity);

/// A deployment or a daemon set, or else an unfinished roll or an RC that has neither as its owner.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct WorkloadSummary {
    #[schema(example = "deployment")]
    pub kind: String,
    /// Its name or id.
    pub name: String,
    pub app: App,
    pub health: AppHealth,
    pub healthy: u32,
    pub desired: u32,
    pub disabled: bool,
    /// Of its newest release. Null for an RC.
    pub phase: Option<Phase>,
    pub roll: Option<RollId>,
    /// The versions that run, newest first.
    pub versions: Vec<RunningVersion>,
    pub updated_at: Time,
}

/// One version of a workload, and its pods.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct RunningVersion {
    pub rc: RcId,
    pub sha: Sha,
    pub release: Option<ReleaseTag>,
    pub pods: u32,
    pub healthy: u32,
    /// The pods of another version that have this one beside them. `pods` does not count those.
    pub beside: u32,
    /// All that the proxies have sent to it since they started. They report this only during a release.
    pub requests: Option<u64>,
    /// Those of them that ended in a 5xx, or were cut off.
    pub errors: Option<u64>,
}

/// Counts over all that matches, whatever `limit` leaves out.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Totals {
    pub concerns: u32,
    pub workloads: u32,
    pub healthy_pods: u64,
    pub desired_pods: u64,
    pub unfinished_rolls: u32,
    pub nodes: u32,
    pub ready_nodes: u32,
}

impl Concern {
    pub const CLUSTER: &str = "cluster";

    pub fn is_about(&self, workload: &WorkloadSummary) -> bool {
        self.kind == workload.kind && self.name.as_ref() == Some(&workload.name)
    }
}
