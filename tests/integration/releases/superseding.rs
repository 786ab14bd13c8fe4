//! A release or a new count over an unfinished release: there is one floor over all versions.

use super::*;

#[tokio::test]
async fn three_broken_versions_in_a_row_reuse_the_one_broken_slot() {
    let site = Site::deployment(3, 0).await;
    let mut history = site.history().await;

    for version in ["v2", "v3", "v4"] {
        let broken = manifest("web", version);
        site.fleet.set(&broken, Conduct::Sick).await;
        site.release(&broken, json!({"minimum_replicas": 2})).await;
        site.stalled_with(&broken, 1).await;
    }

    let touched = history.catch_up().await.touched_nodes();
    assert_eq!(touched, [touched[0].as_str(); 3]);
    assert_eq!(history.fewest_healthy(), 2);
    assert_eq!(
        texts(&site.releases().await, "outcome"),
        ["running", "superseded", "superseded", "succeeded"]
    );
}

#[tokio::test]
async fn a_release_over_a_half_done_one_keeps_one_floor_and_ends_the_earlier_wait() {
    for path in [DEPLOYMENT, DAEMON_SET] {
        let site = Site::running(path, 4, NEVER_LOST).await;
        let mut history = site.history().await;
        let half = site.release(&v2(), json!({"stages": [{"replicas": 2}]})).await;
        site.until_holding(&half, 0).await;

        let next = site.put(wish(&v3(), json!({}))).into_future();
        let (_, next) = tokio::join!(site.ends_as(&half, "superseded"), next);

        site.wait(&next.expect(200)).await.expect(200);
        history.catch_up().await;
        assert_eq!(history.fewest_healthy(), 3);
        assert_eq!([v1(), v2(), v3()].map(|manifest| history.placements_of(&manifest).len()), [0, 2, 4]);
        assert_eq!(site.server.read(&roll_path(&half)).await["status"]["phase"], "superseded");
    }
}

#[tokio::test]
async fn a_second_release_within_min_healthy_time_replaces_the_unproven_pod_first() {
    let site = Site::deployment(4, 0).await;
    site.fleet.set(&v3(), Conduct::Installing).await;
    let mut history = site.history().await;
    let first = site.release(&v2(), json!({"min_healthy_time": "3s", "roll_delay": "1h"})).await;
    site.server.until(&roll_path(&first), |roll| roll["status"]["new"]["healthy"] == 1).await;

    let second = site.release(&v3(), json!({"min_healthy_time": "3s"})).await;

    site.ends_as(&first, "superseded").await;
    assert_eq!(site.stalled_with(&v3(), 1).await, history.catch_up().await.placements_of(&v2()));
    site.patch(json!({"rollout": {"min_healthy_time": "0s"}})).await;
    site.fleet.set(&v3(), Conduct::Healthy).await;
    site.wait(&second).await.expect(200);
    assert_eq!(history.catch_up().await.fewest_healthy(), 3);
}

#[tokio::test]
async fn a_failed_release_over_a_half_done_one_goes_back_to_the_last_good_version() {
    let site = Site::deployment(4, 0).await;
    let mut history = site.history().await;
    site.until_holding(&site.release(&v2(), json!({"stages": [{"replicas": 2}]})).await, 0).await;
    site.fleet.set(&v3(), Conduct::Failed).await;

    site.ends_as(&site.release(&v3(), json!({})).await, "rolled_back").await;

    assert_eq!(site.server.nodes_wanting(&v1()).await.len(), 4);
    assert_eq!(history.catch_up().await.fewest_healthy(), 3);
}

#[tokio::test]
async fn a_new_count_with_a_new_manifest_makes_no_new_copy_of_the_old_version() {
    let site = Site::deployment(4, 4).await;
    site.fleet.set(&v2(), Conduct::Installing).await;
    let mut history = site.history().await;

    let release = site.put(site.sized(wish(&v2(), json!({})), 8)).await.expect(200);

    site.stalled_with(&v2(), 2).await;
    assert_eq!(site.server.read(&roll_path(&release)).await["status"]["floor"], 6);
    site.fleet.set(&v2(), Conduct::Healthy).await;
    assert_eq!(site.wait(&release).await.expect(200)["status"]["healthy"], 8);
    history.catch_up().await;
    assert_eq!((history.placements_of(&v1()).len(), history.fewest_healthy()), (0, 4));
}

#[tokio::test]
async fn scaling_during_a_roll_moves_the_floor_and_makes_no_new_copy_of_the_old_version() {
    for (replicas, floor, fewest) in [(8, 6, 3), (2, 1, 1)] {
        let site = Site::deployment(4, 4).await;
        let mut history = site.history().await;
        let release = site.stalled_release(&v2(), json!({}), 1).await;

        let scaled = site.patch(json!({"replicas": replicas})).await;

        site.server.until(&roll_path(&release), |roll| roll["status"]["floor"] == floor).await;
        site.fleet.set(&v2(), Conduct::Healthy).await;
        assert_eq!(site.wait(&scaled).await.expect(200)["status"]["release"], 2);
        site.wait(&release).await.expect(200);
        site.stalled_with(&v2(), replicas).await;
        assert_eq!(history.catch_up().await.placements_of(&v1()), NO_NODES);
        assert!(history.fewest_healthy() >= fewest);
    }
}

#[tokio::test]
async fn a_shrinking_release_keeps_its_floor_when_two_updated_nodes_are_lost_at_the_end() {
    let site = Site::running(DEPLOYMENT, 10, SOON_LOST).await;
    let mut history = site.history().await;
    let rollout = json!({"minimum_replicas": 3, "stages": [{"replicas": 4}]});
    let release = site.put(site.sized(wish(&v2(), rollout), 4)).await.expect(200);
    site.until_holding(&release, 0).await;
    let updated = site.server.nodes_wanting(&v2()).await;
    site.lose(&updated[..2]).await;

    site.act_on_roll(&release, "promote").await.expect(200);

    site.server.until(&roll_path(&release), |roll| roll["status"]["old"]["current"] == 1).await;
    site.stalled_with(&v1(), 1).await;
    site.fleet.revive(&[&updated[0], &updated[1]]).await;
    site.wait(&release).await.expect(200);
    assert_eq!(history.catch_up().await.fewest_healthy(), 3);
}
