use std::path::PathBuf;

use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;

use super::*;

/// PgBouncer in transaction mode in front of `database`, with fewer backends than clients, and its URL.
async fn pooler(
    postgres: &Postgres,
    database: &Database,
    sandbox: &Sandbox,
    more: &str,
) -> (Process, String) {
    let dir = postgres.socket_dir().display();
    let settings = format!(
        "[databases]\n{} = host={dir} user=tester\n[pgbouncer]\nunix_socket_dir = {dir}\nlisten_port = 6432\n\
         auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n{more}\n",
        database.name()
    );
    let file = postgres.socket_dir().join("pgbouncer.ini");
    std::fs::write(&file, settings).unwrap();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut places =
        std::env::split_paths(&path).chain([PathBuf::from("/usr/sbin")]).map(|dir| dir.join("pgbouncer"));
    let program = places.find(|program| program.exists()).expect("pgbouncer is not installed");
    let process = Process::spawn("pgbouncer", postgres.as_owner(&program).arg(file), sandbox);
    eventually("pgbouncer is up", async || process.stderr().contains("process up").then_some(())).await;
    (process, database.url().replace("port=5432", "port=6432"))
}

#[tokio::test]
async fn two_servers_work_through_a_pooler_when_they_have_a_direct_url_too() {
    let (postgres, sandbox) = (Postgres::start().await, Sandbox::new());
    let database = postgres.new_database().await;
    let (_pooler, pooled) = pooler(&postgres, &database, &sandbox, "").await;
    let direct = ["--direct-database-url", &database.url()];
    let (first, second) =
        (server_at(&sandbox, &pooled, &direct).await, server_at(&sandbox, &pooled, &direct).await);
    let _fleet = FakeFleet::start(&first, 3).await;
    let old = second.settled_rc(rc(&v1(), 3)).await;

    let start = async |server: &Server| {
        server.post("/v1/rolls", roll(&old, &v2())).header("Idempotency-Key", "once").await.expect(201)
    };
    let started = start(&first).await;
    second.until_phase(&started, "succeeded").await;
    assert_eq!(start(&second).await["id"], started["id"]);

    // Replays of the log are what goes through the pooler most.
    let head = first.revision().await;
    let replay = async |server: &Server| server.watch("/v1/watch?since=0").await.changes_through(head).await;
    let replays = futures_util::future::join_all([&first, &second].repeat(8).into_iter().map(replay)).await;
    assert!(replays[0].len() > 10 && replays.iter().all(|replay| *replay == replays[0]));
    assert_eq!(first.list("/v1/farms").await.len(), 2);
    let pooled_backends = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'rollfarm reads'";
    assert!((1..=2).contains(&database.number(pooled_backends).await));
}

#[tokio::test]
async fn a_pooler_alone_is_refused_with_the_way_out() {
    let (postgres, sandbox) = (Postgres::start().await, Sandbox::new());
    let database = postgres.new_database().await;
    let (_pooler, pooled) = pooler(&postgres, &database, &sandbox, "").await;
    let refusal = refusal_at(&pooled).await;
    assert!(refusal.contains("--direct-database-url"), "{refusal}");
}

#[tokio::test]
async fn a_pooler_that_takes_its_backends_in_turn_is_refused_too() {
    let (postgres, sandbox) = (Postgres::start().await, Sandbox::new());
    let database = postgres.new_database().await;
    let (_pooler, pooled) = pooler(&postgres, &database, &sandbox, "server_round_robin = 1").await;
    // Two transactions at once make it open both its backends.
    let mut clients = Vec::new();
    for _ in 0..2 {
        let options = pooled.parse::<PgConnectOptions>().unwrap().extra_float_digits(None);
        let mut client = options.connect().await.unwrap();
        sqlx::raw_sql("BEGIN").execute(&mut client).await.unwrap();
        clients.push(client);
    }
    for client in &mut clients {
        sqlx::raw_sql("COMMIT").execute(client).await.unwrap();
    }
    let refusal = refusal_at(&pooled).await;
    assert!(refusal.contains("--direct-database-url"), "{refusal}");
}
