//! `POST /v1/pods/{node}/{app}/restart`, and the wait for it.

use super::*;

impl Site {
    fn restart_pod(&self, node: &str) -> Call {
        self.server.call(Method::POST, &format!("/v1/pods/{node}/web/restart"))
    }

    fn wait_for_pod(&self, node: &str) -> Call {
        self.server.get(&format!("/v1/pods/{node}/web/wait"))
    }
}

#[tokio::test]
async fn one_pod_is_restarted_with_no_release_also_under_a_freeze_and_the_log_says_by_whom() {
    for path in [DEPLOYMENT, DAEMON_SET] {
        let site = Site::running(path, 3, NEVER_LOST).await;
        site.server.put("/v1/freezes/all", json!({})).await.expect(201);
        let mut history = site.history().await;

        assert_eq!(site.restart_pod("n2").await.expect(200)["healthy"], false);

        assert_eq!(site.wait_for_pod("n2").await.expect(200)["healthy"], true);
        assert_eq!(history.catch_up().await.placements_of(&v1()), ["n2"]);
        assert_eq!(site.settled().await["status"]["release"], 1);
        let events = site.server.list("/v1/events?kind=pod").await;
        assert_has(&events[0], json!({"action": "restart", "name": "n2/web", "actor": "admin"}));
    }
}

#[tokio::test]
async fn restarts_at_the_same_moment_keep_the_floor_and_a_pod_that_is_down_can_always_be_restarted() {
    let site = Site::deployment(4, 0).await;
    site.fleet.silence(&["n1", "n2", "n3", "n4"]).await;

    let calls = ["n1", "n2", "n3", "n4"].map(|node| site.restart_pod(node).into_future());
    let replies = futures_util::future::join_all(calls).await;

    let (taken, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 200);
    assert_eq!(taken.len(), 1, "{replies:?}");
    for refusal in refused {
        assert!(text(&refusal.problem(409, "below_floor")["detail"]).contains("the floor is 3"));
    }
    site.restart_pod(text(&taken[0].body["node"])).await.expect(200);
}

#[tokio::test]
async fn the_wait_fails_with_the_last_output_of_a_pod_that_does_not_come_back() {
    let site = Site::deployment(1, 0).await;
    site.fleet.set(&v1(), Conduct::Failed).await;
    site.restart_pod("n1").await.expect(200);

    let problem = site.wait_for_pod("n1").await.problem(409, "roll_failed");

    assert_says(&problem["reason"], FakeFleet::FAILURE);
    assert_eq!(problem["failing_pods"][0]["log_tail"], FakeFleet::LOG_TAIL);
    let viewer = site.server.grant(json!({"name": "screen", "role": "viewer"})).await;
    assert!(!viewer.get("/v1/pods/n1/web/wait").await.text.contains(FakeFleet::LOG_TAIL));
}

#[tokio::test]
async fn a_canary_that_is_restarted_during_a_hold_keeps_its_version_and_the_release_goes_on() {
    let site = Site::deployment(4, 0).await;
    let release = site.release(&v2(), json!({"stages": [{"replicas": 1}]})).await;
    site.until_holding(&release, 0).await;
    let canary = site.server.nodes_wanting(&v2()).await;

    site.restart_pod(&canary[0]).await.expect(200);

    site.wait_for_pod(&canary[0]).await.expect(200);
    assert_eq!(site.stalled_with(&v2(), 1).await, canary);
    site.act_on_roll(&release, "promote").await.expect(200);
    site.wait(&release).await.expect(200);
}

#[tokio::test]
async fn a_pod_that_is_stopping_or_on_a_lost_node_is_refused_with_the_cause() {
    let site = Site::running(DEPLOYMENT, 2, SOON_LOST).await;
    site.fleet.hold_exits(true).await;
    site.patch(json!({"replicas": 1})).await;
    site.until(|status| status["current"] == 1).await;
    let stays = site.server.nodes_wanting(&v1()).await;
    let stops = if stays == ["n1"] { "n2" } else { "n1" };
    site.lose(&stays).await;

    for (node, cause) in [(stops, "it is being stopped"), (&stays[0], "its node is lost")] {
        assert!(text(&site.restart_pod(node).await.problem(409, "wrong_phase")["detail"]).contains(cause));
    }
}
