//! Containers, on real agents with Podman and a real registry.

mod confinement;
mod endings;
mod images;
mod running;

use std::fs;

use crate::support::*;

/// It serves its `VERSION` on port 80. As process 1 it would ignore TERM if it did not ask for it.
const SERVE: &str = "echo $VERSION > /tmp/index.html; trap exit TERM; httpd -f -p 80 -h /tmp & wait";

/// A server, a registry, and the host `n1`.
struct Site {
    host: ContainerHost,
    registry: Registry,
    shell: Shell,
    server: Server,
    /// Has BusyBox and `/serve`.
    root: String,
    _keys: Sandbox,
}

impl Site {
    async fn start(access: Access, agent_args: &[&str]) -> Self {
        let ((server, _keys), registry) = tokio::join!(server_with_key(&[]), Registry::start(access));
        let root = root_with(&registry.builder.sandbox, &[]).await;
        fs::write(format!("{root}/serve"), SERVE).unwrap();
        let host = registry.host(&server, "n1", agent_args).await;
        Self { host, registry, shell: Shell::at(&server), server, root, _keys }
    }

    /// Returns the reference of an image that answers with `version`.
    async fn publish(&self, name: &str, version: &str) -> String {
        self.registry
            .publish(name, &self.root, &[&format!("ENV VERSION={version}"), r#"CMD ["/bin/sh", "/serve"]"#])
            .await
    }

    async fn release(&self, manifest: &Value) -> Reply {
        self.server.release_web(manifest, json!({})).await
    }

    /// What the app's pod on a node answers, once it is healthy.
    async fn page(&self, node: &str) -> String {
        let pod = self.server.until(&format!("/v1/pods/{node}/web"), |pod| pod["healthy"] == true).await;
        let address = format!("http://127.0.0.1:{}", pod["reality"]["port"]);
        Api::new(&address, "none").get("/").await.text.trim().to_owned()
    }

    async fn set_secret(&self, name: &str, values: Value) {
        let reply =
            self.server.put(&format!("/v1/secrets/{name}"), json!({"apps": ["web"], "values": values})).await;
        assert!(reply.status < 300, "{reply:?}");
    }

    /// What a command prints in the pod.
    async fn exec(&self, script: &str) -> String {
        let mut command = self.shell.command("exec web -- sh -c");
        Ran::of(Process::spawn("exec", command.arg(script), &self.shell.sandbox)).await.exits(0).stdout
    }
}

/// The manifest of `web`, with one container that has a network of its own.
fn web(image: &str, fields: Value) -> Value {
    let container = json!({"launchable_type": "container", "image": image, "container_port": 80});
    json!({"id": "web", "launchables": {"app": container.with(fields)}, "status": {"port": "auto", "path": "/", "http": true}})
}

/// Kills the host's every process, as a power cut would, and starts its agent again.
async fn reboot(host: &mut ContainerHost) {
    host.kill().await;
    host.supervisors("web").into_iter().for_each(|pid| send_signal(pid, Signal::KILL));
    host.podman.call(&["kill", "--all"]).await;
    host.start_again();
}
