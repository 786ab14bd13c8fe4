//! The server when its database is away, and when it is told to stop.

use crate::support::*;

#[tokio::test]
async fn with_the_database_away_requests_get_503_and_the_server_recovers_by_itself() {
    let mut postgres = Postgres::start().await;
    let server = Server::on(&postgres.new_database().await, &["--node-timeout", "10m"]).await;
    let Rolling { server, fleet: _fleet, old } = Rolling::on(server, 2, 1).await;
    let mut history = PodHistory::from_now(&server).await;
    let mut watch = server.watch("/v1/nodes?watch=true").await;
    watch.until_synced().await;

    postgres.crash().await;

    let (write, read, list) = tokio::join!(
        server.put("/v1/nodes/refused", json!({})).into_future(),
        server.get("/v1/nodes/n1").into_future(),
        server.get("/v1/pods").into_future(),
    );
    for reply in [write, read, list] {
        reply.problem(503, "database_away");
    }
    eventually("the server is not ready", async || (server.get("/readyz").await.status == 503).then_some(()))
        .await;
    server.get("/healthz").await.expect(200);

    postgres.start_again().await;

    server.until("/readyz", |_| true).await;
    server.until("/v1/nodes/n1", |_| true).await;
    let node = eventually("a write goes through", async || {
        let reply = server.patch("/v1/nodes/n1", json!({"address": "back"})).await;
        (reply.status != 503).then(|| reply.expect(200))
    })
    .await;
    assert_eq!(watch.next_change().await.object(), &node);
    server.get("/v1/nodes/refused").await.problem(404, "not_found");

    server.patch(&path_of(&old), json!({"replicas": 3})).await.expect(200);
    server.settled(&old).await;
    assert_eq!(history.catch_up().await.touched_nodes(), ["n3"]);
}

#[tokio::test]
async fn the_farms_and_the_feed_go_on_after_all_the_servers_connections_are_cut() {
    let Rolling { server, fleet: _fleet, old } = Rolling::with(1, 1).await;
    let cut = "SELECT count(pg_terminate_backend(pid, 5000)) FROM pg_stat_activity
               WHERE datname = current_database() AND pid <> pg_backend_pid()";
    assert!(server.database().number(cut).await > 0);

    eventually("a write goes through", async || {
        let reply = server.patch(&path_of(&old), json!({"replicas": 2})).await;
        (reply.status != 503).then(|| reply.expect(200))
    })
    .await;
    assert_eq!(server.settled(&old).await["status"]["healthy"], 2);
}

#[tokio::test]
async fn a_graceful_stop_ends_watches_and_waits_and_finishes_the_write_in_progress() {
    let mut server = Server::with(&["--no-farms"]).await;
    let roll = server.create_roll(roll(&server.create_rc(rc(&v1(), 2)).await, &v2())).await;
    let waiting = tokio::spawn(server.get(&format!("{}/wait?timeout=50s", path_of(&roll))).into_future());
    let mut watch = server.watch("/v1/rolls?watch=true").await;
    watch.until_synced().await;
    let hold = CommitHold::begin(server.database()).await;
    let writing = tokio::spawn(server.put("/v1/nodes/n1", json!({})).into_future());
    hold.until_waiting(1).await;

    server.process.signal(Signal::TERM);

    in_time("the watch ends", async { while watch.next_or_end().await.is_some() {} }).await;
    waiting.await.unwrap().problem(503, "shutting_down");
    hold.release().await;
    writing.await.unwrap().expect(201);
    assert!(server.process.wait().await.success());
    assert_eq!(server.process.stdout(), format!("listening on {}\n", server.url()));
}

#[tokio::test]
async fn a_server_stops_when_told_to_even_with_the_database_away() {
    let mut postgres = Postgres::start().await;
    let mut server = Server::on(&postgres.new_database().await, &[]).await;
    postgres.stop().await;

    assert!(server.process.end_with(Signal::INT).await.success());
}

#[tokio::test]
async fn servers_that_start_together_on_an_empty_database_form_one_cluster() {
    let database = Database::new().await;
    let servers = futures_util::future::join_all((0..3).map(|_| Server::on(&database, &[]))).await;

    let node = servers[0].create_node("n1", json!({})).await;
    for server in &servers {
        assert_eq!(server.read("/v1/nodes/n1").await, node);
    }
}

#[tokio::test]
async fn an_operator_can_query_each_kind_in_a_table_of_its_own() {
    let rolling = Rolling::with(2, 1).await;
    rolling.fleet.set(&v2(), Conduct::Installing).await;
    rolling.start(json!({})).await;

    let counts = [
        ("SELECT count(*) FROM nodes WHERE key LIKE 'n_' AND version > 0", 3),
        ("SELECT count(*) FROM pods WHERE body::jsonb ->> 'app' = 'web'", 2),
        ("SELECT count(*) FROM rcs WHERE revision >= version", 2),
        ("SELECT count(*) FROM rolls", 1),
    ];
    for (query, count) in counts {
        assert_eq!(rolling.server.database().number(query).await, count, "{query}");
    }
}
