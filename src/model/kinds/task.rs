//! A command with a name, which runs on a schedule or on request.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::run::{check_command, check_timeout};
use crate::model::document::Document;
use crate::model::{
    App, Audited, Declared, Facets, FieldError, Kind, Labels, LaunchableType, Manifest, Meta, Name, Reason,
    Resources, Run, RunId, RunPhase, Schedule, Selector, Span, Time, ViewersSee,
};

const MAX_RETRIES: u32 = 100;

/// A command with a name, which runs on a schedule or on request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename = "task")]
#[non_exhaustive]
pub struct Task {
    pub name: Name,
    /// That of its deployment or its manifest. It never changes.
    pub app: App,
    #[serde(flatten)]
    pub spec: TaskSpec,
    #[serde(flatten)]
    pub meta: Meta,
    pub status: TaskStatus,
    #[serde(skip)]
    pub(crate) memo: TaskMemo,
}

/// Stored, but never served.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub(crate) struct TaskMemo {
    /// The limits of the token that wrote its command. They still hold if its deployment gets another user or type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub users: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launchable_types: Option<Vec<LaunchableType>>,
}

/// The writable fields of a task. It has either a `deployment`, or a `manifest` and a `node_selector`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[schema(example = json!({
    "deployment": "shop",
    "command": ["python3", "manage.py", "cleanup"],
    "schedule": "30 2 * * *",
    "time_zone": "Europe/Berlin"
}))]
#[non_exhaustive]
pub struct TaskSpec {
    /// Each run gets the artifact, variables, secrets, files, user and selector of this one's last good release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployment: Option<Name>,
    /// On the way in it may be YAML in one string.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifest: Option<Arc<Manifest>>,
    /// With a `deployment`, it takes the place of that one's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<Selector>,
    /// Its nodes must match this too. It comes from the token that created it, and only an admin changes it. Left out of a `PUT`, it stays.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confinement: Option<Selector>,
    /// Whose artifact and variables it gets; by default, the first by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launchable: Option<String>,
    /// The program and its arguments. With a `manifest`, the default is the launchable's own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// The room that each run takes on its node. It does not get its deployment's.
    #[serde(skip_serializing_if = "Resources::is_empty")]
    pub requests: Resources,
    /// As in cron: minute, hour, day, month and weekday, or a word such as `@daily`. A sixth field in front is the second.
    pub schedule: Option<String>,
    /// An IANA name, such as `Europe/Berlin`. UTC by default.
    pub time_zone: Option<String>,
    /// A run is stopped after this long; `1h` by default.
    pub timeout: Span,
    /// How many new runs follow one that is known to have failed.
    #[schema(maximum = 100)]
    pub retries: u32,
    /// When true, its schedule starts nothing.
    pub suspended: bool,
    /// How late a slot may still get its run, and how long a run waits for a node; `1h` by default.
    pub start_deadline: Span,
    /// Passed on to its runs.
    pub labels: Labels,
}

/// Where a task stands.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct TaskStatus {
    /// Its next slot. Null without a schedule, and while it is suspended.
    pub next_run: Option<Time>,
    /// The two slots after that. They are worked out for each read, so a watch leaves them out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub later_runs: Vec<Time>,
    pub last_run: Option<LastRun>,
    /// Null unless it is suspended, or its last slot or run went wrong.
    pub reason: Option<Reason>,
}

/// A task's newest run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct LastRun {
    pub id: RunId,
    pub created_at: Time,
    pub phase: RunPhase,
    pub exit_code: Option<i32>,
}

impl Task {
    /// Its next three slots.
    pub(crate) fn next_slots(&self, now: Time) -> Vec<Time> {
        let schedule = self.spec.parsed_schedule().ok().flatten();
        let Some((schedule, first)) = schedule.zip(self.status.next_run) else { return Vec::new() };
        std::iter::once(first).chain(schedule.slots_after(first.max(now))).take(3).collect()
    }
}

impl LastRun {
    pub(crate) fn of(run: &Run) -> Self {
        Self {
            id: run.id,
            created_at: run.meta.created_at,
            phase: run.status.phase,
            exit_code: run.status.exit_code,
        }
    }
}

impl Default for TaskSpec {
    fn default() -> Self {
        Self {
            deployment: None,
            manifest: None,
            node_selector: None,
            confinement: None,
            launchable: None,
            command: Vec::new(),
            requests: Resources::default(),
            schedule: None,
            time_zone: None,
            timeout: Span::from_secs(3600),
            retries: 0,
            suspended: false,
            start_deadline: Span::from_secs(3600),
            labels: Labels::default(),
        }
    }
}

impl TaskSpec {
    /// Reads the body of a task, which may also state its app.
    pub(crate) fn read(mut body: Document) -> Result<(Option<App>, Self), FieldError> {
        let app = body.get("app").map(Document::read).transpose().map_err(|error| error.under("app"))?;
        body.split_off(&["app"]);
        body.expand_yaml("manifest")?;
        body.refuse_nul()?;
        Ok((app.flatten(), body.read()?))
    }

    pub(crate) fn parsed_schedule(&self) -> Result<Option<Schedule>, FieldError> {
        self.schedule.as_deref().map(|text| Schedule::parse(text, self.time_zone.as_deref())).transpose()
    }

    /// Checks what the types cannot, and brings the manifest to its one spelling.
    pub(crate) fn checked(mut self, now: Time) -> Result<Self, FieldError> {
        self.labels.check_count("labels")?;
        self.requests.check("requests")?;
        Selector::check_as_confinement(self.confinement.as_ref(), "confinement")?;
        self.check_what_runs()?;
        if let Some(manifest) = self.manifest.take() {
            let manifest =
                Arc::unwrap_or_clone(manifest).checked().map_err(|error| error.under("manifest"))?;
            manifest.launchable_for(self.launchable.as_deref())?;
            self.manifest = Some(Arc::new(manifest));
        }
        check_timeout(Some(self.timeout))?;
        if self.retries > MAX_RETRIES {
            return Err(FieldError::new("retries", format!("must be at most {MAX_RETRIES}")));
        }
        if self.start_deadline < Span::from_secs(1) {
            return Err(FieldError::new("start_deadline", "must be at least 1s, or no slot could be met"));
        }
        Schedule::zone(self.time_zone.as_deref())?;
        if self.parsed_schedule()?.is_some_and(|schedule| schedule.next_after(now).is_none()) {
            return Err(FieldError::new("schedule", "that time never comes"));
        }
        Ok(self)
    }

    fn check_what_runs(&self) -> Result<(), FieldError> {
        match (&self.deployment, &self.manifest) {
            (Some(_), None) => check_command(&self.command),
            (None, Some(_)) if self.node_selector.is_none() => Err(FieldError::new(
                "node_selector",
                "a task with a manifest needs one, such as role=web or *",
            )),
            (None, Some(_)) if self.command.is_empty() => Ok(()),
            (None, Some(_)) => check_command(&self.command),
            _ => Err(FieldError::new(
                "deployment",
                "give either a deployment, or a manifest and a node_selector",
            )),
        }
    }
}

impl Kind for Task {
    type Key = Name;
    const NAME: &'static str = "task";
    const COLLECTION: &'static str = "tasks";

    fn key(&self) -> Name {
        self.name.clone()
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Declared for Task {
    type Memo = TaskMemo;
    const VIEWERS_SEE: ViewersSee<Self> = ViewersSee::Only(Self::redacted);

    fn facets(&self) -> Facets {
        Facets::of_app(&self.app, &self.spec.labels)
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }

    fn memo(&self) -> Option<&TaskMemo> {
        Some(&self.memo)
    }

    fn memo_mut(&mut self) -> Option<&mut TaskMemo> {
        Some(&mut self.memo)
    }

    fn audit_summary(&self) -> Option<String> {
        Some(format!("{:?}, at {}", self.spec.command, self.spec.schedule.as_deref().unwrap_or("request")))
    }

    fn audit_of(field: &str) -> Audited {
        match field {
            "deployment" | "node_selector" | "confinement" | "launchable" | "command" | "requests"
            | "schedule" | "time_zone" | "timeout" | "retries" | "suspended" | "start_deadline"
            | "labels" => Audited::Values,
            "manifest" => Audited::Name,
            _ => Audited::Nothing,
        }
    }
}
