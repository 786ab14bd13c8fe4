//! What daemon sets do that deployments do not. What they share is tested beside deployments.

use tokio_util::task::AbortOnDropHandle;

use super::*;

#[tokio::test]
async fn a_new_node_gets_a_pod_even_if_it_is_cordoned_and_a_drain_leaves_the_pod() {
    let site = Site::running(DAEMON_SET, 2, NEVER_LOST).await;
    let mut history = site.history().await;

    let drained = site.edit_node("n1", json!({"scheduling": "draining"})).await;
    site.server.put("/v1/nodes/n3", json!({"scheduling": "cordoned"})).await.expect(201);

    assert_eq!(drained["status"]["reason"], Value::Null);
    assert_eq!(site.stalled_with(&v1(), 3).await, ["n1", "n2", "n3"]);
    assert_eq!(history.catch_up().await.touched_nodes(), ["n3"]);
    assert_has(&site.server.pod("n3", "web").await["owner"], json!({"kind": "daemon_set", "name": "web"}));
}

#[tokio::test]
async fn a_release_updates_cordoned_and_draining_nodes_in_place() {
    let site = Site::running(DAEMON_SET, 3, NEVER_LOST).await;
    site.edit_node("n1", json!({"scheduling": "draining"})).await;
    site.edit_node("n2", json!({"scheduling": "cordoned"})).await;
    let mut history = site.history().await;

    site.wait(&site.release(&v2(), json!({})).await).await.expect(200);

    assert_eq!(sorted(history.catch_up().await.touched_nodes()), ["n1", "n2", "n3"]);
    assert_eq!((site.server.nodes_wanting(&v2()).await.len(), history.fewest_healthy()), (3, 2));
}

#[tokio::test]
async fn a_node_that_joins_during_a_canary_gets_a_pod_at_once_without_widening_it() {
    let site = Site::running(DAEMON_SET, 3, NEVER_LOST).await;
    let release = site.release(&v2(), json!({"stages": [{"replicas": 1}]})).await;
    site.until_holding(&release, 0).await;

    site.fleet.add("n4", json!({})).await;

    site.server.until("/v1/pods/n4/web", |pod| pod["healthy"] == true).await;
    site.stalled_with(&v2(), 1).await;
    site.act_on_roll(&release, "promote").await.expect(200);
    site.wait(&release).await.expect(200);
    assert_eq!(site.server.nodes_wanting(&v2()).await.len(), 4);
}

#[tokio::test]
async fn a_pod_goes_once_its_node_has_not_matched_for_a_node_timeout() {
    let site = Site::empty(DAEMON_SET, 3, SOON_LOST).await;
    site.establish(wish(&v1(), json!({})).with(json!({"node_selector": "logs!=off"}))).await;
    site.fleet.hold_exits(true).await;

    let unmatched = site.edit_node("n1", json!({"labels": {"logs": "off"}})).await;

    let stopping = site.server.until("/v1/pods/n1/web", |pod| pod["intent"].is_null()).await;
    assert!((time(&stopping["updated_at"]) - time(&unmatched["updated_at"])).num_milliseconds() >= 2900);
    site.fleet.hold_exits(false).await;
    assert_eq!(site.settled().await["status"]["desired"], 2);
}

#[tokio::test]
async fn a_narrower_selector_removes_only_the_pods_that_it_leaves_out() {
    let site = Site::running(DAEMON_SET, 3, SOON_LOST).await;
    let mut history = site.history().await;

    site.wait(&site.patch(json!({"node_selector": "node!=n2"})).await).await.expect(200);

    site.server.until_gone("/v1/pods/n2/web").await;
    assert_eq!(history.catch_up().await.touched_nodes(), ["n2"]);
}

#[tokio::test]
async fn a_disabled_daemon_set_does_nothing_until_it_is_enabled() {
    let site = Site::running(DAEMON_SET, 2, NEVER_LOST).await;
    site.patch(json!({"disabled": true})).await;
    let mut history = site.history().await;

    site.fleet.add("n3", json!({})).await;
    site.after_next_pass().await;
    site.until_reason("disabled").await;
    let release = site.patch(json!({"manifest": v2()})).await;
    site.after_next_pass().await;
    site.until_reason("disabled").await;

    assert_eq!(history.catch_up().await.touched_nodes(), NO_NODES);
    site.patch(json!({"disabled": false})).await;
    site.wait(&release).await.expect(200);
    assert_eq!(site.server.nodes_wanting(&v2()).await, ["n1", "n2", "n3"]);
}

#[tokio::test]
async fn a_daemon_set_takes_no_count_and_no_surge() {
    let site = Site::empty(DAEMON_SET, 0, NEVER_LOST).await;

    site.put(wish(&v1(), json!({})).with(json!({"replicas": 2}))).await.invalid("replicas");
    site.put(wish(&v1(), json!({"max_surge": 1}))).await.invalid("rollout.max_surge");
}

/// Answers as healthy for every node named `host-*`. With no heartbeats, many such nodes cost little.
async fn answer_for_hosts(api: Api) {
    let mut watch = api.watch("/v1/pods?watch=true").await;
    loop {
        let event = watch.next().await;
        let pod = event.object();
        let is_host = pod["node"].as_str().is_some_and(|node| node.starts_with("host-"));
        if is_host && pod["intent"]["serial"] != pod["reality"]["serial"] {
            let report = json!({"pods": [FakeNode::answer(pod, "running", "passing")]});
            api.post(&format!("/v1/nodes/{}/report", text(&pod["node"])), report).await.expect(204);
        }
    }
}

#[tokio::test]
async fn three_long_dead_nodes_of_164_are_skipped_and_listed_and_catch_up_on_return() {
    let dead = ["n1", "n2", "n3"];
    let mut site = Site::running(DAEMON_SET, 3, SOON_LOST).await;
    site.lose(&dead).await;
    site.server.stop().await;
    site.server = Server::on(site.server.database(), &["--node-timeout", NEVER_LOST]).await;
    site.fleet.switch_to(&site.server).await;
    let _hosts = AbortOnDropHandle::new(tokio::spawn(answer_for_hosts(site.server.api())));
    for number in 1..=161 {
        site.server.create_node(&format!("host-{number}"), json!({})).await;
    }
    site.until(|status| status["healthy"] == 161).await;
    let mut history = site.history().await;

    let release = site.release(&v2(), json!({"max_in_flight": 1})).await;

    for count in (20..=160).step_by(20) {
        let has_come_far = |roll: &Value| roll["status"]["new"]["healthy"].as_u64() >= Some(count);
        site.server.until(&roll_path(&release), has_come_far).await;
    }
    site.wait(&release).await.expect(200);
    site.until_reason("node_lost").await;
    assert_has(&site.read().await["status"], json!({"desired": 164, "healthy": 161, "skipped_nodes": dead}));
    assert_eq!(history.catch_up().await.fewest_healthy(), 160);

    site.fleet.revive(&dead).await;
    assert_eq!(site.settled().await["status"]["skipped_nodes"], Value::Null);
    assert_eq!(site.server.nodes_wanting(&v2()).await.len(), 164);
}

#[tokio::test]
async fn a_version_that_kills_each_node_it_reaches_halts_within_max_in_flight() {
    let site = Site::running(DAEMON_SET, 6, SOON_LOST).await;
    let release = site.stalled_release(&v2(), json!({"minimum_replicas": 0, "max_in_flight": 2}), 2).await;
    let reached = site.server.nodes_wanting(&v2()).await;

    site.lose(&reached).await;

    assert_eq!(site.stalled_with(&v2(), 2).await, reached);
    assert_says(&site.until_reason("node_lost").await, &reached[0]);
    site.patch(json!({"rollout": {"progress_deadline": "1s"}})).await;
    site.wait(&release).await.problem(409, "roll_failed");
    assert_eq!(site.until(|status| status["healthy"] == 4).await["status"]["manifest_sha"], sha_of(&v1()));
}

#[tokio::test]
async fn controllers_that_come_to_overlap_cause_no_churn_and_name_each_other() {
    for rival_kind in ["rcs", "deployments", "daemon-sets"] {
        let site = Site::empty(DAEMON_SET, 0, NEVER_LOST).await;
        let server = &site.server;
        site.fleet.add("n1", json!({"logs": "on"})).await;
        site.fleet.add("n2", json!({"role": "web"})).await;
        let ours = site.establish(wish(&v1(), json!({})).with(json!({"node_selector": "logs=on"}))).await;
        let body = json!({"manifest": v2(), "node_selector": "role=web"});
        let body = if rival_kind == "daemon-sets" { body } else { body.with(json!({"replicas": 1})) };
        let rival = match rival_kind {
            "rcs" => server.create_rc(body).await["id"].take(),
            kind => server.put(&format!("/v1/{kind}/rival"), body).await.expect(201)["status"]["rc"].take(),
        };
        server.until("/v1/pods/n2/web", |pod| pod["healthy"] == true).await;
        let mut history = site.history().await;

        site.edit_node("n2", json!({"labels": {"logs": "on"}})).await;

        let name = if rival_kind == "rcs" { &text(&rival)[..4] } else { "rival" };
        assert_says(&site.after_next_pass().await["status"]["reason"], name);
        for (one, other) in [(&ours["status"]["rc"], &rival), (&rival, &ours["status"]["rc"])] {
            let [overlap] = server.list(&format!("{}/overlaps", rc_path(one))).await.try_into().unwrap();
            assert_has(&overlap, json!({"id": other, "nodes": ["n2"]}));
        }
        site.after_next_pass().await;
        assert_eq!(history.catch_up().await.touched_nodes(), NO_NODES);
    }
}
