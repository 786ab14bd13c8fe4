//! A deployment's life: its first release, later ones, changes in place, refusals and its end.

use super::*;

#[tokio::test]
async fn the_first_release_places_every_pod_at_once_and_owns_its_rc_and_roll() {
    let site = Site::empty(DEPLOYMENT, 4, NEVER_LOST).await;
    site.fleet.set(&v1(), Conduct::Installing).await;

    let created = site.put(site.sized(wish(&v1(), json!({"max_in_flight": 1})), 4)).await.expect(201);

    assert_has(&created["status"], json!({"release": 1, "phase": "running", "manifest_sha": sha_of(&v1())}));
    site.stalled_with(&v1(), 4).await;
    let owner = json!({"kind": "deployment", "name": "web"});
    assert_eq!(site.server.read(&roll_path(&created)).await["owner"], owner);
    assert_eq!(site.server.read(&rc_path(&created["status"]["rc"])).await["owner"], owner);
    assert_eq!(site.server.list("/v1/pods?owner=web").await.len(), 4);
    let waiting = site.wait_at_most(&created, "100ms").await.problem(408, "wait_timed_out");
    assert_eq!(waiting["reason"]["code"], "pod_starting");

    site.fleet.set(&v1(), Conduct::Healthy).await;
    let done = site.wait(&created).await.expect(200);
    assert_has(&done["status"], json!({"phase": "succeeded", "healthy": 4, "reason": null}));
}

#[tokio::test]
async fn a_release_keeps_the_floor_and_the_history_lists_it_first() {
    let site = Site::deployment(4, 0).await;
    let mut history = site.history().await;

    let release = site.release(&v2(), json!({})).await;
    site.wait(&release).await.expect(200);

    history.catch_up().await;
    assert_eq!((history.fewest_healthy(), history.placements_of(&v2()).len()), (3, 4));
    let [second, first] = site.releases().await.try_into().unwrap();
    assert_has(&first, json!({"number": 1, "sha": sha_of(&v1()), "outcome": "succeeded"}));
    let started = json!({"number": 2, "sha": sha_of(&v2()), "cause": "apply", "version": release["version"]});
    assert_has(&second, started.with(json!({"outcome": "succeeded", "actor": first["actor"]})));
    assert!(time(&first["at"]) < time(&second["at"]));
    let only_rc = |list: &Value| texts(list["items"].as_array().unwrap(), "id") == [text(&second["rc"])];
    site.server.until("/v1/rcs", only_rc).await;
}

#[tokio::test]
async fn other_fields_apply_in_place_with_no_release_and_no_restart() {
    let site = Site::deployment(2, 1).await;
    let mut history = site.history().await;

    let change = site.patch(json!({"replicas": 3, "pod_labels": {"tier": "front"}})).await;

    let done = site.wait(&change).await.expect(200);
    assert_has(&done["status"], json!({"release": 1, "healthy": 3}));
    site.until(|status| status["fully_labeled"] == 3).await;
    assert_eq!(site.server.list("/v1/pods?selector=tier%3Dfront").await.len(), 3);
    assert_eq!(history.catch_up().await.touched_nodes(), ["n3"]);
}

#[tokio::test]
async fn the_wait_for_a_scale_up_lasts_until_the_new_pods_are_healthy() {
    let site = Site::deployment(1, 0).await;

    let change = site.patch(json!({"replicas": 2})).await;

    site.wait_at_most(&change, "1ms").await.problem(408, "wait_timed_out");
    assert_says(&site.until_reason("no_nodes").await, "1 of 2 pods");
    site.wait_at_most(&change, "100ms").await.problem(408, "wait_timed_out");
    site.fleet.add("n2", json!({})).await;
    assert_eq!(site.wait(&change).await.expect(200)["status"]["healthy"], 2);
}

#[tokio::test]
async fn a_change_of_pace_reaches_the_running_roll() {
    let site = Site::deployment(4, 0).await;
    let release = site.stalled_release(&v2(), json!({"minimum_replicas": 3}), 1).await;

    let change = site.patch(json!({"rollout": {"minimum_replicas": 1}})).await;

    assert_eq!(change["status"]["roll"], release["status"]["roll"]);
    site.stalled_with(&v2(), 3).await;
}

#[tokio::test]
async fn replicas_are_required_at_creation_and_stay_when_left_out_later() {
    let site = Site::empty(DEPLOYMENT, 3, NEVER_LOST).await;
    site.put(wish(&v1(), json!({}))).await.invalid("replicas");
    site.establish(site.sized(wish(&v1(), json!({})), 1)).await;
    site.patch(json!({"replicas": 3})).await;

    let release = site.release(&v2(), json!({})).await;

    assert_eq!(release["replicas"], 3);
    site.wait(&release).await.expect(200);
    assert_eq!(site.server.nodes_wanting(&v2()).await.len(), 3);
}

#[tokio::test]
async fn a_new_selector_takes_over_the_pods_that_still_fit_without_a_restart() {
    let site = Site::deployment(3, 1).await;
    let before = site.server.pod("n1", "web").await;
    let mut history = site.history().await;

    let release = site.patch(json!({"node_selector": "node!=n3"})).await;

    assert_eq!(site.wait(&release).await.expect(200)["status"]["release"], 2);
    assert_eq!(sorted(history.catch_up().await.touched_nodes()), ["n3", "n4"]);
    let after = site.server.pod("n1", "web").await;
    assert_eq!((&after["intent"], &after["owner"]["id"]), (&before["intent"], &release["status"]["rc"]));
}

#[tokio::test]
async fn what_a_get_returned_can_be_sent_back_and_changes_nothing() {
    for path in [DEPLOYMENT, DAEMON_SET] {
        let site = Site::running(path, 2, NEVER_LOST).await;
        let before = site.read().await;
        assert_eq!(site.put(before.clone()).await.expect(200), before);
    }
}

#[tokio::test]
async fn a_wish_that_cannot_work_is_refused_and_the_running_release_goes_on() {
    let site = Site::deployment(3, 0).await;
    let release = site.stalled_release(&v2(), json!({}), 1).await;
    let before = site.read().await;

    let falling = json!([{"replicas": 2}, {"replicas": 1}]);
    for (field, body) in [
        ("rollout.minimum_replicas", wish(&v3(), json!({"minimum_replicas": 3}))),
        ("rollout.max_in_flight", wish(&v3(), json!({"max_in_flight": 0}))),
        ("rollout.progress_deadline", wish(&v3(), json!({"min_healthy_time": "1h"}))),
        ("rollout.stages[1].replicas", wish(&v3(), json!({"stages": falling}))),
        ("rollout.max_surges", wish(&v3(), json!({"max_surges": 1}))),
        ("node_selector", wish(&v3(), json!({})).with(json!({"node_selector": ""}))),
        ("manifest.id", wish(&manifest("other", "v1"), json!({}))),
    ] {
        site.put(body).await.invalid(field);
    }
    site.put(wish(&v3(), json!({}))).if_match(&json!(1)).await.expect(412);
    site.put(wish(&v3(), json!({}))).query("dry_run", true).await.expect(200);

    let after = site.read().await;
    assert_eq!(
        (&after["version"], &after["status"]["roll"]),
        (&before["version"], &before["status"]["roll"])
    );
    site.fleet.set(&v2(), Conduct::Healthy).await;
    site.wait(&release).await.expect(200);
}

#[tokio::test]
async fn the_rcs_and_rolls_of_a_deployment_cannot_be_changed_behind_its_back() {
    let site = Site::deployment(2, 0).await;
    let server = &site.server;
    let owned = server.read(&rc_path(&site.read().await["status"]["rc"])).await;

    server.patch(&path_of(&owned), json!({"replicas": 9})).await.problem(409, "owned");
    server.patch(&path_of(&owned), json!({"disabled": true})).await.problem(409, "owned");
    server.delete(&format!("{}?force=true", path_of(&owned))).await.problem(409, "owned");
    server.post("/v1/rolls", roll(&owned, &v2())).await.problem(409, "owned");
    let release = site.stalled_release(&v2(), json!({}), 1).await;
    server.patch(&roll_path(&release), json!({"replicas": 1})).await.problem(409, "owned");
}

#[tokio::test]
async fn deleting_needs_force_while_there_are_pods_and_then_leaves_nothing_running() {
    for path in [DEPLOYMENT, DAEMON_SET] {
        let site = Site::running(path, 3, NEVER_LOST).await;
        site.stalled_release(&v2(), json!({}), 1).await;
        site.server.delete(path).await.problem(409, "in_use");

        site.server.delete(&format!("{path}?force=true")).await.expect(204);

        site.server.get(path).await.problem(404, "not_found");
        for list in ["/v1/pods", "/v1/rcs"] {
            site.server.until(list, |list| list["items"] == json!([])).await;
        }
        let rolls = site.server.list("/v1/rolls").await;
        let phases = sorted(texts(rolls.iter().map(|roll| &roll["status"]), "phase"));
        assert_eq!(phases, ["cancelled", "succeeded"]);
    }
}

#[tokio::test]
async fn a_deployment_that_is_scaled_to_nothing_can_be_deleted_without_force() {
    let site = Site::deployment(2, 0).await;
    site.wait(&site.patch(json!({"replicas": 0})).await).await.expect(200);
    site.server.until("/v1/pods", |list| list["items"] == json!([])).await;

    site.server.delete(DEPLOYMENT).await.expect(204);
}

#[tokio::test]
async fn a_mistyped_selector_removes_nothing_and_the_reason_quotes_it() {
    for path in [DEPLOYMENT, DAEMON_SET] {
        let site = Site::running(path, 3, NEVER_LOST).await;
        let mut history = site.history().await;

        let release = site.patch(json!({"node_selector": "role=wbe"})).await;

        site.after_next_pass().await;
        let stuck = site.wait_at_most(&release, "100ms").await.problem(408, "wait_timed_out");
        assert_says(&stuck["reason"], "role=wbe");
        site.wait(&site.patch(json!({"node_selector": "*"})).await).await.expect(200);
        assert_eq!(history.catch_up().await.touched_nodes(), NO_NODES);
    }
}

#[tokio::test]
async fn stripping_a_label_from_every_node_removes_nothing_and_the_reason_says_why() {
    for path in [DEPLOYMENT, DAEMON_SET] {
        let site = Site::empty(path, 0, SOON_LOST).await;
        for node in ["n1", "n2"] {
            site.fleet.add(node, json!({"role": "web"})).await;
        }
        site.establish(site.sized(wish(&v1(), json!({})), 2).with(json!({"node_selector": "role=web"})))
            .await;
        let mut history = site.history().await;

        let strip = |node| site.edit_node(node, json!({"labels": {"role": null}}));
        tokio::join!(strip("n1"), strip("n2"));
        // A node that is added and lost shows that a whole node timeout has passed.
        site.fleet.add("timer", json!({})).await;
        site.lose(&["timer"]).await;

        assert_says(&site.after_next_pass().await["status"]["reason"], "role=web");
        assert_eq!(history.catch_up().await.touched_nodes(), NO_NODES);
    }
}
