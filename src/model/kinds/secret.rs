//! Values that pods get and no person reads back.
//!
//! A secret's row holds only the names of its keys, and which stored value each has now. The values are rows
//! of their own, so that an RC can go on using an earlier one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::values::app_patterns;
use crate::model::values::text::display_as_on_the_wire;
use crate::model::{
    App, Audited, Declared, Facets, FieldError, Kind, Labels, Meta, Name, Reason, SecretRef, Time, ValueId,
    ViewersSee,
};

/// Named values, such as passwords, that manifests refer to. No reply shows a value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename = "secret")]
#[non_exhaustive]
pub struct Secret {
    pub name: Name,
    #[serde(flatten)]
    pub spec: SecretSpec,
    /// The names of its values.
    pub keys: BTreeSet<String>,
    #[serde(flatten)]
    pub meta: Meta,
    pub status: SecretStatus,
    #[serde(skip)]
    pub(crate) memo: SecretMemo,
}

/// The fields of a secret that are both written and read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SecretSpec {
    /// The apps that may use it, in which `*` stands for any text and `?` for one character. With none, it is only for
    /// identity providers and metric sources, and only an admin changes it.
    pub apps: Vec<String>,
    #[serde(default)]
    pub labels: Labels,
}

/// Who uses a secret, and whether they run its present values.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SecretStatus {
    /// When each key got its present value.
    pub set_at: BTreeMap<String, Time>,
    /// Up to 1,000, with those that do not run the present values first.
    pub used_by: Vec<SecretUser>,
    /// Null while nothing needs attention or is under way.
    pub reason: Option<Reason>,
}

/// A deployment, a daemon set, an RC, a task or a route that uses a secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SecretUser {
    /// `deployment`, `daemon_set`, `rc`, `task` or `route`.
    pub kind: String,
    /// Of an RC, its id.
    pub name: String,
    pub app: App,
    pub keys: BTreeSet<String>,
    pub state: SecretUse,
    /// The release that is under way with the present values, or that failed with them.
    pub release: Option<u32>,
    /// Null if it is `current`.
    pub reason: Option<Reason>,
}

/// `current` runs the present values. `releasing` is on its way to them, and `waiting` will be once its turn comes.
/// `failed` did not come up with them, and keeps the old ones. `outdated` has old ones, and no release is due.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SecretUse {
    Failed,
    Releasing,
    Waiting,
    Outdated,
    Current,
    /// A value from a later version.
    #[serde(other)]
    Unrecognized,
}

/// Stored, but never served.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub(crate) struct SecretMemo {
    /// By key.
    pub present: BTreeMap<String, Setting>,
}

/// One write of one key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Setting {
    pub value: ValueId,
    pub at: Time,
    pub actor: String,
    /// False if it was stored without a release.
    pub releases: bool,
}

/// The value that each of a manifest's references stands for in one RC.
pub(crate) type Pins = BTreeMap<SecretRef, ValueId>;

display_as_on_the_wire!(SecretUse);

impl SecretSpec {
    pub(crate) fn apps_in_words(&self) -> String {
        if self.apps.is_empty() { "no app".to_owned() } else { self.apps.join(", ") }
    }

    pub(crate) fn check(&self) -> Result<(), FieldError> {
        self.labels.check_count("labels")?;
        if self.apps.is_empty() { Ok(()) } else { app_patterns::check(&self.apps) }
    }

    pub(crate) fn is_for(&self, app: &App) -> bool {
        app_patterns::any_matches(&self.apps, app)
    }
}

impl Secret {
    /// The label of those that the servers make and keep up themselves.
    pub(crate) const MANAGED: (&str, &str) = ("managed-by", "rollfarm");

    pub(crate) fn new(name: Name, spec: SecretSpec, now: Time) -> Self {
        let (status, memo) = Default::default();
        Self { name, spec, keys: BTreeSet::new(), meta: Meta::new(now), status, memo }
    }

    /// Gives a key a value, or with `None` removes it.
    pub(crate) fn set(&mut self, key: &str, setting: Option<Setting>) {
        if let Some(setting) = setting {
            self.keys.insert(key.to_owned());
            self.status.set_at.insert(key.to_owned(), setting.at);
            self.memo.present.insert(key.to_owned(), setting);
        } else {
            self.keys.remove(key);
            self.status.set_at.remove(key);
            self.memo.present.remove(key);
        }
    }
}

impl SecretUser {
    /// Such as "daemon set logs".
    pub(crate) fn title(&self) -> String {
        format!("{} {}", self.kind.replace('_', " "), self.name)
    }
}

impl Kind for Secret {
    type Key = Name;
    const NAME: &'static str = "secret";
    const COLLECTION: &'static str = "secrets";

    fn key(&self) -> Name {
        self.name.clone()
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Declared for Secret {
    type Memo = SecretMemo;
    const VIEWERS_SEE: ViewersSee<Self> = ViewersSee::Everything;

    fn facets(&self) -> Facets {
        Facets { labels: self.spec.labels.clone(), ..Facets::default() }
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }

    fn audit_summary(&self) -> Option<String> {
        let keys: Vec<_> = self.keys.iter().map(String::as_str).collect();
        Some(format!("for {}, with the keys [{}]", self.spec.apps_in_words(), keys.join(", ")))
    }

    fn audit_of(field: &str) -> Audited {
        if matches!(field, "apps" | "labels") || field.starts_with("status.set_at.") {
            Audited::Values
        } else {
            Audited::Nothing
        }
    }

    fn memo(&self) -> Option<&SecretMemo> {
        Some(&self.memo)
    }

    fn memo_mut(&mut self) -> Option<&mut SecretMemo> {
        Some(&mut self.memo)
    }
}
