//! A pod is healthy only if it, and no other pod, answers where others are sent.

use super::{POD, reality, scale, until_message};
use crate::support::*;

/// Placement cannot keep two of their pods from one port.
async fn two_nodes_on_one_machine() -> (Server, [Agent; 2]) {
    let server = Server::start().await;
    let n1 = Agent::with(&server, "n1", &["--label", "node=n1"]).await;
    let n2 = Agent::with(&server, "n2", &["--label", "node=n2"]).await;
    (server, [n1, n2])
}

fn on(node: &str, manifest: &Value) -> Value {
    rc(manifest, 1).with(json!({"node_selector": format!("node={node}")}))
}

#[tokio::test]
async fn no_kind_of_check_passes_on_another_pods_answers() {
    let (server, _agents) = two_nodes_on_one_machine().await;
    server.settled_rc(on("n1", &http_pod("web", "v1"))).await;
    let port = server.read(POD).await["reality"]["port"].take();

    for (app, check) in [
        ("http", json!({"http": true})),
        ("tcp", json!({"tcp": true})),
        ("command", json!({"command": ["true"]})),
    ] {
        let mut history = PodHistory::from_now(&server).await;
        let deaf = manifest(app, "v1").with(json!({"status": check.with(json!({"port": port}))}));
        let (second, pod) = (server.create_rc(on("n2", &deaf)).await, format!("/v1/pods/n2/{app}"));
        until_message(&server, &pod, "found another pod on its port").await;
        assert_eq!(history.catch_up().await.most(|pod| pod["healthy"] == true), 1);
        scale(&server, &second, 0).await;
        server.until_gone(&pod).await;
    }
    assert_eq!(server.read(POD).await["healthy"], true);
}

#[tokio::test]
async fn a_pod_that_joins_another_on_its_port_does_not_pass() {
    let (server, _agents) = two_nodes_on_one_machine().await;
    let share = "import os, socket
listener = socket.create_server(('127.0.0.1', int(os.environ['PORT'])), reuse_port=True)
while True: listener.accept()";
    let sharing = |app: &str, node: &str, port: Value| {
        let main = json!({"launchable_type": "exec", "command": ["python3", "-c", share]});
        let manifest =
            json!({"id": app, "launchables": {"main": main}, "status": {"port": port, "tcp": true}});
        on(node, &manifest)
    };
    server.settled_rc(sharing("web", "n1", json!("auto"))).await;
    server.create_rc(sharing("late", "n2", server.read(POD).await["reality"]["port"].take())).await;
    until_message(&server, "/v1/pods/n2/late", "found another pod on its port").await;
}

#[tokio::test]
async fn after_a_change_of_address_checks_follow_and_only_the_pods_that_need_it_are_restarted() {
    let server = Server::start().await;
    let mut agent = Agent::with(&server, "n1", &["--address", "127.0.0.2"]).await;
    // A program may read its address from the environment, where the agent cannot see that it does.
    let serve = tarball(
        &agent.sandbox,
        "serve",
        &[("bin/launch", "exec python3 -m http.server -b $NODE_ADDRESS $PORT")],
    );
    let status = json!({"port": "auto", "http": true, "path": "/"});
    let mut local = http_pod("local", "v1");
    local["status"]["localhost_only"] = json!(true);
    for manifest in [
        hoist_pod(&serve).with(json!({"status": status})),
        script_pod("herald", "echo $NODE_ADDRESS > address; exec sleep 600"),
        script_pod("worker", "exec sleep 600"),
        local,
    ] {
        server.settled_rc(rc(&manifest, 1)).await;
    }
    let untouched = [agent.until_pids("worker", 1).await, agent.pids("local")];

    agent.stop().await;
    let mut command = Agent::command(agent.sandbox.rollfarm(), &agent.sandbox, &server, "n1");
    agent.process =
        Process::spawn("the moved agent", command.args(["--address", "127.0.0.3"]), &agent.sandbox);
    let web =
        reality(&server, POD, |reality| reality["restarts"] == 1 && reality["health"] == "passing").await;
    std::net::TcpStream::connect(format!("127.0.0.3:{}", web["port"])).unwrap();
    let is_told = async || (agent.written("herald", "address").await == "127.0.0.3").then_some(());
    eventually("the herald has the new address", is_told).await;
    assert_eq!([agent.pids("worker"), agent.pids("local")], untouched);
    assert_eq!(server.pod("n1", "local").await["healthy"], true);
}

#[tokio::test]
async fn a_pod_that_does_not_listen_at_the_new_address_is_not_healthy() {
    let server = Server::start().await;
    let mut agent = Agent::start(&server, "n1").await;
    server.settled_rc(rc(&http_pod("web", "v1"), 1)).await;
    agent.stop().await;
    let mut command = Agent::command(agent.sandbox.rollfarm(), &agent.sandbox, &server, "n1");
    agent.process =
        Process::spawn("the moved agent", command.args(["--address", "127.0.0.2"]), &agent.sandbox);
    let restarted =
        reality(&server, POD, |reality| reality["restarts"] == 1 && reality["state"] == "running").await;
    assert_ne!(restarted["health"], "passing");
}

#[tokio::test]
async fn a_pod_whose_address_has_come_back_is_not_restarted_for_a_failed_check() {
    let server = Server::start().await;
    let mut agent = Agent::with(&server, "n1", &["--address", "127.0.0.2"]).await;
    let status = json!({"command": ["sh", "-c", "! test -e sick"]});
    server.settled_rc(rc(&script_pod("web", "exec sleep 600").with(json!({"status": status})), 1)).await;
    let pids = agent.until_pids("web", 1).await;
    for address in ["127.0.0.3", "127.0.0.2"] {
        agent.stop().await;
        let mut command = Agent::command(agent.sandbox.rollfarm(), &agent.sandbox, &server, "n1");
        agent.process =
            Process::spawn("the moved agent", command.args(["--address", address]), &agent.sandbox);
        let run = || std::fs::read_to_string(agent.data_dir().join("pods/web/run.json")).unwrap();
        let has_moved = async || {
            let run: Value = serde_json::from_str(&run()).unwrap();
            (run["variables"]["NODE_ADDRESS"] == address).then_some(())
        };
        eventually("the run has the address", has_moved).await;
    }

    std::fs::write(agent.pod_file("web", "sick"), "").unwrap();
    reality(&server, POD, |reality| reality["health"] == "critical").await;
    std::fs::remove_file(agent.pod_file("web", "sick")).unwrap();

    assert_eq!(reality(&server, POD, |reality| reality["health"] == "passing").await["restarts"], 0);
    assert!(pids.into_iter().all(is_running));
}
