//! A database that holds more than one cluster, or that a hosting service has set up.

use super::*;

fn in_schema(database: &Database, schema: &str) -> String {
    format!("{}&options=-csearch_path%3D{schema}", database.url())
}

#[tokio::test]
async fn a_second_cluster_in_another_schema_is_refused_before_it_makes_anything() {
    let first = Server::start().await;
    let database = first.database();
    database.execute("CREATE SCHEMA staging").await;

    let refusal = refusal_at(&in_schema(database, "staging")).await;
    assert!(refusal.contains("cluster in the schema public"), "{refusal}");
    assert_eq!(database.number("SELECT count(*) FROM pg_tables WHERE schemaname = 'staging'").await, 0);
}

#[tokio::test]
async fn of_two_clusters_that_share_a_database_already_one_runs_and_a_backup_holds_one() {
    let (database, sandbox) = (Database::new().await, Sandbox::new());
    // 0.1.0 would make both. Here the first is disguised while the second is made.
    let mut production = Server::on(&database, &[]).await;
    production.create_node("of-production", json!({})).await;
    production.stop().await;
    database.execute("CREATE SCHEMA staging; ALTER FUNCTION rollfarm_commit RENAME TO disguised").await;
    let mut staging = Server::through(&in_schema(&database, "staging"), &database, &[]).await;
    database.execute("ALTER FUNCTION disguised RENAME TO rollfarm_commit").await;

    let refusal = refusal_at(&database.url()).await;
    assert!(refusal.contains("another schema (staging) is running"), "{refusal}");
    staging.stop().await;
    production.start_again().await;

    let copy = Database::new().await;
    run(&sandbox, &format!("backup saved --database-url {}", database.url())).await.unwrap();
    run(&sandbox, &format!("restore saved --database-url {}", copy.url())).await.unwrap();
    assert_eq!(copy.number("SELECT count(*) FROM nodes").await, 1);
    assert_eq!(copy.number("SELECT count(*) FROM pg_tables WHERE schemaname = 'staging'").await, 0);
}

#[tokio::test]
async fn a_cluster_in_a_schema_of_its_own_is_restored_into_such_a_schema_or_a_private_database() {
    let (database, copy, sandbox) = (Database::new().await, Database::new().await, Sandbox::new());
    database.execute("CREATE SCHEMA ops").await;
    copy.execute("CREATE SCHEMA ops; CREATE SCHEMA other").await;
    let url = in_schema(&database, "ops");
    server_at(&sandbox, &url, &[]).await.create_node("n1", json!({})).await;
    run(&sandbox, &format!("backup saved --database-url {url}")).await.unwrap();

    let restore = async |schema| {
        run(&sandbox, &format!("restore saved --database-url {}", in_schema(&copy, schema))).await
    };
    assert!(restore("other").await.unwrap_err().contains("nothing in the schema other"));
    restore("ops").await.unwrap();
    assert_eq!(copy.number("SELECT count(*) FROM ops.nodes").await, 1);

    run(&sandbox, "restore saved --data-dir data").await.unwrap();
    Server::private(&sandbox, &sandbox.join("data")).await.read("/v1/nodes/n1").await;
}

#[tokio::test]
async fn another_programs_database_is_named_as_that() {
    for table in [
        "events (id integer)",
        "_sqlx_migrations AS SELECT 20240101::bigint AS version, 'x'::bytea AS checksum",
    ] {
        let database = Database::new().await;
        database.execute(&format!("CREATE TABLE {table}")).await;
        let refusal = refusal_at(&database.url()).await;
        assert!(refusal.contains("another program's table"), "{refusal}");
        assert_eq!(database.number("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'").await, 1);
    }
}

#[tokio::test]
async fn a_plain_user_runs_and_backs_up_beside_a_providers_schemas_and_extensions() {
    let (database, sandbox) = (Database::new().await, Sandbox::new());
    let url = url_of_new_user(&database, "").await;
    let as_hosted = "
        REVOKE CREATE ON SCHEMA public FROM PUBLIC;
        CREATE SCHEMA provider; CREATE TABLE provider.accounts (id integer);
        CREATE EXTENSION pg_buffercache";
    database.execute(as_hosted).await;
    let refusal = refusal_at(&url).await;
    assert!(refusal.contains("may not create tables in the schema public"), "{refusal}");

    database.execute(&format!("GRANT CREATE ON SCHEMA public TO {}", database.name())).await;
    server_at(&sandbox, &url, &[]).await.create_node("n1", json!({})).await;
    run(&sandbox, &format!("backup saved --database-url {url}")).await.unwrap();

    let copy = Database::new().await;
    let owners_url = url_of_new_user(&copy, "").await;
    copy.execute(&format!("ALTER DATABASE {0} OWNER TO {0}", copy.name())).await;
    run(&sandbox, &format!("restore saved --database-url {owners_url}")).await.unwrap();
    assert_eq!(copy.number("SELECT count(*) FROM nodes").await, 1);
}

#[tokio::test]
async fn a_cluster_is_still_found_once_its_commit_function_has_an_overload() {
    let server = Server::start().await;
    let database = server.database();
    database.execute("CREATE FUNCTION rollfarm_commit(integer) RETURNS integer RETURN 1").await;
    run(&server.sandbox, &format!("backup saved --database-url {}", database.url())).await.unwrap();
}

#[tokio::test]
async fn a_stuck_writer_is_ended_when_the_login_takes_another_role() {
    let (database, sandbox) = (Database::new().await, Sandbox::new());
    let name = database.name();
    database.execute(&format!("CREATE ROLE {name}_owner; ALTER DATABASE {name} OWNER TO {name}_owner")).await;
    let url = url_of_new_user(&database, &format!("IN ROLE {name}_owner")).await;
    database.execute(&format!("ALTER ROLE {name} SET role = {name}_owner")).await;
    let server = server_at(&sandbox, &url, &[]).await;

    let as_committer = format!("{url}&application_name=rollfarm+committer");
    let mut stuck = <sqlx::PgConnection as sqlx::Connection>::connect(&as_committer).await.unwrap();
    sqlx::raw_sql("BEGIN; SELECT FROM counter FOR UPDATE").execute(&mut stuck).await.unwrap();

    server.process.until_said("stalled in the middle of a write").await;
    server.create_node("n1", json!({})).await;
}

#[tokio::test]
async fn two_urls_that_lead_to_different_databases_are_refused() {
    let (direct, other, sandbox) = (Database::new().await, Database::new().await, Sandbox::new());
    let urls = format!("--database-url {} --direct-database-url {}", other.url(), direct.url());
    let refusal = run(&sandbox, &format!("serve --listen 127.0.0.1:0 {urls}")).await.unwrap_err();
    assert!(refusal.contains("leads to another database"), "{refusal}");
}

#[tokio::test]
async fn a_user_with_too_few_connections_is_refused_and_one_with_few_is_warned() {
    let (database, sandbox) = (Database::new().await, Sandbox::new());
    let (name, url) = (database.name(), url_of_new_user(&database, "CONNECTION LIMIT 6").await);
    database.execute(&format!("ALTER DATABASE {name} OWNER TO {name}")).await;
    let refusal = refusal_at(&url).await;
    assert!(refusal.contains("allows this user 6 connections"), "{refusal}");

    database.execute(&format!("ALTER ROLE {name} CONNECTION LIMIT 14")).await;
    let server = server_at(&sandbox, &url, &[]).await;
    assert!(server.log().contains("allows this user 14 connections"), "{}", server.log());
}
