//! Nodes that run nothing and report what the test tells them to, through the public API.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::{Api, Call, With, sha_of, text};

const TICK: Duration = Duration::from_millis(40);
/// Well inside the shortest node timeout that a test can rely on.
const HEARTBEAT: Duration = Duration::from_millis(200);

/// A node that reports only when the test says so.
pub struct FakeNode {
    api: Api,
    pub name: String,
}

impl FakeNode {
    pub async fn register(api: &Api, name: &str) -> Self {
        api.create_node(name, json!({})).await;
        Self { api: api.clone(), name: name.to_owned() }
    }

    pub fn report(&self, report: Value) -> Call {
        self.api.post(&format!("/v1/nodes/{}/report", self.name), report)
    }

    /// Reports these pods and no others.
    pub async fn report_pods(&self, pods: &[Value]) {
        self.report(json!({"pods": pods})).await.expect(204);
    }

    /// Waits until the node is meant to run `app`, and returns the pod.
    pub async fn intent_for(&self, app: &str) -> Value {
        self.api.until(&format!("/v1/pods/{}/{app}", self.name), |pod| !pod["intent"].is_null()).await
    }

    /// The entry of a report that answers the intent of `pod`.
    pub fn answer(pod: &Value, state: &str, health: &str) -> Value {
        let intent = &pod["intent"];
        json!({"app": pod["app"], "sha": intent["sha"], "serial": intent["serial"], "state": state, "health": health})
    }
}

/// How a fake node answers an intent.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Conduct {
    Healthy,
    /// Runs, and fails its check.
    Sick,
    Installing,
    /// With [`FakeFleet::FAILURE`] as its message and [`FakeFleet::LOG_TAIL`].
    Failed,
    /// Goes on reporting whatever it ran before, as an agent does that has not seen the intent.
    Unanswered,
}

/// Nodes that send heartbeats and answer every intent, as healthy unless told otherwise.
///
/// A method that changes their conduct returns once the nodes have tried to report it.
pub struct FakeFleet {
    state: Arc<Mutex<State>>,
    _reporting: AbortOnDropHandle<()>,
}

struct State {
    api: Api,
    nodes: BTreeMap<String, Node>,
    /// By sha.
    conduct: BTreeMap<String, Conduct>,
    exits_are_held: bool,
}

#[derive(Default)]
struct Node {
    is_silent: bool,
    /// With none, its agent counts as 0.1.0.
    agent_version: Option<&'static str>,
    /// By sha, and ahead of the fleet's.
    conduct: BTreeMap<String, Conduct>,
    /// The entries of its report, by app.
    running: BTreeMap<String, Value>,
    /// The pods that the last report answered, what it said, and when it was accepted.
    reported: Option<(Value, Instant)>,
    reports: u64,
}

impl FakeFleet {
    pub const FAILURE: &str = "main exited with code 7";
    pub const LOG_TAIL: &str = "cannot read the config";

    /// With the nodes `n1` to `n{count}`, which have no labels.
    pub async fn start(api: &Api, count: usize) -> Self {
        let state = State {
            api: api.clone(),
            nodes: BTreeMap::new(),
            conduct: BTreeMap::new(),
            exits_are_held: false,
        };
        let state = Arc::new(Mutex::new(state));
        let shared = Arc::clone(&state);
        let reporting = tokio::spawn(async move {
            loop {
                shared.lock().await.tick().await;
                tokio::time::sleep(TICK).await;
            }
        });
        let fleet = Self { state, _reporting: AbortOnDropHandle::new(reporting) };
        for number in 1..=count {
            fleet.add(&format!("n{number}"), json!({})).await;
        }
        fleet
    }

    pub async fn add(&self, name: &str, labels: Value) {
        let mut state = self.state.lock().await;
        state.api.create_node(name, labels).await;
        state.nodes.insert(name.to_owned(), Node::default());
    }

    /// How every node runs this manifest, from now on.
    pub async fn set(&self, manifest: &Value, conduct: Conduct) {
        self.change(|state| _ = state.conduct.insert(sha_of(manifest), conduct)).await;
    }

    /// How one node runs this manifest, whatever `set` says.
    pub async fn set_on(&self, node: &str, manifest: &Value, conduct: Conduct) {
        self.change(|state| _ = state.node(node).conduct.insert(sha_of(manifest), conduct)).await;
    }

    /// The pod crashes and is back before the next report, which shows only a higher count of restarts.
    pub async fn crash_once(&self, node: &str, app: &str) {
        self.change(|state| {
            let pod = state.node(node).running.get_mut(app).expect("the node runs no such app");
            pod["restarts"] = json!(pod["restarts"].as_u64().unwrap() + 1);
        })
        .await;
    }

    /// While true, a pod that is no longer wanted stays `stopping`.
    pub async fn hold_exits(&self, held: bool) {
        self.change(|state| state.exits_are_held = held).await;
    }

    /// These nodes stop reporting.
    pub async fn silence(&self, nodes: &[&str]) {
        self.change(|state| nodes.iter().for_each(|node| state.node(node).is_silent = true)).await;
    }

    pub async fn revive(&self, nodes: &[&str]) {
        self.change(|state| nodes.iter().for_each(|node| state.node(node).is_silent = false)).await;
    }

    /// What these nodes say of their agents from now on. Their pods run on.
    pub async fn set_agent_version(&self, nodes: &[&str], version: Option<&'static str>) {
        self.change(|state| {
            for node in nodes {
                state.node(node).agent_version = version;
            }
        })
        .await;
    }

    /// Reports to another server from now on.
    pub async fn switch_to(&self, api: &Api) {
        self.change(|state| state.api = api.clone()).await;
    }

    /// Waits until each node that is not silent has had this many more reports accepted.
    pub async fn heartbeats(&self, count: u64) {
        let reports = async || {
            let state = self.state.lock().await;
            state.nodes.values().filter(|node| !node.is_silent).map(|node| node.reports).collect::<Vec<_>>()
        };
        let before = reports().await;
        let enough = async || reports().await.iter().zip(&before).all(|(now, then)| *now >= then + count);
        super::eventually("the nodes have reported", async || enough().await.then_some(())).await;
    }

    async fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock().await;
        change(&mut state);
        state.tick().await;
    }
}

impl State {
    fn node(&mut self, name: &str) -> &mut Node {
        self.nodes.get_mut(name).unwrap_or_else(|| panic!("there is no fake node {name}"))
    }

    /// Like an agent, it carries on when the server or its database is away.
    async fn tick(&mut self) {
        let Ok(list) = self.api.get("/v1/pods?limit=5000").try_send().await else { return };
        let Some(pods) = list.body["items"].as_array() else { return };
        let (api, revision) = (&self.api, &list.body["revision"]);
        let reports = self.nodes.iter_mut().filter(|(_, node)| !node.is_silent).map(|(name, node)| {
            let pods: Vec<&Value> = pods.iter().filter(|pod| pod["node"] == **name).collect();
            node.take_intents(&pods, &self.conduct, self.exits_are_held);
            node.report(api, name, pods, revision)
        });
        join_all(reports).await;
    }
}

impl Node {
    fn take_intents(
        &mut self,
        pods: &[&Value],
        fleet_conduct: &BTreeMap<String, Conduct>,
        exits_are_held: bool,
    ) {
        let mut before = std::mem::take(&mut self.running);
        for pod in pods.iter().filter(|pod| !pod["intent"].is_null()) {
            let (app, sha) = (text(&pod["app"]), text(&pod["intent"]["sha"]));
            let conduct = self.conduct.get(sha).or(fleet_conduct.get(sha)).unwrap_or(&Conduct::Healthy);
            if let Some(entry) = conduct.answer(pod, before.remove(app)) {
                self.running.insert(app.to_owned(), entry);
            }
        }
        if exits_are_held {
            let stopping = |entry: Value| entry.with(json!({"state": "stopping"}));
            self.running.extend(before.into_iter().map(|(app, entry)| (app, stopping(entry))));
        }
    }

    async fn report(&mut self, api: &Api, name: &str, pods: Vec<&Value>, revision: &Value) {
        let entries: Vec<&Value> = self.running.values().collect();
        let news =
            json!([pods.iter().map(|pod| &pod["version"]).collect::<Vec<_>>(), entries, self.agent_version]);
        if self.reported.as_ref().is_some_and(|(said, at)| *said == news && at.elapsed() < HEARTBEAT) {
            return;
        }
        let mut report =
            api.post(&format!("/v1/nodes/{name}/report"), json!({"pods": entries, "revision": revision}));
        if let Some(version) = self.agent_version {
            report = report.header("rollfarm-agent-version", version);
        }
        match report.try_send().await {
            Ok(reply) if reply.status == 204 => {
                self.reported = Some((news, Instant::now()));
                self.reports += 1;
            }
            Ok(reply) if reply.status != 503 => eprintln!("the report of {name} was refused: {}", reply.text),
            Ok(_) | Err(_) => {}
        }
    }
}

impl Conduct {
    fn answer(self, pod: &Value, before: Option<Value>) -> Option<Value> {
        let entry = match self {
            Self::Healthy => FakeNode::answer(pod, "running", "passing"),
            Self::Sick => FakeNode::answer(pod, "running", "critical"),
            Self::Installing => FakeNode::answer(pod, "installing", "unknown"),
            Self::Failed => FakeNode::answer(pod, "failed", "critical")
                .with(json!({"message": FakeFleet::FAILURE, "log_tail": FakeFleet::LOG_TAIL})),
            Self::Unanswered => return before,
        };
        let same_run = before.filter(|before| before["serial"] == entry["serial"]);
        Some(entry.with(json!({"restarts": same_run.map_or(json!(0), |before| before["restarts"].clone())})))
    }
}
