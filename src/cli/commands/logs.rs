//! `rollfarm logs`.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::builder::BoolishValueParser;
use futures_util::stream::{self, FuturesUnordered, StreamExt};

use crate::cli::output::terminal::{note, say, warn};
use crate::client::{Client, Query};
use crate::model::{App, Event, Kind, Logs, NodeName, Pod, PodKey};

/// Each followed pod costs the cluster a few writes a second while it prints.
const MAX_FOLLOWED: usize = 50;
const ASKED_AT_ONCE: usize = 16;
const PAUSE: Duration = Duration::from_millis(250);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct LogsArgs {
    app: App,
    /// Only the pod on this node
    #[arg(long, env = "ROLLFARM_FILTER_NODE")]
    node: Option<NodeName>,
    /// How many of each program's last lines to start with
    #[arg(short = 'n', long, env = "ROLLFARM_LINES", default_value_t = 100, value_parser = clap::value_parser!(u32).range(..=10_000))]
    lines: u32,
    /// Go on printing new lines, also those of pods that come later
    #[arg(short, long, env = "ROLLFARM_FOLLOW", value_parser = BoolishValueParser::new())]
    follow: bool,
}

impl LogsArgs {
    pub async fn run(self, client: &Client) -> Result<ExitCode> {
        let query = Query::default().app(&self.app).if_given(self.node.as_ref(), Query::node);
        let pods = client.list::<Pod>(&query).await?.items;
        if pods.is_empty() {
            let place = self.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
            bail!("the app {} has no pod{place}; `rollfarm get pods` lists them", self.app);
        }
        if self.follow {
            ensure!(
                pods.len() <= MAX_FOLLOWED,
                "at most {MAX_FOLLOWED} pods can be followed: choose one with --node"
            );
            return self.follow_all(client, &query).await;
        }
        let ask = async |pod: &Pod| (pod.key(), client.logs(&pod.key(), self.lines).await);
        let mut replies = stream::iter(&pods).map(ask).buffered(ASKED_AT_ONCE);
        let mut code = ExitCode::SUCCESS;
        while let Some((pod, reply)) = replies.next().await {
            match reply {
                Ok(logs) => self.print(&pod, &logs)?,
                // It would be the same for every pod.
                Err(error) if matches!(error.status(), Some(401 | 403)) => return Err(error.into()),
                Err(error) => {
                    note(format_args!("error: {pod}: {error}"));
                    code = ExitCode::FAILURE;
                }
            }
        }
        Ok(code)
    }

    async fn follow_all(&self, client: &Client, query: &Query) -> Result<ExitCode> {
        let mut watch = client.watch::<Pod>(query);
        let mut followed = BTreeSet::new();
        let mut followers = FuturesUnordered::new();
        loop {
            tokio::select! {
                event = watch.next() => match event {
                    Ok(Event::Put { object: pod, .. }) => {
                        if followed.len() < MAX_FOLLOWED && followed.insert(pod.key()) {
                            followers.push(self.follow(client, pod.key()));
                        }
                    }
                    Err(error) if !error.is_transient() => return Err(error.into()),
                    Ok(_) | Err(_) => {}
                },
                Some(gone) = followers.next() => {
                    followed.remove(&gone?);
                }
            }
        }
    }

    /// Returns once the pod is gone.
    async fn follow(&self, client: &Client, pod: PodKey) -> Result<PodKey> {
        let mut cursor: Option<String> = None;
        let mut is_failing = false;
        loop {
            let reply = match &cursor {
                None => client.logs(&pod, self.lines).await,
                Some(cursor) => client.logs_after(&pod, cursor).await,
            };
            match reply {
                Ok(logs) => {
                    self.print(&pod, &logs)?;
                    cursor = Some(logs.cursor);
                    is_failing = false;
                }
                Err(error) if error.status() == Some(404) => return Ok(pod),
                Err(error) if error.is_transient() || error.status() == Some(409) => {
                    if !is_failing {
                        warn(format_args!("{pod}: {error}"));
                    }
                    is_failing = true;
                }
                Err(error) => return Err(error.into()),
            }
            tokio::time::sleep(if is_failing { PAUSE_AFTER_ERROR } else { PAUSE }).await;
        }
    }

    /// A line begins with its node, unless `--node` chose one, and with its program if the pod has several.
    fn print(&self, pod: &PodKey, logs: &Logs) -> Result<()> {
        for program in &logs.programs {
            let mut source = Vec::new();
            if self.node.is_none() {
                source.push(pod.node.as_str());
            }
            if logs.programs.len() > 1 {
                source.push(&program.name);
            }
            let prefix = if source.is_empty() { String::new() } else { format!("{} | ", source.join(" ")) };
            program.lines.iter().try_for_each(|line| say(format_args!("{prefix}{line}")))?;
        }
        Ok(())
    }
}
