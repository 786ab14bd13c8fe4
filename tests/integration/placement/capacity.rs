//! No placement takes a node past its capacity.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn two_servers_that_fill_the_last_room_of_the_same_nodes_overfill_none_and_the_rest_go_as_room_appears()
{
    let mut pair = FarmPair::on(&Database::new().await).await;
    let site = Site::on(pair.servers.remove(0), 20).await;
    let nodes = texts(&site.server.list("/v1/nodes").await, "name");
    let nodes = Vec::from_iter(nodes.iter().map(String::as_str));
    site.set_memory(&nodes, "3G").await;
    let mut history = PodHistory::from_now(&site.server).await;

    let create = |number| {
        site.server.create_rc(rc(&manifest(&format!("app{number}"), "v1"), 20).with(asking("1G", 20)))
    };
    let rcs = join_all((0..10).map(create)).await;

    let until_each_has = async |count: usize| {
        site.server.until("/v1/pods", |pods| pods["items"].as_array().unwrap().len() >= 20 * count).await;
        let passed = join_all(rcs.iter().map(|rc| site.server.after_next_pass(rc))).await;
        let mut on_node = BTreeMap::<_, usize>::new();
        texts(&site.server.list("/v1/pods").await, "node")
            .into_iter()
            .for_each(|node| *on_node.entry(node).or_default() += 1);
        assert_eq!(Vec::from_iter(on_node.into_values()), [count; 20]);
        passed
    };
    let passed = until_each_has(3).await;
    assert_eq!(history.catch_up().await.most_pods(), 60);
    assert_eq!(BTreeSet::from_iter(passed.iter().map(|rc| text(&rc["status"]["farm"]))).len(), 2);
    for rc in passed.iter().filter(|rc| rc["status"]["current"] != 20) {
        assert_eq!(rc["status"]["reason"]["code"], "no_capacity");
    }
    site.set_memory(&nodes, "10G").await;
    until_each_has(10).await;
}

#[tokio::test]
async fn a_pod_keeps_its_room_until_it_has_exited_and_the_one_that_waits_says_what_is_lacking() {
    let site = Site::with(2).await;
    site.set_memory(&["n1"], "2G").await;
    site.set_memory(&["n2"], "1G").await;
    site.release("old", "v1", asking("1536M", 1)).await;
    site.shell.run("get nodes").await.exits(0).says("1.5G/2G");

    site.wish("new", "v1", asking("1280M", 1)).await;
    assert_says(
        &site.until_reason("deployments/new", "no_capacity").await,
        "the nearest node, n2, lacks 256M of memory",
    );
    site.fleet.hold_exits(true).await;
    site.server.delete("/v1/deployments/old?force=true").await.expect(204);
    site.after_next_pass("new").await;
    assert_eq!(site.nodes_of("new").await, [""; 0]);

    site.fleet.hold_exits(false).await;
    site.until_on("new", &["n1"]).await;
}

#[tokio::test]
async fn a_release_with_the_same_request_goes_through_on_full_nodes() {
    let site = Site::with(2).await;
    site.set_memory(&["n1", "n2"], "1G").await;
    site.release("web", "v1", asking("1G", 2)).await;

    site.release("web", "v2", asking("1G", 2)).await;

    assert_eq!(site.server.nodes_wanting(&manifest("web", "v2")).await, ["n1", "n2"]);
}

#[tokio::test]
async fn a_release_with_a_larger_request_stops_nothing_until_all_of_it_fits_and_then_moves_under_the_floor() {
    let site = Site::with(2).await;
    site.set_memory(&["n1", "n2"], "1G").await;
    site.release("web", "v1", asking("1G", 2)).await;
    let mut history = PodHistory::from_now(&site.server).await;

    let larger = deployment("web", "v2").with(asking("2G", 2));
    let plan = site.server.post("/v1/deployments/web/plan", larger).await.expect(200);
    assert_eq!((&plan["blocked"]["code"], &plan["waves"]), (&json!("no_capacity"), &json!([])));
    assert_says(&plan["warnings"].to_string(), "no node could ever hold 2G of memory");
    site.set_memory(&["n1"], "2G").await;
    site.wish("web", "v2", asking("2G", 2)).await;
    assert_says(&site.until_reason("deployments/web", "no_capacity").await, "they go on running");
    assert_eq!(history.catch_up().await.touched_nodes(), [""; 0]);

    site.fleet.add("n3", json!({})).await;
    site.server.read("/v1/deployments/web/wait?timeout=1m").await;
    site.until_on("web", &["n1", "n3"]).await;
    assert_eq!(history.catch_up().await.fewest_healthy(), 1);
}

#[tokio::test]
async fn a_changed_request_is_a_release_that_restarts_nothing_and_can_be_rolled_back() {
    let site = Site::with(1).await;
    site.set_memory(&["n1"], "2G").await;
    site.release("web", "v1", asking("2G", 1)).await;
    let intent = site.server.pod("n1", "web").await["intent"].take();
    let until_used = |memory| {
        site.server.until("/v1/nodes/n1", move |node| node["status"]["requested"]["memory"] == memory)
    };

    site.release("web", "v1", asking("1G", 1)).await;
    until_used("1G").await;
    site.shell.ok("rollback web").await;
    until_used("2G").await;

    assert_eq!(site.server.list("/v1/deployments/web/releases").await.len(), 3);
    assert_eq!(site.server.pod("n1", "web").await["intent"], intent);
}

#[tokio::test]
async fn a_daemon_set_names_each_full_node_and_is_first_in_line_there() {
    let site = Site::with(2).await;
    site.set_memory(&["n1", "n2"], "2G").await;
    site.release("web", "v1", asking("2G", 2)).await;
    site.wish("jobs", "v1", asking("1G", 2)).await;

    let logs =
        json!({"manifest": manifest("logs", "v1"), "node_selector": "*", "requests": {"memory": "2G"}});
    site.server.put("/v1/daemon-sets/logs", logs).await.expect(201);
    let reason = site.until_reason("daemon-sets/logs", "no_capacity").await;
    assert_says(&reason, "n1 lacks 2G of memory, n2 lacks 2G of memory");

    site.server.delete("/v1/deployments/web?force=true").await.expect(204);
    site.until_on("logs", &["n1", "n2"]).await;
    assert_eq!(site.nodes_of("jobs").await, [""; 0]);
}

#[tokio::test]
async fn a_tasks_run_waits_for_room_and_takes_it_until_it_ends() {
    let site = Site::with(1).await;
    site.fleet.set_agent_version(&["n1"], Some(env!("CARGO_PKG_VERSION"))).await;
    site.set_memory(&["n1"], "1G").await;
    let task =
        json!({"manifest": manifest("report", "v1"), "node_selector": "*", "requests": {"memory": "1G"}});
    let too_large =
        site.server.put("/v1/tasks/report", task.clone().with(json!({"requests": {"memory": "2G"}}))).await;
    assert_says(too_large.header("warning").unwrap(), "no node could ever hold 2G");
    site.server.put("/v1/tasks/report", task).await.expect(200);
    site.release("web", "v1", asking("512M", 1)).await;

    let run = site.server.post("/v1/runs", json!({"task": "report"})).await.expect(201);
    site.server.until_reason(&run, "no_capacity").await;
    site.release("web", "v1", asking("512M", 0)).await;
    site.server.until(&path_of(&run), |run| run["status"]["node"] == "n1").await;
    site.wish("web", "v1", asking("512M", 1)).await;
    site.until_reason("deployments/web", "no_capacity").await;

    site.server.act_on(&run, "cancel").await.expect(200);
    site.until_on("web", &["n1"]).await;
}

#[tokio::test]
async fn a_node_that_shrinks_evicts_nothing_raises_an_alert_and_can_still_be_released_on() {
    let site = Site::with(1).await;
    site.release("web", "v1", asking("2G", 1)).await;

    site.set_memory(&["n1"], "1G").await;

    let alerts =
        site.server.until("/v1/alerts", |alerts| alerts["items"][0]["code"] == "node_over_capacity").await;
    assert_says(text(&alerts["items"][0]["message"]), "1G of memory more than it has");
    site.release("web", "v2", asking("2G", 1)).await;
    site.set_memory(&["n1"], "2G").await;
    site.server.until("/v1/alerts", |alerts| alerts["items"] == json!([])).await;
}

#[tokio::test]
async fn a_bad_request_is_named() {
    let site = Site::with(0).await;
    for (requests, field, words) in [
        (json!({"memory": 512}), "requests.memory", "give a unit"),
        (json!({"cpu": -1}), "requests.cpu", "not a number of cores"),
        (json!({"disk": "1G"}), "requests.disk", "unknown"),
    ] {
        let body = deployment("web", "v1").with(json!({"requests": requests}));
        assert_says(&site.server.put("/v1/deployments/web", body).await.invalid(field), words);
    }
}
