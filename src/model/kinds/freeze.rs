//! A switch that stops releases, while repair and rollback go on.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::values::app_patterns;
use crate::model::{App, Audited, Declared, Facets, FieldError, Kind, Labels, Meta, Name, Time, ViewersSee};

/// It is quoted in the reason of every roll that waits.
const MAX_MESSAGE_BYTES: usize = 500;

/// While it holds, new releases of its apps are refused and running rolls wait. Repair and rollback go on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename = "freeze")]
#[non_exhaustive]
pub struct Freeze {
    pub name: Name,
    #[serde(flatten)]
    pub spec: FreezeSpec,
    #[serde(flatten)]
    pub meta: Meta,
}

/// The writable fields of a freeze.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[schema(example = json!({"apps": ["shop-*"], "until": "2027-01-02T09:00:00Z", "message": "Holiday traffic"}))]
#[non_exhaustive]
pub struct FreezeSpec {
    /// App names, in which `*` stands for any text and `?` for one character. All apps by default.
    pub apps: Vec<String>,
    /// When it stops holding. Null means until it is deleted.
    pub until: Option<Time>,
    /// Shown to whoever it stops.
    pub message: Option<String>,
    pub labels: Labels,
}

impl Default for FreezeSpec {
    fn default() -> Self {
        Self { apps: vec!["*".to_owned()], until: None, message: None, labels: Labels::default() }
    }
}

impl FreezeSpec {
    pub(crate) fn check(&self) -> Result<(), FieldError> {
        self.labels.check_count("labels")?;
        app_patterns::check(&self.apps)?;
        match &self.message {
            Some(message) if message.len() > MAX_MESSAGE_BYTES => {
                Err(FieldError::new("message", format!("is at most {MAX_MESSAGE_BYTES} bytes")))
            }
            Some(_) | None => Ok(()),
        }
    }
}

impl Freeze {
    pub(crate) fn applies_to(&self, app: &App, now: Time) -> bool {
        self.spec.until.is_none_or(|until| now < until) && app_patterns::any_matches(&self.spec.apps, app)
    }

    /// One sentence for whoever it stops.
    pub(crate) fn explain(&self) -> String {
        let message = self
            .spec
            .message
            .as_ref()
            .map(|message| format!(" ({})", message.trim_end_matches('.')))
            .unwrap_or_default();
        let until = self.spec.until.map(|until| format!(" until {}", until.brief())).unwrap_or_default();
        format!("The freeze {}{message} stops releases{until}. Delete it to go on.", self.name)
    }
}

impl Kind for Freeze {
    type Key = Name;
    const NAME: &'static str = "freeze";
    const COLLECTION: &'static str = "freezes";

    fn key(&self) -> Name {
        self.name.clone()
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Declared for Freeze {
    type Memo = ();
    const VIEWERS_SEE: ViewersSee<Self> = ViewersSee::Everything;

    fn facets(&self) -> Facets {
        Facets { labels: self.spec.labels.clone(), ..Facets::default() }
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }

    fn audit_summary(&self) -> Option<String> {
        Some(format!("of {}", self.spec.apps.join(", ")))
    }

    fn audit_of(field: &str) -> Audited {
        match field {
            "apps" | "until" | "message" | "labels" => Audited::Values,
            _ => Audited::Nothing,
        }
    }
}
