//! Reads that go to the database, and that must not hold each other up.

use super::*;

async fn until_indexed(database: &Database) {
    let is_done = "
        SELECT count(*) FROM pg_stats WHERE tablename IN ('events_by_name', 'events_by_actor')
        AND schemaname = current_schema()";
    eventually("the events are indexed", async || (database.number(is_done).await == 2).then_some(())).await;
}

async fn until_reads_waiting(database: &Database, count: i64) {
    let has_count = async || (reads_waiting(database).await == count).then_some(());
    eventually(&format!("{count} reads are waiting in Postgres"), has_count).await;
}

async fn reads_waiting(database: &Database) -> i64 {
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
                   AND application_name = 'rollfarm reads' AND wait_event IN ('relation', 'PgSleep')";
    database.number(waiting).await
}

#[tokio::test]
async fn events_that_were_there_before_the_upgrade_are_searched_through_indexes() {
    let mut server = Server::start().await;
    server.grant(json!({"name": "rarer", "role": "admin"})).await.create_node("rare", json!({})).await;
    stop_for_statistics(&mut server).await;
    let database = server.database().clone();
    let as_before = "
        DROP INDEX IF EXISTS events_by_kind, events_by_name, events_by_actor;
        INSERT INTO events (revision, kind, body)
        SELECT number, 'rc', replace(body::text, 'rare', 'common')::json
        FROM generate_series(1000, 20000) number, (SELECT body FROM events WHERE kind = 'node') one;
        UPDATE counter SET revision = 20000";
    database.execute(as_before).await;

    server.start_again().await;
    until_indexed(&database).await;
    for query in ["name=rare", "actor=rarer", "kind=node"] {
        assert_eq!(texts(&server.list(&format!("/v1/events?{query}")).await, "name"), ["rare"]);
    }

    stop_for_statistics(&mut server).await;
    let used = "SELECT count(*) FROM pg_stat_user_indexes WHERE idx_scan > 0
                AND indexrelname IN ('events_by_kind', 'events_by_name', 'events_by_actor')";
    assert_eq!(database.number(used).await, 3);
}

#[tokio::test]
async fn one_tokens_slow_searches_hold_up_nobody_else_even_if_it_hangs_up() {
    let server = Server::start().await;
    let greedy = server.grant(json!({"name": "greedy", "role": "viewer"})).await;
    let other = server.grant(json!({"name": "other", "role": "viewer"})).await;
    let database = server.database();
    database.make_searches_slow().await;
    let search = || tokio::spawn(greedy.get("/v1/events?name=slow").into_future());
    let abandoned = search();
    until_reads_waiting(database, 1).await;
    abandoned.abort();
    let searches: Vec<_> = (0..8).map(|_| search()).collect();

    for path in ["/v1/events", "/v1/farms"].repeat(10) {
        other.read(path).await;
        assert!(reads_waiting(database).await <= 1);
    }
    other.watch("/v1/watch?since=0").await.until_synced().await;

    for search in searches {
        search.await.unwrap().problem(503, "database_away");
    }
    until_reads_waiting(database, 0).await;
}

#[tokio::test]
async fn a_read_of_a_locked_table_is_cancelled_and_fails_alone() {
    let server = Server::with(&["--node-timeout", "10m"]).await;
    let node = FakeNode::register(&server, "n1").await;
    let database = server.database();
    let sessions = "SELECT sum(pid) FROM pg_stat_activity WHERE datname = current_database()
                    AND application_name IN ('rollfarm committer', 'rollfarm feed')";
    node.report_pods(&[]).await;
    let before = database.number(sessions).await;
    let mut holder = database.connect().await;
    sqlx::raw_sql("BEGIN; LOCK events").execute(&mut holder).await.unwrap();

    let refusal = server.get("/v1/events").await.problem(503, "database_away");
    assert!(text(&refusal["detail"]).contains("lock timeout"), "{refusal}");
    assert_eq!(reads_waiting(database).await, 0);
    node.report_pods(&[]).await;
    server.read("/v1/farms").await;

    sqlx::raw_sql("COMMIT").execute(&mut holder).await.unwrap();
    server.create_node("n2", json!({})).await;
    assert_eq!(database.number(sessions).await, before);
}

#[tokio::test]
async fn a_flood_of_slow_lists_of_servers_does_not_hold_up_a_write_that_needs_a_lookup() {
    let server = Server::start().await;
    let greedy = server.grant(json!({"name": "greedy", "role": "viewer"})).await;
    let mut holder = server.database().connect().await;
    sqlx::raw_sql("BEGIN; LOCK server_sessions").execute(&mut holder).await.unwrap();
    let paths = ["/v1/farms", "/v1/versions"].repeat(20);
    let flood: Vec<_> = paths.iter().map(|path| tokio::spawn(greedy.get(path).into_future())).collect();
    let has_begun = async || flood.iter().any(|list| list.is_finished()).then_some(());
    eventually("the first list has failed", has_begun).await;

    let token = json!({"name": "other", "role": "viewer"});
    server.post("/v1/tokens", token).header("Idempotency-Key", "once").await.expect(201);
    flood.iter().for_each(|list| list.abort());
}
