use super::*;

#[tokio::test]
async fn servers_that_start_together_migrate_once() {
    let database = Database::new().await;
    let servers = futures_util::future::join_all([(); 4].map(|()| Server::on(&database, &[]))).await;
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/migrations")).unwrap().count();

    let applied =
        "SELECT count(*) FROM (TABLE _sqlx_migrations UNION ALL TABLE rollfarm_migrations) m WHERE success";
    assert_eq!(database.number(applied).await, files as i64);
    let first = servers[0].read("/v1/info").await["cluster_id"].take();
    for server in &servers {
        assert_eq!(server.read("/v1/info").await["cluster_id"], first);
    }
}

#[tokio::test]
async fn a_binary_that_is_older_than_its_database_refuses_to_start() {
    let mut server = Server::start().await;
    server.stop().await;
    let later = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
                 VALUES (9999, 'later', true, '', 0) RETURNING version";
    server.database().number(later).await;
    let refusal = refusal_at(&server.database().url()).await;
    assert!(refusal.contains("later release") && refusal.contains("upgrade this binary"), "{refusal}");
}

#[tokio::test]
async fn a_server_restarts_beside_a_later_version_until_the_cluster_has_moved_on() {
    let mut server = Server::start().await;
    let database = server.database().clone();
    let later = "INSERT INTO rollfarm_migrations (version, description, success, checksum, execution_time)
                 VALUES (9999, 'later', true, '', 0) RETURNING version";
    database.number(later).await;
    server.restart().await;
    server.create_node("n1", json!({})).await;

    assert_eq!(database.number("SELECT rollfarm_raise_cluster_version('{99,0}')::integer::bigint").await, 1);
    for reply in [server.get("/v1/nodes").await, server.put("/v1/nodes/n2", json!({})).await] {
        assert!(
            text(&reply.problem(503, "database_away")["detail"]).contains("moved on to Rollfarm 99.0"),
            "{reply:?}"
        );
    }
    assert_eq!(database.number("SELECT count(*) FROM nodes").await, 1);
    let refusal = refusal_at(&database.url()).await;
    assert!(refusal.contains("99.0") && refusal.contains("upgrade this binary"), "{refusal}");
}
