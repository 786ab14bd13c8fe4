//! Faults that users of other schedulers have reported in rolling updates.

use crate::support::*;

#[tokio::test]
async fn the_old_process_passing_its_check_never_counts_for_a_new_intent_even_after_a_b_a() {
    let rolling = Rolling::with(3, 0).await;
    let Rolling { server, fleet, .. } = &rolling;
    fleet.set(&v2(), Conduct::Unanswered).await;
    let (roll, _) = rolling.start(json!({"minimum_replicas": 2})).await;

    let [node] = rolling.stalled_with(&roll, 1).await.try_into().unwrap();
    let pod = server.pod(&node, "web").await;
    assert_eq!((&pod["reality"]["health"], &pod["healthy"]), (&json!("passing"), &json!(false)));

    fleet.set_on(&node, &v1(), Conduct::Unanswered).await;
    server.act_on(&roll, "rollback").await.expect(200);
    server.until(&path_of(&pod), |pod| pod["intent"]["sha"] == sha_of(&v1())).await;
    rolling.after_next_pass().await;
    let pod = server.pod(&node, "web").await;
    assert_has(&pod["reality"], json!({"sha": pod["intent"]["sha"], "health": "passing"}));
    assert_eq!(pod["healthy"], false);
    assert_eq!(rolling.status_of(&roll).await["phase"], "rolling_back");

    fleet.set_on(&node, &v1(), Conduct::Healthy).await;
    server.until_phase(&roll, "rolled_back").await;
}

#[tokio::test]
async fn growth_uses_a_free_node_before_it_touches_a_running_pod() {
    let rolling = Rolling::with(3, 1).await;
    let (roll, mut history) = rolling.start(json!({"replicas": 4, "minimum_replicas": 3})).await;
    rolling.server.until_phase(&roll, "succeeded").await;

    history.catch_up().await;
    assert_eq!((history.touched_nodes()[0].as_str(), history.fewest_healthy()), ("n4", 3));
}

#[tokio::test]
async fn the_pod_that_is_down_goes_first_and_at_most_one_healthy_one_with_it() {
    let rolling = Rolling::with(5, 0).await;
    rolling.fleet.set_on("n3", &v1(), Conduct::Sick).await;
    rolling.fleet.set(&v2(), Conduct::Installing).await;
    let (roll, mut history) = rolling.start(json!({"minimum_replicas": 3, "max_in_flight": 5})).await;

    let first = rolling.stalled_with(&roll, 2).await;
    assert!(first.len() == 2 && first.contains(&"n3".to_owned()), "{first:?}");

    rolling.fleet.set(&v2(), Conduct::Healthy).await;
    rolling.server.until_phase(&roll, "succeeded").await;
    assert_eq!(history.catch_up().await.fewest_healthy(), 3);
}

#[tokio::test]
async fn a_fix_goes_through_when_every_pod_is_down() {
    let rolling = Rolling::with(4, 0).await;
    rolling.fleet.set(&v1(), Conduct::Failed).await;
    let (roll, _) = rolling.start(json!({"minimum_replicas": 3})).await;

    assert_eq!(rolling.server.until_phase(&roll, "succeeded").await["status"]["new"]["healthy"], 4);
}

#[tokio::test]
async fn a_roll_to_other_nodes_finishes_and_leaves_no_old_pod() {
    let rolling = Rolling::with(3, 3).await;
    let elsewhere = json!({"manifest": v2(), "node_selector": "node in (n4, n5, n6)"});
    let (roll, mut history) = rolling.start(json!({"new_rc": elsewhere, "minimum_replicas": 2})).await;
    rolling.server.until_phase(&roll, "succeeded").await;

    assert_eq!(texts(&rolling.server.list("/v1/pods").await, "node"), ["n4", "n5", "n6"]);
    assert!(history.catch_up().await.fewest_healthy() >= 2);
}

#[tokio::test]
async fn a_roll_to_fewer_pods_finishes_and_leaves_no_old_pod() {
    let rolling = Rolling::with(5, 0).await;
    let (roll, mut history) = rolling.start(json!({"replicas": 2, "minimum_replicas": 2})).await;
    rolling.server.until_phase(&roll, "succeeded").await;

    let pods = rolling.server.list("/v1/pods").await;
    assert_eq!(texts(pods.iter().map(|pod| &pod["reality"]), "sha"), [sha_of(&v2()), sha_of(&v2())]);
    assert!(history.catch_up().await.fewest_healthy() >= 2);
}

#[tokio::test]
async fn a_version_that_keeps_passing_and_exiting_does_not_move_the_deadline() {
    let rolling = Rolling::with(1, 0).await;
    let Rolling { server, fleet, .. } = &rolling;
    let fields = json!({"min_healthy_time": "4s", "progress_deadline": "4100ms", "on_failure": "pause"});
    let (roll, _) = rolling.start(fields).await;
    let deadline = server.until(&path_of(&roll), |roll| roll["status"]["new"]["current"] == 1).await["status"]["deadline"].take();

    let ended = eventually("the roll stops running", async || {
        for conduct in [Conduct::Sick, Conduct::Healthy] {
            fleet.set(&v2(), conduct).await;
            fleet.heartbeats(1).await;
        }
        let status = rolling.status_of(&roll).await;
        assert!(status["phase"] != "running" || status["deadline"] == deadline, "{status} after {deadline}");
        (status["phase"] != "running").then_some(status)
    })
    .await;

    assert_eq!((&ended["phase"], &ended["reason"]["code"]), (&json!("paused"), &json!("deadline_exceeded")));
}

#[tokio::test]
async fn one_crash_restarts_the_healthy_timer_which_then_fires_with_no_further_event() {
    let rolling = Rolling::with(1, 0).await;
    let Rolling { server, fleet, .. } = &rolling;
    let (roll, _) = rolling.start(json!({"min_healthy_time": "5m"})).await;
    let is_new_and_healthy = |pod: &Value| pod["healthy"] == true && pod["intent"]["sha"] == sha_of(&v2());
    let pod = server.until("/v1/pods/n1/web", is_new_and_healthy).await;
    fleet.heartbeats(3).await;
    fleet.silence(&["n1"]).await;

    // The header is the only place where an agent's clock could show.
    let an_hour_ahead = std::time::SystemTime::now() + std::time::Duration::from_secs(3600);
    let date = chrono::DateTime::<chrono::Utc>::from(an_hour_ahead).format("%a, %d %b %Y %T GMT");
    let crashed = FakeNode::answer(&pod, "running", "passing").with(json!({"restarts": 1}));
    server.post("/v1/nodes/n1/report", json!({"pods": [crashed]})).header("date", date).await.expect(204);
    let since = time(&server.pod("n1", "web").await["healthy_since"]);
    assert!(time(&pod["healthy_since"]) < since && since <= chrono::Utc::now());

    server.patch(&path_of(&roll), json!({"min_healthy_time": "1500ms"})).await.expect(200);
    let done = server.until_phase(&roll, "succeeded").await;
    assert!((time(&done["status"]["finished_at"]) - since).num_milliseconds() >= 1500);
}

#[tokio::test]
async fn a_pod_that_is_slow_to_exit_counts_toward_the_surge_and_not_toward_health() {
    let rolling = Rolling::with(3, 0).await;
    let Rolling { server, fleet, .. } = &rolling;
    for name in ["new1", "new2", "new3"] {
        fleet.add(name, json!({"new": ""})).await;
    }
    fleet.hold_exits(true).await;
    let elsewhere = json!({"manifest": v2(), "node_selector": "new"});
    let (roll, mut history) =
        rolling.start(json!({"new_rc": elsewhere, "minimum_replicas": 3, "max_surge": 1})).await;

    server.until_reason(&roll, "pod_stopping").await;
    assert_eq!(rolling.stalled_with(&roll, 1).await.len(), 1);
    let pods = server.list("/v1/pods").await;
    let stopping = pods.iter().find(|pod| pod["intent"].is_null()).unwrap();
    assert_eq!((&stopping["reality"]["health"], &stopping["healthy"]), (&json!("passing"), &json!(false)));

    fleet.hold_exits(false).await;
    server.until_phase(&roll, "succeeded").await;
    history.catch_up().await;
    assert_eq!((history.fewest_healthy(), history.most_pods()), (3, 4));
}

#[tokio::test]
async fn success_waits_for_the_last_old_pod_to_exit() {
    let rolling = Rolling::with(3, 0).await;
    rolling.fleet.hold_exits(true).await;
    let (roll, _) = rolling.start(json!({"replicas": 2})).await;

    let is_all_but_done =
        |roll: &Value| roll["status"]["new"]["healthy"] == 2 && roll["status"]["old"]["current"] == 0;
    rolling.server.until(&path_of(&roll), is_all_but_done).await;
    rolling.after_next_pass().await;
    let status = rolling.status_of(&roll).await;
    assert_eq!((&status["phase"], &status["reason"]["code"]), (&json!("running"), &json!("pod_stopping")));

    rolling.fleet.hold_exits(false).await;
    rolling.server.until_phase(&roll, "succeeded").await;
}

#[tokio::test]
async fn a_rollback_in_mid_step_leaves_the_untouched_pods_alone() {
    let rolling = Rolling::with(5, 0).await;
    let Rolling { server, fleet, old } = &rolling;
    fleet.set(&v2(), Conduct::Installing).await;
    let (roll, mut history) = rolling.start(json!({"minimum_replicas": 3})).await;
    let touched = rolling.stalled_with(&roll, 2).await;

    for _repeated in 0..2 {
        server.act_on(&roll, "rollback").await.expect(200);
    }
    server.until_phase(&roll, "rolled_back").await;

    history.catch_up().await;
    assert!(history.touched_nodes().iter().all(|node| touched.contains(node)));
    assert_eq!((history.placements_of(&v1()).len(), history.fewest_healthy()), (2, 3));
    assert_eq!(server.settled(old).await["replicas"], 5);
}

/// A roll of three pods with a floor of two, stuck on its first new pod. Only the test writes, and
/// it does so through a second server, so that its writes do not queue behind the farm's.
struct Race {
    rolling: Rolling,
    front: Server,
    roll: Value,
}

impl Race {
    async fn set_up() -> Self {
        let rolling = Rolling::with(3, 0).await;
        let front = Server::on(rolling.server.database(), &["--no-farms", "--node-timeout", "10m"]).await;
        rolling.fleet.set(&v2(), Conduct::Installing).await;
        let (roll, _) = rolling.start(json!({"minimum_replicas": 2, "max_in_flight": 3})).await;
        rolling.stalled_with(&roll, 1).await;
        rolling.fleet.silence(&["n1", "n2", "n3"]).await;
        rolling.server.after_next_pass(&rolling.old).await;
        Self { rolling, front, roll }
    }

    async fn report_on_a_pod_of(&self, manifest: &Value, health: &str) -> Call {
        let node = self.front.nodes_wanting(manifest).await.remove(0);
        let entry = FakeNode::answer(&self.front.pod(&node, "web").await, "running", health);
        self.front.post(&format!("/v1/nodes/{node}/report"), json!({"pods": [entry]}))
    }

    /// The farm plans a step because of `cause`, and `overtaker` commits between that plan and its commit.
    /// Returns the overtaker's reply and the nodes touched since.
    async fn run(mut self, cause: Call, overtaker: Call) -> (Reply, Vec<String>) {
        let mut history = PodHistory::from_now(&self.front).await;
        self.rolling.server.freeze();
        cause.await.expect(204);
        let hold = CommitHold::begin(self.front.database()).await;
        let overtaking = tokio::spawn(overtaker.into_future());
        hold.until_waiting(1).await;
        self.rolling.server.thaw();
        hold.until_waiting(2).await;
        hold.release().await;

        let reply = overtaking.await.unwrap();
        self.front.after_next_pass(&self.rolling.old).await;
        (reply, history.catch_up().await.touched_nodes())
    }
}

#[tokio::test]
async fn a_pod_that_recovers_just_before_the_step_that_replaces_it_commits_is_kept() {
    let race = Race::set_up().await;
    let goes_down = race.report_on_a_pod_of(&v1(), "critical").await;
    let recovers = race.report_on_a_pod_of(&v1(), "passing").await;

    let (reply, touched) = race.run(goes_down, recovers).await;

    reply.expect(204);
    assert_eq!(touched, [""; 0]);
}

#[tokio::test]
async fn nothing_moves_after_a_cancel_that_lands_just_before_a_step() {
    let race = Race::set_up().await;
    let comes_up = race.report_on_a_pod_of(&v2(), "passing").await;
    let cancel = race.front.act_on(&race.roll, "cancel");

    let (reply, touched) = race.run(comes_up, cancel).await;

    assert_eq!(reply.expect(200)["status"]["phase"], "cancelled");
    assert_eq!(touched, [""; 0]);
}

/// Shows that the two races above are staged well: with a harmless overtaker, the step is taken.
#[tokio::test]
async fn a_step_that_is_overtaken_by_an_unrelated_write_is_still_taken() {
    let race = Race::set_up().await;
    let goes_down = race.report_on_a_pod_of(&v1(), "critical").await;
    let unrelated = race.front.post("/v1/rcs", rc(&manifest("other", "v1"), 0));

    let (reply, touched) = race.run(goes_down, unrelated).await;

    reply.expect(201);
    assert_eq!(touched.len(), 1);
}
