//! One execution of a command that is meant to end: a migration, a slot of a schedule, or a one-off.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::declaration::Candidates;
use crate::model::values::text::display_as_on_the_wire;
use crate::model::{
    App, Audited, Declared, Facets, FieldError, Filter, Fleet, HookPoint, Kind, Labels, Meta, Name, NodeName,
    Pins, RcId, Reason, Resources, Revision, RollId, RunId, Selector, Sha, Span, Time, ViewersSee,
};

/// It is stored with every run. A longer script belongs in the artifact, or in `files`.
const MAX_COMMAND_BYTES: usize = 32 * 1024;

/// One execution of a command that is meant to end. It starts at most once, and never changes node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename = "run")]
#[non_exhaustive]
pub struct Run {
    pub id: RunId,
    pub app: App,
    pub task: Option<Name>,
    /// The deployment whose release it runs from, and that release's number.
    pub deployment: Option<Name>,
    pub release: Option<u32>,
    /// Set if it is a hook of that release.
    pub hook: Option<HookPoint>,
    /// The slot that it is for, if a schedule started it.
    pub scheduled_for: Option<Time>,
    /// Counts from 1. Each retry is a new run.
    pub attempt: u32,
    /// Who asked for it, or `farm`.
    pub actor: String,
    /// Empty for its launchable's own.
    pub command: Vec<String>,
    pub launchable: String,
    pub manifest_sha: Sha,
    /// The digest of its image, once that is known.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub images: BTreeMap<String, String>,
    pub node_selector: Selector,
    /// Its node must match this too. It is that of its deployment and of its task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confinement: Option<Selector>,
    /// The room that it takes on its node until it has ended.
    #[serde(default, skip_serializing_if = "Resources::is_empty")]
    pub requests: Resources,
    /// It is stopped once it has run for this long.
    pub timeout: Option<Span>,
    /// Those of its task or its deployment.
    pub labels: Labels,
    pub cancel_requested: bool,
    #[serde(flatten)]
    pub meta: Meta,
    pub status: RunStatus,
    #[serde(skip)]
    pub(crate) memo: RunMemo,
}

/// Where a run is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RunStatus {
    pub phase: RunPhase,
    /// Null until a node fits.
    pub node: Option<NodeName>,
    /// Of its command; for one that a signal ended, 128 and that signal's number. Null if it never started.
    pub exit_code: Option<i32>,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
    /// When its task will try again, in a new run.
    pub retry_at: Option<Time>,
    /// That new run.
    pub retried_as: Option<RunId>,
    /// Its last 4 KiB of output.
    pub log_tail: Option<String>,
    /// Null while it runs, and once it has succeeded.
    pub reason: Option<Reason>,
}

/// `lost` means that nobody knows how it ended, or whether it has. It changes again if its node returns and knows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunPhase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    Cancelled,
    Lost,
    /// A value from a later version.
    #[serde(other)]
    Unrecognized,
}

/// What starts a run: a `task`, or a `deployment` and a `command`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[schema(example = json!({"deployment": "shop", "command": ["python3", "manage.py", "check"]}))]
#[non_exhaustive]
pub struct RunRequest {
    pub task: Option<Name>,
    /// It runs from this one's last good release.
    pub deployment: Option<Name>,
    /// The program and its arguments. No shell is involved.
    pub command: Vec<String>,
    /// Whose artifact and variables it gets; by default, the first by name.
    pub launchable: Option<String>,
    /// It is stopped after this long. By default that is its task's, or there is no limit.
    pub timeout: Option<Span>,
}

/// What the planners remember about a run. Stored, but never served.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub(crate) struct RunMemo {
    /// The secret values that it gets.
    #[serde(skip_serializing_if = "Pins::is_empty")]
    #[schema(value_type = std::collections::BTreeMap<String, String>)]
    pub secrets: Arc<Pins>,
    /// The RC of its release, with which it shares the digests of its images.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rc: Option<RcId>,
    /// It fails if no node has fitted by then.
    pub needs_node_by: Time,
    /// That of the one agent's folder which was allowed to start it.
    pub ticket: Option<Uuid>,
    /// The last jump in revisions that it has taken into account.
    pub jump: Revision,
    pub retries_left: u32,
    /// Of a hook: its roll, and the roll that first tried that version.
    pub roll: Option<RollId>,
    pub first_try: Option<RollId>,
    /// Of a lost hook: a person has said that releases need not wait for it.
    pub is_written_off: bool,
}

display_as_on_the_wire!(RunPhase);

impl RunPhase {
    /// Whether waiting is over, as it is for a run that is `lost`.
    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Pending | Self::Running | Self::Unrecognized)
    }
}

impl Run {
    /// Whether it or a retry of it is still to come to an end.
    pub(crate) fn goes_on(&self) -> bool {
        !self.status.phase.is_finished() || self.status.retry_at.is_some()
    }

    /// Whether it is a hook that may be running, for all that anyone knows.
    pub(crate) fn is_lost_hook(&self) -> bool {
        self.hook.is_some() && self.status.phase == RunPhase::Lost && !self.memo.is_written_off
    }

    /// Such as "task cleanup" or "before hook of shop".
    pub(crate) fn origin(&self) -> String {
        match (&self.task, &self.deployment, self.hook) {
            (Some(task), ..) => format!("task {task}"),
            (None, Some(deployment), Some(hook)) => format!("{hook} hook of {deployment}"),
            (None, Some(deployment), None) => format!("deployment {deployment}"),
            (None, None, _) => format!("app {}", self.app),
        }
    }
}

impl RunRequest {
    pub fn of_task(task: Name) -> Self {
        Self { task: Some(task), ..Self::default() }
    }

    pub fn of_command(deployment: Name, command: Vec<String>) -> Self {
        Self { deployment: Some(deployment), command, ..Self::default() }
    }

    pub(crate) fn check(&self) -> Result<(), FieldError> {
        check_timeout(self.timeout)?;
        match (&self.task, &self.deployment) {
            (None, Some(_)) => check_command(&self.command),
            (Some(_), None) if self.command.is_empty() && self.launchable.is_none() => Ok(()),
            (Some(_), None) => Err(FieldError::new(
                if self.command.is_empty() { "launchable" } else { "command" },
                "a task has its own: to run another command, give a deployment",
            )),
            _ => Err(FieldError::new("task", "give either a task, or a deployment and a command")),
        }
    }
}

pub(in crate::model) fn check_command(command: &[String]) -> Result<(), FieldError> {
    let message = if command.first().is_none_or(String::is_empty) {
        "give a program and its arguments, such as [python3, manage.py, migrate]".to_owned()
    } else if command.iter().map(|word| word.len() + 1).sum::<usize>() > MAX_COMMAND_BYTES {
        format!("is at most {} KiB: put a longer script in a file", MAX_COMMAND_BYTES >> 10)
    } else {
        return Ok(());
    };
    Err(FieldError::new("command", message))
}

pub(super) fn check_timeout(timeout: Option<Span>) -> Result<(), FieldError> {
    if timeout == Some(Span::ZERO) { Err(FieldError::new("timeout", "must be more than 0s")) } else { Ok(()) }
}

impl Kind for Run {
    type Key = RunId;
    const NAME: &'static str = "run";
    const COLLECTION: &'static str = "runs";

    fn key(&self) -> RunId {
        self.id
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Declared for Run {
    type Memo = RunMemo;
    const VIEWERS_SEE: ViewersSee<Self> = ViewersSee::Only(Self::redacted);
    const AGENTS_SEE_THEIR_OWN: bool = true;

    fn facets(&self) -> Facets {
        Facets {
            node: self.status.node.clone(),
            task: self.task.clone(),
            finished: self.status.phase.is_finished(),
            ..Facets::of_app(&self.app, &self.labels)
        }
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }

    fn audit_summary(&self) -> Option<String> {
        Some(format!("of {}: {:?}", self.origin(), self.command))
    }

    fn audit_of(field: &str) -> Audited {
        match field {
            "cancel_requested" | "status.phase" => Audited::Values,
            _ => Audited::Nothing,
        }
    }

    fn indexed<'a>(
        fleet: &'a Fleet,
        filter: &Filter,
        after: Option<&'a RunId>,
    ) -> Option<Candidates<'a, Self>> {
        let runs: Candidates<'a, Self> = match (&filter.node, &filter.task, &filter.app) {
            (Some(node), ..) => Box::new(fleet.runs_on(node)),
            (None, Some(task), _) => Box::new(fleet.runs_of_task(task)),
            (None, None, Some(app)) => Box::new(fleet.runs_of_app(app)),
            (None, None, None) => return None,
        };
        Some(Box::new(runs.skip_while(move |run| after.is_some_and(|after| run.id <= *after))))
    }

    fn memo(&self) -> Option<&RunMemo> {
        Some(&self.memo)
    }

    fn memo_mut(&mut self) -> Option<&mut RunMemo> {
        Some(&mut self.memo)
    }
}
