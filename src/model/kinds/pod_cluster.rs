//! A named query over pods, for load balancers and monitoring.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::model::{
    App, Audited, Declared, Facets, FieldError, Kind, Labels, Meta, Name, Node, NodeName, Pod, Selector, Sha,
    ViewersSee,
};

/// Every server holds them in memory.
const MAX_ANNOTATION_BYTES: usize = 64 * 1024;
const MAX_ZONE_BYTES: usize = 253;

/// A named query over the pods of one app. Its members are those that should get traffic.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename = "pod_cluster")]
#[non_exhaustive]
pub struct PodCluster {
    pub name: Name,
    #[serde(flatten)]
    pub spec: PodClusterSpec,
    #[serde(flatten)]
    pub meta: Meta,
}

/// The writable fields of a pod cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(example = json!({"app": "web", "pod_selector": "*", "annotations": {"host": "www.example.com"}}))]
#[non_exhaustive]
pub struct PodClusterSpec {
    /// It never changes.
    pub app: App,
    /// Matches the pods' labels. All the app's pods by default.
    #[serde(default = "Selector::all")]
    pub pod_selector: Selector,
    /// Only the pods of the deployment or daemon set with this name. By default, those of any that runs the app.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deployment: Option<Name>,
    /// For its readers. It chooses no pods.
    #[serde(default)]
    pub availability_zone: Option<String>,
    /// Any JSON object, for its readers.
    #[serde(default)]
    pub annotations: BTreeMap<String, Value>,
    #[serde(default)]
    pub labels: Labels,
}

/// One pod of a pod cluster, as a load balancer needs it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Member {
    pub node: NodeName,
    /// The node's address, or its name if it has none.
    pub address: String,
    /// Null for a pod without one.
    pub port: Option<u16>,
    /// The manifest that runs there, or that is meant to while none does.
    pub sha: Option<Sha>,
    /// False only with `all=true`. While the brake is on, it is the last that was known.
    pub healthy: bool,
    /// The pod's labels.
    pub labels: Labels,
    pub node_labels: Labels,
}

impl PodClusterSpec {
    pub fn new(app: App) -> Self {
        let (annotations, labels) = Default::default();
        Self {
            app,
            pod_selector: Selector::all(),
            deployment: None,
            availability_zone: None,
            annotations,
            labels,
        }
    }

    /// Whether it takes a pod of its app that has these labels, and belongs to the deployment or daemon set `owner`.
    pub(crate) fn chooses(&self, owner: Option<&Name>, labels: &Labels) -> bool {
        self.deployment.as_ref().is_none_or(|wanted| owner == Some(wanted))
            && self.pod_selector.matches(labels)
    }

    pub(crate) fn check(&self) -> Result<(), FieldError> {
        self.labels.check_count("labels")?;
        if self.availability_zone.as_ref().is_some_and(|zone| zone.len() > MAX_ZONE_BYTES) {
            return Err(FieldError::new("availability_zone", format!("is at most {MAX_ZONE_BYTES} bytes")));
        }
        if serde_json::json!(self.annotations).to_string().len() > MAX_ANNOTATION_BYTES {
            return Err(FieldError::new("annotations", format!("are at most {MAX_ANNOTATION_BYTES} bytes")));
        }
        Ok(())
    }
}

impl Member {
    /// The `kind` of its events in a watch.
    pub(crate) const NAME: &str = "member";

    pub(crate) fn of(pod: &Pod, node: Option<&Node>) -> Self {
        let running = pod.reality.as_ref().map(|reality| &reality.sha);
        Self {
            node: pod.node.clone(),
            address: node.and_then(|node| node.spec.address.clone()).unwrap_or_else(|| pod.node.to_string()),
            port: pod.reality.as_ref().and_then(|reality| reality.port),
            sha: running.or(pod.intent.as_ref().map(|intent| &intent.sha)).cloned(),
            healthy: pod.is_serving(),
            labels: pod.labels.clone(),
            node_labels: node.map(|node| node.spec.labels.clone()).unwrap_or_default(),
        }
    }

    /// `address:port`, with an IPv6 address in brackets. Without a port, the address alone.
    pub fn endpoint(&self) -> String {
        let host = match self.address.parse::<Ipv6Addr>() {
            Ok(address) => format!("[{address}]"),
            Err(_) => self.address.clone(),
        };
        self.port.map_or_else(|| host.clone(), |port| format!("{host}:{port}"))
    }
}

impl Kind for PodCluster {
    type Key = Name;
    const NAME: &'static str = "pod_cluster";
    const COLLECTION: &'static str = "pod-clusters";

    fn key(&self) -> Name {
        self.name.clone()
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Declared for PodCluster {
    type Memo = ();
    const VIEWERS_SEE: ViewersSee<Self> = ViewersSee::Everything;

    fn facets(&self) -> Facets {
        Facets::of_app(&self.spec.app, &self.spec.labels)
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }

    fn audit_summary(&self) -> Option<String> {
        let of_owner = self.spec.deployment.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
        Some(format!("the pods{of_owner} that match {}", self.spec.pod_selector))
    }

    fn audit_of(field: &str) -> Audited {
        match field {
            "pod_selector" | "deployment" | "availability_zone" | "annotations" | "labels" => Audited::Values,
            _ => Audited::Nothing,
        }
    }
}
