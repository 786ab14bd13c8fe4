//! Strategies, routes, proxies and gates, with real agents and real programs.

#[cfg(feature = "interop-tests")]
mod acme;
mod certificates;
#[cfg(feature = "interop-tests")]
mod clients;
mod draining;
mod forwarding;
mod gates;
mod kills;
mod limits;
mod outages;
#[cfg(feature = "interop-tests")]
mod query_gates;
mod routes;
mod strategies;

use crate::support::*;

const APP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/traffic/app.py");
const DEPLOYMENT: &str = "/v1/deployments/web";
const ROUTE: &str = "/v1/routes/web";
const HOST: &str = ProxyProcess::HOST;

/// `app.py`, which answers `/` with its version.
fn app(version: &str) -> Value {
    app_with(version, json!({}))
}

fn app_with(version: &str, env: Value) -> Value {
    let env = env.with(json!({"VERSION": version}));
    json!({
        "id": "web",
        "launchables": {"main": {"launchable_type": "exec", "command": ["python3", APP], "env": env}},
        "status": {"port": "auto", "path": "/health", "http": true, "timeout": "30s"},
    })
}

fn broken() -> Value {
    script_pod("web", "exit 1").with(json!({"status": {"port": "auto", "http": true}}))
}

/// A port that nothing listens on, below those that the kernel and the agents give out.
fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..19_000));
    ports.find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// The deployment `web` with a pod of v1 on each host, behind the route `web` and a proxy.
struct Site {
    proxy: ProxyProcess,
    agents: Vec<Agent>,
    server: Server,
    _keys: Sandbox,
}

impl Site {
    async fn on_hosts(count: usize) -> Self {
        Self::with(count, &[], &[]).await
    }

    async fn with(hosts: usize, server_args: &[&str], proxy_args: &[&str]) -> Self {
        let (server, _keys) = server_with_key(server_args).await;
        let start =
            async |number| Agent::with(&server, &format!("n{number}"), &["--address", "127.0.0.1"]).await;
        let agents = futures_util::future::join_all((1..=hosts).map(start)).await;
        server.release_web(&app("v1"), json!({"replicas": hosts})).await.expect(200);
        server.put(ROUTE, json!({"deployment": "web", "hosts": [HOST]})).await.expect(201);
        let proxy = ProxyProcess::with(&server, proxy_args).await;
        proxy.until_answer("v1").await;
        Self { proxy, agents, server, _keys }
    }

    /// With `overlap`, unless `rollout` says otherwise. Returns the path of the roll.
    async fn begin(&self, manifest: &Value, rollout: Value) -> String {
        let rollout = json!({"strategy": "overlap", "min_healthy_time": "0s"}).with(rollout);
        let wish = json!({"manifest": manifest, "node_selector": "*", "replicas": self.agents.len(), "rollout": rollout});
        format!("/v1/rolls/{}", text(&self.server.put(DEPLOYMENT, wish).await.expect(200)["status"]["roll"]))
    }

    async fn outcome(&self) -> Reply {
        self.server.get(&format!("{DEPLOYMENT}/wait?timeout=1m")).await
    }

    async fn release(&self, manifest: &Value, rollout: Value) -> Reply {
        self.begin(manifest, rollout).await;
        self.outcome().await
    }

    /// Waits until the roll's reason has these words, and returns its status.
    async fn until_it_says(&self, roll: &str, words: &str) -> Value {
        let says =
            |roll: &Value| roll["status"]["reason"]["message"].as_str().is_some_and(|it| it.contains(words));
        self.server.until(roll, says).await["status"].take()
    }

    async fn change_route(&self, fields: Value) {
        self.server.patch(ROUTE, fields).await.expect(200);
        self.until_proxy_has_caught_up().await;
    }

    async fn until_proxy_has_caught_up(&self) {
        let revision = self.server.revision().await as f64;
        let has_it = async || (self.proxy.metric("revision").await >= revision).then_some(());
        eventually("the proxy has caught up", has_it).await;
    }

    /// Makes a file in the folder that both versions start in, on every host.
    fn touch(&self, name: &str) {
        self.agents.iter().for_each(|agent| std::fs::write(agent.pod_file("web", name), "").unwrap());
    }

    fn remove(&self, name: &str) {
        self.agents.iter().for_each(|agent| std::fs::remove_file(agent.pod_file("web", name)).unwrap());
    }

    fn pids(&self) -> Vec<u32> {
        self.agents.iter().flat_map(|agent| agent.pids("web")).collect()
    }

    fn shell(&self) -> Shell {
        Shell::at(&self.server)
    }
}
