//! Replication controllers: placing, scaling, counting and deleting.

use crate::support::*;

async fn change(server: &Server, rc: &Value, patch: Value) -> Value {
    server.patch(&path_of(rc), patch).await.expect(200)
}

#[tokio::test]
async fn an_rc_has_the_documented_defaults() {
    let server = Server::with(&["--name", "control-1"]).await;
    let rc = server.create_rc(json!({"manifest": v1(), "node_selector": "role=web"})).await;
    let defaults = json!({
        "kind": "rc", "replicas": 0, "pod_labels": {}, "disabled": false,
        "spread_by": null, "reschedule_after": "5m", "labels": {},
    });
    assert_has(&rc, defaults);

    let status = json!({"manifest_sha": sha_of(&v1()), "roll": null, "farm": "control-1", "desired": 0});
    assert_has(&server.settled(&rc).await["status"], status);
}

#[tokio::test]
async fn pods_go_only_to_open_nodes_that_match_and_the_reason_counts_the_others() {
    let server = Server::start().await;
    let fleet = FakeFleet::start(&server, 0).await;
    for (name, role) in [("a", "web"), ("b", "db"), ("c", "web"), ("d", "web")] {
        fleet.add(name, json!({"role": role})).await;
    }
    server.patch("/v1/nodes/c", json!({"scheduling": "cordoned"})).await.expect(200);
    server.patch("/v1/nodes/d", json!({"scheduling": "draining"})).await.expect(200);

    let rc = server.create_rc(rc(&v1(), 2).with(json!({"node_selector": "role=web"}))).await;
    let blocked = server.until_reason(&rc, "no_nodes").await;
    assert!(text(&blocked["status"]["reason"]["message"]).contains("cordoned"), "{blocked}");
    assert_eq!(server.nodes_wanting(&v1()).await, ["a"]);

    server.patch("/v1/nodes/c", json!({"scheduling": "open"})).await.expect(200);
    server.settled(&rc).await;
    assert_eq!(server.nodes_wanting(&v1()).await, ["a", "c"]);
}

#[tokio::test]
async fn a_new_pod_goes_to_the_node_with_the_fewest() {
    let Rolling { server, fleet: _fleet, .. } = Rolling::with(2, 1).await;
    let other = manifest("other", "v1");
    server.settled_rc(rc(&other, 1)).await;
    assert_eq!(server.nodes_wanting(&other).await, ["n3"]);
}

#[tokio::test]
async fn spread_by_fills_and_empties_the_domains_evenly() {
    let server = Server::start().await;
    let fleet = FakeFleet::start(&server, 0).await;
    for name in ["a1", "a2", "a3", "a4", "b1", "b2", "c1", "c2"] {
        fleet.add(name, json!({"zone": name[..1]})).await;
    }
    let zones = async || server.nodes_wanting(&v1()).await.iter().map(|node| &node[..1]).collect::<String>();

    let rc = server.settled_rc(rc(&v1(), 6).with(json!({"spread_by": "zone"}))).await;
    assert_eq!(zones().await, "aabbcc");
    server.settled(&change(&server, &rc, json!({"replicas": 3})).await).await;
    assert_eq!(zones().await, "abc");
}

#[tokio::test]
async fn scaling_leaves_the_other_pods_alone_and_removes_one_that_is_down_first() {
    let Rolling { server, fleet, old } = Rolling::with(3, 1).await;
    let mut history = PodHistory::from_now(&server).await;
    server.settled(&change(&server, &old, json!({"replicas": 4})).await).await;

    fleet.set_on("n2", &v1(), Conduct::Sick).await;
    server.settled(&change(&server, &old, json!({"replicas": 3})).await).await;

    server.until_gone("/v1/pods/n2/web").await;
    assert_eq!(history.catch_up().await.touched_nodes(), ["n4", "n2"]);
}

#[tokio::test]
async fn the_counts_tell_placed_real_healthy_unknown_and_unhealthy_pods_apart() {
    let server = Server::start().await;
    let fleet = FakeFleet::start(&server, 5).await;
    for (node, conduct) in [("n3", Conduct::Sick), ("n4", Conduct::Installing), ("n5", Conduct::Unanswered)] {
        fleet.set_on(node, &v1(), conduct).await;
    }
    let rc = server.create_rc(rc(&v1(), 7)).await;

    let rc = server.until(&path_of(&rc), |rc| rc["status"]["real"] == 4).await;
    let counts =
        json!({"desired": 7, "current": 5, "fully_labeled": 5, "healthy": 2, "unknown": 3, "unhealthy": 1});
    assert_has(&rc["status"], counts);
}

#[tokio::test]
async fn the_reason_names_a_failed_pods_node_and_message() {
    let Rolling { server, fleet, old } = Rolling::with(2, 0).await;
    fleet.set_on("n2", &v1(), Conduct::Failed).await;

    let rc = server.until_reason(&old, "pod_failed").await;
    let message = text(&rc["status"]["reason"]["message"]);
    assert!(message.contains("n2") && message.contains(FakeFleet::FAILURE), "{message}");
}

#[tokio::test]
async fn pod_labels_are_kept_on_the_pods_beside_other_labels_and_without_a_restart() {
    let Rolling { server, fleet: _fleet, old } = Rolling::with(1, 0).await;
    let pod = server.pod("n1", "web").await;
    let until_labels =
        async |labels: Value| server.until(&path_of(&pod), |pod| pod["labels"] == labels).await;

    change(&server, &old, json!({"pod_labels": {"tier": "front", "team": "blue"}})).await;
    until_labels(json!({"tier": "front", "team": "blue"})).await;

    server
        .patch(&path_of(&pod), json!({"labels": {"tier": "back", "team": null, "mine": "1"}}))
        .await
        .expect(200);
    until_labels(json!({"tier": "front", "team": "blue", "mine": "1"})).await;

    change(&server, &old, json!({"pod_labels": {"team": null}})).await;
    assert_eq!(until_labels(json!({"tier": "front", "mine": "1"})).await["intent"], pod["intent"]);
    assert_eq!(server.settled(&old).await["status"]["fully_labeled"], 1);
}

#[tokio::test]
async fn a_disabled_rc_adds_removes_and_repairs_nothing_until_it_is_enabled() {
    let Rolling { server, fleet, old } = Rolling::with(2, 2).await;
    let mut history = PodHistory::from_now(&server).await;
    change(&server, &old, json!({"disabled": true, "reschedule_after": "0s"})).await;
    fleet.set_on("n1", &v1(), Conduct::Failed).await;

    for replicas in [0, 3] {
        change(&server, &old, json!({"replicas": replicas})).await;
        let rc = server.after_next_pass(&old).await;
        assert_has(&rc["status"], json!({"desired": replicas, "current": 2, "healthy": 1}));
        assert_eq!(rc["status"]["reason"]["code"], "disabled");
    }
    assert_eq!(history.catch_up().await.touched_nodes(), [""; 0]);

    server.settled(&change(&server, &old, json!({"disabled": false})).await).await;
    assert_eq!(server.nodes_wanting(&v1()).await, ["n2", "n3", "n4"]);
}

#[tokio::test]
async fn the_manifest_of_an_rc_never_changes() {
    let server = Server::start().await;
    let rc = server.create_rc(rc(&v1(), 0)).await;
    server.patch(&path_of(&rc), json!({"manifest": v2()})).await.invalid("manifest");
    assert_eq!(server.read(&path_of(&rc)).await["manifest"], rc["manifest"]);
}

#[tokio::test]
async fn an_rc_is_deleted_only_once_it_neither_wants_nor_has_pods() {
    let Rolling { server, fleet: _fleet, old } = Rolling::with(1, 0).await;
    let only_wants = server.create_rc(rc(&v2(), 1).with(json!({"node_selector": "absent"}))).await;
    server.delete(&path_of(&only_wants)).await.problem(409, "in_use");

    change(&server, &old, json!({"replicas": 0, "disabled": true})).await;
    server.delete(&path_of(&old)).await.problem(409, "in_use");

    change(&server, &old, json!({"disabled": false})).await;
    server.until_gone("/v1/pods/n1/web").await;
    server.delete(&path_of(&old)).await.expect(204);
    server.get(&path_of(&old)).await.problem(404, "not_found");
}

#[tokio::test]
async fn a_forced_delete_removes_the_rcs_pods_and_no_others() {
    let Rolling { server, fleet: _fleet, old } = Rolling::with(2, 1).await;
    server.settled_rc(rc(&v2(), 1)).await;

    server.delete(&format!("{}?force=true", path_of(&old))).await.expect(204);

    let left = server.until("/v1/pods", |pods| pods["items"].as_array().unwrap().len() == 1).await;
    assert_has(&left["items"][0], json!({"node": "n3", "healthy": true}));
}

#[tokio::test]
async fn overlapping_rcs_name_each_other_and_never_take_each_others_pods() {
    let Rolling { server, fleet: _fleet, old } = Rolling::with(2, 1).await;
    let mut history = PodHistory::from_now(&server).await;
    let rival = server.create_rc(rc(&v2(), 2).with(json!({"node_selector": "node!=n1"}))).await;
    // Only RCs that want pods are listed, so these must want one for their absence to mean anything.
    let another_app = server.create_rc(rc(&manifest("other", "v1"), 1).with(json!({"disabled": true}))).await;
    let apart = server.create_rc(rc(&v2(), 1).with(json!({"node_selector": "absent"}))).await;

    let blocked = server.until_reason(&rival, "no_nodes").await;
    assert!(text(&blocked["status"]["reason"]["message"]).contains(&id_of(&old)[..8]), "{blocked}");
    server.after_next_pass(&old).await;
    assert_eq!(history.catch_up().await.touched_nodes(), ["n3"]);

    let overlaps = async |rc| server.list(&format!("{}/overlaps", path_of(rc))).await;
    for (one, other) in [(&old, &rival), (&rival, &old)] {
        let [overlap] = overlaps(one).await.try_into().unwrap();
        assert_has(&overlap, json!({"kind": "rc", "id": other["id"], "nodes": ["n2", "n3"]}));
    }
    assert!(overlaps(&another_app).await.is_empty() && overlaps(&apart).await.is_empty());
}

#[tokio::test]
async fn an_rc_that_no_farm_matches_says_so_until_one_does() {
    let api_only = Server::with(&["--no-farms"]).await;
    let _fleet = FakeFleet::start(&api_only, 2).await;
    let blue = api_only.create_rc(rc(&v1(), 1).with(json!({"labels": {"team": "blue"}}))).await;
    let other = api_only.create_rc(rc(&manifest("other", "v1"), 1)).await;
    api_only.until_reason(&blue, "no_farm").await;

    let _farm = Server::on(api_only.database(), &["--farm-selector", "team=blue", "--name", "blue-1"]).await;

    assert_eq!(api_only.settled(&blue).await["status"]["farm"], "blue-1");
    assert_eq!(api_only.until_reason(&other, "no_farm").await["status"]["current"], 0);
    assert_eq!(texts(&api_only.list("/v1/farms").await, "name"), ["blue-1"]);
}
