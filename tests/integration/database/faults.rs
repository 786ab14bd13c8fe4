//! Faults of a database that still answers, which must not pass in silence.

use super::*;

/// Makes each insert into a table fail with one of PL/pgSQL's named conditions, until `DROP FUNCTION fail CASCADE`.
async fn fail_inserts(database: &Database, table: &str, condition: &str) {
    let trigger = format!(
        "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE {condition}; END';
         CREATE TRIGGER fail BEFORE INSERT ON {table} EXECUTE FUNCTION fail()"
    );
    database.execute(&trigger).await;
}

#[tokio::test]
async fn a_full_disk_is_logged_and_shows_in_readyz_until_a_write_goes_through() {
    let server = Server::start().await;
    fail_inserts(server.database(), "changes", "disk_full").await;

    server.put(MARKER, json!({})).await.problem(503, "database_away");
    let log = server.log();
    assert!(log.lines().any(|line| line.contains("cannot write") && line.contains("disk_full")), "{log}");
    assert!(text(&server.get("/readyz").await.problem(503, "database_away")["detail"]).contains("disk"));
    server.read("/v1/nodes").await;

    server.database().execute("DROP FUNCTION fail CASCADE").await;
    server.put(MARKER, json!({})).await.expect(201);
    server.get("/readyz").await.expect(200);
    assert!(server.log().contains("takes writes again"));
}

#[tokio::test]
async fn a_farm_or_an_upkeep_that_cannot_work_says_why() {
    let (database, sandbox) = (Database::new().await, Sandbox::new());
    let mut other_program = database.connect().await;
    sqlx::raw_sql("SELECT pg_advisory_lock(2, 0)").execute(&mut other_program).await.unwrap();
    let server = server_at(&sandbox, &database.url(), &[]).await;
    server.process.until_said("holds their advisory locks").await;

    fail_inserts(&database, "farms", "insufficient_privilege").await;
    database.execute("DELETE FROM farms").await;
    server.process.until_said("insufficient_privilege").await;

    database.execute("ALTER TABLE receipts RENAME at TO renamed").await;
    server.process.until_said("cannot do the database's upkeep").await;
}
