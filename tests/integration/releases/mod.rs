//! Declarative releases, over the raw API. Every test has one app, `web`, on fake nodes.

mod attention;
mod daemon_sets;
mod deploying;
mod deployments;
mod drains;
mod effects;
mod emergencies;
mod freezes;
mod mistakes;
mod old_agents;
mod plans;
mod restarting_one_pod;
mod rollbacks;
mod stages;
mod superseding;

use std::sync::atomic::{AtomicU32, Ordering};

use reqwest::Method;

use crate::support::*;

const DEPLOYMENT: &str = "/v1/deployments/web";
const DAEMON_SET: &str = "/v1/daemon-sets/web";
const NEVER_LOST: &str = "10m";
/// The shortest node timeout that a loaded machine keeps up with.
const SOON_LOST: &str = "3s";
const NO_NODES: [&str; 0] = [];

fn v3() -> Value {
    manifest("web", "v3")
}

/// A body for either kind: any node, no wait for a healthy pod to count, and no `replicas`.
fn wish(manifest: &Value, rollout: Value) -> Value {
    let rollout = json!({"min_healthy_time": "0s"}).with(rollout);
    json!({"manifest": manifest, "node_selector": "*", "rollout": rollout})
}

fn roll_path(owner: &Value) -> String {
    format!("/v1/rolls/{}", text(&owner["status"]["roll"]))
}

fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort();
    names
}

#[track_caller]
fn assert_says(reason: &Value, words: &str) {
    assert!(text(&reason["message"]).contains(words), "{reason} does not say {words:?}");
}

/// A server, its nodes, and the deployment or daemon set under test.
struct Site {
    fleet: FakeFleet,
    server: Server,
    path: &'static str,
}

impl Site {
    /// The nodes `n1` to `n{nodes}`, and nothing at `path` yet.
    async fn empty(path: &'static str, nodes: usize, node_timeout: &str) -> Self {
        let server = Server::with(&["--node-timeout", node_timeout]).await;
        Self { fleet: FakeFleet::start(&server, nodes).await, server, path }
    }

    /// Version 1, healthy on `n1` to `n{pods}`.
    async fn running(path: &'static str, pods: usize, node_timeout: &str) -> Self {
        let site = Self::empty(path, pods, node_timeout).await;
        site.establish(site.sized(wish(&v1(), json!({})), pods)).await;
        site
    }

    /// A running deployment, and `spare` more nodes after those with its pods.
    async fn deployment(pods: usize, spare: usize) -> Self {
        let site = Self::running(DEPLOYMENT, pods, NEVER_LOST).await;
        for number in pods + 1..=pods + spare {
            site.fleet.add(&format!("n{number}"), json!({})).await;
        }
        site
    }

    /// The body with `replicas`, if the kind has them.
    fn sized(&self, body: Value, replicas: usize) -> Value {
        if self.path == DEPLOYMENT { body.with(json!({"replicas": replicas})) } else { body }
    }

    /// Creates it, and waits for its first release.
    async fn establish(&self, body: Value) -> Value {
        let created = self.put(body).await.expect(201);
        self.wait(&created).await.expect(200);
        self.settled().await
    }

    fn put(&self, body: Value) -> Call {
        self.server.put(self.path, body)
    }

    async fn patch(&self, fields: Value) -> Value {
        self.server.patch(self.path, fields).await.expect(200)
    }

    async fn release(&self, manifest: &Value, rollout: Value) -> Value {
        self.put(wish(manifest, rollout)).await.expect(200)
    }

    /// Starts a release whose pods do not come up, and waits until it has placed `pods` and stopped.
    async fn stalled_release(&self, manifest: &Value, rollout: Value, pods: usize) -> Value {
        self.fleet.set(manifest, Conduct::Installing).await;
        let release = self.release(manifest, rollout).await;
        self.stalled_with(manifest, pods).await;
        release
    }

    /// `rollback`, `retry` or `restart`.
    fn act(&self, action: &str) -> Call {
        self.server.call(Method::POST, &format!("{}/{action}", self.path))
    }

    fn act_on_roll(&self, release: &Value, action: &str) -> Call {
        self.server.call(Method::POST, &format!("{}/{action}", roll_path(release)))
    }

    /// Waits for the change that a write answered with.
    fn wait(&self, change: &Value) -> Call {
        self.wait_at_most(change, "50s")
    }

    fn wait_at_most(&self, change: &Value, timeout: &str) -> Call {
        self.server.get(&format!("{}/wait?version={}&timeout={timeout}", self.path, change["version"]))
    }

    /// Asserts that the change ends in this phase, which is not success, and returns the problem.
    async fn ends_as(&self, change: &Value, phase: &str) -> Value {
        let problem = self.wait(change).await.problem(409, "roll_failed");
        assert_eq!(problem["phase"], phase, "{problem:#}");
        problem
    }

    async fn read(&self) -> Value {
        self.server.read(self.path).await
    }

    async fn releases(&self) -> Vec<Value> {
        self.server.list(&format!("{}/releases", self.path)).await
    }

    async fn history(&self) -> PodHistory {
        PodHistory::from_now(&self.server).await
    }

    /// Waits until the status is about the newest version and `is_wanted`.
    #[track_caller]
    fn until(&self, is_wanted: impl Fn(&Value) -> bool) -> impl Future<Output = Value> {
        self.server.until(self.path, move |object| {
            object["status"]["observed_version"] == object["version"] && is_wanted(&object["status"])
        })
    }

    #[track_caller]
    fn settled(&self) -> impl Future<Output = Value> {
        self.until(|status| {
            status["reason"].is_null()
                && status["healthy"] == status["desired"]
                && status["current"] == status["desired"]
        })
    }

    async fn until_reason(&self, code: &str) -> Value {
        self.until(|status| status["reason"]["code"] == code).await["status"]["reason"].take()
    }

    async fn until_holding(&self, release: &Value, stage: u32) -> Value {
        let holds = |roll: &Value| roll["status"]["phase"] == "holding" && roll["status"]["stage"] == stage;
        self.server.until(&roll_path(release), holds).await
    }

    /// Lets the nodes answer their intents, and the farm act on the answers. It writes a label.
    async fn after_next_pass(&self) -> Value {
        static PASS: AtomicU32 = AtomicU32::new(0);
        self.fleet.heartbeats(1).await;
        self.patch(json!({"labels": {"pass": PASS.fetch_add(1, Ordering::Relaxed).to_string()}})).await;
        self.until(|_| true).await
    }

    /// Asserts that this manifest gets `pods` nodes and no more, and returns them.
    async fn stalled_with(&self, manifest: &Value, pods: usize) -> Vec<String> {
        let sha = sha_of(manifest);
        let placed = |list: &Value| {
            list["items"].as_array().unwrap().iter().filter(|pod| pod["intent"]["sha"] == sha).count() >= pods
        };
        self.server.until("/v1/pods", placed).await;
        self.after_next_pass().await;
        let nodes = self.server.nodes_wanting(manifest).await;
        assert_eq!(nodes.len(), pods, "{nodes:?} of {:#}", self.read().await);
        nodes
    }

    async fn edit_node(&self, node: &str, fields: Value) -> Value {
        self.server.patch(&format!("/v1/nodes/{node}"), fields).await.expect(200)
    }

    /// Silences these nodes, and waits until they are lost.
    async fn lose(&self, nodes: &[impl AsRef<str>]) {
        let nodes: Vec<&str> = nodes.iter().map(AsRef::as_ref).collect();
        self.fleet.silence(&nodes).await;
        for node in nodes {
            self.server.until(&format!("/v1/nodes/{node}"), |node| node["status"]["state"] == "lost").await;
        }
    }
}
