//! Releases that fail, and `rollback`, `retry` and `restart`.

use super::*;

/// Version 2 has failed, and version 1 is back on three nodes.
async fn rolled_back() -> (Site, Value) {
    let site = Site::deployment(3, 1).await;
    site.fleet.set(&v2(), Conduct::Failed).await;
    let release = site.release(&v2(), json!({})).await;
    site.ends_as(&release, "rolled_back").await;
    (site, release)
}

#[tokio::test]
async fn a_wait_straight_after_a_release_that_gets_rolled_back_never_succeeds() {
    for path in [DEPLOYMENT, DAEMON_SET] {
        let site = Site::running(path, 3, NEVER_LOST).await;
        let other = Server::on(site.server.database(), &["--no-farms", "--node-timeout", NEVER_LOST]).await;
        site.fleet.set(&v2(), Conduct::Failed).await;

        let release = site.release(&v2(), json!({})).await;
        let newest = other.get(&format!("{path}/wait?timeout=50s")).into_future();
        let (problem, newest) = tokio::join!(site.ends_as(&release, "rolled_back"), newest);

        assert_eq!(newest.problem(409, "roll_failed")["phase"], "rolled_back");
        assert_says(&problem["reason"], FakeFleet::FAILURE);
        assert_eq!(problem["failing_pods"][0]["log_tail"], FakeFleet::LOG_TAIL);
        assert_eq!(site.server.nodes_wanting(&v1()).await.len(), 3);
    }
}

#[tokio::test]
async fn each_wait_is_for_its_own_change_after_later_ones() {
    let (site, bad) = rolled_back().await;
    let first = site.releases().await.pop().unwrap();
    let good = site.release(&v3(), json!({})).await;

    site.wait(&good).await.expect(200);

    site.ends_as(&bad, "rolled_back").await;
    site.wait(&first).await.expect(200);
    site.wait(&json!({"version": good["version"].as_u64().unwrap() + 1000})).await.invalid("version");
}

#[tokio::test]
async fn an_automatic_rollback_leaves_the_wish_and_scaling_goes_to_the_last_good_version() {
    let (site, _) = rolled_back().await;
    let mut history = site.history().await;

    let scaled = site.patch(json!({"replicas": 4})).await;

    let now = site.until(|status| status["healthy"] == 4).await;
    assert_eq!(sha_of(&now["manifest"]), sha_of(&v2()));
    assert_has(&now["status"], json!({"release": 2, "phase": "rolled_back", "manifest_sha": sha_of(&v1())}));
    assert_says(&now["status"]["reason"], FakeFleet::FAILURE);
    site.ends_as(&scaled, "rolled_back").await;
    assert_eq!(history.catch_up().await.placements_of(&v2()), NO_NODES);
}

#[tokio::test]
async fn the_same_wish_twice_does_nothing_also_after_a_rollback_or_a_restart() {
    let mut site = Site::deployment(2, 0).await;
    let changes_nothing = async |site: &Site, manifest: &Value| {
        let (before, mut history) = (site.read().await, site.history().await);
        let again = site.release(manifest, json!({})).await;
        assert_eq!(again["version"], before["version"]);
        site.fleet.heartbeats(2).await;
        assert_eq!(site.read().await["status"]["release"], before["status"]["release"]);
        assert_eq!(history.catch_up().await.touched_nodes(), NO_NODES);
        again
    };
    site.wait(&changes_nothing(&site, &v1()).await).await.expect(200);

    site.wait(&site.act("restart").await.expect(200)).await.expect(200);
    site.wait(&changes_nothing(&site, &v1()).await).await.expect(200);

    site.fleet.set(&v2(), Conduct::Failed).await;
    site.ends_as(&site.release(&v2(), json!({})).await, "rolled_back").await;
    site.ends_as(&changes_nothing(&site, &v2()).await, "rolled_back").await;

    site.server.restart().await;
    site.ends_as(&changes_nothing(&site, &v2()).await, "rolled_back").await;
}

#[tokio::test]
async fn going_back_to_the_good_wish_after_an_automatic_rollback_restarts_nothing() {
    let (site, _) = rolled_back().await;
    let mut history = site.history().await;

    site.wait(&site.release(&v1(), json!({})).await).await.expect(200);

    site.settled().await;
    assert_eq!(history.catch_up().await.touched_nodes(), NO_NODES);
}

#[tokio::test]
async fn retry_releases_the_same_wish_again() {
    let (site, failed) = rolled_back().await;
    site.fleet.set(&v2(), Conduct::Healthy).await;

    let retried = site.act("retry").await.expect(200);

    assert!(retried["version"].as_u64() > failed["version"].as_u64());
    site.wait(&retried).await.expect(200);
    assert_eq!(site.server.nodes_wanting(&v2()).await.len(), 3);
    assert_has(&site.releases().await[0], json!({"number": 3, "cause": "retry", "outcome": "succeeded"}));
}

#[tokio::test]
async fn restart_gives_each_pod_a_new_intent_once_and_keeps_the_floor() {
    for path in [DEPLOYMENT, DAEMON_SET] {
        let site = Site::running(path, 4, NEVER_LOST).await;
        let mut history = site.history().await;

        site.wait(&site.act("restart").await.expect(200)).await.expect(200);

        history.catch_up().await;
        assert_eq!(sorted(history.placements_of(&v1())), ["n1", "n2", "n3", "n4"]);
        assert_eq!(history.fewest_healthy(), 3);
    }
}

#[tokio::test]
async fn rollback_sets_the_wish_back_to_the_last_good_release_or_a_named_one() {
    for path in [DEPLOYMENT, DAEMON_SET] {
        let site = Site::running(path, 2, NEVER_LOST).await;
        site.act("rollback").await.problem(409, "no_good_release");
        for manifest in [v2(), v3()] {
            site.wait(&site.release(&manifest, json!({})).await).await.expect(200);
        }
        let to = |number: u32| site.server.post(&format!("{path}/rollback"), json!({"release": number}));
        to(9).await.invalid("release");

        for (rollback, manifest) in [(site.act("rollback"), v2()), (to(1), v1())] {
            let back = rollback.await.expect(200);
            assert_eq!(sha_of(&back["manifest"]), sha_of(&manifest));
            site.wait(&back).await.expect(200);
            assert_eq!(site.server.nodes_wanting(&manifest).await, ["n1", "n2"]);
        }
        assert_eq!(
            texts(&site.releases().await, "cause"),
            ["rollback", "rollback", "apply", "apply", "apply"]
        );
    }
}

#[tokio::test]
async fn rollback_ignores_stages_and_delays() {
    let site = Site::deployment(3, 0).await;
    site.wait(&site.release(&v2(), json!({})).await).await.expect(200);
    site.patch(json!({"rollout": {"stages": [{"replicas": 1}], "roll_delay": "1h"}})).await;

    site.wait(&site.act("rollback").await.expect(200)).await.expect(200);

    assert_eq!(site.server.nodes_wanting(&v1()).await.len(), 3);
}

#[tokio::test]
async fn rollback_of_a_half_done_release_touches_only_the_new_pods() {
    let site = Site::deployment(4, 0).await;
    let release = site.stalled_release(&v2(), json!({}), 1).await;
    let (updated, mut history) = (site.server.nodes_wanting(&v2()).await, site.history().await);

    site.wait(&site.act("rollback").await.expect(200)).await.expect(200);

    site.ends_as(&release, "superseded").await;
    assert_eq!(history.catch_up().await.touched_nodes(), updated);
}

#[tokio::test]
async fn a_deployment_made_again_never_goes_back_to_the_deleted_ones_release() {
    let site = Site::deployment(2, 0).await;
    site.server.delete(&format!("{DEPLOYMENT}?force=true")).await.expect(204);
    site.fleet.set(&v2(), Conduct::Failed).await;
    let mut history = site.history().await;

    let created = site.put(site.sized(wish(&v2(), json!({})), 2)).await.expect(201);

    let problem = site.ends_as(&created, "failed").await;
    assert_says(&problem["reason"], FakeFleet::FAILURE);
    assert_says(&site.after_next_pass().await["status"]["reason"], FakeFleet::FAILURE);
    site.act("rollback").await.problem(409, "no_good_release");
    assert_eq!(texts(&site.releases().await, "sha"), [sha_of(&v2())]);
    assert_eq!(history.catch_up().await.placements_of(&v1()), NO_NODES);

    site.wait(&site.release(&v3(), json!({})).await).await.expect(200);
}

#[tokio::test]
async fn a_cancelled_release_says_so_and_the_next_one_takes_over_both_versions() {
    let site = Site::deployment(3, 0).await;
    let release = site.release(&v2(), json!({"stages": [{"replicas": 1}]})).await;
    site.until_holding(&release, 0).await;

    site.act_on_roll(&release, "cancel").await.expect(200);

    site.ends_as(&release, "cancelled").await;
    site.stalled_with(&v2(), 1).await;
    site.stalled_with(&v1(), 2).await;
    site.until_reason("cancelled").await;
    let mut history = site.history().await;
    site.wait(&site.release(&v3(), json!({})).await).await.expect(200);
    assert_eq!(site.server.nodes_wanting(&v3()).await.len(), 3);
    assert_eq!(history.catch_up().await.fewest_healthy(), 2);
}
