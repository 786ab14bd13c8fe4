//! What the API shows of an app is true: its health, the evidence of its failures, its members and its farm.

use crate::support::*;

const WEB: &str = "/v1/deployments/web";

#[tokio::test]
async fn a_worker_that_keeps_exiting_gets_a_reason_and_an_alert() {
    let server = Server::start().await;
    let agent = Agent::start(&server, "n1").await;
    // Each run is too long for a crash loop.
    let worker =
        script_pod("web", "echo > started; sleep 1.1; until rm cue 2>/dev/null; do sleep 0.05; done; exit 1");
    assert_eq!(server.release_web(&worker, json!({})).await.expect(200)["status"]["health"], "healthy");
    agent.written("web", "started").await;
    for restarts in 1..=3 {
        std::fs::write(agent.pod_file("web", "cue"), "").unwrap();
        server
            .until("/v1/pods/n1/web", |pod| pod["healthy"] == true && pod["reality"]["restarts"] == restarts)
            .await;
    }

    let web = server.until(WEB, |web| web["status"]["reason"]["code"] == "pod_restarting").await;
    assert_has(
        &web["status"],
        json!({"health": "degraded", "phase": "succeeded", "healthy": 1, "restarting": 1}),
    );
    let alert = server.until("/v1/alerts/pods_restarting.web", |_| true).await;
    assert!(text(&alert["message"]).contains("main exited with code 1"), "{alert}");

    server.release_web(&script_pod("web", "sleep 600"), json!({})).await.expect(200);
    server.until_gone("/v1/alerts/pods_restarting.web").await;
}

#[tokio::test]
async fn a_lost_node_has_an_alert_until_it_is_back() {
    let server = Server::with(&["--node-timeout", "2s"]).await;
    let fleet = FakeFleet::start(&server, 1).await;
    fleet.silence(&["n1"]).await;
    assert_has(
        &server.until("/v1/alerts/node_lost.n1", |_| true).await,
        json!({"code": "node_lost", "node": "n1"}),
    );
    fleet.revive(&["n1"]).await;
    server.until_gone("/v1/alerts/node_lost.n1").await;
}

#[tokio::test]
async fn a_roll_that_is_turned_back_by_hand_keeps_its_failing_pods_and_their_lines() {
    let server = Server::with(&["--node-timeout", "10m"]).await;
    let node = FakeNode::register(&server, "n1").await;
    let answer = async |manifest: &Value, fields: Value| {
        let pod = server.until("/v1/pods/n1/web", |pod| pod["intent"]["sha"] == sha_of(manifest)).await;
        node.report_pods(&[FakeNode::answer(&pod, "running", "passing").with(fields)]).await;
    };
    let v1_is_healthy = async || {
        answer(&v1(), json!({})).await;
        server.until(WEB, |web| ["succeeded", "rolled_back"].contains(&text(&web["status"]["phase"]))).await;
    };
    let wish = json!({"rollout": {"min_healthy_time": "0s"}});
    server.put(WEB, rc(&v1(), 1).with(wish)).await.expect(201);
    v1_is_healthy().await;

    for (version, goes_through_the_roll) in [("v2", true), ("v3", false)] {
        let broken = manifest("web", version);
        let web = server.patch(WEB, json!({"manifest": broken})).await.expect(200);
        let roll = format!("/v1/rolls/{}", text(&web["status"]["roll"]));
        answer(&broken, json!({"health": "critical", "message": "it answered 503", "log_tail": "KeyError"}))
            .await;
        let owner = if goes_through_the_roll { &roll } else { WEB };
        server.call(reqwest::Method::POST, &format!("{owner}/rollback")).await.expect(200);
        v1_is_healthy().await;

        let kept = json!([{"node": "n1", "message": "it answered 503", "log_tail": "KeyError"}]);
        assert_eq!(server.read(&roll).await["status"]["failing_pods"], kept);
        let mut status = server.cli(&["status", "web"]);
        assert!(
            status.wait().await.success() && status.stdout().contains("| KeyError"),
            "{}",
            status.stdout()
        );
    }
}

#[tokio::test]
async fn a_watch_hears_when_no_live_server_runs_a_deployment_and_when_one_does_again() {
    let front = Server::with(&["--no-farms", "--node-timeout", "10m"]).await;
    let mut farm = Server::on(front.database(), &["--name", "farm-1", "--node-timeout", "10m"]).await;
    let fleet = FakeFleet::start(&front, 1).await;
    let before = front.release_web(&v1(), json!({})).await.expect(200);
    let paths = [WEB.to_owned(), rc_path(&before["status"]["rc"])];
    let mut watch = front.watch("/v1/watch?kinds=rc,deployment").await;
    watch.until_synced().await;
    let mut watched_until = async |farm: Value| {
        let mut seen = [Value::Null, Value::Null];
        while seen.iter().any(|object| object.is_null() || object["status"]["farm"] != farm) {
            let object = watch.next_change().await.object().clone();
            let index = usize::from(object["kind"] == "rc");
            seen[index] = object;
        }
        seen
    };

    farm.kill().await;
    let seen = watched_until(Value::Null).await;
    assert_eq!(
        (&seen[0]["status"]["health"], &seen[1]["status"]["reason"]["code"]),
        (&json!("unknown"), &json!("no_farm"))
    );
    for (path, watched) in paths.iter().zip(seen) {
        assert_eq!(front.read(path).await, watched);
    }
    let revision = front.revision().await;
    fleet.heartbeats(5).await;
    assert_eq!(front.revision().await, revision);

    farm.start_again().await;
    assert_eq!(watched_until(json!("farm-1")).await[0]["status"], before["status"]);
}

#[tokio::test]
async fn an_app_that_a_node_was_never_given_is_no_member_and_no_target() {
    let server = Server::with(&["--no-farms"]).await;
    let node = FakeNode::register(&server, "n1").await;
    server.put("/v1/pod-clusters/web", json!({"app": "web"})).await.expect(201);
    let members = "/v1/pod-clusters/web/members?all=true";
    let since = server.revision().await;
    let stray = json!({"app": "web", "sha": sha_of(&v1()), "serial": 1, "state": "running", "health": "passing", "port": 80});
    node.report_pods(&[stray]).await;

    assert_eq!(server.pod("n1", "web").await["status"]["reason"]["code"], "unwanted");
    assert!(server.list(members).await.is_empty());
    assert_eq!(server.read(&format!("{members}&format=prometheus")).await, json!([]));
    let mut resumed = server.watch(&format!("{members}&watch=true&since={since}")).await;
    assert!(resumed.until_synced().await.0.is_empty());
}

#[tokio::test]
async fn a_pod_is_no_target_until_its_port_is_known() {
    let server = Server::with(&["--node-timeout", "10m"]).await;
    let node = FakeNode::register(&server, "n1").await;
    server.put("/v1/pod-clusters/web", json!({"app": "web"})).await.expect(201);
    server.create_rc(rc(&v1().with(json!({"status": {"port": "auto"}})), 1)).await;
    let pod = node.intent_for("web").await;
    let targets = "/v1/pod-clusters/web/members?all=true&format=prometheus";
    assert_eq!(server.read(targets).await, json!([]));

    node.report_pods(&[FakeNode::answer(&pod, "running", "critical").with(json!({"port": 20000}))]).await;
    assert!(text(&server.read(targets).await[0]["targets"][0]).ends_with(":20000"));
}
