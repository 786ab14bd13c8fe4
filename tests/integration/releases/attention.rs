//! What the overview says needs attention.

use super::*;

const OVERVIEW: &str = "/v1/overview";

/// Each as `severity kind: summary`.
fn briefly(overview: &Value) -> Vec<String> {
    let concerns = overview["concerns"].as_array().unwrap().iter();
    let line =
        |one: &Value| format!("{} {}: {}", text(&one["severity"]), text(&one["kind"]), text(&one["summary"]));
    // These nodes report no version of their agents.
    concerns.map(line).filter(|line| !line.ends_with("upgrade unfinished")).collect()
}

async fn until_concerns(server: &Api, wanted: &[&str]) -> Value {
    server.until(OVERVIEW, |overview| briefly(overview) == wanted).await
}

#[tokio::test]
async fn a_hold_does_not_hide_pods_that_are_down_or_a_canary_that_has_gone_bad() {
    let site = Site::deployment(4, 0).await;
    assert_eq!(briefly(&site.server.read(OVERVIEW).await), [""; 0]);
    let release = site.release(&v2(), json!({"stages": [{"replicas": 1}]})).await;
    until_concerns(&site.server, &["warning deployment: holding"]).await;

    site.fleet.set(&v1(), Conduct::Sick).await;
    site.until(|status| status["healthy"] == 1).await;
    let overview = until_concerns(&site.server, &["critical deployment: short of pods, holding"]).await;
    assert_says(&overview["concerns"][0], "Healthy pods: 1 of 4.");
    assert_has(
        &overview["concerns"][0],
        json!({"name": "web", "app": "web", "roll": release["status"]["roll"]}),
    );
    assert_has(
        &overview["totals"],
        json!({"healthy_pods": 1, "desired_pods": 4, "unfinished_rolls": 1, "ready_nodes": 4}),
    );

    site.fleet.set(&v1(), Conduct::Healthy).await;
    site.fleet.set(&v2(), Conduct::Sick).await;
    until_concerns(&site.server, &["warning deployment: short of pods, new version failing"]).await;
}

#[tokio::test]
async fn a_release_that_moves_within_its_floor_needs_no_attention_and_nor_does_a_first_one() {
    let site = Site::empty(DEPLOYMENT, 4, NEVER_LOST).await;
    site.fleet.set(&v1(), Conduct::Installing).await;
    site.put(site.sized(wish(&v1(), json!({})), 4)).await.expect(201);
    site.stalled_with(&v1(), 4).await;
    assert_eq!(briefly(&site.server.read(OVERVIEW).await), [""; 0]);

    site.fleet.set(&v1(), Conduct::Healthy).await;
    site.settled().await;
    site.stalled_release(&v2(), json!({}), 1).await;
    let overview = site.server.read(OVERVIEW).await;
    assert_eq!(briefly(&overview), [""; 0]);
    assert_has(&overview["workloads"][0], json!({"health": "degraded", "phase": "running", "healthy": 3}));
}

#[tokio::test]
async fn a_cancelled_release_needs_attention_until_it_is_dropped_and_shows_the_version_that_runs() {
    let site = Site::deployment(2, 0).await;
    let release = site.release(&v2(), json!({"stages": [{"replicas": 2}]})).await;
    site.until_holding(&release, 0).await;
    site.act_on_roll(&release, "cancel").await.expect(200);

    let overview = until_concerns(&site.server, &["warning deployment: release cancelled"]).await;
    assert_eq!(texts(overview["workloads"][0]["versions"].as_array().unwrap(), "sha"), [sha_of(&v2())]);
    let status = squeezed(&Shell::at(&site.server).ok("status").await);
    assert!(status.contains(&format!("cancelled {} 2 ", &sha_of(&v2())[..8])), "{status}");
    assert!(status.contains("warning deployment/web release cancelled See above."), "{status}");

    site.wait(&site.act("rollback").await.expect(200)).await.expect(200);
    until_concerns(&site.server, &[]).await;
}

#[tokio::test]
async fn a_failed_version_needs_attention_also_after_a_restart_of_the_good_one() {
    let site = Site::deployment(2, 0).await;
    site.fleet.set(&v2(), Conduct::Failed).await;
    site.ends_as(&site.release(&v2(), json!({})).await, "rolled_back").await;
    until_concerns(&site.server, &["warning deployment: rolled back"]).await;
    site.wait(&site.act("restart").await.expect(200)).await.expect(200);
    until_concerns(&site.server, &["warning deployment: runs an earlier version"]).await;
    let releases = site.server.list(&format!("{DEPLOYMENT}/releases")).await;
    let marks: Vec<_> = releases.iter().map(|release| release["failed_wish"] == true).collect();
    assert_eq!(marks, [false, true, false]);
}

#[tokio::test]
async fn a_disabled_daemon_set_a_freeze_and_a_lost_node_each_have_a_concern_and_an_app_has_only_its_own() {
    let site = Site::running(DAEMON_SET, 2, SOON_LOST).await;
    site.patch(json!({"disabled": true})).await;
    until_concerns(&site.server, &["warning daemon_set: disabled"]).await;
    site.server.put("/v1/freezes/sale", json!({"apps": ["shop*"]})).await.expect(201);
    site.lose(&["n2"]).await;
    let all = [
        "critical node: lost",
        "warning daemon_set: short of pods, disabled",
        "warning freeze: stops releases",
    ];
    until_concerns(&site.server, &all).await;

    assert_eq!(briefly(&site.server.read("/v1/overview?app=web").await), [all[1]]);
    assert_eq!(briefly(&site.server.read("/v1/overview?app=shop").await), [all[2]]);
    let cut = site.server.read("/v1/overview?limit=1").await;
    assert_eq!(briefly(&cut), [all[0]]);
    assert_eq!(cut["totals"], site.server.read(OVERVIEW).await["totals"]);
}

#[tokio::test]
async fn an_rc_and_a_roll_that_no_farm_runs_are_critical() {
    let server = Server::with(&["--farm-selector", "team=a"]).await;
    let old = server.create_rc(rc(&v1(), 1)).await;
    assert_eq!(briefly(&server.read(OVERVIEW).await), ["critical rc: no server runs it"]);
    server.create_roll(roll(&old, &v2())).await;
    let overview = server.read(OVERVIEW).await;
    assert_eq!(briefly(&overview), ["critical roll: no server runs it"]);
    assert_eq!(overview["workloads"][0]["health"], "unknown");
}

#[tokio::test]
async fn an_upgrade_is_a_concern_until_it_has_reached_every_agent() {
    let site = Site::empty(DEPLOYMENT, 2, NEVER_LOST).await;
    let version = Some(env!("CARGO_PKG_VERSION"));
    site.fleet.set_agent_version(&["n1"], version).await;
    assert_says(&site.server.read(OVERVIEW).await["concerns"][0], "it has not reached 1 agent.");
    site.fleet.set_agent_version(&["n2"], version).await;
    assert_eq!(site.server.read(OVERVIEW).await["concerns"], json!([]));
}
