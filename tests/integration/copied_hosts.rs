//! A node has one agent, although a copy of its disk has its name and its token.

use crate::support::*;

const NODE: &str = "/v1/nodes/n1";
const ALERT: &str = "/v1/alerts/duplicate_node.n1";

/// Starts an agent at another address, on a copy of the files that a host keeps through a power cut.
fn start_copy_of(original: &Agent, server: &Api) -> Agent {
    let sandbox = Sandbox::new();
    let folder = sandbox.path().join("agent");
    original.copy_data_dir_to(&folder);
    // Here the copy shares a kernel with the original, and must not find the original's processes.
    std::fs::remove_file(folder.join("pods/web/status.json")).unwrap();
    let run = folder.join("pods/web/run.json");
    let paths = [original.data_dir(), folder].map(|path| path.display().to_string());
    std::fs::write(&run, std::fs::read_to_string(&run).unwrap().replace(&paths[0], &paths[1])).unwrap();
    let mut command = Agent::command(sandbox.rollfarm(), &sandbox, server, "n1");
    command.args(["--address", "127.0.0.2"]);
    Agent::run(command, &sandbox, "n1")
}

async fn serving(node_timeout: &str) -> (Server, Agent) {
    let server = Server::with(&["--node-timeout", node_timeout]).await;
    let agent = Agent::start(&server, "n1").await;
    server.settled_rc(rc(&v1(), 1)).await;
    (server, agent)
}

#[tokio::test]
async fn a_copy_of_a_live_host_is_refused_with_an_alert_and_runs_nothing() {
    let (server, original) = serving("4s").await;
    let pod = server.pod("n1", "web").await;
    let mut copy = start_copy_of(&original, &server);

    let alert = server.until(ALERT, |_| true).await;
    assert!(text(&alert["message"]).contains("at 127.0.0.1, and a second one at 127.0.0.2"), "{alert}");
    copy.until_logged("has another agent at 127.0.0.1").await;
    assert_eq!(server.read(NODE).await["address"], "127.0.0.1");
    assert_eq!(server.pod("n1", "web").await, pod);
    assert!(copy.supervisors("web").is_empty());

    copy.stop().await;
    server.until_gone(ALERT).await;
}

#[tokio::test]
async fn a_disk_on_new_hardware_takes_over_from_a_silent_host_which_is_refused_when_it_wakes() {
    let (server, mut original) = serving("4s").await;
    original.process.signal(Signal::STOP);
    let successor = start_copy_of(&original, &server);
    server.until(NODE, |node| node["address"] == "127.0.0.2").await;
    successor.until_pids("web", 1).await;
    assert!(server.list("/v1/alerts").await.iter().all(|alert| alert["code"] != "duplicate_node"));

    original.process.signal(Signal::CONT);
    original.until_logged("another agent has taken this node over").await;
    server.until(ALERT, |_| true).await;
    assert_eq!(server.read(NODE).await["address"], "127.0.0.2");
}

#[tokio::test]
async fn an_agent_that_restarts_at_another_address_does_not_wait_for_its_former_self() {
    let (server, mut agent) = serving("1h").await;
    agent.kill().await;
    let mut command = Agent::command(agent.sandbox.rollfarm(), &agent.sandbox, &server, "n1");
    command.args(["--address", "127.0.0.2"]);
    let _again = Process::spawn("the agent again", &mut command, &agent.sandbox);
    server.until(NODE, |node| node["address"] == "127.0.0.2").await;
}

#[tokio::test]
async fn an_agent_without_an_id_is_always_heard_and_one_with_another_id_is_not() {
    let server = Server::with(&["--node-timeout", "1h"]).await;
    let node = FakeNode::register(&server, "n1").await;
    let claim = |id: &str| server.post("/v1/nodes/n1/claim", json!({"agent_id": id}));
    let report = || node.report(json!({"pods": []}));

    // As an agent does that joined through an older server.
    report().header("rollfarm-agent-id", "first").await.expect(204);
    let revision = server.revision().await;
    claim("first").await.expect(204);
    claim("second").await.problem(409, "node_taken");
    report().header("rollfarm-agent-id", "second").await.problem(409, "node_taken");
    report().await.expect(204);
    assert_eq!(server.revision().await, revision);

    claim("no spaces").await.invalid("agent_id");
    report().header("rollfarm-agent-id", "x".repeat(64)).await.invalid("Rollfarm-Agent-Id");
    let other_node = server.grant(json!({"role": "node", "node": "n2"})).await;
    other_node.post("/v1/nodes/n1/claim", json!({"agent_id": "first"})).await.problem(403, "forbidden");
}

#[tokio::test]
async fn a_copy_that_was_seen_beside_its_original_does_not_win_by_the_originals_reboot() {
    let (server, mut original) = serving("4s").await;
    let copy = start_copy_of(&original, &server);
    server.until(ALERT, |_| true).await;

    original.kill().await;
    server.until(NODE, |node| node["status"]["state"] == "lost").await;
    original.start_again();
    assert_eq!(server.until(NODE, |node| node["status"]["state"] == "ready").await["address"], "127.0.0.1");
    assert!(copy.supervisors("web").is_empty());
}

#[tokio::test]
async fn a_disk_on_new_hardware_starts_its_pods_though_no_server_answers() {
    let (mut server, mut original) = serving("2s").await;
    original.kill().await;
    server.kill().await;
    start_copy_of(&original, &server).until_pids("web", 1).await;
}
