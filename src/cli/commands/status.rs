//! `rollfarm status`.

use serde::Serialize;

use crate::cli::kinds::{Workload, is_active, release_sheet, table_of};
use crate::cli::options::{OnTarget, Target};
use crate::cli::output::table::{Sheet, table};
use crate::cli::output::words::{message_of, release_or_blank};
use crate::cli::output::{Output, Verbatim};
use crate::client::{Client, Query};
use crate::model::{Alert, AppHealth, DaemonSet, Deployment, Freeze, Node, Phase, ReleaseStatus, Scheduling};

const COLUMNS: &[&str] = &["NAME", "HEALTH", "HEALTHY", "RELEASE", "PHASE", "SHA", "RUNS", "REASON"];

#[derive(clap::Args)]
pub struct Status {
    /// A deployment or a daemon set [default: all of them, with alerts, freezes and drains]
    name: Option<Target>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Overview {
    deployments: Vec<Verbatim<Deployment>>,
    daemon_sets: Vec<Verbatim<DaemonSet>>,
    alerts: Vec<Verbatim<Alert>>,
    freezes: Vec<Verbatim<Freeze>>,
    draining_nodes: Vec<Verbatim<Node>>,
}

/// How much a workload needs a person. The overview lists the most urgent first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Attention {
    Down,
    Degraded,
    WentWrong,
    Waiting,
    Unsettled,
    Settled,
}

/// One deployment or daemon set in the overview.
struct Line<'a> {
    /// As the other commands take it.
    name: String,
    status: &'a ReleaseStatus,
}

impl Status {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        if let Some(target) = &self.name {
            return target.dispatch(&self, client).await;
        }
        let overview = Overview::read(client).await?;
        let deployments = overview.deployments.iter().map(Line::of);
        let daemon_sets = overview.daemon_sets.iter().map(Line::of);
        let mut lines: Vec<Line> = deployments.chain(daemon_sets).collect();
        lines.sort_by_key(|line| Attention::of(line.status));
        self.output.print(&overview, lines.iter().map(|line| &line.name), || Ok(overview.text(&lines)))
    }
}

impl OnTarget for Status {
    type Output = ();

    async fn run_on<K: Workload>(&self, client: &Client, object: &Verbatim<K>) -> anyhow::Result<()> {
        let sheet = release_sheet(client, object.value()).await?;
        self.output.print(object, [object.short_name()], || Ok(sheet.to_string()))
    }
}

impl Overview {
    async fn read(client: &Client) -> anyhow::Result<Self> {
        let all = Query::default();
        let mut overview = Self {
            deployments: client.list(&all).await?.items,
            daemon_sets: client.list(&all).await?.items,
            alerts: client.list(&all).await?.items,
            freezes: client.list(&all).await?.items,
            draining_nodes: client.list(&all).await?.items,
        };
        overview.freezes.retain(|freeze| is_active(freeze));
        overview.draining_nodes.retain(|node| node.spec.scheduling == Scheduling::Draining);
        Ok(overview)
    }

    fn text(&self, lines: &[Line]) -> String {
        let workloads = if lines.is_empty() {
            "There are no deployments or daemon sets. Make one with `rollfarm apply -f FILE`.".to_owned()
        } else {
            table(COLUMNS, lines.iter().map(Line::row))
        };
        let mut blocks = Sheet::default();
        if !self.alerts.is_empty() {
            blocks = blocks.block("Alerts", table_of(self.alerts.iter().map(Verbatim::value)));
        }
        if !self.freezes.is_empty() {
            blocks = blocks.block("Freezes", table_of(self.freezes.iter().map(Verbatim::value)));
        }
        if !self.draining_nodes.is_empty() {
            let rows = self.draining_nodes.iter().map(|node| {
                let reason = node.status.reason.as_ref().map_or("It is empty.", |reason| &reason.message);
                vec![node.name.to_string(), reason.to_owned()]
            });
            blocks = blocks.block("Draining nodes", table(&["NAME", "REASON"], rows));
        }
        let blocks = blocks.to_string();
        if blocks.is_empty() { workloads } else { format!("{workloads}\n{blocks}") }
    }
}

impl<'a> Line<'a> {
    fn of<K: Workload>(object: &'a Verbatim<K>) -> Self {
        Self { name: format!("{}/{}", K::NAME.replace('_', "-"), K::key(object)), status: object.status() }
    }

    fn row(&self) -> Vec<String> {
        let status = self.status;
        vec![
            self.name.clone(),
            status.app_health().to_string(),
            format!("{}/{}", status.counts.healthy, status.counts.desired),
            status.release.to_string(),
            status.phase.to_string(),
            status.manifest_sha.short().to_owned(),
            release_or_blank(status.manifest_release.as_ref()),
            message_of(status.reason.as_ref()),
        ]
    }
}

impl Attention {
    fn of(status: &ReleaseStatus) -> Self {
        let health = status.app_health();
        match status.phase {
            _ if health == AppHealth::Down => Self::Down,
            // A release that is running takes pods down on purpose.
            phase if health == AppHealth::Degraded && phase != Phase::Running => Self::Degraded,
            Phase::Failed | Phase::RolledBack | Phase::RollingBack | Phase::Cancelled => Self::WentWrong,
            Phase::Paused | Phase::Holding => Self::Waiting,
            Phase::Succeeded if status.reason.is_none() => Self::Settled,
            Phase::Succeeded | Phase::Running | Phase::Superseded | Phase::Unrecognized => Self::Unsettled,
        }
    }
}
