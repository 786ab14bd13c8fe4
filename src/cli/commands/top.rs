//! `rollfarm top`.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::ensure;
use futures_util::{StreamExt, stream};
use serde::Serialize;

use crate::cli::output::Output;
use crate::cli::output::table::{or_blank, table};
use crate::cli::output::terminal::warn;
use crate::client::{Client, Query};
use crate::model::{App, Node, NodeName, Pod, PodUsage, Size};

const COLUMNS: &[&str] = &["NAME", "CPU", "CPU ASKED", "MEMORY", "MEMORY ASKED"];
/// Each agent measures for half a second.
const NODES_AT_ONCE: usize = 32;

#[derive(clap::Args)]
pub struct Top {
    /// Only this app's pods
    app: Option<App>,
    /// Only the pods on this node
    #[arg(long, env = "ROLLFARM_TOP_NODE")]
    node: Option<NodeName>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Row<'a> {
    node: &'a NodeName,
    #[serde(flatten)]
    usage: PodUsage,
}

impl Top {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let nodes: BTreeSet<NodeName> = match (&self.node, &self.app) {
            (Some(node), _) => [node.clone()].into(),
            (None, Some(app)) => client
                .list::<Pod>(&Query::default().app(app))
                .await?
                .items
                .into_iter()
                .map(|pod| pod.node)
                .collect(),
            (None, None) => client
                .list::<Node>(&Query::default())
                .await?
                .items
                .into_iter()
                .map(|node| node.name)
                .collect(),
        };
        ensure!(
            !nodes.is_empty() || self.app.is_none(),
            "the app {} has no pod: `rollfarm get pods` lists them",
            or_blank(self.app.as_ref())
        );
        let mut answers = stream::iter(&nodes)
            .map(|node| async move { (node, client.usage(node).await) })
            .buffered(NODES_AT_ONCE);
        let (mut rows, mut unanswered) = (Vec::new(), 0);
        while let Some((node, answer)) = answers.next().await {
            match answer {
                Ok(usage) => rows.extend(usage.pods.into_iter().map(|usage| Row { node, usage })),
                Err(error) if unanswered + 1 == nodes.len() => return Err(error.into()),
                Err(error) => {
                    unanswered += 1;
                    warn(format_args!("{node} is left out: {error}"));
                }
            }
        }
        rows.retain(|row| self.app.as_ref().is_none_or(|app| *app == row.usage.app));
        rows.sort_by_key(|row| Reverse((row.usage.cpu, row.usage.memory)));
        self.output
            .print(&rows, rows.iter().map(Row::name), || Ok(table(COLUMNS, rows.iter().map(Row::cells))))
    }
}

impl Row<'_> {
    fn name(&self) -> String {
        format!(
            "{}/{}{}",
            self.node,
            self.usage.app,
            or_blank(self.usage.run.map(|run| format!("/run-{}", run.short())))
        )
    }

    fn cells(&self) -> Vec<String> {
        let PodUsage { cpu, memory, requests, .. } = self.usage;
        vec![
            self.name(),
            cpu.to_string(),
            or_blank(requests.cpu),
            memory.rounded(),
            or_blank(requests.memory.map(Size::rounded)),
        ]
    }
}
