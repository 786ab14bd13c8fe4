//! Where most tests of rolls begin: version 1 of the app `web`, healthy on the first few fake nodes.

use serde_json::{Value, json};

use super::{FakeFleet, PodHistory, Server, With, manifest, path_of, rc, roll};

pub fn v1() -> Value {
    manifest("web", "v1")
}

pub fn v2() -> Value {
    manifest("web", "v2")
}

pub struct Rolling {
    pub fleet: FakeFleet,
    /// The RC of version 1.
    pub old: Value,
    pub server: Server,
}

impl Rolling {
    /// Pods on `n1` to `n{pods}`, and `spare` more nodes after those.
    pub async fn with(pods: usize, spare: usize) -> Self {
        Self::on(Server::with(&["--node-timeout", "10m"]).await, pods, spare).await
    }

    pub async fn on(server: Server, pods: usize, spare: usize) -> Self {
        let fleet = FakeFleet::start(&server, pods).await;
        let old = server.settled_rc(rc(&v1(), pods.try_into().unwrap())).await;
        for number in pods + 1..=pods + spare {
            fleet.add(&format!("n{number}"), json!({})).await;
        }
        Self { fleet, old, server }
    }

    /// Starts a roll to version 2 with these fields, and a history from just before it.
    pub async fn start(&self, fields: Value) -> (Value, PodHistory) {
        let history = PodHistory::from_now(&self.server).await;
        (self.server.create_roll(roll(&self.old, &v2()).with(fields)).await, history)
    }

    /// Waits until `count` pods of version 2 are placed and the farm has looked again. Returns their nodes.
    pub async fn stalled_with(&self, roll: &Value, count: u32) -> Vec<String> {
        self.server.until(&path_of(roll), |roll| roll["status"]["new"]["current"] == count).await;
        self.after_next_pass().await;
        self.server.nodes_wanting(&v2()).await
    }

    /// Lets the nodes answer their intents, and the farm act on the answers.
    pub async fn after_next_pass(&self) {
        self.fleet.heartbeats(1).await;
        self.server.after_next_pass(&self.old).await;
    }

    pub async fn status_of(&self, roll: &Value) -> Value {
        self.server.read(&path_of(roll)).await["status"].take()
    }
}
