//! Starting a roll, its pace, and how it ends when all goes well.

use crate::support::*;

#[tokio::test]
async fn a_roll_replaces_every_pod_above_the_floor_and_deletes_the_old_rc() {
    let rolling = Rolling::with(4, 0).await;
    let Rolling { server, old, .. } = &rolling;
    let (roll, mut history) = rolling.start(json!({})).await;

    let done = server.read(&format!("{}/wait?timeout=50s", path_of(&roll))).await;

    assert_has(&done["status"], json!({"phase": "succeeded", "reason": null}));
    assert_eq!(
        (&done["status"]["new"]["healthy"], &done["status"]["old"]["current"]),
        (&json!(4), &json!(0))
    );
    server.get(&path_of(old)).await.problem(404, "not_found");
    let new = server.read(&rc_path(&roll["new_rc"])).await;
    assert_eq!((&new["replicas"], &new["status"]["roll"]), (&json!(4), &Value::Null));
    history.catch_up().await;
    assert_eq!((history.fewest_healthy(), history.placements_of(&v2()).len()), (3, 4));
}

#[tokio::test]
async fn a_roll_has_the_documented_defaults_and_enables_its_new_rc() {
    let server = Server::with(&["--no-farms"]).await;
    let old = server.create_rc(rc(&v1(), 4)).await;
    let new = server.create_rc(rc(&v2(), 1).with(json!({"disabled": true}))).await;

    let roll = server.create_roll(json!({"old_rc": old["id"], "new_rc": new["id"]})).await;

    let defaults = json!({
        "kind": "roll", "old_rc": old["id"], "new_rc": new["id"], "replicas": 5, "leave_old": false,
        "minimum_replicas": "75%", "max_surge": 0, "max_in_flight": null, "min_healthy_time": "5s",
        "roll_delay": "0s", "progress_deadline": "10m", "max_failures": 0, "on_failure": "rollback",
    });
    assert_has(&roll, defaults);
    assert_eq!(roll["status"]["phase"], "running");
    let new = server.read(&path_of(&new)).await;
    assert_eq!((&new["disabled"], &new["status"]["roll"]), (&json!(false), &roll["id"]));
}

#[tokio::test]
async fn a_roll_that_could_not_work_is_refused_and_creates_no_rc() {
    let server = Server::with(&["--no-farms"]).await;
    let old = server.create_rc(rc(&v1(), 3)).await;
    let before = server.revision().await;
    let refused = |fields| server.post("/v1/rolls", roll(&old, &v2()).with(fields));

    let unknown = "3f2a9c1e-7b64-4d08-9a51-c2e6f0b8d417";
    let bad = [
        ("old_rc", json!(unknown)),
        ("new_rc", json!(unknown)),
        ("new_rc", old["id"].clone()),
        ("minimum_replicas", json!(3)),
        ("minimum_replicas", json!("101%")),
        ("max_in_flight", json!(0)),
        ("max_surge", json!(-1)),
        ("progress_deadline", json!("0s")),
        ("on_failure", json!("ignore")),
        ("min_replicas", json!(1)),
    ];
    for (field, value) in bad {
        refused(json!({field: value})).await.invalid(field);
    }
    refused(json!({"new_rc": rc(&manifest("other", "v1"), 0)})).await.problem(422, "invalid");
    refused(json!({"new_rc": {"manifest": v2(), "node_selector": ""}})).await.invalid("new_rc.node_selector");
    assert_eq!(server.revision().await, before);
}

#[tokio::test]
async fn of_racing_rolls_from_one_rc_only_one_starts() {
    let server = Server::with(&["--no-farms"]).await;
    let servers = [&server, &Server::on(server.database(), &["--no-farms"]).await];
    let old = server.create_rc(rc(&v1(), 3)).await;

    let racing = (0..8).map(|n| servers[n % 2].post("/v1/rolls", roll(&old, &v2())).into_future());
    let replies = futures_util::future::join_all(racing).await;

    let (started, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 201);
    assert_eq!(started.len(), 1);
    for reply in refused {
        reply.problem(409, "held_by_roll");
    }
    assert_eq!(server.list("/v1/rcs").await.len(), 2);
}

#[tokio::test]
async fn an_rc_in_a_roll_cannot_be_scaled_disabled_or_deleted() {
    let server = Server::with(&["--no-farms"]).await;
    let old = server.create_rc(rc(&v1(), 3)).await;
    let roll = server.create_roll(roll(&old, &v2())).await;

    for path in [path_of(&old), rc_path(&roll["new_rc"])] {
        server.patch(&path, json!({"replicas": 9})).await.problem(409, "held_by_roll");
        server.patch(&path, json!({"disabled": true})).await.problem(409, "held_by_roll");
        server.delete(&format!("{path}?force=true")).await.problem(409, "held_by_roll");
    }
}

#[tokio::test]
async fn the_pace_of_a_running_roll_can_change_but_not_its_rcs() {
    let rolling = Rolling::with(4, 0).await;
    rolling.fleet.set(&v2(), Conduct::Installing).await;
    let (roll, _) = rolling.start(json!({"minimum_replicas": 3})).await;
    let patch = |fields| rolling.server.patch(&path_of(&roll), fields);
    assert_eq!(rolling.stalled_with(&roll, 1).await.len(), 1);

    patch(json!({"old_rc": roll["new_rc"]})).await.invalid("old_rc");
    patch(json!({"new_rc": roll["old_rc"]})).await.invalid("new_rc");
    patch(json!({"leave_old": true})).await.invalid("leave_old");
    patch(json!({"minimum_replicas": 5})).await.invalid("minimum_replicas");

    patch(json!({"minimum_replicas": 1})).await.expect(200);
    assert_eq!(rolling.stalled_with(&roll, 3).await.len(), 3);
}

#[tokio::test]
async fn a_surge_keeps_the_whole_count_healthy_on_no_more_spare_nodes_than_it_allows() {
    let rolling = Rolling::with(3, 3).await;
    let (roll, mut history) = rolling.start(json!({"minimum_replicas": "100%", "max_surge": "10%"})).await;
    rolling.server.until_phase(&roll, "succeeded").await;

    history.catch_up().await;
    assert_eq!((history.fewest_healthy(), history.most_pods()), (3, 4));
    assert_eq!(rolling.server.list("/v1/pods").await.len(), 3);
}

#[tokio::test]
async fn a_surge_with_no_spare_node_waits_and_says_so() {
    let rolling = Rolling::with(2, 0).await;
    let (roll, mut history) = rolling.start(json!({"minimum_replicas": 2, "max_surge": 1})).await;
    rolling.server.until_reason(&roll, "no_spare_node").await;
    assert_eq!(history.catch_up().await.touched_nodes(), [""; 0]);

    rolling.fleet.add("n3", json!({})).await;
    rolling.server.until_phase(&roll, "succeeded").await;
    assert_eq!(history.catch_up().await.fewest_healthy(), 2);
}

#[tokio::test]
async fn max_in_flight_narrows_a_step_that_the_floor_would_allow() {
    let rolling = Rolling::with(5, 0).await;
    let (roll, mut history) = rolling.start(json!({"minimum_replicas": 0, "max_in_flight": 2})).await;
    rolling.server.until_phase(&roll, "succeeded").await;
    assert_eq!(history.catch_up().await.fewest_healthy(), 3);
}

#[tokio::test]
async fn a_healthy_pod_counts_only_after_min_healthy_time() {
    let rolling = Rolling::with(2, 0).await;
    let (roll, _) = rolling.start(json!({"minimum_replicas": 1, "min_healthy_time": "1s"})).await;
    rolling.server.until_phase(&roll, "succeeded").await;

    let mut pods = rolling.server.list("/v1/pods").await;
    pods.sort_by_key(|pod| time(&pod["healthy_since"]));
    assert!((time(&pods[1]["updated_at"]) - time(&pods[0]["healthy_since"])).num_milliseconds() >= 1000);
}

#[tokio::test]
async fn roll_delay_defers_the_next_step() {
    let rolling = Rolling::with(3, 0).await;
    let (roll, _) = rolling.start(json!({"minimum_replicas": 2, "roll_delay": "1h"})).await;
    rolling.server.until_reason(&roll, "roll_delay").await;
    assert_eq!(rolling.stalled_with(&roll, 1).await.len(), 1);

    rolling.server.patch(&path_of(&roll), json!({"roll_delay": "500ms"})).await.expect(200);
    rolling.server.until_phase(&roll, "succeeded").await;

    let mut placed: Vec<_> =
        rolling.server.list("/v1/pods").await.iter().map(|pod| time(&pod["updated_at"])).collect();
    placed.sort();
    assert!(placed.windows(2).all(|pair| (pair[1] - pair[0]).num_milliseconds() >= 500), "{placed:?}");
}

#[tokio::test]
async fn leave_old_makes_a_partial_roll_that_a_second_one_can_finish() {
    let rolling = Rolling::with(4, 0).await;
    let Rolling { server, old, .. } = &rolling;
    let (canary, mut history) = rolling.start(json!({"replicas": 1, "leave_old": true})).await;
    server.until_phase(&canary, "succeeded").await;
    assert_eq!(server.settled(old).await["replicas"], 3);
    assert_eq!(server.nodes_wanting(&v2()).await.len(), 1);

    let (rest, _) = rolling.start(json!({"new_rc": canary["new_rc"]})).await;
    server.until_phase(&rest, "succeeded").await;
    history.catch_up().await;
    assert_eq!((history.fewest_healthy(), history.placements_of(&v2()).len()), (3, 4));
}

#[tokio::test]
async fn a_roll_goes_on_after_its_server_is_killed_and_repeats_no_step() {
    let mut rolling = Rolling::with(3, 0).await;
    rolling.fleet.set(&v2(), Conduct::Installing).await;
    let (roll, mut history) = rolling.start(json!({"minimum_replicas": 2})).await;
    let first = rolling.stalled_with(&roll, 1).await;

    rolling.server.kill().await;
    rolling.server.start_again().await;
    assert_eq!(rolling.stalled_with(&roll, 1).await, first);

    rolling.fleet.set(&v2(), Conduct::Healthy).await;
    rolling.server.until_phase(&roll, "succeeded").await;
    history.catch_up().await;
    assert_eq!((history.fewest_healthy(), history.placements_of(&v2()).len()), (2, 3));
}

#[tokio::test]
async fn a_rolls_timeline_runs_from_its_start_to_its_end_and_shows_the_dip() {
    let Rolling { server, fleet: _fleet, old } = Rolling::with(3, 0).await;
    let roll = server.create_roll(roll(&old, &v2()).with(json!({"minimum_replicas": 2}))).await;
    server.until_phase(&roll, "succeeded").await;
    let timeline = server.read(&format!("{}/timeline", path_of(&roll))).await;
    let samples = timeline["samples"].as_array().unwrap();

    assert_eq!(samples[0], json!({"at": roll["created_at"], "available": 3, "floor": 2, "new_healthy": 0}));
    assert_has(samples.last().unwrap(), json!({"available": 3, "new_healthy": 3}));
    assert_eq!(samples.iter().filter_map(|sample| sample["available"].as_u64()).min(), Some(2));
}
