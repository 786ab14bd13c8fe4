use std::os::unix::fs::symlink;

use super::*;

/// As some hosted databases do.
const WITHHOLD_WAL_FUNCTIONS: &str = "
    ALTER FUNCTION pg_walfile_name RENAME TO withheld;
    CREATE FUNCTION pg_catalog.pg_walfile_name(pg_lsn) RETURNS text LANGUAGE plpgsql
    AS 'BEGIN RAISE feature_not_supported; END'";

async fn standby_of(primary: &Postgres) -> Postgres {
    let mut standby = Postgres::without_data();
    let mut backup = primary.command("pg_basebackup").await;
    primary
        .run(
            backup
                .args(["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "-D"])
                .arg(standby.data()),
        )
        .await;
    standby.start_again().await;
    standby
}

fn url_at(database: &Database, from: &Postgres, socket_dir: &std::path::Path) -> String {
    database.url().replace(from.socket_dir().to_str().unwrap(), socket_dir.to_str().unwrap())
}

#[tokio::test]
async fn a_url_that_points_at_a_standby_is_refused() {
    let primary = Postgres::start().await;
    let database = primary.new_database().await;
    let standby = standby_of(&primary).await;
    let refusal = refusal_at(&url_at(&database, &primary, standby.socket_dir())).await;
    assert!(refusal.contains("is a standby"), "{refusal}");
}

#[tokio::test]
async fn a_url_with_two_hosts_leads_to_whichever_is_the_primary() {
    let (mut primary, sandbox) = (Postgres::start().await, Sandbox::new());
    let database = primary.new_database().await;
    let standby = standby_of(&primary).await;
    let hosts = [&standby, &primary].map(|host| host.socket_dir().to_str().unwrap()).join(",");
    let url = format!("postgres://tester@/{}?host={hosts}&target_session_attrs=read-write", database.name());
    let server = server_at(&sandbox, &url, &[]).await;
    server.put(MARKER, json!({})).await.expect(201);
    assert!(!server.log().contains("ignored"), "{}", server.log());

    until_replayed(&database).await;
    primary.crash().await;
    promote(&standby).await;
    patch_when_up(&server, MARKER, json!({"address": "next"})).await;
    server.until("/v1/events?name=marker", |list| list["items"].as_array().unwrap().len() >= 2).await;
}

#[tokio::test]
async fn a_server_follows_a_promoted_standby_that_had_fallen_behind() {
    let primary = Postgres::start().await;
    let database = primary.new_database().await;
    fail_over_and_lose_a_write(primary, &database).await;
}

#[tokio::test]
async fn a_failover_is_noticed_where_the_wal_functions_raise_errors() {
    let primary = Postgres::start().await;
    let database = primary.new_database().await;
    database.execute(WITHHOLD_WAL_FUNCTIONS).await;
    fail_over_and_lose_a_write(primary, &database).await;
}

async fn until_replayed(database: &Database) {
    let written = database.number("SELECT (pg_current_wal_lsn() - '0/0')::bigint").await;
    let replayed = "SELECT coalesce(max(replay_lsn - '0/0'), 0)::bigint FROM pg_stat_replication";
    eventually("the standby has caught up", async || {
        (database.number(replayed).await >= written).then_some(())
    })
    .await;
}

async fn promote(standby: &Postgres) {
    standby.run(standby.command("pg_ctl").await.args(["promote", "--wait", "-D"]).arg(standby.data())).await;
}

async fn fail_over_and_lose_a_write(mut primary: Postgres, database: &Database) {
    let sandbox = Sandbox::new();
    let mut standby = standby_of(&primary).await;
    // The link stands in for the DNS name or virtual address that a failover moves.
    let current = sandbox.path().join("current");
    symlink(primary.socket_dir(), &current).unwrap();
    let server = server_at(&sandbox, &url_at(database, &primary, &current), &["--node-timeout", "10m"]).await;
    let witnesses = Witnesses::on(&server).await;

    until_replayed(database).await;
    standby.stop().await;
    let lost = server.patch(MARKER, json!({"address": "lost"})).await.expect(200);
    let mut watch = server.watch("/v1/nodes?watch=true").await;
    watch.until_synced().await;

    primary.crash().await;
    standby.start_again().await;
    std::fs::remove_file(&current).unwrap();
    symlink(standby.socket_dir(), &current).unwrap();
    let says_standby = async || {
        server.get(MARKER).await.problem(503, "database_away").to_string().contains("standby").then_some(())
    };
    eventually("the server names the standby", says_standby).await;
    promote(&standby).await;

    assert!(watch.next_change().await.is("expired"));
    witnesses.assert_recovered(&server, &lost).await;
}

/// A server that keeps running sees the counter go back. One that starts afterwards has only the lineage to go by.
#[tokio::test]
async fn without_the_wal_functions_every_restart_of_postgres_counts_as_a_failover() {
    let mut postgres = Postgres::start().await;
    let database = postgres.new_database().await;
    database.execute(WITHHOLD_WAL_FUNCTIONS).await;
    let mut server = Server::on(&database, &[]).await;
    let before = server.put(MARKER, json!({})).await.expect(201);
    server.restart().await;
    assert_eq!(server.revision().await, before["version"]);

    server.stop().await;
    postgres.stop().await;
    postgres.start_again().await;
    server.start_again().await;
    server.get(&format!("/v1/watch?since={}", before["version"])).await.problem(410, "history_gone");
}
