//! Secrets: their rules, their key, their rotation on real agents, and where a value must never be.

mod commands;
mod keys;
mod leaks;
mod rotation;
mod rules;

use std::fs;

use reqwest::Method;

use crate::support::*;

const SECRET: &str = "/v1/secrets/db";
const DEPLOYMENT: &str = "/v1/deployments/web";
/// With this password, the app exits at once.
const WRONG: &str = "wrong-password";

/// It fails if its version is `broken`, or its password is wrong.
fn app(version: &str) -> Value {
    let works = format!(r#"[ "$PASSWORD" != {WRONG} ] && [ "$VERSION" != broken ]"#);
    let main = script(&format!("{works} && exec sleep 600; echo refused; exit 1")).with(json!({
        "env": {"VERSION": version},
        "secret_env": {"PASSWORD": "db/password"},
        "restart_policy": "never",
    }));
    json!({"id": "web", "launchables": {"main": main}, "status": {"command": ["sh", "-c", works], "interval": "100ms"}})
}

fn wish(manifest: &Value, replicas: u32) -> Value {
    json!({"manifest": manifest, "node_selector": "*", "replicas": replicas, "rollout": {"min_healthy_time": "0s"}})
}

fn password(value: &str) -> Value {
    json!({"values": {"password": value}})
}

async fn create_secret(api: &Api, value: &str) -> Value {
    api.put(SECRET, json!({"apps": ["web*"]}).with(password(value))).await.expect(201)
}

/// The exit code and all the output of a client command, whose arguments are split at spaces.
async fn run(server: &Server, line: &str, input: impl AsRef<[u8]>) -> (i32, String) {
    let input_file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&input_file, input).unwrap();
    let mut command = server.sandbox.rollfarm();
    command.args(line.split(' ')).env("ROLLFARM_SERVER", server.url()).env("ROLLFARM_TOKEN", server.token());
    let mut process = Process::spawn(line, command.stdin(input_file.reopen().unwrap()), &server.sandbox);
    (process.wait().await.code().unwrap(), process.stdout() + &process.stderr())
}

#[track_caller]
fn assert_ran((code, output): (i32, String), expected: i32, words: &str) {
    let on_one_line = output.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        code == expected && on_one_line.contains(words),
        "it exited with {code}, and not with {words:?}:\n{output}"
    );
}

/// The deployment `web` at version `one`, with the password `first`, on real agents.
struct Site {
    agents: Vec<Agent>,
    server: Server,
    keys: Sandbox,
}

impl Site {
    async fn running(pods: u32) -> Self {
        let (server, keys) = server_with_key(&[]).await;
        let agents = Agent::fleet(&server, pods as usize).await;
        create_secret(&server, "first").await;
        let site = Self { agents, server, keys };
        site.release(wish(&app("one"), pods)).await.expect(200);
        site
    }

    /// Returns the answer of the wait for it.
    async fn release(&self, body: Value) -> Reply {
        let written = self.server.put(DEPLOYMENT, body).await;
        assert!(written.status < 300, "{written:?}");
        self.wait_for(&written.body).await
    }

    async fn act(&self, action: &str) -> Reply {
        self.wait_for(&self.server.call(Method::POST, &format!("{DEPLOYMENT}/{action}")).await.expect(200))
            .await
    }

    fn wait_for(&self, change: &Value) -> Call {
        self.server.get(&format!("{DEPLOYMENT}/wait")).query("version", &change["version"])
    }

    /// Returns the answer of the wait for its releases.
    async fn rotate(&self, value: &str) -> Reply {
        self.server.patch(SECRET, password(value)).await.expect(200);
        self.server.get(&format!("{SECRET}/wait")).await
    }

    /// The process of each pod, as its pid and as "VERSION PASSWORD".
    async fn processes(&self) -> Vec<(u32, String)> {
        let of_agent = |agent: &Agent| {
            let is_main = |pid: &u32| {
                fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "sleep\n")
            };
            let pid = agent.pids("web").into_iter().find(is_main)?;
            let environment = fs::read_to_string(format!("/proc/{pid}/environ")).ok()?;
            let value = |name| environment.split('\0').find_map(|pair| pair.strip_prefix(name));
            Some((pid, format!("{} {}", value("VERSION=")?, value("PASSWORD=")?)))
        };
        eventually("every pod has its process", async || self.agents.iter().map(of_agent).collect()).await
    }

    async fn assert_all_run(&self, expected: &str) {
        let processes = self.processes().await;
        assert!(processes.iter().all(|(_, runs)| runs == expected), "{processes:?} is not all {expected:?}");
    }

    /// Oldest first.
    async fn causes(&self) -> Vec<String> {
        texts(self.server.list(&format!("{DEPLOYMENT}/releases")).await.iter().rev(), "cause")
    }

    async fn user(&self) -> Value {
        self.server.read(SECRET).await["status"]["used_by"][0].take()
    }
}
