//! Runs on real agents: one-off commands, hooks and tasks, and a shell beside a pod.

mod dependencies;
mod hooks;
mod logs;
mod one_offs;
mod shell;
mod steps;
mod tasks;

use std::fs;

use reqwest::Method;

use crate::support::*;

const WEB: &str = "/v1/deployments/web";
/// For tests that wait for a node to be lost.
const IMPATIENT: [&str; 2] = ["--node-timeout", "4s"];
/// Notes its start, waits until it is told how to exit, and notes that too.
const WAITS_FOR_CUE: &str = r#"echo "start $VERSION" >> "$SHARED/log"; echo "working on $VERSION"
until [ -s "$SHARED/exit-$VERSION" ]; do sleep 0.05; done
echo "end $VERSION" >> "$SHARED/log"; exit "$(cat "$SHARED/exit-$VERSION")""#;

/// The deployment `web` at version 1. Its runs share a folder with the test, which is the witness of what ran.
struct Site {
    agents: Vec<Agent>,
    server: Server,
    shared: Sandbox,
}

impl Site {
    async fn start(pods: usize) -> Self {
        Self::on(Server::start().await, pods).await
    }

    async fn on(server: Server, pods: usize) -> Self {
        Self::with_agents(Agent::fleet(&server, pods).await, server).await
    }

    async fn with_agents(agents: Vec<Agent>, server: Server) -> Self {
        let site = Self { agents, server, shared: Sandbox::new() };
        site.server.release_web(&site.manifest(1), json!({"replicas": site.agents.len()})).await.expect(200);
        site
    }

    fn manifest(&self, version: u32) -> Value {
        let env = json!({"env": {"VERSION": version.to_string(), "SHARED": self.shared.path()}});
        json!({"id": "web", "launchables": {"main": script("exec sleep 600").with(env)}})
    }

    /// Starts a release whose `before` hook waits for its cue.
    async fn migrate_to(&self, version: u32) -> Value {
        let hooks = json!({"before": {"command": sh(WAITS_FOR_CUE)}});
        self.server.patch(WEB, json!({"manifest": self.manifest(version), "hooks": hooks})).await.expect(200)
    }

    fn wait_for(&self, change: &Value) -> Call {
        self.server.get(&format!("{WEB}/wait")).query("version", &change["version"])
    }

    fn act(&self, action: &str) -> Call {
        self.server.call(Method::POST, &format!("{WEB}/{action}"))
    }

    async fn run(&self, text: &str) -> Value {
        self.server.post("/v1/runs", json!({"deployment": "web", "command": sh(text)})).await.expect(201)
    }

    fn cue(&self, version: u32, exit_code: u8) {
        fs::write(self.shared.join(&format!("exit-{version}")), exit_code.to_string()).unwrap();
    }

    fn log(&self) -> Vec<String> {
        fs::read_to_string(self.shared.join("log")).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    async fn until_logged(&self, line: &str) {
        eventually(&format!("a run logs {line:?}"), async || self.log().into_iter().find(|one| one == line))
            .await;
    }

    /// The one run that is going on.
    async fn running(&self) -> Value {
        let is_running = |runs: &Value| runs["items"][0]["status"]["phase"] == "running";
        self.server.until("/v1/runs?unfinished=true", is_running).await["items"][0].take()
    }

    fn agent_of(&mut self, run: &Value) -> &mut Agent {
        self.agents.iter_mut().find(|agent| run["status"]["node"] == agent.node).unwrap()
    }

    /// How often a dump of the whole database has these words.
    async fn database_mentions(&self, words: &str) -> usize {
        let mut dump = self.shared.command(programs().await.path_of("pg_dump"));
        let mut dump = Process::spawn("pg_dump", dump.arg(self.server.database().url()), &self.shared);
        assert!(dump.wait().await.success() && dump.stdout().contains("exec sleep 600"));
        dump.stdout().matches(words).count()
    }

    fn pids(&self) -> Vec<Vec<u32>> {
        self.agents.iter().map(|agent| agent.pids("web")).collect()
    }

    /// The exit code, the standard output and the standard error of a client command.
    async fn cli(&self, args: &[&str]) -> (i32, String, String) {
        let mut process = self.server.cli(args);
        (process.wait().await.code().unwrap(), process.stdout(), process.stderr())
    }
}

fn sh(text: &str) -> Value {
    json!(["sh", "-c", text])
}

#[track_caller]
fn assert_says(output: &str, words: &str) {
    assert!(
        output.split_whitespace().collect::<Vec<_>>().join(" ").contains(words),
        "no {words:?} in:\n{output}"
    );
}
