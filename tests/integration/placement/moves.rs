//! `evict` and `rebalance`.

use super::*;

#[tokio::test]
async fn an_evicted_pod_stops_only_once_its_replacement_is_healthy() {
    let site = Site::with(2).await;
    site.release("web", "v1", json!({})).await;
    site.fleet.set_on("n2", &manifest("web", "v1"), Conduct::Sick).await;
    let mut history = PodHistory::from_now(&site.server).await;

    site.shell.run("evict n1/web --dry-run").await.exits(0).says("to n2");
    assert_eq!(history.catch_up().await.touched_nodes(), [""; 0]);
    site.shell.run("evict n1/web --timeout 1s").await.exits(5);
    assert_eq!(site.nodes_of("web").await, ["n1", "n2"]);
    site.fleet.set_on("n2", &manifest("web", "v1"), Conduct::Healthy).await;

    site.until_on("web", &["n2"]).await;
    assert_eq!(history.catch_up().await.fewest_healthy(), 1);
    let events = site.server.list("/v1/events?kind=pod").await;
    assert_eq!(texts(&events, "action"), ["evict"]);
}

#[tokio::test]
async fn an_eviction_whose_replacement_fails_is_called_off_and_the_next_goes_elsewhere() {
    let site = Site::with(3).await;
    site.release("db", "v1", json!({"stateful": true})).await;
    site.fleet.set_on("n2", &manifest("db", "v1"), Conduct::Failed).await;

    site.shell.run("evict n1/db --abandon-data").await.exits(3).says("stays");

    site.until_on("db", &["n1"]).await;
    for replicas in [0, 1] {
        site.release("db", "v1", json!({"stateful": true, "replicas": replicas})).await;
    }
    site.until_on("db", &["n1"]).await;
    site.shell.run("evict n1/db --abandon-data").await.exits(0).says("to n3");
}

#[tokio::test]
async fn an_evicted_pod_outlasts_a_sickness_and_a_replacement_that_is_only_just_healthy_and_can_be_kept() {
    let site = Site::with(2).await;
    site.release("web", "v1", json!({})).await;
    site.wish("web", "v1", json!({"rollout": {"min_healthy_time": "5m"}})).await;
    site.shell.ok("evict n1/web --no-wait").await;
    site.until_on("web", &["n1", "n2"]).await;

    for conduct in [Conduct::Sick, Conduct::Healthy] {
        site.fleet.set_on("n1", &manifest("web", "v1"), conduct).await;
        site.after_next_pass("web").await;
    }
    assert_says(
        &site.until_reason("deployments/web", "pod_starting").await,
        "rollfarm evict --cancel n1/web",
    );
    site.shell.run("restart web --node n1").await.fails_with(1, "it is being evicted");
    site.shell.ok("evict --cancel n1/web").await;

    site.until_on("web", &["n1"]).await;
}

#[tokio::test]
async fn a_rebalance_that_may_touch_nothing_fails() {
    let site = Site::with(1).await;
    site.release("web", "v1", json!({})).await;
    let viewer = site.server.grant(json!({"name": "eyes", "role": "viewer"})).await;

    let shell = Shell::with(&[("ROLLFARM_SERVER", viewer.url()), ("ROLLFARM_TOKEN", viewer.token())]);

    shell.run("rebalance").await.fails_with(1, "viewer");
}

#[tokio::test]
async fn a_pod_with_nowhere_to_go_is_not_evicted() {
    let site = Site::with(2).await;
    site.set_memory(&["n2"], "1G").await;
    site.release("web", "v1", asking("2G", 1)).await;

    site.shell.run("evict n1/web").await.fails_with(1, "n2, lacks 1G of memory");
}

#[tokio::test]
async fn a_rebalance_evens_out_nodes_and_domains_as_planned_and_a_second_moves_nothing() {
    let site = Site::with(0).await;
    for node in ["a1", "a2"] {
        site.fleet.add(node, json!({"zone": "a"})).await;
    }
    for app in ["api", "jobs", "mail"] {
        site.release(app, "v1", json!({"replicas": 2})).await;
    }
    site.release("web", "v1", json!({"replicas": 2, "spread_by": "zone"})).await;
    for node in ["b1", "b2"] {
        site.fleet.add(node, json!({"zone": "b"})).await;
    }
    let mut history = PodHistory::from_now(&site.server).await;

    let plan = site.shell.json("rebalance --dry-run").await;
    assert_eq!(history.catch_up().await.touched_nodes(), [""; 0]);
    let moves = site.shell.json("rebalance").await;

    assert_eq!((moves.as_array().unwrap().len(), &moves), (4, &plan));
    assert_eq!(history.catch_up().await.fewest_healthy(), 8);
    let mut nodes = texts(&site.server.list("/v1/pods").await, "node");
    nodes.sort();
    assert_eq!(nodes, ["a1", "a1", "a2", "a2", "b1", "b1", "b2", "b2"]);
    assert_eq!(Vec::from_iter(site.nodes_of("web").await.iter().map(|node| &node[..1])), ["a", "b"]);
    assert_eq!(site.shell.ok("rebalance").await, "No pod needs to move.");
}

#[tokio::test]
async fn a_deployment_in_a_release_is_left_out_of_a_rebalance() {
    let site = Site::with(1).await;
    site.fleet.set(&manifest("web", "v1"), Conduct::Sick).await;
    site.wish("web", "v1", json!({})).await;

    site.shell.run("rebalance").await.exits(0).says("web is left out");
    site.shell.run("rebalance web").await.fails_with(1, "is in a release");
}
