//! Where pods go and when they move: room, data, drains and an operator's word.

mod capacity;
mod drains;
mod means;
mod moves;
mod stateful;

use crate::support::*;

/// A server, the fake nodes `n1` and up, and a user.
struct Site {
    fleet: FakeFleet,
    shell: Shell,
    server: Server,
}

impl Site {
    async fn with(nodes: usize) -> Self {
        Self::on(Server::with(&["--node-timeout", "10m", "--alert-after", "100ms"]).await, nodes).await
    }

    async fn on(server: Server, nodes: usize) -> Self {
        Self { fleet: FakeFleet::start(&server, nodes).await, shell: Shell::at(&server), server }
    }

    async fn set_memory(&self, nodes: &[&str], memory: &str) {
        for node in nodes {
            self.server
                .patch(&format!("/v1/nodes/{node}"), json!({"capacity": {"memory": memory}}))
                .await
                .expect(200);
        }
    }

    /// Stores a deployment, and waits for nothing.
    async fn wish(&self, app: &str, version: &str, fields: Value) -> Reply {
        let reply =
            self.server.put(&format!("/v1/deployments/{app}"), deployment(app, version).with(fields)).await;
        assert!(reply.status < 300, "{reply:?}");
        reply
    }

    async fn release(&self, app: &str, version: &str, fields: Value) {
        self.wish(app, version, fields).await;
        self.server.read(&format!("/v1/deployments/{app}/wait?timeout=1m")).await;
    }

    /// Returns the message.
    async fn until_reason(&self, path: &str, code: &str) -> String {
        let object = self
            .server
            .until(&format!("/v1/{path}"), |object| object["status"]["reason"]["code"] == code)
            .await;
        text(&object["status"]["reason"]["message"]).to_owned()
    }

    async fn nodes_of(&self, app: &str) -> Vec<String> {
        texts(&self.server.list(&format!("/v1/pods?app={app}")).await, "node")
    }

    /// Waits until the app has healthy pods on these nodes, and none on any other.
    async fn until_on(&self, app: &str, nodes: &[&str]) {
        let is_so = |list: &Value| {
            let pods = list["items"].as_array().unwrap();
            texts(pods, "node") == nodes && pods.iter().all(|pod| pod["healthy"] == true)
        };
        self.server.until(&format!("/v1/pods?app={app}"), is_so).await;
    }

    /// Waits until a farm has planned the deployment with all that was written so far in view.
    async fn after_next_pass(&self, app: &str) {
        self.fleet.heartbeats(1).await;
        let path = format!("/v1/deployments/{app}");
        let mark = json!({"labels": {"pass": self.server.revision().await.to_string()}});
        let rc = rc_path(&self.server.patch(&path, mark).await.expect(200)["status"]["rc"]);
        self.server.until(&rc, |rc| rc["status"]["observed_version"] == rc["version"]).await;
    }
}

fn deployment(app: &str, version: &str) -> Value {
    json!({"manifest": manifest(app, version), "node_selector": "*", "replicas": 1, "rollout": {"min_healthy_time": "0s"}})
}

fn asking(memory: &str, replicas: u32) -> Value {
    json!({"requests": {"memory": memory}, "replicas": replicas})
}

#[track_caller]
fn assert_says(message: &str, words: &str) {
    assert!(message.contains(words), "{words:?} is not in {message:?}");
}
