//! What a server that has stalled, or fallen behind, must not do to the others.

use std::time::Duration;

use rollfarm::client::Client;
use rollfarm::model::Node;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

#[tokio::test]
async fn a_node_is_not_deleted_past_a_pod_that_the_server_has_not_seen() {
    let server = Server::with(&["--node-timeout", "10m"]).await;
    server.create_node("n1", json!({})).await;
    let database = server.database();
    // A row with no entry in the log is one that the view can never have seen.
    let unseen =
        "INSERT INTO objects (kind, key, revision, version, body) VALUES ('pod', 'n1/web', 1000, 1000, '{}')";
    sqlx::query(unseen).execute(&mut database.connect().await).await.unwrap();
    server.create_node("n10", json!({})).await;
    server.delete("/v1/nodes/n10").await.expect(204);

    let mut deletion = std::pin::pin!(server.delete("/v1/nodes/n1").into_future());
    let is_retrying = async {
        let last_commit = "SELECT coalesce(max(rollfarm_micros(query_start)), 0) FROM pg_stat_activity
                           WHERE datname = current_database() AND application_name = 'rollfarm committer'";
        let mut commits = std::collections::BTreeSet::new();
        while commits.len() < 5 {
            commits.insert(database.number(last_commit).await);
        }
    };
    tokio::select! {
        reply = &mut deletion => panic!("the deletion was answered with {}", reply.status),
        () = in_time("the deletion is refused and tried again", is_retrying) => {}
    }
    sqlx::query("DELETE FROM pods").execute(&mut database.connect().await).await.unwrap();
    deletion.await.expect(204);
}

#[tokio::test]
async fn a_report_that_lay_in_a_frozen_server_does_not_bring_a_lost_node_back() {
    let awake = Server::with(&["--node-timeout", "4s"]).await;
    let mut frozen = Server::on(awake.database(), &["--node-timeout", "4s", "--no-farms"]).await;
    frozen.create_node("n1", json!({})).await;
    frozen.freeze();
    let mut socket = tokio::net::TcpStream::connect(frozen.address()).await.unwrap();
    let request = format!(
        "POST /v1/nodes/n1/report HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {}\r\nContent-Length: 11\r\n\
         Connection: close\r\n\r\n{{\"pods\":[]}}",
        frozen.token()
    );
    socket.write_all(request.as_bytes()).await.unwrap();
    let lost = awake.until("/v1/nodes/n1", |node| node["status"]["state"] == "lost").await;

    frozen.thaw();

    let mut reply = String::new();
    in_time("the old report is answered", socket.read_to_string(&mut reply)).await.unwrap();
    assert!(reply.starts_with("HTTP/1.1 503"), "{reply}");
    assert_eq!(awake.read("/v1/nodes/n1").await, lost);
    let report =
        async || (frozen.post("/v1/nodes/n1/report", json!({"pods": []})).await.status == 204).then_some(());
    eventually("a fresh report is taken in", report).await;
}

#[tokio::test]
async fn a_server_that_freezes_as_it_starts_does_not_keep_others_from_starting() {
    let first = Server::start().await;
    let (database, sandbox) = (first.database(), Sandbox::new());
    // Holding this table stops the next server just after it has taken the migration lock.
    let mut holder = database.connect().await;
    sqlx::raw_sql("BEGIN; LOCK _sqlx_migrations").execute(&mut holder).await.unwrap();
    let mut command = sandbox.rollfarm();
    command.args(["serve", "--listen", "127.0.0.1:0", "--database-url", &database.url()]);
    let mut starting = Process::spawn("the server that freezes", &mut command, &sandbox);
    let waiting = "SELECT count(*) FROM pg_stat_activity
                   WHERE datname = current_database() AND application_name = 'rollfarm migrations' AND wait_event = 'relation'";
    eventually("it holds the lock", async || (database.number(waiting).await == 1).then_some(())).await;
    starting.signal(Signal::STOP);
    sqlx::raw_sql("COMMIT").execute(&mut holder).await.unwrap();

    Server::on(database, &[]).await.get("/readyz").await.expect(200);
}

#[tokio::test]
async fn a_write_that_cannot_be_sent_twice_still_gets_past_a_frozen_first_server() {
    let mut first = Server::with(&["--no-farms"]).await;
    let second = Server::on(first.database(), &[]).await;
    second.create_node("n1", json!({})).await;
    first.freeze();

    let client = Client::new(&format!("{},{}", first.url(), second.url()), second.token()).unwrap();
    let client = client.with_patience(Duration::from_secs(3));
    let node: Node = client.patch(&"n1".parse().unwrap(), &json!({"address": "moved"})).await.unwrap();
    assert_eq!(node.spec.address.as_deref(), Some("moved"));
}
