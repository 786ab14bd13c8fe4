//! What PostgreSQL alone does with batched writes, which no server on top of it can beat.

use std::time::{Duration, Instant};

use super::server::Server;

/// The least that a write needs: a revision from the counter, a 250-byte row, its log entry, a notification.
const SCHEMA: &str = "
    DROP SCHEMA IF EXISTS ceiling CASCADE;
    CREATE SCHEMA ceiling;
    CREATE TABLE ceiling.counter AS SELECT 0::bigint AS revision;
    CREATE TABLE ceiling.objects (key text COLLATE \"C\" PRIMARY KEY, revision bigint, body text);
    CREATE TABLE ceiling.changes (revision bigint PRIMARY KEY, key text, body text)";

const BATCH: &str = "
    WITH head AS (UPDATE ceiling.counter SET revision = revision + cardinality($1) RETURNING revision),
    batch AS (
        SELECT head.revision - cardinality($1) + w.position AS revision, w.key, w.body
        FROM head, unnest($1, $2) WITH ORDINALITY w (key, body, position)
    ),
    stored AS (
        INSERT INTO ceiling.objects SELECT key, revision, body FROM batch
        ON CONFLICT (key) DO UPDATE SET revision = excluded.revision, body = excluded.body
    ),
    logged AS (INSERT INTO ceiling.changes SELECT revision, key, body FROM batch)
    SELECT pg_notify('ceiling', '')";

/// As long as placing 200,000 pods takes, so that both meet checkpoints and new segments of the log.
const RUN: Duration = Duration::from_secs(10);

/// Writes a second from one client, on the server's PostgreSQL but outside its database.
pub async fn writes_a_second(server: &Server, batch: usize) -> f64 {
    let mut connection = server.connect("postgres").await;
    sqlx::raw_sql(SCHEMA).execute(&mut connection).await.unwrap();
    let (began, bodies, mut writes) = (Instant::now(), vec!["x".repeat(250); batch], 0);
    while began.elapsed() < RUN {
        let keys: Vec<_> = (0..batch).map(|_| format!("{:016x}", fastrand::u64(..))).collect();
        sqlx::query(BATCH).bind(keys).bind(&bodies).execute(&mut connection).await.unwrap();
        writes += batch;
    }
    let rate = writes as f64 / began.elapsed().as_secs_f64();
    sqlx::raw_sql("DROP SCHEMA ceiling CASCADE; CHECKPOINT").execute(&mut connection).await.unwrap();
    rate
}
