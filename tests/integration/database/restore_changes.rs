//! What `rollfarm restore` tells of the changes that it makes, and what it does about tokens.

use super::*;

#[tokio::test]
async fn a_dry_run_beside_a_live_server_shows_what_would_change_and_changes_nothing() {
    let server = Server::with(&["--node-timeout", "10m"]).await;
    let _fleet = FakeFleet::start(&server, 2).await;
    let leaked = server.post("/v1/tokens", json!({"name": "leaked", "role": "admin"})).await.expect(201);
    server.release_web(&v1(), json!({"replicas": 2})).await.expect(200);
    let in_database = |command: &str| format!("{command} --database-url {}", server.database().url());
    run(&server.sandbox, &in_database("backup saved")).await.unwrap();
    let rehearse = async || run(&server.sandbox, &in_database("restore saved --dry-run")).await.unwrap();
    assert!(rehearse().await.contains("changes no object and no pod"));

    server.delete(&format!("/v1/tokens/{}", id_of(&leaked))).await.expect(204);
    server.release_web(&v2(), json!({"replicas": 2})).await.expect(200);
    server.settled_rc(rc(&manifest("later", "v1"), 1)).await;

    let shown = rehearse().await;
    for line in [
        "deployment web goes from release 2 to release 1",
        "pods of web: 2 to change version",
        "of later is removed",
        "pods of later: 1 to stop",
        "token leaked (admin",
        "--revoke-tokens",
    ] {
        assert!(shown.contains(line), "{shown}");
    }
    assert_eq!(server.nodes_wanting(&v2()).await.len(), 2);
}

#[tokio::test]
async fn a_restore_can_revoke_every_token_so_that_a_revoked_one_stays_so() {
    let sandbox = Sandbox::new();
    let mut server = Server::private(&sandbox, &sandbox.join("data")).await;
    let leaked = server.post("/v1/tokens", json!({"name": "leaked", "role": "admin"})).await.expect(201);
    let thief = server.with_token(text(&leaked["secret"]));
    run(&sandbox, "backup saved --data-dir data").await.unwrap();
    server.delete(&format!("/v1/tokens/{}", id_of(&leaked))).await.expect(204);

    for (option, status, words) in [("", 200, "works again\n"), (" --revoke-tokens", 401, "stops working\n")]
    {
        server.stop().await;
        let shown = run(&sandbox, &format!("restore saved --data-dir data --replace{option}")).await.unwrap();
        assert!(shown.contains(words), "{shown}");
        server.start_again().await;
        thief.get("/v1/nodes").await.expect(status);
    }
    assert!(text(&server.list("/v1/events?kind=token").await[0]["detail"]).contains("--revoke-tokens"));
}
