//! What each role may do, and what it is kept from seeing.

mod confined;
mod every_route;
mod nodes;
mod releaser;
mod secrets;

use crate::support::*;

#[tokio::test]
async fn a_deployer_changes_only_what_is_of_its_apps_before_and_after() {
    let server = Server::start().await;
    let _fleet = FakeFleet::start(&server, 1).await;
    let ci = server.grant(json!({"name": "ci", "role": "deployer", "apps": ["web"]})).await;
    let db = json!({"manifest": manifest("db", "v1"), "node_selector": "*", "replicas": 0});
    let theirs = server.create_rc(rc(&manifest("db", "v1"), 0)).await;
    server.put("/v1/deployments/db", db.clone()).await.expect(201);

    ci.release_web(&v1(), json!({})).await.expect(200);
    assert_eq!(server.list("/v1/deployments/web/releases").await[0]["actor"], "ci");
    let own = ci.create_rc(rc(&v2(), 0)).await;
    for refused in [
        ci.put("/v1/deployments/new", db.clone()),
        ci.put("/v1/deployments/web", db.clone()),
        ci.put("/v1/deployments/db", db.clone().with(json!({"manifest": v1()}))),
        // It would change nothing, but the reply would show the manifest.
        ci.put("/v1/deployments/db", db),
        ci.patch(&path_of(&theirs), json!({})),
        ci.post("/v1/rolls", json!({"old_rc": theirs["id"], "new_rc": own["id"]})),
        ci.put("/v1/pod-clusters/db", json!({"app": "db"})),
    ] {
        assert!(text(&refused.await.problem(403, "forbidden")["detail"]).contains("not for db"));
    }
}

#[tokio::test]
async fn one_tokens_idempotency_key_never_gets_anothers_reply() {
    let server = Server::with(&["--no-farms"]).await;
    let outsider = server.grant(json!({"name": "ci", "role": "deployer", "apps": ["db"]})).await;
    let post = |api: &Api| api.post("/v1/rcs", rc(&v1(), 0)).header("idempotency-key", "1");
    post(&server).await.expect(201);
    post(&outsider).await.problem(403, "forbidden");
}
