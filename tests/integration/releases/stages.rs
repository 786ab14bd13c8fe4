//! Stages, their holds, and rolling one domain at a time.

use super::*;

#[tokio::test]
async fn a_manual_hold_lasts_until_it_is_promoted() {
    for path in [DEPLOYMENT, DAEMON_SET] {
        let site = Site::running(path, 5, NEVER_LOST).await;
        let stages = json!([{"replicas": 1, "hold": "manual"}, {"replicas": "50%"}]);
        let release = site.release(&v2(), json!({"minimum_replicas": 0, "stages": stages})).await;

        for (stage, pods) in [(0, 1), (1, 3)] {
            assert_eq!(site.until_holding(&release, stage).await["status"]["deadline"], Value::Null);
            site.stalled_with(&v2(), pods).await;
            site.until_reason("holding").await;
            assert_eq!(site.wait_at_most(&release, "50ms").await.expect(408)["phase"], "holding");
            site.act_on_roll(&release, "promote").await.expect(200);
        }

        site.wait(&release).await.expect(200);
    }
}

#[tokio::test]
async fn a_repeated_promotion_that_names_its_stage_does_not_pass_the_next_hold() {
    let site = Site::deployment(3, 0).await;
    let release = site.release(&v2(), json!({"stages": [{"replicas": 1}, {"replicas": 2}]})).await;
    let promote =
        |stage| site.server.post(&format!("{}/promote", roll_path(&release)), json!({"stage": stage}));
    site.until_holding(&release, 0).await;
    promote(1).await.expect(409);
    promote(0).await.expect(200);
    site.until_holding(&release, 1).await;

    promote(0).await.expect(200);

    site.stalled_with(&v2(), 2).await;
    promote(1).await.expect(200);
    site.wait(&release).await.expect(200);
}

#[tokio::test]
async fn a_timed_hold_ends_by_itself_and_no_sooner() {
    let site = Site::deployment(2, 0).await;

    let release = site.release(&v2(), json!({"stages": [{"replicas": 1, "hold": "1s"}]})).await;

    site.wait(&release).await.expect(200);
    let mut pods = site.server.list("/v1/pods").await;
    pods.sort_by_key(|pod| time(&pod["healthy_since"]));
    assert!((time(&pods[1]["updated_at"]) - time(&pods[0]["healthy_since"])).num_milliseconds() >= 1000);
}

#[tokio::test]
async fn a_canary_that_goes_bad_during_a_timed_hold_keeps_the_roll_from_widening() {
    let site = Site::deployment(4, 0).await;
    let hold = |hold| json!({"minimum_replicas": 1, "stages": [{"replicas": 1, "hold": hold}]});
    let release = site.release(&v2(), hold("1h")).await;
    site.until_holding(&release, 0).await;

    site.fleet.set(&v2(), Conduct::Sick).await;
    site.until(|status| status["healthy"] == 3).await;
    // This makes the hold's time run out now, with no race against the canary's report.
    site.patch(json!({"rollout": hold("1ms")})).await;

    let [canary] = site.stalled_with(&v2(), 1).await.try_into().unwrap();
    assert_says(&site.until_reason("pod_unhealthy").await, &canary);
    site.fleet.set(&v2(), Conduct::Failed).await;
    site.ends_as(&release, "rolled_back").await;
}

#[tokio::test]
async fn a_hold_outlives_its_server() {
    let mut site = Site::deployment(3, 0).await;
    let release = site.release(&v2(), json!({"stages": [{"replicas": 1}, {"replicas": 2}]})).await;
    site.until_holding(&release, 0).await;
    site.act_on_roll(&release, "promote").await.expect(200);
    site.until_holding(&release, 1).await;

    site.server.kill().await;
    site.server.start_again().await;

    site.stalled_with(&v2(), 2).await;
    site.act_on_roll(&release, "promote").await.expect(200);
    site.wait(&release).await.expect(200);
}

#[tokio::test]
async fn a_paused_release_takes_no_step_until_it_is_resumed() {
    for path in [DEPLOYMENT, DAEMON_SET] {
        let site = Site::running(path, 3, NEVER_LOST).await;
        let release = site.stalled_release(&v2(), json!({}), 1).await;

        site.act_on_roll(&release, "promote").await.expect(409);
        site.act_on_roll(&release, "pause").await.expect(200);
        site.fleet.set(&v2(), Conduct::Healthy).await;

        site.stalled_with(&v2(), 1).await;
        site.until_reason("paused").await;
        site.act_on_roll(&release, "resume").await.expect(200);
        site.wait(&release).await.expect(200);
    }
}

#[tokio::test]
async fn a_roll_finishes_one_domain_before_it_touches_the_next() {
    for path in [DEPLOYMENT, DAEMON_SET] {
        let site = Site::running(path, 6, NEVER_LOST).await;
        // `n3` and `n6` have no zone, which is a domain too.
        for (node, zone) in [("n1", "a"), ("n4", "a"), ("n2", "b"), ("n5", "b")] {
            site.edit_node(node, json!({"labels": {"zone": zone}})).await;
        }
        let mut history = site.history().await;
        let release = site.stalled_release(&v2(), json!({"minimum_replicas": 0, "domain": "zone"}), 2).await;

        for done in [0, 2, 4] {
            let domain = sorted(history.catch_up().await.placements_of(&v2()).split_off(done));
            assert!(
                [["n1", "n4"], ["n2", "n5"], ["n3", "n6"]].iter().any(|pair| domain == pair),
                "{domain:?}"
            );
            site.fleet.set_on(&domain[0], &v2(), Conduct::Healthy).await;
            site.stalled_with(&v2(), done + 2).await;
            site.fleet.set_on(&domain[1], &v2(), Conduct::Healthy).await;
            site.stalled_with(&v2(), (done + 4).min(6)).await;
        }

        site.wait(&release).await.expect(200);
    }
}
