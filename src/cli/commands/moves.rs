//! `rollfarm evict` and `rollfarm rebalance`.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Context;

use crate::cli::options::{Change, Wait, Write};
use crate::cli::output::exit::Outcome;
use crate::cli::output::table::or_blank;
use crate::cli::output::terminal::{ignore_closed_pipe, note, warn};
use crate::cli::output::words::{counted, message_of};
use crate::cli::output::{Format, Verbatim};
use crate::cli::progress::outage::next_unless_away_too_long;
use crate::client::{Client, Query};
use crate::model::{App, Deployment, Event, Move, Name, NodeName, Pod, PodKey, ReasonCode, RebalanceRequest};

/// Each move makes the nodes more even, so this is a bound for a fleet that keeps changing.
const MOST_ROUNDS: usize = 20;

#[derive(clap::Args)]
pub struct Evict {
    /// The pod
    #[arg(value_name = "NODE/APP")]
    pod: PodKey,
    /// Move a stateful pod too. Its replacement starts without its data
    #[arg(long)]
    abandon_data: bool,
    /// Call its move off: keep the pod, and stop its replacement
    #[arg(long, conflicts_with = "abandon_data")]
    cancel: bool,
    #[command(flatten)]
    wait: Wait,
    #[command(flatten)]
    change: Change,
}

#[derive(clap::Args)]
pub struct Rebalance {
    /// Deployments [default: all that can be]
    #[arg(value_name = "NAME")]
    names: Vec<Name>,
    #[command(flatten)]
    wait: Wait,
    #[command(flatten)]
    write: Write,
}

impl Evict {
    pub async fn run(self, client: &Client) -> anyhow::Result<Outcome> {
        let Self { pod: key, abandon_data, cancel, wait, change } = self;
        if cancel {
            let pod: Verbatim<Pod> = change.client(client).cancel_eviction(&key).await?;
            change.write.confirm(&pod, format!("The pod {key} stays where it is."))?;
            return Ok(Outcome::Succeeded);
        }
        let pod: Verbatim<Pod> = change.client(client).evict_as(&key, abandon_data).await?;
        let sentence = format!("Moving the pod {key} to {}.", or_blank(pod.status.moving_to.as_ref()));
        ignore_closed_pipe(change.write.confirm(&pod, sentence))?;
        if wait.no_wait || change.write.dry_run {
            return Ok(Outcome::Succeeded);
        }
        let outcome = wait_for_moves(client, &key.app, [key.node.clone()], wait.timeout()).await?;
        if outcome == Outcome::Succeeded {
            note(format_args!("The pod {key} has moved."));
        }
        Ok(outcome)
    }
}

impl Rebalance {
    pub async fn run(self, client: &Client) -> anyhow::Result<Outcome> {
        let mut names = self.names.clone();
        if names.is_empty() {
            let mut all = client.list::<Deployment>(&Query::default()).await?.items;
            // Those with domains have the least choice of nodes, so the others even out around them.
            all.sort_by_key(|one| one.spec.spread_by.is_none());
            names = all.into_iter().filter(|one| !one.spec.stateful).map(|one| one.name).collect();
        }
        // So that a mistake in one name moves nothing.
        for name in &self.names {
            client
                .dry_run()
                .rebalance(name, &RebalanceRequest::default())
                .await
                .context("nothing was moved")?;
        }
        let (began, mut made) = (Instant::now(), Vec::new());
        let mut outcome = Outcome::Succeeded;
        // One deployment's moves change which nodes are the emptiest for the others.
        for _ in 0..MOST_ROUNDS {
            let made_before = made.len();
            outcome = self.round(client, &mut names, &mut made, began).await?;
            if made.len() == made_before
                || outcome != Outcome::Succeeded
                || (self.wait.no_wait && !self.write.dry_run)
            {
                break;
            }
        }
        let summary = match (made.len(), self.write.dry_run) {
            (0, _) => "No pod needs to move.".to_owned(),
            (count, true) => format!("{} would move.{}", counted(count, "pod"), self.write.caveat()),
            (count, false) if self.wait.no_wait || outcome != Outcome::Succeeded => {
                format!("{} began to move.", counted(count, "pod"))
            }
            (count, false) => format!("{} moved.", counted(count, "pod")),
        };
        let keys = made.iter().map(|one| format!("{}/{}", one.from, one.app));
        ignore_closed_pipe(self.write.output.print(&made, keys, || Ok(summary)))?;
        Ok(outcome)
    }

    /// Takes out of `names` those that cannot be rebalanced now, unless they were asked for by name.
    async fn round(
        &self,
        client: &Client,
        names: &mut Vec<Name>,
        made: &mut Vec<Move>,
        began: Instant,
    ) -> anyhow::Result<Outcome> {
        for name in names.clone() {
            let assume = if self.write.dry_run { made.clone() } else { Vec::new() };
            let moves = match self.write.client(client).rebalance(&name, &RebalanceRequest { assume }).await {
                // A token that may rebalance none of them must not be told that all is well.
                Err(error) if names.len() == 1 && error.status() == Some(403) => return Err(error.into()),
                Err(error) if self.names.is_empty() && matches!(error.status(), Some(403 | 404 | 409)) => {
                    warn(format_args!("{name} is left out: {error}"));
                    names.retain(|other| *other != name);
                    continue;
                }
                answer => answer?.moves,
            };
            if self.write.output.format == Format::Table {
                moves.iter().try_for_each(|one| self.write.output.report(in_words(one)))?;
            }
            made.extend(moves.iter().cloned());
            if let Some(first) = moves.first().filter(|_| !self.write.dry_run && !self.wait.no_wait) {
                let time_left = self.wait.timeout().saturating_sub(began.elapsed());
                match wait_for_moves(client, &first.app, moves.iter().map(|one| one.from.clone()), time_left)
                    .await?
                {
                    Outcome::Succeeded => {}
                    other => return Ok(other),
                }
            }
        }
        Ok(Outcome::Succeeded)
    }
}

pub(super) fn in_words(one: &Move) -> String {
    format!("{}: {} -> {}", one.app, one.from, one.to)
}

/// Waits until the app's pods on these nodes have been replaced elsewhere, and have exited.
async fn wait_for_moves(
    client: &Client,
    app: &App,
    from: impl IntoIterator<Item = NodeName>,
    timeout: std::time::Duration,
) -> anyhow::Result<Outcome> {
    let (mut left, mut pods): (Vec<_>, BTreeMap<NodeName, Pod>) =
        (from.into_iter().collect(), BTreeMap::new());
    let mut watch = client.watch::<Pod>(&Query::default().app(app));
    let watching = async {
        let mut is_whole = false;
        loop {
            let announce = |error: &_| warn(format_args!("{error}; still waiting for the move"));
            match next_unless_away_too_long(&mut watch, announce).await.context("lost sight of the move")? {
                Event::Put { object, .. } => drop(pods.insert(object.node.clone(), object)),
                Event::Delete { object, .. } => drop(pods.remove(&object.node)),
                Event::Synced { .. } => is_whole = true,
                Event::Expired => (is_whole, pods) = (false, BTreeMap::new()),
                Event::Unrecognized => {}
            }
            if !is_whole {
                continue;
            }
            // A pod on a lost node cannot be seen to exit.
            let is_there = |pod: &Pod| pod.intent.is_some() || code_of(pod) != Some(ReasonCode::NodeLost);
            left.retain(|node| pods.get(node).is_some_and(is_there));
            if let Some(trouble) = left.iter().find_map(|node| trouble_of(&pods[node], &pods)) {
                note(trouble);
                return Ok(Outcome::NotRolledOut);
            }
            if left.is_empty() {
                return anyhow::Ok(Outcome::Succeeded);
            }
        }
    };
    let outcome = tokio::time::timeout(timeout, watching).await;
    outcome.unwrap_or_else(|_| {
        note(format_args!(
            "The time to wait is up, and {} of {app} will go on moving: see `rollfarm get pods --app {app}`.",
            counted(left.len(), "pod")
        ));
        Ok(Outcome::TimedOut)
    })
}

fn code_of(pod: &Pod) -> Option<ReasonCode> {
    pod.status.reason.as_ref().map(|reason| reason.code)
}

/// Why the pod will not have moved soon.
fn trouble_of(pod: &Pod, pods: &BTreeMap<NodeName, Pod>) -> Option<String> {
    let (node, app) = (&pod.node, pod.intent.as_ref().map(|_| &pod.app)?);
    let Some(to) = &pod.status.moving_to else {
        return Some(format!(
            "The pod {node}/{app} stays: its move was called off, or its replacement has failed or has no node."
        ));
    };
    let failed = pods.get(to).filter(|replacement| code_of(replacement) == Some(ReasonCode::PodFailed))?;
    Some(format!(
        "The replacement on {to} has failed, so the pod on {node} stays: {}.",
        message_of(failed.status.reason.as_ref())
    ))
}
