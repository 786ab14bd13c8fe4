//! A PostgreSQL that nobody has tuned.

use super::*;

/// Compiling a query takes thousands of times as long as one of ours runs. Here the compiler is a library that is
/// none, so each query that Postgres would compile fails.
#[tokio::test]
async fn no_query_is_compiled_while_the_tables_have_no_statistics() {
    let mut postgres = Postgres::start().await;
    postgres.stop().await;
    postgres.start_with(&["jit_provider=plpgsql", "autovacuum=off"]).await;
    let server = Server::on(&postgres.new_database().await, &[]).await;

    let Rolling { server, fleet: _fleet, old } = Rolling::on(server, 2, 1).await;
    let roll = server.create_roll(roll(&old, &v2())).await;
    server.until_phase(&roll, "succeeded").await;
    for path in ["/v1/pods", "/v1/farms", "/v1/events", "/v1/versions"] {
        server.read(path).await;
    }
    server.watch("/v1/watch?since=0").await.until_synced().await;

    let such_a_join = sqlx::query("SELECT count(*) FROM counter, cluster, presence");
    let refusal = such_a_join.execute(&mut server.database().connect().await).await.unwrap_err();
    assert!(refusal.to_string().contains("jit_provider_init"), "{refusal}");
}

#[tokio::test]
async fn a_plan_that_was_made_while_the_log_was_short_does_not_scan_it() {
    let mut server = Server::with(&["--no-farms"]).await;
    server.database().execute("VACUUM ANALYZE").await;
    for _ in 0..50 {
        server.read("/v1/nodes").await;
    }
    stop_for_statistics(&mut server).await;
    let scans = "SELECT seq_scan FROM pg_stat_user_tables WHERE relname = 'changes'";
    // Building its primary key counts as one.
    assert_eq!(server.database().number(scans).await, 1);
}
