//! Pausing, resuming, cancelling, deleting and waiting for a roll.

use crate::support::*;

/// A roll of three pods, stuck on its first new one, which is installing.
async fn stuck_roll() -> (Rolling, Value) {
    let rolling = Rolling::with(3, 1).await;
    rolling.fleet.set(&v2(), Conduct::Installing).await;
    let (roll, _) = rolling.start(json!({"minimum_replicas": 2})).await;
    rolling.stalled_with(&roll, 1).await;
    (rolling, roll)
}

async fn phase_after(server: &Server, roll: &Value, action: &str) -> Value {
    server.act_on(roll, action).await.expect(200)["status"]["phase"].take()
}

#[tokio::test]
async fn a_paused_roll_takes_no_step_and_has_no_deadline_until_it_is_resumed() {
    let (rolling, roll) = stuck_roll().await;
    for _repeated in 0..2 {
        assert_eq!(phase_after(&rolling.server, &roll, "pause").await, "paused");
    }
    rolling.fleet.set(&v2(), Conduct::Healthy).await;
    rolling.after_next_pass().await;
    assert_eq!(rolling.server.nodes_wanting(&v2()).await.len(), 1);
    let status = rolling.status_of(&roll).await;
    assert_eq!((&status["deadline"], &status["reason"]["code"]), (&Value::Null, &json!("paused")));

    rolling.fleet.set(&v2(), Conduct::Installing).await;
    for _repeated in 0..2 {
        assert_eq!(phase_after(&rolling.server, &roll, "resume").await, "running");
    }
    rolling.fleet.set(&v2(), Conduct::Healthy).await;
    rolling.server.until_phase(&roll, "succeeded").await;
}

#[tokio::test]
async fn a_paused_roll_still_moves_a_pod_off_a_draining_node() {
    let (rolling, roll) = stuck_roll().await;
    let server = &rolling.server;
    server.act_on(&roll, "pause").await.expect(200);
    let mut history = PodHistory::from_now(server).await;
    let node = server.nodes_wanting(&v1()).await.remove(0);

    server.patch(&format!("/v1/nodes/{node}"), json!({"scheduling": "draining"})).await.expect(200);

    server.until_gone(&format!("/v1/pods/{node}/web")).await;
    history.catch_up().await;
    assert_eq!((history.placements_of(&v1()), history.fewest_healthy()), (vec!["n4".to_owned()], 2));
}

#[tokio::test]
async fn cancelling_frees_both_rcs_at_their_present_counts() {
    let (rolling, roll) = stuck_roll().await;
    let server = &rolling.server;
    for _repeated in 0..2 {
        assert_eq!(phase_after(server, &roll, "cancel").await, "cancelled");
    }
    rolling.fleet.set(&v2(), Conduct::Healthy).await;

    for (id, replicas) in [(&roll["old_rc"], 2), (&roll["new_rc"], 1)] {
        let rc = server.settled(&server.read(&rc_path(id)).await).await;
        assert_eq!((&rc["replicas"], &rc["status"]["roll"]), (&json!(replicas), &Value::Null));
    }
    server.patch(&path_of(&rolling.old), json!({"replicas": 3})).await.expect(200);
    server.get(&format!("{}/wait", path_of(&roll))).await.problem(409, "roll_failed");
}

#[tokio::test]
async fn deleting_an_unfinished_roll_cancels_it_first() {
    let (rolling, roll) = stuck_roll().await;
    rolling.server.delete(&path_of(&roll)).await.expect(204);
    rolling.server.get(&path_of(&roll)).await.problem(404, "not_found");

    rolling.fleet.set(&v2(), Conduct::Healthy).await;
    rolling.after_next_pass().await;
    let old = rolling.server.settled(&rolling.old).await;
    assert_eq!((&old["replicas"], &old["status"]["roll"]), (&json!(2), &Value::Null));
    assert_eq!(rolling.server.nodes_wanting(&v2()).await.len(), 1);
}

#[tokio::test]
async fn a_finished_roll_stays_as_history_and_refuses_every_action() {
    let rolling = Rolling::with(1, 0).await;
    let (roll, _) = rolling.start(json!({})).await;
    let done = rolling.server.until_phase(&roll, "succeeded").await;

    for action in ["pause", "resume", "rollback", "cancel"] {
        rolling.server.act_on(&roll, action).await.problem(409, "wrong_phase");
    }
    assert_eq!(rolling.server.list("/v1/rolls").await, [done]);
}

#[tokio::test]
async fn an_action_honours_if_match_and_dry_run() {
    let (rolling, roll) = stuck_roll().await;
    let server = &rolling.server;
    server.patch(&path_of(&roll), json!({"labels": {"a": "1"}})).await.expect(200);

    server.act_on(&roll, "cancel").if_match(&roll["version"]).await.problem(412, "version_mismatch");
    let rehearsed = server.act_on(&roll, "cancel").query("dry_run", true).await.expect(200);
    assert_eq!(rehearsed["status"]["phase"], "cancelled");
    assert_eq!(rolling.status_of(&roll).await["phase"], "running");
}

#[tokio::test]
async fn a_wait_that_runs_out_of_time_names_what_the_roll_is_waiting_for() {
    let (rolling, roll) = stuck_roll().await;
    let wait = |timeout| rolling.server.get(&format!("{}/wait", path_of(&roll))).query("timeout", timeout);
    let node = rolling.server.nodes_wanting(&v2()).await.remove(0);

    let problem = wait("200ms").await.problem(408, "wait_timed_out");
    assert_eq!(problem["roll"]["id"], roll["id"]);
    assert!(text(&problem["reason"]["message"]).contains(&node), "{problem}");
    wait("soon").await.invalid("timeout");

    // A pause that a person asked for is no outcome.
    rolling.server.act_on(&roll, "pause").await.expect(200);
    wait("200ms").await.problem(408, "wait_timed_out");
}

#[tokio::test]
async fn a_wait_on_another_server_ends_when_the_roll_does() {
    let (rolling, roll) = stuck_roll().await;
    let other = Server::on(rolling.server.database(), &["--no-farms"]).await;
    let waiting = tokio::spawn(other.get(&format!("{}/wait?timeout=50s", path_of(&roll))).into_future());
    rolling.after_next_pass().await;
    assert!(!waiting.is_finished());

    rolling.fleet.set(&v2(), Conduct::Healthy).await;
    assert_eq!(waiting.await.unwrap().expect(200)["status"]["phase"], "succeeded");
}
