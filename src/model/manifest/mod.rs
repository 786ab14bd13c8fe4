//! What to run. The format takes P2's manifests as they are, and adds the `exec` launchable.
//!
//! A manifest's sha is the hash of its typed form with every default left out. So each field
//! here must be skipped when it has its default, or adding it would restart every fleet.

mod check;
mod launchable;

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use utoipa::ToSchema;

use launchable::ResourceLimits;
pub use launchable::{Launchable, LaunchableType, RestartPolicy};

use super::document::Document;
use super::text::{ParseError, number_or_text, number_or_text_schema, quoted};
use super::{App, Facets, FieldError, Fleet, Kind, Labels, Meta, Record, Revision, Sha, Stored};

/// What to run. Immutable, and addressed by its sha.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Manifest {
    pub id: App,
    /// The user that its processes run as. By default, the agent's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_as: Option<String>,
    /// The programs of the pod, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub launchables: BTreeMap<String, Launchable>,
    /// Written as YAML to the file that `CONFIG_PATH` names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub config: BTreeMap<String, Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: StatusCheck,
    /// P2's older spelling of `status.port`, which it overrides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    status_port: Option<Port>,
    /// P2's older spelling of `status.http`.
    #[serde(default, skip_serializing_if = "is_default")]
    status_http: bool,
    /// From P2. Kept, but not acted on.
    #[serde(default, skip_serializing_if = "is_default")]
    resource_limits: ResourceLimits,
    /// From P2. Kept, but not acted on.
    #[serde(default, skip_serializing_if = "is_default")]
    readonly: bool,
    /// From P2. Kept, but not acted on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    artifact_registry: Option<String>,
    /// From P2. Kept, but not acted on.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    node_requirements: BTreeMap<String, String>,
    /// From P2. Kept, but not acted on.
    #[serde(default, skip_serializing_if = "is_default")]
    min_health_percentage: u8,
    /// From P2, in seconds. Kept, but not acted on.
    #[serde(default, skip_serializing_if = "is_default")]
    termination_grace_period: u32,
}

/// The pod's health check: a `GET` once a second, where any 2xx passes. With no port, a running pod passes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct StatusCheck {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<Port>,
    /// `/_status` by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// True for plain HTTP. The default is HTTPS.
    #[serde(default, skip_serializing_if = "is_default")]
    pub http: bool,
    /// Check on 127.0.0.1, and not on the node's address.
    #[serde(default, skip_serializing_if = "is_default")]
    pub localhost_only: bool,
}

/// The port that a pod serves on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Port {
    /// The agent picks one and sets `PORT`.
    Auto,
    Fixed(u16),
}

/// A manifest that is kept apart from any RC: one of a release, or of an RC that has been deleted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredManifest {
    pub(crate) sha: Sha,
    pub(crate) manifest: Arc<Manifest>,
    #[serde(flatten)]
    pub(crate) meta: Meta,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Manifest {
    /// Reads a manifest from YAML or JSON as the server would, refusing unknown fields.
    pub fn parse(text: &[u8]) -> Result<Self, FieldError> {
        Document::from_yaml(text)?.read::<Self>()?.checked()
    }

    /// The address of a manifest that came from [`Manifest::parse`] or from the server.
    pub fn sha(&self) -> Sha {
        let mut canonical = serde_json::json!(self);
        canonical.sort_all_objects();
        Sha::of(canonical.to_string().as_bytes())
    }
}

impl StatusCheck {
    const DEFAULT_PATH: &str = "/_status";

    pub fn path_or_default(&self) -> &str {
        self.path.as_deref().unwrap_or(Self::DEFAULT_PATH)
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Fixed(port) => port.fmt(f),
        }
    }
}

impl FromStr for Port {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text {
            "auto" => Ok(Self::Auto),
            _ => text.parse().map(Self::Fixed).map_err(|_| {
                ParseError(format!("{} is not a port: give a number up to 65535, or auto", quoted(text)))
            }),
        }
    }
}

impl Serialize for Port {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Auto => serializer.collect_str(self),
            Self::Fixed(port) => serializer.serialize_u16(*port),
        }
    }
}

impl<'de> Deserialize<'de> for Port {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        number_or_text(deserializer, "a port number, or auto")
    }
}

impl utoipa::PartialSchema for Port {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        number_or_text_schema(
            "A port number, or `auto`: the agent picks one and sets `PORT`.",
            "^(auto|[0-9]+)$",
        )
    }
}

impl ToSchema for Port {}

impl Kind for StoredManifest {
    type Key = Sha;
    const NAME: &'static str = "manifest";
    const COLLECTION: &'static str = "manifests";

    fn key(&self) -> Sha {
        self.sha.clone()
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Stored for StoredManifest {
    fn table(fleet: &Fleet) -> &OrdMap<Sha, Arc<Self>> {
        &fleet.manifests
    }

    fn record(this: Arc<Self>) -> Record {
        Record::Manifest(this)
    }

    fn from_record(record: &Record) -> Option<&Arc<Self>> {
        if let Record::Manifest(manifest) = record { Some(manifest) } else { None }
    }

    fn facets(&self) -> Facets {
        Facets::of_app(&self.manifest.id, &Labels::default())
    }

    fn stamp(&mut self, revision: Revision) {
        self.meta.stamp(revision);
    }
}

#[cfg(test)]
mod tests;
