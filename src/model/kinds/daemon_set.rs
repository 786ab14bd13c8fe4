//! One pod on every matching node, whether or not it is cordoned or draining.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{
    Audited, Declared, Facets, History, Hooks, Kind, Labels, MakesReleases, Manifest, Meta, Name, ParentKind,
    RcSpec, ReleaseStatus, RescheduleAfter, Resources, Revision, Rollout, Selector, ViewersSee, Wish,
};

/// One pod on every matching node, whether or not it is cordoned or draining.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename = "daemon_set")]
#[non_exhaustive]
pub struct DaemonSet {
    pub name: Name,
    #[serde(flatten)]
    pub spec: DaemonSetSpec,
    #[serde(flatten)]
    pub meta: Meta,
    pub status: ReleaseStatus,
    #[serde(skip)]
    pub(crate) history: History,
}

/// The writable fields of a daemon set. A change of `manifest`, `node_selector` or `requests` starts a release; the others apply in place.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(example = json!({
    "manifest": {"id": "logs", "launchables": {"shipper": {"launchable_type": "exec", "command": ["/opt/logs/bin/ship"]}}},
    "node_selector": "*",
    "rollout": {"max_in_flight": "10%"}
}))]
#[non_exhaustive]
pub struct DaemonSetSpec {
    /// What to run. Its `id` never changes. On the way in it may be YAML in one string.
    pub manifest: Arc<Manifest>,
    pub node_selector: Selector,
    /// Its nodes must match this too. It comes from the token that created it, and only an admin changes it. Left out of a `PUT`, it stays.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confinement: Option<Selector>,
    /// Labels kept on its pods.
    #[serde(default)]
    pub pod_labels: Labels,
    /// The room that each pod takes on its node. Changing it starts a release.
    #[serde(default, skip_serializing_if = "Resources::is_empty")]
    pub requests: Resources,
    /// When true it adds and removes nothing, and its releases wait.
    #[serde(default)]
    pub disabled: bool,
    #[serde(default)]
    pub rollout: Rollout,
    /// What people call this version, such as `1.4.2`. Its release keeps it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(max_length = 100)]
    pub note: Option<String>,
    /// Passed on to its RCs.
    #[serde(default)]
    pub labels: Labels,
}

impl MakesReleases for DaemonSet {
    const PARENT: ParentKind = ParentKind::DaemonSet;
    type Spec = DaemonSetSpec;

    fn assemble(name: Name, spec: Self::Spec, meta: Meta, status: ReleaseStatus, history: History) -> Self {
        Self { name, spec, meta, status, history }
    }

    fn spec(&self) -> &Self::Spec {
        &self.spec
    }

    fn status(&self) -> &ReleaseStatus {
        &self.status
    }

    fn history(&self) -> &History {
        &self.history
    }

    fn wish(spec: &Self::Spec) -> Wish {
        let DaemonSetSpec {
            manifest,
            node_selector,
            confinement,
            pod_labels,
            requests,
            disabled,
            rollout,
            note,
            labels,
        } = spec.clone();
        // The planner keeps `replicas` at the number of nodes that match.
        let replicas = 0;
        let spread_by = None;
        let reschedule_after = RescheduleAfter::Never;
        let rc = RcSpec {
            manifest,
            node_selector,
            confinement,
            replicas,
            requests,
            pod_labels,
            disabled,
            spread_by,
            reschedule_after,
            labels,
        };
        Wish { rc, rollout, hooks: Hooks::default(), note, stateful: false }
    }

    fn with_release_fields(
        spec: &Self::Spec,
        manifest: Arc<Manifest>,
        node_selector: Selector,
        requests: Resources,
    ) -> Self::Spec {
        DaemonSetSpec { manifest, node_selector, requests, ..spec.clone() }
    }

    fn with_note(spec: Self::Spec, note: Option<String>) -> Self::Spec {
        DaemonSetSpec { note, ..spec }
    }
}

impl Kind for DaemonSet {
    type Key = Name;
    const NAME: &'static str = "daemon_set";
    const COLLECTION: &'static str = "daemon-sets";

    fn key(&self) -> Name {
        self.name.clone()
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Declared for DaemonSet {
    type Memo = History;
    const VIEWERS_SEE: ViewersSee<Self> = ViewersSee::Only(Self::redacted);

    fn facets(&self) -> Facets {
        Facets::of_app(&self.spec.manifest.id, &self.spec.labels)
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }

    fn audit_summary(&self) -> Option<String> {
        Some(format!("a pod wherever {} matches", self.spec.node_selector))
    }

    fn audit_of(field: &str) -> Audited {
        match field {
            "node_selector" | "confinement" | "pod_labels" | "requests" | "disabled" | "rollout" | "note"
            | "labels" => Audited::Values,
            "manifest" => Audited::Name,
            _ => Audited::Nothing,
        }
    }

    fn stamp(&mut self, revision: Revision) {
        self.meta.stamp(revision);
        self.history.stamp(revision);
    }

    fn memo(&self) -> Option<&History> {
        Some(&self.history)
    }

    fn memo_mut(&mut self) -> Option<&mut History> {
        Some(&mut self.history)
    }
}
