//! A new value is a release.

use super::*;

#[tokio::test]
async fn a_new_value_is_released_under_the_floor_and_leaves_the_wish_alone() {
    let site = Site::running(3).await;
    let (before, mut history) =
        (site.server.read(DEPLOYMENT).await, PodHistory::from_now(&site.server).await);
    let mut secrets = site.server.watch("/v1/secrets?watch=true").await;
    secrets.until_synced().await;

    assert_ran(
        run(&site.server, "secret set db password", "second\n").await,
        0,
        "present values: deployment web",
    );
    site.assert_all_run("one second").await;
    assert_eq!(history.catch_up().await.fewest_healthy(), 2);
    assert_eq!(site.causes().await, ["apply", "secret"]);
    let after = site.server.read(DEPLOYMENT).await;
    assert_eq!(
        (&after["version"], &after["status"]["manifest_sha"]),
        (&before["version"], &before["status"]["manifest_sha"])
    );
    let events = site.server.list("/v1/events?name=web").await;
    assert!(
        texts(&events, "detail").iter().any(|detail| detail.contains("admin set db/password")),
        "{events:#?}"
    );

    // A watcher comes to see what a read does.
    let read = site.server.read(SECRET).await;
    assert_has(
        &read["status"]["used_by"][0],
        json!({"kind": "deployment", "name": "web", "state": "current"}),
    );
    while *secrets.next_change().await.object() != read {}
}

#[tokio::test]
async fn a_wrong_password_costs_one_pod_and_is_not_used_again_until_a_retry_or_a_new_value() {
    let site = Site::running(3).await;
    let before = site.processes().await;

    let failure = run(&site.server, "secret set db password", WRONG).await;
    assert!(failure.1.contains("refused"), "the pod's last words are missing: {}", failure.1);
    assert_ran(failure, 3, "still runs the old one");
    site.assert_all_run("one first").await;
    assert_eq!(site.processes().await.iter().filter(|process| before.contains(process)).count(), 2);
    assert_has(&site.user().await, json!({"name": "web", "state": "failed", "release": 2}));
    assert_eq!(site.server.read(SECRET).await["status"]["reason"]["code"], "old_value");
    site.server.until("/v1/alerts", |alerts| alerts["items"][0]["code"] == "roll_rolled_back").await;

    site.release(wish(&app("one"), 3)).await.expect(200);
    site.release(wish(&app("two"), 3)).await.expect(200);
    site.assert_all_run("two first").await;
    let overview =
        site.server.until("/v1/overview?app=web", |overview| overview["concerns"][0].is_object()).await;
    assert_has(
        &overview["concerns"][0],
        json!({"kind": "secret", "name": "db", "summary": "new value failed"}),
    );
    site.act("rollback").await.expect(200);
    site.assert_all_run("one first").await;
    assert_ran(run(&site.server, "secret set db password", WRONG).await, 3, "No change to secret db");

    site.act("retry").await.problem(409, "roll_failed");
    site.server.get(&format!("{SECRET}/wait")).await.problem(409, "roll_failed");
    site.rotate("second").await.expect(200);
    site.assert_all_run("one second").await;
    assert_eq!(site.causes().await, ["apply", "secret", "apply", "rollback", "retry", "secret"]);
}

#[tokio::test]
async fn setting_the_working_value_again_after_a_wrong_one_restarts_nothing() {
    let site = Site::running(2).await;
    site.rotate(WRONG).await.problem(409, "roll_failed");
    let before = site.processes().await;

    site.rotate("first").await.expect(200);
    assert_eq!((site.processes().await, &site.user().await["state"]), (before, &json!("current")));
    assert_eq!(site.causes().await, ["apply", "secret"]);
    site.server.until(DEPLOYMENT, |web| web["status"]["reason"].is_null()).await;
    site.server.until("/v1/alerts", |alerts| alerts["items"] == json!([])).await;
}

#[tokio::test]
async fn setting_the_old_value_again_at_a_hold_takes_the_canary_back() {
    let site = Site::running(2).await;
    site.server.patch(DEPLOYMENT, json!({"rollout": {"stages": [{"replicas": 1}]}})).await.expect(200);
    site.server.patch(SECRET, password("second")).await.expect(200);
    site.server.until(DEPLOYMENT, |web| web["status"]["phase"] == "holding").await;

    site.rotate("first").await.expect(200);
    site.assert_all_run("one first").await;
}

#[tokio::test]
async fn a_rollback_under_a_freeze_does_not_bring_a_value_that_waits_for_it() {
    let site = Site::running(2).await;
    site.release(wish(&app("two"), 2)).await.expect(200);
    site.server.put("/v1/freezes/holiday", json!({})).await.expect(201);
    site.server.patch(SECRET, password("second")).await.expect(200);

    site.act("rollback").await.expect(200);
    site.assert_all_run("one first").await;
    site.server.delete("/v1/freezes/holiday").await.expect(204);
    site.server.get(&format!("{SECRET}/wait")).await.expect(200);
    site.assert_all_run("one second").await;
}

#[tokio::test]
async fn a_wrong_value_that_was_stored_without_a_release_is_named_and_then_passed_over() {
    let site = Site::running(2).await;
    assert_ran(run(&site.server, "secret set db password --no-release", WRONG).await, 0, "Set password");

    // New code may be at fault itself, so the value keeps its chance.
    let failed = site.release(wish(&app("two"), 2)).await.problem(409, "roll_failed");
    assert!(text(&failed["reason"]["message"]).contains("a new value of db/password"), "{failed}");
    assert_eq!(site.user().await["state"], "outdated");

    assert_ran(run(&site.server, "restart web", "").await, 3, "a new value of db/password");
    assert_eq!(site.user().await["state"], "failed");
    site.release(wish(&app("three"), 2)).await.expect(200);
    site.assert_all_run("three first").await;
}

#[tokio::test]
async fn releasing_a_secret_tries_its_values_on_what_runs_and_never_on_a_broken_wish() {
    let site = Site::running(2).await;
    site.release(wish(&app("broken"), 2)).await.problem(409, "roll_failed");
    assert_ran(run(&site.server, "secret set db password", WRONG).await, 3, "rollfarm secret release db");

    assert_ran(run(&site.server, "secret release db", "").await, 3, "Release 4 did not succeed");
    assert_ran(run(&site.server, "secret set db password --no-release", "second").await, 0, "Set password");
    assert_ran(
        run(&site.server, "secret release db password", "").await,
        0,
        "present values: deployment web",
    );
    site.assert_all_run("one second").await;
    assert_ran(run(&site.server, "secret release db", "").await, 0, "No value of secret db has failed");
    assert_ran(run(&site.server, "secret release db pasword", "").await, 1, "only these keys");
    assert_eq!(site.causes().await, ["apply", "apply", "secret", "secret", "secret"]);
}

#[tokio::test]
async fn a_rollback_after_a_rotation_gives_old_code_the_present_password() {
    let site = Site::running(2).await;
    site.release(wish(&app("two"), 2)).await.expect(200);
    site.rotate("second").await.expect(200);

    site.act("rollback").await.expect(200);
    site.assert_all_run("one second").await;
}

#[tokio::test]
async fn a_rollback_during_a_rotation_undoes_the_value_and_not_the_version() {
    let site = Site::running(2).await;
    site.release(wish(&app("two"), 2)).await.expect(200);
    site.server.patch(DEPLOYMENT, json!({"rollout": {"stages": [{"replicas": 1}]}})).await.expect(200);
    site.server.patch(SECRET, password("second")).await.expect(200);
    site.server.until(DEPLOYMENT, |web| web["status"]["phase"] == "holding").await;

    assert_ran(run(&site.server, "rollback web", "").await, 0, "release 2");
    site.assert_all_run("two first").await;
    assert_eq!(site.user().await["state"], "failed");
}

#[tokio::test]
async fn while_the_wish_stands_rolled_back_the_version_that_runs_gets_the_new_value() {
    let site = Site::running(2).await;
    site.release(wish(&app("broken"), 2)).await.problem(409, "roll_failed");

    site.rotate("second").await.expect(200);
    site.assert_all_run("one second").await;
    assert_eq!(
        site.server.read(DEPLOYMENT).await["manifest"]["launchables"]["main"]["env"]["VERSION"],
        "broken"
    );
    assert_eq!(
        site.release(wish(&app("broken"), 2)).await.problem(409, "roll_failed")["phase"],
        "rolled_back"
    );
    assert_eq!(site.causes().await, ["apply", "apply", "secret"]);
}

#[tokio::test]
async fn a_rotation_of_an_untried_version_that_goes_back_to_an_earlier_one_says_so() {
    let site = Site::running(1).await;
    site.release(wish(&app("broken"), 0)).await.expect(200);
    let set_scheduling = |to: &str| site.server.patch("/v1/nodes/n1", json!({"scheduling": to}));
    set_scheduling("cordoned").await.expect(200);
    site.server.put(DEPLOYMENT, wish(&app("broken"), 1)).await.expect(200);
    site.server.patch(SECRET, password("second")).await.expect(200);
    site.server.until(DEPLOYMENT, |web| web["status"]["release"] == 3).await;

    set_scheduling("open").await.expect(200);
    let web = site.server.until(DEPLOYMENT, |web| web["status"]["phase"] == "rolled_back").await;
    site.assert_all_run("one second").await;
    let reason = web["status"]["reason"]["message"].as_str().unwrap_or_default();
    assert!(reason.contains("Release 3 was rolled back to release 1"), "{web:#}");
}

#[tokio::test]
async fn a_first_release_that_failed_on_its_password_is_mended_by_the_right_one() {
    let (server, keys) = server_with_key(&[]).await;
    let site = Site { agents: Agent::fleet(&server, 1).await, server, keys };
    create_secret(&site.server, WRONG).await;
    site.release(wish(&app("one"), 1)).await.problem(409, "roll_failed");

    site.rotate("second").await.expect(200);
    site.assert_all_run("one second").await;
    site.release(wish(&app("one"), 1)).await.expect(200);
}

#[tokio::test]
async fn a_rotation_waits_for_a_canary_and_says_so() {
    let site = Site::running(2).await;
    let canary = wish(&app("two"), 2)
        .with(json!({"rollout": {"stages": [{"replicas": 1}], "min_healthy_time": "0s"}}));
    site.server.put(DEPLOYMENT, canary).await.expect(200);
    site.server.until(DEPLOYMENT, |web| web["status"]["phase"] == "holding").await;

    let waited = run(&site.server, "secret set db password --timeout 1s", "second").await;
    assert_ran(waited, 5, "waits until release 2 has ended");
    assert_has(&site.user().await, json!({"state": "waiting"}));
    site.server.patch(DEPLOYMENT, json!({"rollout": {"stages": []}})).await.expect(200);

    site.server.get(&format!("{SECRET}/wait")).await.expect(200);
    site.assert_all_run("two second").await;
    assert_eq!(site.causes().await, ["apply", "apply", "secret"]);
}

#[tokio::test]
async fn a_rotation_waits_for_a_freeze_and_outlasts_a_restart_of_the_server() {
    let mut site = Site::running(1).await;
    site.server.put("/v1/freezes/holiday", json!({})).await.expect(201);

    let stored = site.server.patch(SECRET, password("second")).await;
    assert!(stored.header("warning").unwrap().contains("freeze holiday"), "{stored:?}");
    assert_eq!(stored.expect(200)["status"]["reason"]["code"], "frozen");
    site.server.restart().await;
    site.assert_all_run("one first").await;

    site.server.delete("/v1/freezes/holiday").await.expect(204);
    site.server.get(&format!("{SECRET}/wait")).await.expect(200);
    site.assert_all_run("one second").await;
}

#[tokio::test]
async fn the_same_value_an_unused_key_and_release_false_start_no_release() {
    let site = Site::running(1).await;
    let before = site.server.read(SECRET).await["version"].take();
    assert_eq!(site.server.patch(SECRET, password("first")).await.expect(200)["version"], before);
    site.server.patch(SECRET, json!({"values": {"unused": "x"}})).await.expect(200);
    assert_ran(run(&site.server, "secret set db password --no-release", "second").await, 0, "Set password");

    // The farm has looked at the deployment by the time that this change in place has succeeded.
    site.release(wish(&app("one"), 1).with(json!({"labels": {"seen": "yes"}}))).await.expect(200);
    assert_eq!(
        (site.causes().await, &site.user().await["state"]),
        (vec!["apply".to_owned()], &json!("outdated"))
    );
    site.act("restart").await.expect(200);
    site.assert_all_run("one second").await;
}

#[tokio::test]
async fn a_daemon_set_is_rotated_and_a_bare_rc_keeps_its_values() {
    let (server, _keys) = server_with_key(&[]).await;
    let fleet = FakeFleet::start(&server, 2).await;
    fleet.set_agent_version(&["n1", "n2"], Some("0.2.0")).await;
    create_secret(&server, "first").await;
    let mut everywhere = wish(&app("one"), 0);
    everywhere.as_object_mut().unwrap().remove("replicas");
    server.put("/v1/daemon-sets/web", everywhere).await.expect(201);
    server.get("/v1/daemon-sets/web/wait").await.expect(200);
    server.settled_rc(rc(&app("one").with(json!({"id": "web2"})), 1)).await;

    server.patch(SECRET, password("second")).await.expect(200);
    let users = server.get(&format!("{SECRET}/wait")).await.expect(200)["status"]["used_by"].take();
    assert_has(&users[0], json!({"kind": "rc", "state": "outdated"}));
    assert_has(&users[1], json!({"kind": "daemon_set", "state": "current"}));
    assert_has(
        &server.read("/v1/daemon-sets/web").await["status"],
        json!({"release": 2, "phase": "succeeded"}),
    );
}

#[tokio::test]
async fn an_earlier_value_is_deleted_once_nothing_needs_it() {
    let (server, _keys) = server_with_key(&["--roll-history", "400ms"]).await;
    create_secret(&server, "first").await;
    let pinning = server.create_rc(rc(&app("one"), 0)).await;
    for value in ["second", "third"] {
        server.patch(SECRET, password(value)).await.expect(200);
    }
    let until_stored = async |count| {
        let stored = async || {
            server.database().number("SELECT count(*) FROM objects WHERE kind = 'secret_value'").await
        };
        eventually("the unused values are gone", async || (stored().await == count).then_some(())).await
    };
    until_stored(2).await;
    server.delete(&path_of(&pinning)).await.expect(204);
    until_stored(1).await;
}
