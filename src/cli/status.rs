//! `rollfarm status`.

use serde::Serialize;

use super::kinds::{Workload, is_active, message, standing, table_of};
use super::output::{Output, Verbatim};
use super::table::{Sheet, table};
use super::target::{OnTarget, Target};
use crate::client::{Client, Query};
use crate::model::{DaemonSet, Deployment, Freeze, Node, Phase, ReleaseStatus, Scheduling};

#[derive(clap::Args)]
pub(crate) struct Status {
    /// A deployment or a daemon set [default: all of them, with freezes and drains]
    name: Option<Target>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Overview {
    deployments: Vec<Verbatim<Deployment>>,
    daemon_sets: Vec<Verbatim<DaemonSet>>,
    freezes: Vec<Verbatim<Freeze>>,
    draining_nodes: Vec<Verbatim<Node>>,
}

/// In the order in which they are listed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Attention {
    WentWrong,
    Waiting,
    Unsettled,
    Settled,
}

struct Line {
    attention: Attention,
    /// As the other commands take it.
    name: String,
    cells: Vec<String>,
}

impl Status {
    pub(super) async fn run(self, client: &Client) -> anyhow::Result<()> {
        if let Some(target) = &self.name {
            return target.dispatch(&self, client).await;
        }
        let overview = Overview::read(client).await?;
        let deployments = overview.deployments.iter().map(|object| Line::of(&**object));
        let mut lines: Vec<Line> =
            deployments.chain(overview.daemon_sets.iter().map(|object| Line::of(&**object))).collect();
        lines.sort_by(|a, b| a.attention.cmp(&b.attention));
        self.output.print(&overview, lines.iter().map(|line| &line.name), || Ok(overview.text(&lines)))
    }
}

impl OnTarget for Status {
    type Outcome = ();

    async fn run_on<K: Workload>(&self, client: &Client, object: &Verbatim<K>) -> anyhow::Result<()> {
        let sheet = standing(client, &**object).await?;
        self.output.print(object, [object.short_name()], || Ok(sheet.to_string()))
    }
}

impl Overview {
    async fn read(client: &Client) -> anyhow::Result<Self> {
        let all = Query::default();
        let mut overview = Self {
            deployments: client.list(&all).await?.items,
            daemon_sets: client.list(&all).await?.items,
            freezes: client.list(&all).await?.items,
            draining_nodes: client.list(&all).await?.items,
        };
        overview.freezes.retain(|freeze| is_active(freeze));
        overview.draining_nodes.retain(|node| node.spec.scheduling == Scheduling::Draining);
        Ok(overview)
    }

    fn text(&self, lines: &[Line]) -> String {
        let rows = lines.iter().map(|line| [std::slice::from_ref(&line.name), &line.cells].concat());
        let mut text = match lines {
            [] => {
                "There are no deployments or daemon sets. Make one with `rollfarm apply -f FILE`.".to_owned()
            }
            _ => table(&["NAME", "RELEASE", "PHASE", "SHA", "HEALTHY", "REASON"], rows),
        };
        let mut add = |title, block| text.push_str(&format!("\n{}", Sheet::default().block(title, block)));
        if !self.freezes.is_empty() {
            add("Freezes", table_of(self.freezes.iter().map(|freeze| &**freeze)));
        }
        if !self.draining_nodes.is_empty() {
            let rows = self.draining_nodes.iter().map(|node| {
                let reason = node.status.reason.as_ref().map_or("It is empty.", |reason| &reason.message);
                vec![node.name.to_string(), reason.to_owned()]
            });
            add("Draining nodes", table(&["NAME", "REASON"], rows));
        }
        text
    }
}

impl Line {
    fn of<K: Workload>(object: &K) -> Self {
        let status = object.status();
        let cells = vec![
            status.release.to_string(),
            status.phase.to_string(),
            status.manifest_sha.short().to_owned(),
            format!("{}/{}", status.counts.healthy, status.counts.desired),
            message(status.reason.as_ref()),
        ];
        let name = format!("{}/{}", K::NAME.replace('_', "-"), object.key());
        Self { attention: Attention::of(status), name, cells }
    }
}

impl Attention {
    fn of(status: &ReleaseStatus) -> Self {
        match status.phase {
            Phase::Failed | Phase::RolledBack | Phase::RollingBack | Phase::Cancelled => Self::WentWrong,
            Phase::Paused | Phase::Holding => Self::Waiting,
            Phase::Succeeded if status.reason.is_none() => Self::Settled,
            Phase::Succeeded | Phase::Running | Phase::Superseded | Phase::Unrecognized => Self::Unsettled,
        }
    }
}
