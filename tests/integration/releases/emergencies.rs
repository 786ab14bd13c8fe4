//! `restart`, `rollback` and `plan` start from what runs and what has been seen to work.

use super::plans::assert_warns;
use super::*;

impl Site {
    async fn succeed(&self, manifest: &Value) {
        self.wait(&self.release(manifest, json!({})).await).await.expect(200);
    }

    async fn carry_out(&self, action: &str) {
        self.wait(&self.act(action).await.expect(200)).await.expect(200);
    }

    async fn fail_to_release(&self, manifest: &Value) {
        self.fleet.set(manifest, Conduct::Failed).await;
        self.ends_as(&self.release(manifest, json!({})).await, "rolled_back").await;
    }

    async fn scale(&self, replicas: u32) -> Value {
        self.patch(json!({"replicas": replicas})).await
    }
}

#[tokio::test]
async fn a_restart_after_a_failed_release_restarts_what_runs_and_the_same_apply_still_fails() {
    for path in [DEPLOYMENT, DAEMON_SET] {
        let site = Site::running(path, 2, NEVER_LOST).await;
        site.fail_to_release(&v2()).await;
        let mut history = site.history().await;

        site.carry_out("restart").await;

        history.catch_up().await;
        assert_eq!(sorted(history.placements_of(&v1())), ["n1", "n2"]);
        assert_eq!(history.placements_of(&v2()), NO_NODES);
        let now = site.read().await;
        assert_eq!(sha_of(&now["manifest"]), sha_of(&v2()));
        assert_says(&now["status"]["reason"], FakeFleet::FAILURE);
        for _ in 0..2 {
            site.ends_as(&site.release(&v2(), json!({})).await, "rolled_back").await;
        }

        site.fleet.set(&v2(), Conduct::Healthy).await;
        site.carry_out("retry").await;
        assert_eq!(site.server.nodes_wanting(&v2()).await, ["n1", "n2"]);
        site.settled().await;
    }
}

#[tokio::test]
async fn a_restart_during_a_pause_on_failure_takes_the_good_version() {
    let site = Site::deployment(3, 0).await;
    site.fleet.set(&v2(), Conduct::Failed).await;
    site.ends_as(&site.release(&v2(), json!({"on_failure": "pause"})).await, "paused").await;

    site.carry_out("restart").await;

    assert_eq!(site.server.nodes_wanting(&v1()).await.len(), 3);
}

#[tokio::test]
async fn a_restart_keeps_the_version_of_a_release_that_was_cancelled_with_every_pod() {
    let site = Site::deployment(2, 0).await;
    let release = site.release(&v2(), json!({"stages": [{"replicas": "100%"}]})).await;
    site.until_holding(&release, 0).await;
    site.act_on_roll(&release, "cancel").await.expect(200);
    site.patch(json!({"rollout": {"stages": []}})).await;

    site.carry_out("restart").await;

    assert_eq!(site.server.nodes_wanting(&v2()).await, ["n1", "n2"]);
}

#[tokio::test]
async fn a_rollback_after_a_restart_goes_to_the_version_before() {
    let site = Site::deployment(2, 0).await;
    site.succeed(&v2()).await;
    site.carry_out("restart").await;

    site.carry_out("rollback").await;

    assert_eq!(site.server.nodes_wanting(&v1()).await, ["n1", "n2"]);
}

#[tokio::test]
async fn each_further_rollback_goes_one_version_further_back() {
    let site = Site::deployment(2, 0).await;
    site.succeed(&v2()).await;
    site.succeed(&v3()).await;

    for manifest in [v2(), v1()] {
        site.carry_out("rollback").await;
        assert_eq!(site.server.nodes_wanting(&manifest).await, ["n1", "n2"]);
    }
    site.act("rollback").await.problem(409, "no_good_release");
}

#[tokio::test]
async fn a_version_that_never_ran_is_not_gone_back_to_and_a_wait_for_it_ends_at_the_deadline() {
    let site = Site::deployment(2, 0).await;
    site.wait(&site.scale(0).await).await.expect(200);
    site.fleet.set(&v2(), Conduct::Failed).await;
    site.wait(&site.release(&v2(), json!({"progress_deadline": "1s"})).await).await.expect(200);
    assert_has(&site.releases().await[0], json!({"outcome": "succeeded", "seen_to_work": false}));

    let problem = site.ends_as(&site.scale(2).await, "failed").await;
    assert_eq!(problem["reason"]["code"], "deadline_exceeded");
    assert_eq!(problem["failing_pods"][0]["log_tail"], FakeFleet::LOG_TAIL);

    site.fail_to_release(&v3()).await;
    assert_eq!(site.server.nodes_wanting(&v1()).await, ["n1", "n2"]);
}

#[tokio::test]
async fn a_version_that_was_released_with_no_pods_is_good_once_it_has_run() {
    let site = Site::deployment(2, 0).await;
    site.wait(&site.scale(0).await).await.expect(200);
    site.succeed(&v2()).await;

    site.wait(&site.scale(2).await).await.expect(200);

    site.fail_to_release(&v3()).await;
    assert_eq!(site.server.nodes_wanting(&v2()).await, ["n1", "n2"]);
}

#[tokio::test]
async fn scaling_down_succeeds_only_once_the_processes_have_exited() {
    for replicas in [1, 0] {
        let site = Site::deployment(2, 0).await;
        site.fleet.hold_exits(true).await;

        let scaled = site.scale(replicas).await;

        site.until(|status| status["current"] == replicas).await;
        site.wait_at_most(&scaled, "100ms").await.problem(408, "wait_timed_out");
        site.fleet.hold_exits(false).await;
        site.wait(&scaled).await.expect(200);
        assert_eq!(site.server.list("/v1/pods").await.len(), replicas as usize);
    }
}

#[tokio::test]
async fn a_plan_after_an_automatic_rollback_also_shows_what_differs_from_what_runs() {
    let site = Site::deployment(2, 0).await;
    let mut next = v2();
    next["config"]["other"] = json!(1);
    assert_eq!(site.plan(wish(&next, json!({}))).await.get("since_last_good"), None);
    site.fail_to_release(&v2()).await;

    let plan = site.plan(wish(&next, json!({}))).await;

    assert_eq!(texts(plan["diff"].as_array().unwrap(), "path"), ["manifest.config.other"]);
    let since = &plan["since_last_good"];
    assert_eq!(since["release"], 1);
    assert_eq!(since["diff"][1], json!({"path": "manifest.config.version", "from": "v1", "to": "v2"}));
    assert_warns(&plan, "release 2 failed, and this one has all of its changes too");
}

#[tokio::test]
async fn a_restart_during_a_rollback_finishes_it_past_the_stages_and_the_next_rollback_goes_further_back() {
    let site = Site::deployment(3, 0).await;
    site.succeed(&v2()).await;
    site.succeed(&v3()).await;
    site.patch(json!({"rollout": {"stages": [{"replicas": 1}]}})).await;
    site.fleet.set(&v2(), Conduct::Installing).await;
    site.act("rollback").await.expect(200);

    let restart = site.act("restart").await.expect(200);

    site.fleet.set(&v2(), Conduct::Healthy).await;
    site.wait(&restart).await.expect(200);
    assert_eq!(site.server.nodes_wanting(&v2()).await.len(), 3);
    site.carry_out("rollback").await;
    assert_eq!(site.server.nodes_wanting(&v1()).await.len(), 3);
}
