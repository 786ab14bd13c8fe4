//! Rolls that go wrong: failing fast, deadlines, tolerated failures, rollbacks and lost nodes.

use crate::support::*;

async fn failed_wait(server: &Server, roll: &Value) -> Value {
    server.get(&format!("{}/wait?timeout=50s", path_of(roll))).await.problem(409, "roll_failed")
}

#[tokio::test]
async fn a_failed_pod_rolls_the_roll_back_and_the_wait_quotes_its_log() {
    let rolling = Rolling::with(4, 0).await;
    let Rolling { server, fleet, old } = &rolling;
    fleet.set(&v2(), Conduct::Failed).await;
    let (roll, mut history) = rolling.start(json!({})).await;

    let problem = failed_wait(server, &roll).await;

    let [node] = history.catch_up().await.placements_of(&v2()).try_into().unwrap();
    assert_eq!(problem["roll"]["status"]["phase"], "rolled_back");
    assert!(text(&problem["reason"]["message"]).contains(FakeFleet::FAILURE), "{problem}");
    assert_has(&problem["failing_pods"][0], json!({"node": node, "log_tail": FakeFleet::LOG_TAIL}));
    assert_eq!((history.touched_nodes(), history.fewest_healthy()), (vec![node.clone(), node], 3));
    assert_eq!(server.settled(old).await["replicas"], 4);
    assert_eq!(server.nodes_wanting(&v2()).await, [""; 0]);
}

#[tokio::test]
async fn a_pod_that_never_comes_up_fails_the_roll_at_the_deadline() {
    let rolling = Rolling::with(3, 0).await;
    rolling.fleet.set(&v2(), Conduct::Installing).await;
    let (roll, _) = rolling.start(json!({"progress_deadline": "1s", "on_failure": "pause"})).await;

    let problem = failed_wait(&rolling.server, &roll).await;

    assert_eq!(problem["reason"]["code"], "deadline_exceeded");
    assert_eq!(problem["roll"]["status"]["phase"], "paused");
    assert!((chrono::Utc::now().fixed_offset() - time(&roll["created_at"])).num_milliseconds() >= 1000);
}

#[tokio::test]
async fn a_roll_that_paused_on_a_failure_finishes_once_it_is_mended_and_resumed() {
    let rolling = Rolling::with(3, 0).await;
    rolling.fleet.set(&v2(), Conduct::Failed).await;
    let (roll, _) = rolling.start(json!({"on_failure": "pause"})).await;
    assert_eq!(failed_wait(&rolling.server, &roll).await["roll"]["status"]["phase"], "paused");
    assert_eq!(rolling.stalled_with(&roll, 1).await.len(), 1);

    rolling.fleet.set(&v2(), Conduct::Healthy).await;
    rolling.server.act_on(&roll, "resume").await.expect(200);

    rolling.server.get(&format!("{}/wait", path_of(&roll))).await.expect(200);
}

#[tokio::test]
async fn failures_are_tolerated_up_to_max_failures_and_no_further() {
    for (failing, outcome) in [(&["n2"][..], "succeeded"), (&["n2", "n4"], "rolled_back")] {
        let rolling = Rolling::with(5, 0).await;
        for node in failing {
            rolling.fleet.set_on(node, &v2(), Conduct::Failed).await;
        }
        let fields = json!({"minimum_replicas": 3, "max_in_flight": 1, "max_failures": "39%"});
        let (roll, mut history) = rolling.start(fields).await;

        rolling.server.until_phase(&roll, outcome).await;
        assert!(history.catch_up().await.fewest_healthy() >= 3);
    }
}

#[tokio::test]
async fn a_new_pod_that_goes_bad_later_stops_the_roll_from_widening() {
    let rolling = Rolling::with(4, 0).await;
    let fields = json!({"minimum_replicas": 1, "max_in_flight": 1, "roll_delay": "1h"});
    let (roll, _) = rolling.start(fields).await;
    rolling.server.until(&path_of(&roll), |roll| roll["status"]["new"]["healthy"] == 1).await;

    rolling.fleet.set(&v2(), Conduct::Sick).await;
    rolling.server.patch(&path_of(&roll), json!({"roll_delay": "0s"})).await.expect(200);

    assert_eq!(rolling.stalled_with(&roll, 1).await.len(), 1);
}

#[tokio::test]
async fn a_rollback_that_cannot_bring_the_old_version_up_ends_as_failed() {
    let rolling = Rolling::with(1, 0).await;
    rolling.fleet.set(&v2(), Conduct::Installing).await;
    let (roll, mut history) = rolling.start(json!({})).await;
    rolling.stalled_with(&roll, 1).await;
    rolling.fleet.set(&v1(), Conduct::Installing).await;

    rolling.server.patch(&path_of(&roll), json!({"progress_deadline": "1s"})).await.expect(200);

    assert_eq!(failed_wait(&rolling.server, &roll).await["roll"]["status"]["phase"], "failed");
    history.catch_up().await;
    assert_eq!((history.placements_of(&v2()).len(), history.placements_of(&v1()).len()), (1, 1));
}

#[tokio::test]
async fn a_roll_finishes_around_a_lost_node_which_catches_up_when_it_returns() {
    let rolling = Rolling::on(Server::with(&["--node-timeout", "3s"]).await, 4, 0).await;
    let Rolling { server, fleet, old } = &rolling;
    fleet.silence(&["n4"]).await;
    server.until_reason(old, "node_lost").await;

    let (roll, mut history) = rolling.start(json!({"minimum_replicas": 2})).await;
    server.until_phase(&roll, "succeeded").await;
    assert_eq!(history.catch_up().await.fewest_healthy(), 2);

    fleet.revive(&["n4"]).await;
    server.settled(&server.read(&rc_path(&roll["new_rc"])).await).await;
    assert_eq!(server.nodes_wanting(&v2()).await, ["n1", "n2", "n3", "n4"]);
}

#[tokio::test]
async fn a_roll_and_its_clock_wait_while_over_a_third_of_the_nodes_are_lost() {
    let rolling = Rolling::on(Server::with(&["--node-timeout", "3s"]).await, 2, 3).await;
    let Rolling { server, fleet, .. } = &rolling;
    fleet.silence(&["n3", "n4", "n5"]).await;
    for node in ["n3", "n4", "n5"] {
        server.until(&format!("/v1/nodes/{node}"), |node| node["status"]["state"] == "lost").await;
    }

    let (roll, mut history) = rolling.start(json!({})).await;
    assert_eq!(server.until_reason(&roll, "brake").await["status"]["deadline"], Value::Null);
    assert_eq!(history.catch_up().await.touched_nodes(), [""; 0]);

    fleet.revive(&["n3"]).await;
    server.until_phase(&roll, "succeeded").await;
}
