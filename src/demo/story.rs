//! What the demo shows: one deployment, applied four times. The third is broken and the fourth lies, and both are rolled back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde_json::json;

use super::cluster::NODES;
use super::program::own_path;
use super::traffic::Traffic;
use crate::cli::{Apply, Outcome, say, table_of};
use crate::client::{Client, Query};
use crate::http_client;
use crate::model::{Event, Node, Pod, Span};

/// Each part takes seconds. This only keeps a demo that is stuck from being stuck for ever.
const TIME_FOR_EACH_PART: Span = Span::from_secs(120);

/// The files are left in `dir`, for the user to try.
pub(super) async fn play(client: &Client, dir: &Path, proxy_url: &str) -> anyhow::Result<()> {
    let nodes = registered_nodes(client).await;
    say(format_args!("\n{}", table_of(&nodes.context("the agents did not register")?)))?;

    say(format_args!("\n1. Deploying v1 of the app hello on {} nodes, from this file:\n", NODES.len()))?;
    let v1 = file("v1", "GREETING: Hello")?;
    v1.lines().try_for_each(|line| say(format_args!("    {line}")))?;
    apply(client, dir.join("v1.yaml"), &v1, Outcome::Succeeded).await?;
    show_answers(client).await?;

    let traffic = Traffic::to(proxy_url)?;
    let is_reached = async {
        while traffic.ask().await.is_none() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let reached = tokio::time::timeout(TIME_FOR_EACH_PART.duration(), is_reached).await;
    reached.context("the proxy does not reach the app")?;
    say(format_args!("\nFrom here on, the demo keeps asking {proxy_url} as the app's users would."))?;
    tokio::select! {
        released = release_under(&traffic, client, dir, &v1) => released,
        never = traffic.keep_asking() => match never {},
    }
}

async fn release_under(traffic: &Traffic, client: &Client, dir: &Path, v1: &str) -> anyhow::Result<()> {
    let parts = [
        (
            "2. Rolling to v2. Each new pod starts beside the old one.",
            "v2",
            "GREETING: Bonjour",
            Outcome::Succeeded,
        ),
        (
            "3. Rolling to v3, which is broken: its file misspells GREETING.",
            "v3",
            "GRETING: Hola",
            Outcome::NotRolledOut,
        ),
        (
            "4. Rolling to v4, which passes its check and fails one request in five.",
            "v4",
            "GREETING: Ciao, FAIL_ONE_IN: 5",
            Outcome::NotRolledOut,
        ),
    ];
    let mut running = v1.to_owned();
    for (heading, release, settings, expected) in parts {
        say(format_args!("\n{heading}\n"))?;
        let yaml = file(release, settings)?;
        show_edit(&running, &yaml)?;
        apply(client, dir.join(format!("{release}.yaml")), &yaml, expected).await?;
        say(format_args!("{}\n", traffic.take_counts()))?;
        show_answers(client).await?;
        if expected == Outcome::Succeeded {
            running = yaml;
        }
    }
    Ok(())
}

fn file(release: &str, settings: &str) -> anyhow::Result<String> {
    // Quoted as JSON, which is YAML too, since a path may hold anything.
    let program = json!(own_path()?.to_string_lossy());
    let replicas = NODES.len();
    Ok(format!(
        "\
kind: deployment
name: hello
replicas: {replicas}
node_selector: role=web
rollout:
  strategy: overlap
  min_healthy_time: 1s
  stages: [{{replicas: 1, hold: 1s}}]
  gates: [{{name: errors, max_errors: 1%}}]
manifest:
  id: hello
  launchables:
    server:
      launchable_type: exec
      command: [{program}, demo-service]
      env: {{RELEASE: {release}, {settings}}}
  status: {{port: auto, path: /health, http: true}}
---
kind: route
name: hello
deployment: hello
hosts: [localhost, 127.0.0.1]
"
    ))
}

fn show_edit(before: &str, after: &str) -> anyhow::Result<()> {
    let mut changed = before.lines().zip(after.lines()).filter(|(old, new)| old != new);
    changed.try_for_each(|(old, new)| say(format_args!("  - {}\n  + {}", old.trim(), new.trim())))
}

async fn apply(client: &Client, file: PathBuf, yaml: &str, expected: Outcome) -> anyhow::Result<()> {
    std::fs::write(&file, yaml).with_context(|| format!("cannot write {}", file.display()))?;
    say(format_args!("\n$ rollfarm apply -f {}", file.display()))?;
    let outcome = Apply::of_file(&file, TIME_FOR_EACH_PART).run(client).await?;
    ensure!(outcome == expected, "the release did not end as it should");
    say("")
}

/// Asks the processes themselves. Their pids show which of them a roll has touched.
async fn show_answers(client: &Client) -> anyhow::Result<()> {
    let http = http_client::for_this_host().timeout(Duration::from_secs(10)).build()?;
    for pod in client.list::<Pod>(&Query::default()).await?.items {
        let Some(port) = pod.current_reality().and_then(|reality| reality.port) else { continue };
        let url = format!("http://127.0.0.1:{port}/");
        let answer = async { http.get(&url).send().await?.text().await }.await;
        let answer = answer.with_context(|| format!("the pod on {} did not answer", pod.node))?;
        say(format_args!("  {}  {url}  {}", pod.node, answer.trim_end()))?;
    }
    Ok(())
}

/// Waits until every agent has registered its node.
async fn registered_nodes(client: &Client) -> anyhow::Result<Vec<Node>> {
    let mut watch = client.watch::<Node>(&Query::default());
    let mut nodes = BTreeMap::new();
    let deadline = tokio::time::Instant::now() + TIME_FOR_EACH_PART.duration();
    while nodes.len() < NODES.len() {
        let Ok(event) = tokio::time::timeout_at(deadline, watch.next()).await else {
            bail!("gave up after {TIME_FOR_EACH_PART}");
        };
        if let Event::Put { object: node, .. } = event? {
            nodes.insert(node.name.clone(), node);
        }
    }
    Ok(nodes.into_values().collect())
}
