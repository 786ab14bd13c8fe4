//! What the demo shows: a deploy, a roll, and a broken release that is rolled back.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde_json::json;

use super::cluster::NODES;
use super::program::own_path;
use crate::cli::{account, follow, say, table_of};
use crate::client::{Client, Query};
use crate::model::{Event, Kind, Manifest, NewRc, Node, Phase, Pod, Rc, RcId, RcSpec, RollRequest, Span};

const REPLICAS: u32 = NODES.len() as u32;
const MIN_HEALTHY_TIME: Span = Span::from_secs(1);
/// Each part takes seconds. This only keeps a demo that is stuck from being stuck for ever.
const TIME_FOR_EACH_PART: Duration = Duration::from_secs(120);

/// The manifests are left in `dir`, for the user to try.
pub(super) async fn tell(client: &Client, dir: &Path) -> anyhow::Result<()> {
    let nodes = until(client, |nodes: &[Node]| nodes.len() == NODES.len()).await;
    say(format_args!("\n{}", table_of(&nodes.context("the agents did not register")?)))?;

    say(format_args!("\n1. Deploying v1 of the app hello on {REPLICAS} nodes.\n"))?;
    let mut spec = release(dir, "v1", "GREETING: Hello")?;
    spec.replicas = REPLICAS;
    let v1 = client.create_rc(&spec).await?.id;
    let is_up = |rcs: &[Rc]| rcs.iter().any(|rc| rc.status.counts.healthy == REPLICAS);
    until(client, is_up).await.context("v1 did not come up")?;
    show_answers(client).await?;
    // Pods this young would not count as available, and the roll would open by saying that none is.
    tokio::time::sleep(MIN_HEALTHY_TIME.duration()).await;

    say("\n2. Rolling to v2, one pod at a time, while the others go on serving.\n")?;
    let v2 = roll(client, v1, release(dir, "v2", "GREETING: Bonjour")?, Phase::Succeeded).await?;
    show_answers(client).await?;

    say("\n3. Rolling to v3, which is broken: its manifest misspells GREETING.\n")?;
    roll(client, v2, release(dir, "v3", "GRETING: Hola")?, Phase::RolledBack).await?;
    show_answers(client).await
}

fn release(dir: &Path, name: &str, setting: &str) -> anyhow::Result<RcSpec> {
    let program = json!(own_path()?.to_string_lossy());
    let yaml = format!(
        "\
id: hello
launchables:
  server:
    launchable_type: exec
    command: [{program}, demo-service]
    env:
      RELEASE: {name}
      {setting}
status: {{port: auto, path: /, http: true}}
"
    );
    let file = dir.join(format!("{name}.yaml"));
    std::fs::write(&file, &yaml).with_context(|| format!("cannot write {}", file.display()))?;
    Ok(RcSpec::new(Manifest::parse(yaml.as_bytes())?, "role=web".parse()?))
}

/// Returns the id of the new RC.
async fn roll(client: &Client, from: RcId, to: RcSpec, expected: Phase) -> anyhow::Result<RcId> {
    let mut request = RollRequest::new(from, NewRc::Create(to));
    request.rollout.min_healthy_time = MIN_HEALTHY_TIME;
    let id = client.start_roll(&request).await?.id;
    let roll = follow(client, id, Some(TIME_FOR_EACH_PART)).await?;
    say(format_args!("{}\n", account(&roll)))?;
    ensure!(roll.status.phase == expected, "the roll is {}, and should be {expected}", roll.status.phase);
    roll.new_rc.context("the roll has no new RC")
}

/// Asks the processes themselves. Their pids show which of them a roll has touched.
async fn show_answers(client: &Client) -> anyhow::Result<()> {
    let http =
        reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(10)).build()?;
    for pod in client.list::<Pod>(&Query::default()).await?.items {
        let Some(port) = pod.answer().and_then(|reality| reality.port) else { continue };
        let url = format!("http://127.0.0.1:{port}/");
        let answer = async { http.get(&url).send().await?.text().await }.await;
        let answer = answer.with_context(|| format!("the pod on {} did not answer", pod.node))?;
        say(format_args!("  {}  {url}  {}", pod.node, answer.trim_end()))?;
    }
    Ok(())
}

/// The objects of one kind, as soon as they are as wanted.
async fn until<K: Kind>(client: &Client, are_as_wanted: impl Fn(&[K]) -> bool) -> anyhow::Result<Vec<K>> {
    let mut watch = client.watch::<K>(&Query::default());
    let deadline = tokio::time::Instant::now() + TIME_FOR_EACH_PART;
    loop {
        let Ok(event) = tokio::time::timeout_at(deadline, watch.next()).await else {
            bail!("gave up after {}", humantime::format_duration(TIME_FOR_EACH_PART));
        };
        if let Event::Put { .. } = event? {
            let objects = client.list::<K>(&Query::default()).await?.items;
            if are_as_wanted(&objects) {
                return Ok(objects);
            }
        }
    }
}
