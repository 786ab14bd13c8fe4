//! Registering, staying alive, and which cluster an agent obeys.

use std::fs;
use std::process::Command;

use super::{POD, one_node};
use crate::support::*;

const NODE: &str = "/v1/nodes/n1";

/// What a command that must fail says.
async fn refusal(mut command: Command, sandbox: &Sandbox) -> String {
    let mut process = Process::spawn("an agent", &mut command, sandbox);
    assert!(!process.wait().await.success());
    process.stderr()
}

#[tokio::test]
async fn a_restart_restores_the_agents_own_labels_and_undoes_no_drain() {
    let server = Server::start().await;
    let mut agent =
        Agent::with(&server, "N1", &["--address", "127.0.0.2", "--label", "role=web,zone=a"]).await;
    let node = server.read(NODE).await;
    assert_eq!(
        (&node["address"], &node["labels"]),
        (&json!("127.0.0.2"), &json!({"role": "web", "zone": "a"}))
    );

    let edits =
        json!({"scheduling": "draining", "address": "127.0.0.3", "labels": {"zone": "b", "rack": "7"}});
    server.patch(NODE, edits).await.expect(200);
    agent.stop().await;
    agent.start_again();
    let node = server.until(NODE, |node| node["address"] == "127.0.0.2").await;
    assert_eq!(node["labels"], json!({"role": "web", "zone": "a", "rack": "7"}));
    assert_eq!(node["scheduling"], "draining");
}

#[tokio::test]
async fn heartbeats_keep_a_node_ready_and_write_nothing() {
    let server = Server::with(&["--node-timeout", "3s"]).await;
    let mut agent = Agent::start(&server, "n1").await;
    server.settled_rc(rc(&http_pod("web", "v1"), 1)).await;
    let mut watch = server.watch("/v1/watch?kinds=node,pod&node=n1").await;
    watch.until_synced().await;

    // A node without an agent tells when a timeout has passed.
    server.create_node("silent", json!({})).await;
    server.until("/v1/nodes/silent", |node| node["status"]["state"] == "lost").await;
    assert_eq!(watch.changes_through(server.revision().await).await, []);

    agent.kill().await;
    server.until(NODE, |node| node["status"]["state"] == "lost").await;
    agent.start_again();
    let pod = server.until(POD, |pod| pod["healthy"] == true).await;
    assert_eq!(pod["reality"]["restarts"], 0);
}

#[tokio::test]
async fn a_node_that_is_deleted_under_its_agent_comes_back() {
    let server = Server::with(&["--node-timeout", "3s"]).await;
    let agent = Agent::with(&server, "n1", &["--label", "role=web"]).await;
    server.settled_rc(rc(&manifest("web", "v1"), 1)).await;
    let old = agent.until_pids("web", 1).await[0];

    server.delete("/v1/nodes/n1?force=true").await.expect(204);
    server.until(NODE, |node| node["labels"]["role"] == "web").await;
    server.until(POD, |pod| pod["healthy"] == true).await;
    assert!(!is_running(old));
}

#[tokio::test]
async fn a_node_never_runs_the_pods_of_one_with_a_longer_name() {
    let server = Server::start().await;
    let (short, long) = (Agent::start(&server, "node1").await, Agent::start(&server, "node10").await);
    for (app, selector) in [("ten", "node=node10"), ("one", "node=node1")] {
        server.settled_rc(rc(&manifest(app, "v1"), 1).with(json!({"node_selector": selector}))).await;
    }
    assert_eq!((short.pids("ten"), long.pids("one")), (vec![], vec![]));
    assert_eq!(server.list("/v1/pods").await.len(), 2);
}

#[tokio::test]
async fn an_agent_pointed_at_an_empty_database_keeps_its_pods_until_it_is_told_to_start_over() {
    let (server, mut agent) = one_node().await;
    server.settled_rc(rc(&manifest("web", "v1"), 1)).await;
    let pids = agent.until_pids("web", 1).await;
    let empty = Server::start().await;

    agent.stop().await;
    agent.point_at(&empty);
    agent.start_again();
    let membership = agent.data_dir().join("agent.json");
    agent.until_logged(&format!("remove {}", membership.display())).await;
    agent.stop().await;
    assert_eq!(agent.pids("web"), pids);
    assert!(empty.list("/v1/nodes").await.is_empty());

    fs::remove_file(membership).unwrap();
    agent.start_again();
    agent.until_pids("web", 0).await;
    empty.read(NODE).await;
}

#[tokio::test]
async fn an_agent_whose_server_comes_back_on_an_empty_database_keeps_its_pods() {
    let (mut server, agent) = one_node().await;
    server.settled_rc(rc(&manifest("web", "v1"), 1)).await;
    let pids = agent.until_pids("web", 1).await;
    let database = Database::new().await;

    server.stop().await;
    let mut command = server.sandbox.rollfarm();
    command.args(["serve", "--database-url", &database.url(), "--listen", server.address()]);
    command.env("ROLLFARM_ADMIN_TOKEN", server.token());
    let empty = Server::run(command, &server.sandbox, server.token()).await;
    agent.until_logged("this agent belongs to cluster").await;
    assert_eq!(agent.pids("web"), pids);
    assert!(empty.list("/v1/nodes").await.is_empty());
}

#[tokio::test]
async fn an_agent_acts_on_no_intent_from_a_past_that_it_has_left_behind() {
    let (server, mut agent) = one_node().await;
    let web = server.settled_rc(rc(&manifest("web", "v1"), 1)).await;
    let pids = agent.until_pids("web", 1).await;
    agent.stop().await;
    server.delete(&format!("{}?force=true", path_of(&web))).await.expect(204);
    server.until(POD, |pod| pod["intent"].is_null()).await;

    // To the agent, this is a database put back to a time before the pod.
    let path = agent.data_dir().join("agent.json");
    let membership: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    let seen = server.revision().await + 1000;
    fs::write(&path, membership.with(json!({"revision": seen})).to_string()).unwrap();
    agent.start_again();
    agent.until_logged(&format!("has not reached revision {seen}")).await;
    agent.stop().await;
    assert_eq!(agent.pids("web"), pids);
}

#[tokio::test]
async fn a_data_folder_serves_one_agent_and_one_node() {
    let (server, mut agent) = one_node().await;
    let sandbox = agent.sandbox.clone();
    let second = |node| Agent::command(sandbox.rollfarm(), &sandbox, &server, node);
    assert!(refusal(second("n1"), &sandbox).await.contains("an agent is running"));
    agent.stop().await;
    assert!(refusal(second("n2"), &sandbox).await.contains("belongs to the node n1, not n2"));
    assert_eq!(texts(&server.list("/v1/nodes").await, "name"), ["n1"]);
}

#[tokio::test]
async fn a_first_start_with_a_bad_setting_ends_with_the_cause() {
    let (server, sandbox) = (Server::start().await, Sandbox::new());
    for (variable, value, cause) in [
        ("ROLLFARM_TOKEN", "", "set ROLLFARM_TOKEN"),
        ("ROLLFARM_TOKEN", "not-the-token", "cannot join the cluster"),
        ("ROLLFARM_LABEL", "role", "KEY=VALUE"),
        ("ROLLFARM_LABEL", "node=other", "the key node"),
        ("ROLLFARM_ADDRESS", "127.0.0.1:80", "--address"),
        ("ROLLFARM_SERVER", "127.0.0.1", "not a server's URL"),
    ] {
        let mut command = Agent::command(sandbox.rollfarm(), &sandbox, &server, "n1");
        command.env(variable, value);
        let said = refusal(command, &sandbox).await;
        assert!(said.contains(cause), "{variable}={value}: {said}");
    }
    assert!(server.list("/v1/nodes").await.is_empty());
}

#[tokio::test]
async fn beside_its_server_an_agent_finds_the_saved_token() {
    let (server, sandbox) = (Server::start().await, Sandbox::new());
    fs::create_dir_all(sandbox.home().join(".config/rollfarm")).unwrap();
    fs::write(sandbox.home().join(".config/rollfarm/token"), format!("{}\n", server.token())).unwrap();
    let mut command = Agent::command(sandbox.rollfarm(), &sandbox, &server, "n1");
    command.env_remove("ROLLFARM_TOKEN");
    let _agent = Agent::run(command, &sandbox, "n1");
    server.until(NODE, |node| node["address"] == "127.0.0.1").await;
}
