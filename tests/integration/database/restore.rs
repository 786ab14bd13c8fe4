use std::path::Path;

use super::*;

const PATIENT: [&str; 2] = ["--node-timeout", "10m"];

#[tokio::test]
async fn a_dump_restored_under_a_running_server_is_served_only_once_it_is_whole() {
    let postgres = Postgres::start().await;
    let database = postgres.new_database().await;
    let server = Server::on(&database, &PATIENT).await;
    let witnesses = Witnesses::on(&server).await;
    let dump = postgres.socket_dir().join("dump");
    postgres.run(postgres.command("pg_dump").await.args(["-Fc", database.name(), "-f"]).arg(&dump)).await;
    let lost = server.patch(MARKER, json!({"address": "lost"})).await.expect(200);

    postgres.run(postgres.command("dropdb").await.args(["--force", database.name()])).await;
    server.get(MARKER).await.problem(503, "database_away");
    postgres.run(postgres.command("createdb").await.arg(database.name())).await;
    for section in ["pre-data", "data", "post-data"] {
        server.get("/v1/pods").await.problem(503, "database_away");
        server.patch(MARKER, json!({"address": "early"})).await.problem(503, "database_away");
        let mut restore = postgres.command("pg_restore").await;
        postgres.run(restore.args(["--section", section, "-d", database.name()]).arg(&dump)).await;
    }

    witnesses.assert_recovered(&server, &lost).await;
}

#[tokio::test]
async fn a_copy_that_was_made_with_template_and_renamed_counts_as_a_restore() {
    let mut server = Server::with(&PATIENT).await;
    let (witnesses, elsewhere) = (Witnesses::on(&server).await, Database::new().await);
    let name = server.database().name().to_owned();
    server.stop().await;
    elsewhere.execute(&format!("CREATE DATABASE {name}_copy TEMPLATE {name}")).await;
    server.start_again().await;
    let lost = server.patch(MARKER, json!({"address": "lost"})).await.expect(200);
    server.stop().await;

    elsewhere.execute(&format!("DROP DATABASE {name} WITH (FORCE)")).await;
    elsewhere.execute(&format!("ALTER DATABASE {name}_copy RENAME TO {name}")).await;

    server.start_again().await;
    witnesses.assert_recovered(&server, &lost).await;
}

#[tokio::test]
async fn an_earlier_versions_dump_restored_under_a_running_server_is_migrated() {
    let server = Server::with(&["--no-farms"]).await;
    let dump = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/0.1.0/database.sql");
    let (database, sandbox) = (server.database(), &server.sandbox);
    let elsewhere = Database::new().await;
    elsewhere.execute(&format!("DROP DATABASE {} WITH (FORCE)", database.name())).await;
    elsewhere.execute(&format!("CREATE DATABASE {}", database.name())).await;
    let mut psql = sandbox.command(programs().await.path_of("psql"));
    psql.args(["-Xq", "-v", "ON_ERROR_STOP=1", "-f", dump, &database.url()]);
    assert!(Process::spawn("psql", &mut psql, sandbox).wait().await.success());

    server.until("/v1/deployments/web", |_| true).await;
    patch_when_up(&server, "/v1/nodes/n1", json!({"address": "next"})).await;
}

async fn copy(postgres: &Postgres, from: &Path, to: &Path) {
    std::fs::remove_dir_all(to).ok();
    postgres.run(Command::new("cp").arg("-a").arg(from).arg(to)).await;
}

/// Leaves Postgres stopped, with its files as they were before the write whose reply it returns.
async fn put_files_back(postgres: &mut Postgres, server: &Api) -> Value {
    let backup = postgres.socket_dir().join("backup");
    postgres.stop().await;
    copy(postgres, &postgres.data(), &backup).await;
    postgres.start_again().await;
    let lost = patch_when_up(server, MARKER, json!({"address": "lost"})).await;
    postgres.stop().await;
    copy(postgres, &backup, &postgres.data()).await;
    lost
}

#[tokio::test]
async fn after_a_file_level_restore_the_restored_command_keeps_revisions_from_repeating() {
    let mut postgres = Postgres::start().await;
    let database = postgres.new_database().await;
    let mut server = Server::on(&database, &PATIENT).await;
    let witnesses = Witnesses::on(&server).await;
    let lost = put_files_back(&mut postgres, &server).await;
    server.stop().await;
    postgres.start_again().await;

    postgres.run(server.sandbox.rollfarm().args(["restored", "--database-url", &database.url()])).await;

    server.start_again().await;
    witnesses.assert_recovered(&server, &lost).await;
}

#[tokio::test]
async fn a_running_server_notices_by_itself_that_the_files_were_put_back() {
    let mut postgres = Postgres::start().await;
    let server = Server::on(&postgres.new_database().await, &PATIENT).await;
    let witnesses = Witnesses::on(&server).await;
    let lost = put_files_back(&mut postgres, &server).await;
    postgres.start_again().await;
    witnesses.assert_recovered(&server, &lost).await;
}

#[tokio::test]
async fn a_mere_restart_of_postgres_keeps_history() {
    let mut postgres = Postgres::start().await;
    let server = Server::on(&postgres.new_database().await, &PATIENT).await;
    let before = server.put(MARKER, json!({})).await.expect(201);
    postgres.crash().await;
    postgres.start_again().await;
    let after = patch_when_up(&server, MARKER, json!({"address": "after"})).await;
    let mut watch = server.watch(&format!("/v1/watch?since={}", before["version"])).await;
    assert_eq!(watch.next_change().await.object(), &after);
}
