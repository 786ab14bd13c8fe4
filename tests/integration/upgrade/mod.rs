//! Upgrading from the real 0.1.0 binary, which `.ci/previous-release` builds.

mod live_cluster;
mod older_agents;
mod older_clients;
mod older_servers;
mod private_database;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

const OLD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/releases/0.1.0/rollfarm");
const NEW: &str = env!("CARGO_BIN_EXE_rollfarm");
const NEW_VERSION: &str = env!("CARGO_PKG_VERSION");
const WEB: &str = "/v1/deployments/web";

/// Puts a binary in the place from which the sandbox's server or agent is started, and returns that place.
fn install(binary: &str, sandbox: &Sandbox) -> PathBuf {
    assert!(Path::new(binary).exists(), "{binary} is missing; run: .ci/previous-release");
    let link = sandbox.path().join("rollfarm");
    std::fs::remove_file(&link).ok();
    std::os::unix::fs::symlink(binary, &link).unwrap();
    link
}

fn serve(binary: &str, sandbox: &Sandbox, token: &str, args: &[&str]) -> Command {
    let mut command = sandbox.command(install(binary, sandbox));
    command.arg("serve").args(args).env("ROLLFARM_ADMIN_TOKEN", token).env("ROLLFARM_LISTEN", "127.0.0.1:0");
    command
}

async fn server(binary: &str, database: &Database, args: &[&str]) -> Server {
    let sandbox = Sandbox::new();
    let token = format!("the-admin-token-of-{}-in-{}", database.name(), std::process::id());
    let command = serve(binary, &sandbox, &token, &[&["--database-url", &database.url()], args].concat());
    Server::run(command, &sandbox, &token).await
}

async fn agent(binary: &str, servers: &[&Server], node: &str, args: &[&str]) -> Agent {
    let sandbox = Sandbox::new();
    let mut command = Agent::command(sandbox.command(install(binary, &sandbox)), &sandbox, servers[0], node);
    let urls: Vec<_> = servers.iter().map(|server| server.url()).collect();
    command.args(args).env("ROLLFARM_SERVER", urls.join(","));
    let agent = Agent::run(command, &sandbox, node);
    agent.until_logged("joined").await;
    agent
}

async fn upgrade_server(server: &mut Server) {
    install(NEW, &server.sandbox);
    server.restart().await;
    assert_eq!(server.read("/v1/info").await["version"], NEW_VERSION);
}

async fn upgrade_agent(agent: &mut Agent) {
    install(NEW, &agent.sandbox);
    assert!(agent.stop().await.success());
    agent.start_again();
    agent.until_logged("joined").await;
}

/// The same manifest with a field that 0.1.0 does not know.
fn with_stop_signal(mut manifest: Value) -> Value {
    for launchable in manifest["launchables"].as_object_mut().unwrap().values_mut() {
        launchable["stop_signal"] = json!("INT");
    }
    manifest
}

fn deployment(manifest: &Value, replicas: u32) -> Value {
    json!({"manifest": manifest, "node_selector": "*", "replicas": replicas, "rollout": {"min_healthy_time": "0s"}})
}

async fn assert_reads_every_row(server: &Api) {
    assert!(server.get("/metrics").await.text.contains("\nrollfarm_unreadable_rows 0\n"));
}
