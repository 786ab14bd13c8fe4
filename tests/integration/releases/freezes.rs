//! Freezes stop releases, and nothing else.

use super::*;

const FREEZE: &str = "/v1/freezes/holiday";

#[tokio::test]
async fn a_freeze_refuses_new_releases_with_its_message_until_it_is_deleted() {
    for path in [DEPLOYMENT, DAEMON_SET] {
        let site = Site::running(path, 2, NEVER_LOST).await;
        let bare = site.server.create_rc(rc(&manifest("web-cache", "v1"), 0)).await;
        site.server.put(FREEZE, json!({"apps": ["web*"], "message": "Peak traffic"})).await.expect(201);

        for call in [
            site.put(wish(&v2(), json!({}))),
            site.server.patch(path, json!({"node_selector": "node=n1"})),
            site.act("retry"),
            site.act("restart"),
            site.server.post("/v1/rolls", roll(&bare, &manifest("web-cache", "v2"))),
        ] {
            let problem = call.await.problem(409, "frozen");
            assert!(["holiday", "Peak traffic"].iter().all(|word| text(&problem["detail"]).contains(word)));
        }
        assert_eq!(site.release(&v1(), json!({})).await["status"]["release"], 1);

        site.server.delete(FREEZE).await.expect(204);
        site.wait(&site.release(&v2(), json!({})).await).await.expect(200);
    }
}

#[tokio::test]
async fn a_freeze_of_other_apps_or_one_that_has_ended_stops_nothing() {
    let site = Site::deployment(2, 0).await;
    site.server.put("/v1/freezes/shop", json!({"apps": ["shop-*", "we"]})).await.expect(201);
    site.server.put(FREEZE, json!({"until": "2020-01-01T00:00:00Z"})).await.expect(201);

    site.wait(&site.release(&v2(), json!({})).await).await.expect(200);
}

#[tokio::test]
async fn a_running_roll_and_its_clock_wait_until_the_freeze_is_deleted_or_runs_out() {
    for runs_out in [false, true] {
        let site = Site::deployment(3, 0).await;
        let release = site.stalled_release(&v2(), json!({}), 1).await;

        site.server.put(FREEZE, json!({})).await.expect(201);

        assert_says(&site.until_reason("frozen").await, "holiday");
        site.fleet.set(&v2(), Conduct::Healthy).await;
        site.stalled_with(&v2(), 1).await;
        assert_eq!(site.server.read(&roll_path(&release)).await["status"]["deadline"], Value::Null);
        if runs_out {
            let soon = chrono::Utc::now() + chrono::Duration::seconds(1);
            site.server.put(FREEZE, json!({"until": soon.to_rfc3339()})).await.expect(200);
        } else {
            site.server.delete(FREEZE).await.expect(204);
        }
        site.wait(&release).await.expect(200);
    }
}

#[tokio::test]
async fn scaling_repair_and_rollback_go_on_under_a_freeze() {
    let site = Site::deployment(2, 2).await;
    site.wait(&site.release(&v2(), json!({})).await).await.expect(200);
    site.server.put(FREEZE, json!({})).await.expect(201);

    site.wait(&site.patch(json!({"replicas": 3, "reschedule_after": "1s"})).await).await.expect(200);

    site.fleet.set_on("n1", &v2(), Conduct::Failed).await;
    site.server.until_gone("/v1/pods/n1/web").await;
    assert_eq!(site.stalled_with(&v2(), 3).await, ["n2", "n3", "n4"]);

    site.wait(&site.act("rollback").await.expect(200)).await.expect(200);
    assert_eq!(site.server.nodes_wanting(&v1()).await.len(), 3);
}

#[tokio::test]
async fn a_release_that_fails_under_a_freeze_is_rolled_back() {
    let site = Site::deployment(3, 0).await;
    let release = site.stalled_release(&v2(), json!({}), 1).await;
    site.server.put(FREEZE, json!({})).await.expect(201);
    site.until_reason("frozen").await;

    site.fleet.set(&v2(), Conduct::Failed).await;

    site.ends_as(&release, "rolled_back").await;
}
