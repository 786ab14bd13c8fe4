use std::os::unix::fs::symlink;

use super::*;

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
async fn a_server_follows_a_promoted_standby_that_had_fallen_behind() {
    let (mut primary, sandbox) = (Postgres::start().await, Sandbox::new());
    let database = primary.new_database().await;
    let mut standby = standby_of(&primary).await;
    // The link stands in for the DNS name or virtual address that a failover moves.
    let current = sandbox.path().join("current");
    symlink(primary.socket_dir(), &current).unwrap();
    let server =
        server_at(&sandbox, &url_at(&database, &primary, &current), &["--node-timeout", "10m"]).await;
    let witnesses = Witnesses::on(&server).await;

    let written = database.number("SELECT (pg_current_wal_lsn() - '0/0')::bigint").await;
    let replayed = "SELECT coalesce(max(replay_lsn - '0/0'), 0)::bigint FROM pg_stat_replication";
    eventually("the standby has caught up", async || {
        (database.number(replayed).await >= written).then_some(())
    })
    .await;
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
    standby.run(standby.command("pg_ctl").await.args(["promote", "--wait", "-D"]).arg(standby.data())).await;

    assert!(watch.next_change().await.is("expired"));
    witnesses.assert_recovered(&server, &lost).await;
}
