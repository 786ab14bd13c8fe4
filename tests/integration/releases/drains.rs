//! Cordons and drains: the replacement comes first, and the node says what it waits for.

use super::*;

impl Site {
    pub async fn drain(&self, node: &str) -> Value {
        self.edit_node(node, json!({"scheduling": "draining"})).await
    }

    pub async fn until_drain_says(&self, node: &str, words: &str) {
        let says = |node: &Value| {
            let reason = &node["status"]["reason"];
            reason["code"] == "draining" && text(&reason["message"]).contains(words)
        };
        self.server.until(&format!("/v1/nodes/{node}"), says).await;
    }

    pub async fn until_drained(&self, node: &str) {
        self.server.until(&format!("/v1/nodes/{node}"), |node| node["status"]["reason"].is_null()).await;
        self.server.get(&format!("/v1/pods/{node}/web")).await.expect(404);
    }
}

#[tokio::test]
async fn a_cordoned_node_keeps_its_pod_and_gets_no_new_one() {
    let site = Site::deployment(1, 1).await;
    for node in ["n1", "n2"] {
        site.edit_node(node, json!({"scheduling": "cordoned"})).await;
    }

    let scaled = site.patch(json!({"replicas": 2})).await;

    assert_says(&site.until_reason("no_nodes").await, "1 is cordoned");
    assert_eq!(site.stalled_with(&v1(), 1).await, ["n1"]);
    site.edit_node("n2", json!({"scheduling": "open"})).await;
    site.wait(&scaled).await.expect(200);
}

#[tokio::test]
async fn a_draining_node_says_what_it_waits_for_until_its_last_pod_has_exited() {
    let site = Site::deployment(1, 0).await;
    site.fleet.set_on("n1", &v1(), Conduct::Healthy).await;
    site.fleet.set(&v1(), Conduct::Installing).await;
    site.fleet.hold_exits(true).await;
    let mut history = site.history().await;

    assert_eq!(site.drain("n1").await["status"]["reason"]["code"], "draining");
    site.until_drain_says("n1", "web").await;
    site.until_reason("no_spare_node").await;

    site.fleet.add("n2", json!({})).await;
    site.until_drain_says("n1", "n2").await;
    site.stalled_with(&v1(), 2).await;

    site.fleet.set(&v1(), Conduct::Healthy).await;
    site.until_drain_says("n1", "exit").await;

    site.fleet.hold_exits(false).await;
    site.until_drained("n1").await;
    assert_eq!(history.catch_up().await.fewest_healthy(), 1);
}

#[tokio::test]
async fn opening_a_node_again_ends_its_drain() {
    let site = Site::deployment(1, 0).await;
    let mut history = site.history().await;
    site.drain("n1").await;
    site.until_reason("no_spare_node").await;

    let opened = site.edit_node("n1", json!({"scheduling": "open"})).await;

    assert_eq!(opened["status"]["reason"], Value::Null);
    site.settled().await;
    assert_eq!(history.catch_up().await.touched_nodes(), NO_NODES);
}

#[tokio::test]
async fn draining_both_nodes_of_a_two_pod_app_at_once_keeps_both_pods_up() {
    let site = Site::deployment(2, 2).await;
    let mut history = site.history().await;

    tokio::join!(site.drain("n1"), site.drain("n2"));

    tokio::join!(site.until_drained("n1"), site.until_drained("n2"));
    assert_eq!(site.server.nodes_wanting(&v1()).await, ["n3", "n4"]);
    assert_eq!(history.catch_up().await.fewest_healthy(), 2);
}

#[tokio::test]
async fn draining_both_nodes_of_a_two_pod_app_during_a_roll_keeps_the_floor() {
    for (floor, surge) in [(1, 0), (2, 1)] {
        let site = Site::deployment(2, 3).await;
        let mut history = site.history().await;
        let release =
            site.stalled_release(&v2(), json!({"minimum_replicas": floor, "max_surge": surge}), 1).await;

        tokio::join!(site.drain("n1"), site.drain("n2"));
        site.after_next_pass().await;
        site.fleet.set(&v2(), Conduct::Healthy).await;

        site.wait(&release).await.expect(200);
        tokio::join!(site.until_drained("n1"), site.until_drained("n2"));
        site.settled().await;
        assert_eq!(history.catch_up().await.fewest_healthy(), floor);
    }
}

#[tokio::test]
async fn a_drain_goes_on_while_a_release_holds_and_does_not_widen_the_canary() {
    let site = Site::deployment(3, 1).await;
    site.until_holding(&site.release(&v2(), json!({"stages": [{"replicas": 1}]})).await, 0).await;
    let (old, mut history) = (site.server.nodes_wanting(&v1()).await, site.history().await);

    site.drain(&old[0]).await;

    site.until_drained(&old[0]).await;
    site.stalled_with(&v2(), 1).await;
    assert_eq!(site.server.nodes_wanting(&v1()).await, [&old[1], "n4"]);
    assert_eq!(history.catch_up().await.fewest_healthy(), 3);
}

#[tokio::test]
async fn a_drain_during_a_hold_names_its_own_blocker() {
    let site = Site::deployment(2, 0).await;
    site.until_holding(&site.release(&v2(), json!({"stages": [{"replicas": 1}]})).await, 0).await;
    let [old] = site.server.nodes_wanting(&v1()).await.try_into().unwrap();

    site.drain(&old).await;

    site.until_drain_says(&old, "no spare node").await;
    site.fleet.set_on("n1", &v1(), Conduct::Healthy).await;
    site.fleet.set_on("n2", &v1(), Conduct::Healthy).await;
    site.fleet.set(&v1(), Conduct::Installing).await;
    site.fleet.add("n3", json!({})).await;
    site.until_drain_says(&old, "n3").await;
}
