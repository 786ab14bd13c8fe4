//! How an RC moves pods that have failed, or whose nodes are lost, draining or no longer matching.

use crate::support::*;

async fn with_short_node_timeout(pods: usize, spare: usize, reschedule_after: &str) -> Rolling {
    let rolling = Rolling::on(Server::with(&["--node-timeout", "3s"]).await, pods, spare).await;
    reschedule(&rolling, reschedule_after).await;
    rolling
}

async fn reschedule(rolling: &Rolling, after: &str) {
    rolling.server.patch(&path_of(&rolling.old), json!({"reschedule_after": after})).await.expect(200);
}

async fn until_on(server: &Server, nodes: &[&str]) {
    let are_there = async || (server.nodes_wanting(&v1()).await == nodes).then_some(());
    eventually(&format!("the pods are on {nodes:?}"), are_there).await;
}

async fn drain(server: &Server, node: &str) {
    server.patch(&format!("/v1/nodes/{node}"), json!({"scheduling": "draining"})).await.expect(200);
}

#[tokio::test]
async fn a_failed_pod_moves_once_reschedule_after_has_passed() {
    let rolling = Rolling::with(2, 1).await;
    reschedule(&rolling, "1s").await;
    let before = chrono::Utc::now().fixed_offset();

    rolling.fleet.set_on("n1", &v1(), Conduct::Failed).await;

    until_on(&rolling.server, &["n2", "n3"]).await;
    let replacement = rolling.server.pod("n3", "web").await;
    assert!((time(&replacement["created_at"]) - before).num_milliseconds() >= 1000);
    rolling.server.settled(&rolling.old).await;
}

#[tokio::test]
async fn a_pod_stays_when_it_is_pinned_or_only_sick() {
    let rolling = Rolling::with(2, 1).await;
    reschedule(&rolling, "0s").await;
    rolling.fleet.set_on("n1", &v1(), Conduct::Sick).await;
    rolling.after_next_pass().await;

    reschedule(&rolling, "never").await;
    rolling.fleet.set_on("n2", &v1(), Conduct::Failed).await;
    rolling.after_next_pass().await;

    assert_eq!(rolling.server.nodes_wanting(&v1()).await, ["n1", "n2"]);
}

#[tokio::test]
async fn a_failed_pod_never_moves_to_a_node_where_its_rc_has_failed() {
    let rolling = Rolling::with(1, 2).await;
    let mut history = PodHistory::from_now(&rolling.server).await;
    reschedule(&rolling, "0s").await;

    rolling.fleet.set(&v1(), Conduct::Failed).await;
    let has_tried_both = async || (history.catch_up().await.placements_of(&v1()).len() >= 2).then_some(());
    eventually("the pod has tried both spare nodes", has_tried_both).await;
    rolling.after_next_pass().await;
    rolling.after_next_pass().await;

    let mut tried = history.catch_up().await.placements_of(&v1());
    tried.sort();
    assert_eq!(tried, ["n2", "n3"]);
}

#[tokio::test]
async fn a_pod_on_a_lost_node_moves_and_the_surplus_stops_when_the_node_returns() {
    let Rolling { server, fleet, old } = with_short_node_timeout(2, 1, "0s").await;
    let mut history = PodHistory::from_now(&server).await;

    fleet.silence(&["n1"]).await;
    until_on(&server, &["n2", "n3"]).await;
    server.settled(&old).await;

    fleet.revive(&["n1"]).await;
    server.until_gone("/v1/pods/n1/web").await;
    assert_eq!(history.catch_up().await.placements_of(&v1()), ["n3"]);
}

#[tokio::test]
async fn a_pod_on_a_lost_node_is_unknown_while_it_waits() {
    let Rolling { server, fleet, old } = with_short_node_timeout(2, 1, "1h").await;
    fleet.silence(&["n1"]).await;

    let rc = server.until_reason(&old, "node_lost").await;
    assert_has(&rc["status"], json!({"current": 2, "healthy": 1, "unknown": 1, "unhealthy": 0}));
    assert!(text(&rc["status"]["reason"]["message"]).contains("n1"), "{rc}");
}

#[tokio::test]
async fn nothing_moves_while_over_a_third_of_the_nodes_are_lost() {
    let rolling = with_short_node_timeout(3, 3, "1h").await;
    let Rolling { server, fleet, old } = &rolling;
    fleet.silence(&["n1", "n2", "n3"]).await;
    server.until(&path_of(old), |rc| rc["status"]["unknown"] == 3).await;

    reschedule(&rolling, "0s").await;
    assert_eq!(server.after_next_pass(old).await["status"]["reason"]["code"], "brake");
    assert_eq!(server.nodes_wanting(&v1()).await, ["n1", "n2", "n3"]);

    // Draining a lost node writes it off, which takes it out of the count.
    drain(server, "n1").await;
    until_on(server, &["n4", "n5", "n6"]).await;
}

#[tokio::test]
async fn a_pod_leaves_a_draining_node_only_once_its_replacement_is_healthy() {
    let rolling = Rolling::with(2, 2).await;
    let Rolling { server, fleet, old } = &rolling;
    let mut history = PodHistory::from_now(server).await;
    for spare in ["n3", "n4"] {
        fleet.set_on(spare, &v1(), Conduct::Installing).await;
    }

    drain(server, "n1").await;
    drain(server, "n2").await;
    rolling.after_next_pass().await;
    assert_eq!(server.nodes_wanting(&v1()).await, ["n1", "n2", "n3", "n4"]);

    for spare in ["n3", "n4"] {
        fleet.set_on(spare, &v1(), Conduct::Healthy).await;
    }
    until_on(server, &["n3", "n4"]).await;
    server.settled(old).await;
    assert_eq!(history.catch_up().await.fewest_healthy(), 2);
}

#[tokio::test]
async fn with_no_spare_node_a_pod_stays_on_a_draining_one_and_the_reason_says_so() {
    let Rolling { server, fleet, old } = Rolling::with(2, 0).await;
    drain(&server, "n1").await;
    let rc = server.until_reason(&old, "no_spare_node").await;
    assert!(text(&rc["status"]["reason"]["message"]).contains("n1"), "{rc}");
    assert_eq!(server.nodes_wanting(&v1()).await, ["n1", "n2"]);

    fleet.add("n3", json!({})).await;
    until_on(&server, &["n2", "n3"]).await;
}

#[tokio::test]
async fn a_cordoned_node_keeps_its_pods() {
    let rolling = Rolling::with(1, 1).await;
    rolling.server.patch("/v1/nodes/n1", json!({"scheduling": "cordoned"})).await.expect(200);
    rolling.after_next_pass().await;
    assert_eq!(rolling.server.nodes_wanting(&v1()).await, ["n1"]);
}

#[tokio::test]
async fn a_mistyped_selector_removes_nothing_and_a_good_one_moves_the_pods() {
    let Rolling { server, fleet: _fleet, old } = Rolling::with(2, 2).await;
    let mut history = PodHistory::from_now(&server).await;

    server.patch(&path_of(&old), json!({"node_selector": "rol=web"})).await.expect(200);
    server.until_reason(&old, "no_spare_node").await;
    assert_eq!(history.catch_up().await.touched_nodes(), [""; 0]);

    server.patch(&path_of(&old), json!({"node_selector": "node in (n3, n4)"})).await.expect(200);
    until_on(&server, &["n3", "n4"]).await;
    assert_eq!(history.catch_up().await.fewest_healthy(), 2);
}
