//! Rollfarm on the ways in which people really run Postgres, and on what goes wrong with it.

mod backup;
mod damaged_rows;
mod encodings;
mod failover;
mod faults;
mod migrations;
#[cfg(feature = "interop-tests")]
mod pgbouncer;
mod reads;
mod restore;
mod restore_changes;
mod restore_under_floor;
mod sharing;
mod stock_settings;
mod tls;

use std::process::Command;

use crate::support::*;

fn serve(sandbox: &Sandbox, url: &str) -> (Command, String) {
    let token = format!("the-admin-token-of-{}", sandbox.path().display());
    let mut command = sandbox.rollfarm();
    command
        .args(["serve", "--listen", "127.0.0.1:0", "--database-url", url])
        .env("ROLLFARM_ADMIN_TOKEN", &token);
    (command, token)
}

async fn server_at(sandbox: &Sandbox, url: &str, args: &[&str]) -> Server {
    let (mut command, token) = serve(sandbox, url);
    command.args(args);
    Server::run(command, sandbox, &token).await
}

/// What a server says when it will not start on this URL.
async fn refusal_at(url: &str) -> String {
    let sandbox = Sandbox::new();
    let mut process = Process::spawn("the server", &mut serve(&sandbox, url).0, &sandbox);
    assert_eq!(process.wait().await.code(), Some(1));
    process.stderr()
}

/// Its output, or its error if it fails. The arguments are split at spaces.
async fn run(sandbox: &Sandbox, line: &str) -> Result<String, String> {
    let mut process = Process::spawn(line, sandbox.rollfarm().args(line.split(' ')), sandbox);
    if process.wait().await.success() { Ok(process.stdout()) } else { Err(process.stderr()) }
}

/// The URL of a new user who is no superuser, and has the name of the database. `options` are `CREATE ROLE`'s.
async fn url_of_new_user(database: &Database, options: &str) -> String {
    database.execute(&format!("CREATE ROLE {} LOGIN {options}", database.name())).await;
    database.url().replace("user=tester", &format!("user={}", database.name()))
}

/// A session hands in its statistics as it ends.
async fn stop_for_statistics(server: &mut Server) {
    server.stop().await;
    let sessions = "SELECT count(*) FROM pg_stat_activity
                    WHERE datname = current_database() AND application_name LIKE 'rollfarm%'";
    let have_ended = async || (server.database().number(sessions).await == 0).then_some(());
    eventually("its sessions have ended", have_ended).await;
}

async fn patch_when_up(server: &Api, path: &str, patch: Value) -> Value {
    eventually("a write goes through", async || {
        let reply = server.patch(path, patch.clone()).await;
        (reply.status != 503).then(|| reply.expect(200))
    })
    .await
}

/// Two real agents that run one pod each, and a node whose address marks the database's state.
struct Witnesses {
    agents: Vec<Agent>,
    pids: Vec<Vec<u32>>,
    rc: Value,
}

const MARKER: &str = "/v1/nodes/marker";

impl Witnesses {
    async fn on(server: &Api) -> Self {
        let agents = Agent::fleet(server, 2).await;
        let rc = server.settled_rc(rc(&script_pod("web", "sleep 600"), 2)).await;
        server.put(MARKER, json!({"scheduling": "cordoned", "address": "kept"})).await.expect(201);
        let pids = agents.iter().map(|agent| agent.pids("web")).collect();
        Self { agents, pids, rc }
    }

    /// After history has gone back to before the write that answered `lost`.
    async fn assert_recovered(&self, server: &Api, lost: &Value) {
        let lost_revision = lost["version"].as_u64().unwrap();
        let marker = server.until(MARKER, |marker| marker["address"] == "kept").await;
        assert!(marker["version"].as_u64().unwrap() < lost_revision);
        server.get(&format!("/v1/watch?since={lost_revision}")).await.problem(410, "history_gone");

        let next = patch_when_up(server, MARKER, json!({"address": "next"})).await;
        assert!(next["version"].as_u64().unwrap() > lost_revision, "a version was used twice");
        server
            .patch(MARKER, json!({"address": "stale"}))
            .if_match(&lost["version"])
            .await
            .problem(412, "version_mismatch");

        // The farms and the agents both work again, and the pod that stays was never disturbed.
        patch_when_up(server, &path_of(&self.rc), json!({"replicas": 1})).await;
        server.settled(&self.rc).await;
        let pids: Vec<_> = self.agents.iter().map(|agent| agent.pids("web")).collect();
        assert!(!self.pids[1].is_empty());
        assert_eq!(pids, [vec![], self.pids[1].clone()]);
    }
}
