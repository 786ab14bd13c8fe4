//! What servers and proxies tell each other.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::model::{
    App, FieldError, Name, NodeName, Percent, RcId, Revision, RouteSpec, SecretBytes, Serial, Span, Time,
    Traffic,
};

/// A running `rollfarm proxy`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Proxy {
    /// New for each process, so during a takeover two have one name.
    pub id: Uuid,
    pub name: String,
    pub version: String,
    pub listeners: Listeners,
    /// The newest change that it has acted on. 0 while it serves from its saved routes.
    pub revision: Revision,
    pub connections: u32,
    /// The routes that it cannot serve as they are written, each with the cause.
    pub problems: BTreeMap<Name, String>,
    /// The pods, as `node/app`, that have left a route and still have requests from it.
    pub busy: Vec<String>,
    pub seen_at: Time,
}

/// Where a proxy listens.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Listeners {
    pub http: Option<String>,
    pub https: Option<String>,
    /// The address for the ports of TCP routes.
    pub tcp: Option<String>,
}

/// How a proxy is, and its sign of life.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub(crate) struct ProxyReport {
    /// Grows with each report, so that a late one is dropped.
    pub sequence: u32,
    pub name: String,
    pub version: String,
    pub listeners: Listeners,
    pub revision: Revision,
    pub connections: u32,
    pub problems: BTreeMap<Name, String>,
    pub busy: Vec<String>,
    /// This is its last report.
    pub has_stopped: bool,
    /// Of the routes that have a release under way.
    pub traffic: Vec<RouteTraffic>,
}

/// All that a proxy has sent to one version on one route, but for its preview hosts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct RouteTraffic {
    pub route: Name,
    pub rc: RcId,
    pub traffic: Traffic,
}

/// What a proxy's watch delivers. The events before each `synced` take effect together.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum ProxyWork {
    Route(Box<ServedRoute>),
    Target(Target),
    /// Some pod waits for the proxies, so report at once.
    Drain,
    /// A kind from a later version.
    #[serde(other)]
    Unrecognized,
}

/// A route, with all that serving it takes but its pods.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct ServedRoute {
    pub name: Name,
    pub app: App,
    pub spec: RouteSpec,
    /// The certificate and its key in PEM, each in base64. Null if there is none, or this server cannot decrypt it.
    #[schema(value_type = Option<Vec<String>>)]
    pub certificate: Option<[SecretBytes; 2]>,
    /// The answers for `/.well-known/acme-challenge/`, by token.
    pub challenges: BTreeMap<String, String>,
    /// The RC of the release that is under way.
    pub new_rc: Option<RcId>,
    /// That RC's share of the requests.
    pub share: Option<Percent>,
}

/// One version of one pod on a route.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Target {
    pub route: Name,
    pub node: NodeName,
    pub serial: Serial,
    /// `address:port`.
    pub endpoint: String,
    pub rc: RcId,
    /// The number of its release.
    pub release: Option<u32>,
    /// False for a new version beside the old, which only a share or a preview host reaches.
    pub serves: bool,
}

impl Proxy {
    /// It reports each second. One that has been silent for this long holds up no drain.
    pub(crate) const LIVE_FOR: Span = Span::from_secs(5);
}

impl ProxyReport {
    /// With more, a proxy reports no revision, so that every drain waits for it.
    pub const MOST_BUSY: usize = 5000;
    pub const MOST_PROBLEMS: usize = 100;
    const MAX_TEXT_BYTES: usize = 512;

    pub fn check(&self) -> Result<(), FieldError> {
        let Listeners { http, https, tcp } = &self.listeners;
        let texts = [http, https, tcp].into_iter().flatten().chain([&self.name, &self.version]);
        let mut texts = texts.chain(self.problems.values()).chain(&self.busy);
        let faults = [
            (
                "",
                texts.any(|text| text.len() > Self::MAX_TEXT_BYTES || text.contains('\0')),
                "each text is at most 512 bytes, without NUL",
            ),
            ("revision", i64::try_from(self.revision.0).is_err(), "no revision is so high"),
            ("busy", self.busy.len() > Self::MOST_BUSY, "names at most 5000 pods"),
            ("problems", self.problems.len() > Self::MOST_PROBLEMS, "names at most 100 routes"),
            (
                "traffic",
                self.traffic.iter().any(|entry| entry.traffic.latencies.len() > Traffic::BUCKETS),
                "latencies has at most 129 buckets",
            ),
        ];
        FieldError::refuse_first(faults)
    }

    pub fn into_proxy(self, id: Uuid, seen_at: Time) -> Proxy {
        let Self { name, version, listeners, revision, connections, problems, busy, .. } = self;
        Proxy { id, name, version, listeners, revision, connections, problems, busy, seen_at }
    }
}
