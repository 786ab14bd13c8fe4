//! Databases that cannot hold every character, and reports that a database refuses.

use super::*;

const LATIN1: &str = "ENCODING 'LATIN1' TEMPLATE template0";

#[tokio::test]
async fn a_new_cluster_refuses_a_database_that_lacks_characters() {
    let database = Database::with(LATIN1).await;
    let refusal = refusal_at(&database.url()).await;
    assert!(refusal.contains("LATIN1") && refusal.contains("ENCODING 'UTF8'"), "{refusal}");
}

#[tokio::test]
async fn a_cluster_that_is_in_such_a_database_already_keeps_any_text() {
    for options in [LATIN1, "ENCODING 'SQL_ASCII' TEMPLATE template0"] {
        let (first, database) = (Server::start().await, Database::with(options).await);
        run(&first.sandbox, &format!("backup saved --database-url {}", first.database().url()))
            .await
            .unwrap();
        run(&first.sandbox, &format!("restore saved --database-url {}", database.url())).await.unwrap();
        let mut server = Server::on(&database, &["--node-timeout", "10m"]).await;
        let node = FakeNode::register(&server, "n1").await;
        let text = "✖ café 🚀 \\u2716";
        let admin = server.grant(json!({"name": "李", "role": "admin"})).await;
        let wanted = manifest("web", text);
        admin.post("/v1/rcs", rc(&wanted, 1)).header("Idempotency-Key", "once").await.expect(201);
        let failure = FakeNode::answer(&node.intent_for("web").await, "failed", "unknown");
        node.report_pods(&[failure.with(json!({"message": text, "log_tail": text}))]).await;

        server.restart().await;
        let pod = server.pod("n1", "web").await;
        assert_has(&pod["reality"], json!({"message": text, "log_tail": text, "sha": sha_of(&wanted)}));
        assert_eq!(server.list("/v1/rcs").await[0]["status"]["manifest_sha"], sha_of(&wanted));
        assert_eq!(texts(&server.list("/v1/events?actor=李").await, "kind"), ["rc"]);
    }
}

#[tokio::test]
async fn a_report_that_the_database_refuses_is_still_a_heartbeat() {
    let server = Server::with(&["--node-timeout", "10m"]).await;
    let node = FakeNode::register(&server, "n1").await;
    server.create_rc(rc(&v1(), 1)).await;
    let failure = FakeNode::answer(&node.intent_for("web").await, "failed", "unknown");
    server.database().execute("ALTER TABLE pods ADD CHECK (body::text NOT LIKE '%unwelcome%')").await;
    let heard_at = "SELECT rollfarm_micros(seen_at) FROM heartbeats";
    let before = server.database().number(heard_at).await;

    node.report(json!({"pods": [failure.with(json!({"message": "unwelcome"}))]})).await.expect(500);

    assert!(server.database().number(heard_at).await > before);
}
