//! Nodes, their reports and their liveness.

use crate::support::*;

/// One node that is meant to run `web`, and its pod.
async fn node_with_intent(server: &Server) -> (FakeNode, Value) {
    let node = FakeNode::register(server, "n1").await;
    server.create_rc(rc(&v1(), 1)).await;
    let pod = node.intent_for("web").await;
    (node, pod)
}

async fn until_state(server: &Server, node: &str, state: &str) -> Value {
    server.until(&format!("/v1/nodes/{node}"), |node| node["status"]["state"] == state).await
}

#[tokio::test]
async fn a_silent_node_is_lost_with_its_pods_health_and_one_report_brings_both_back() {
    let Rolling { server, fleet, .. } =
        Rolling::on(Server::with(&["--node-timeout", "3s"]).await, 2, 0).await;
    let version = server.read("/v1/nodes/n1").await["version"].take();

    fleet.silence(&["n1"]).await;
    let lost = until_state(&server, "n1", "lost").await;
    assert_eq!((&lost["version"], &lost["status"]["reason"]["code"]), (&version, &json!("node_lost")));
    assert_has(&server.pod("n1", "web").await, json!({"healthy": false, "healthy_since": null}));
    assert_eq!(server.pod("n2", "web").await["healthy"], true);

    fleet.revive(&["n1"]).await;
    assert_has(&server.read("/v1/nodes/n1").await["status"], json!({"state": "ready", "reason": null}));
    assert_eq!(server.pod("n1", "web").await["healthy"], true);
}

#[tokio::test]
async fn creating_a_node_counts_as_its_first_sign_of_life() {
    let server = Server::with(&["--node-timeout", "2s"]).await;
    let created = server.create_node("n1", json!({})).await;
    assert_eq!(created["status"]["state"], "ready");

    let lost = until_state(&server, "n1", "lost").await;
    assert!((time(&lost["status"]["since"]) - time(&created["created_at"])).num_milliseconds() >= 2000);
}

#[tokio::test]
async fn nodes_get_a_fresh_timeout_after_the_server_was_away() {
    let mut server = Server::with(&["--node-timeout", "2s"]).await;
    server.create_node("n1", json!({})).await;
    server.kill().await;
    // The outage has to outlast the node timeout.
    tokio::time::sleep(std::time::Duration::from_millis(2500)).await;
    let back_at = chrono::Utc::now().fixed_offset();
    server.start_again().await;

    let lost = until_state(&server, "n1", "lost").await;
    assert!((time(&lost["status"]["since"]) - back_at).num_milliseconds() >= 2000, "{lost}");
}

#[tokio::test]
async fn a_name_in_upper_case_is_the_same_node() {
    let server = Server::start().await;
    let node = server.put("/v1/nodes/Web-1", json!({})).await.expect(201);
    assert_eq!(node["name"], "web-1");
    assert_eq!(server.put("/v1/nodes/WEB-1", json!({})).await.expect(200), node);
    server.post("/v1/nodes/WEB-1/report", json!({"pods": []})).await.expect(204);

    let rc = server.create_rc(rc(&v1(), 1).with(json!({"node_selector": "node=WEB-1"}))).await;
    server.until("/v1/pods/WEB-1/web", |pod| pod["node"] == "web-1").await;
    assert_eq!(server.list("/v1/pods?node=WEB-1").await.len(), 1);
    assert_eq!(server.read(&format!("/v1/rcs/{}", id_of(&rc).to_uppercase())).await["id"], rc["id"]);
}

#[tokio::test]
async fn node1_and_node10_do_not_see_each_others_pods() {
    let server = Server::start().await;
    let (one, ten) =
        (FakeNode::register(&server, "node1").await, FakeNode::register(&server, "node10").await);
    let mut watch = server.watch("/v1/pods?watch=true&node=node1").await;
    server.create_rc(rc(&v1(), 2)).await;
    ten.report_pods(&[FakeNode::answer(&ten.intent_for("web").await, "running", "passing")]).await;

    one.report_pods(&[]).await;
    assert_eq!(texts(&server.list("/v1/pods?node=node1").await, "node"), ["node1"]);
    server.delete("/v1/nodes/node1?force=true").await.expect(204);

    assert_eq!(server.pod("node10", "web").await["healthy"], true);
    let seen = [watch.next_change().await, watch.next_change().await];
    assert_eq!(texts(seen.iter().map(Event::object), "node"), ["node1", "node1"]);
    assert!(seen[1].is("delete"), "{seen:?}");
}

#[tokio::test]
async fn a_ready_node_with_pods_is_deleted_only_by_force_and_takes_them_along() {
    let server = Server::start().await;
    node_with_intent(&server).await;
    server.delete("/v1/nodes/n1").await.problem(409, "in_use");
    assert_eq!(server.list("/v1/pods").await.len(), 1);

    server.delete("/v1/nodes/n1?force=true").await.expect(204);
    assert_eq!(server.list("/v1/pods").await.len(), 0);
    server.post("/v1/nodes/n1/report", json!({"pods": []})).await.problem(404, "not_found");
}

#[tokio::test]
async fn a_lost_node_is_deleted_without_force() {
    let Rolling { server, fleet, .. } =
        Rolling::on(Server::with(&["--node-timeout", "3s"]).await, 1, 0).await;
    fleet.silence(&["n1"]).await;
    until_state(&server, "n1", "lost").await;

    server.delete("/v1/nodes/n1").await.expect(204);
    assert_eq!(server.list("/v1/pods").await.len(), 0);
}

#[tokio::test]
async fn a_report_that_does_not_raise_the_sequence_is_dropped() {
    let server = Server::with(&["--node-timeout", "10m"]).await;
    let (node, pod) = node_with_intent(&server).await;
    let health_after = async |sequence: u64, health| {
        let report = json!({"sequence": sequence, "pods": [FakeNode::answer(&pod, "running", health)]});
        node.report(report).await.expect(204);
        server.pod("n1", "web").await["reality"]["health"].take()
    };

    assert_eq!(health_after(5, "passing").await, "passing");
    assert_eq!(health_after(4, "critical").await, "passing");
    // A report that changes nothing still raises it.
    assert_eq!(health_after(9, "passing").await, "passing");
    assert_eq!(health_after(8, "critical").await, "passing");
    assert_eq!(health_after(9, "critical").await, "passing");
    assert_eq!(health_after(10, "critical").await, "critical");
}

#[tokio::test]
async fn a_lower_sequence_counts_again_after_a_node_timeout() {
    let server = Server::with(&["--node-timeout", "2s"]).await;
    let node = FakeNode::register(&server, "n1").await;
    node.report(json!({"sequence": 1000, "pods": []})).await.expect(204);
    until_state(&server, "n1", "lost").await;

    node.report(json!({"sequence": 1, "pods": []})).await.expect(204);
    assert_eq!(server.read("/v1/nodes/n1").await["status"]["state"], "ready");
}

#[tokio::test]
async fn an_unwanted_pod_is_gone_only_once_a_later_report_leaves_it_out() {
    let server = Server::start().await;
    let (node, pod) = node_with_intent(&server).await;
    let before_removal = server.revision().await;
    server.patch(&rc_path(&pod["owner"]["id"]), json!({"replicas": 0})).await.expect(200);
    let stopping = server.until(&path_of(&pod), |pod| pod["intent"].is_null()).await;
    assert_eq!(stopping["owner"], pod["owner"]);

    // The agent that sent this may be about to start the pod.
    node.report(json!({"pods": [], "revision": before_removal})).await.expect(204);
    server.get(&path_of(&pod)).await.expect(200);

    node.report(json!({"pods": [], "revision": server.revision().await})).await.expect(204);
    server.get(&path_of(&pod)).await.problem(404, "not_found");
}

#[tokio::test]
async fn a_log_tail_is_scrubbed_of_nul_and_is_never_a_change_by_itself() {
    let server = Server::start().await;
    let (node, pod) = node_with_intent(&server).await;
    let failed = |tail| FakeNode::answer(&pod, "failed", "critical").with(json!({"log_tail": tail}));

    node.report_pods(&[failed("a\0b")]).await;
    let stored = server.pod("n1", "web").await;
    let tail = text(&stored["reality"]["log_tail"]);
    assert!(tail.starts_with('a') && tail.ends_with('b') && !tail.contains('\0'), "{tail:?}");

    node.report_pods(&[failed("another line")]).await;
    assert_eq!(server.pod("n1", "web").await, stored);
}

#[tokio::test]
async fn a_bad_report_is_refused_whole() {
    let server = Server::start().await;
    let (node, pod) = node_with_intent(&server).await;
    let good = FakeNode::answer(&pod, "running", "passing");
    let other = |fields| good.clone().with(json!({"app": "other"})).with(fields);

    node.report(json!({})).await.invalid("pods");
    node.report(json!({"pods": [good, good]})).await.invalid("pods[1].app");
    node.report(json!({"pods": [good, other(json!({"state": "asleep"}))]})).await.invalid("pods[1].state");
    node.report(json!({"pods": [good, other(json!({"sha": "abc"}))]})).await.invalid("pods[1].sha");
    node.report(json!({"pods": [good], "sequence": u64::MAX})).await.invalid("sequence");
    assert_eq!(server.list("/v1/pods").await, [pod]);
}
