//! The indexes for searching the audit log.
//!
//! A migration cannot make them: on millions of events it would hold up every server's writes for as long
//! as that takes. So they are built in the background, and searches are slow until then.

use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::connection::Job;
use super::{Database, StoreError};

const INDEXES: [(&str, &str); 3] = [
    ("events_by_kind", "kind"),
    ("events_by_name", "rollfarm_event_field(body, 'name')"),
    ("events_by_actor", "rollfarm_event_field(body, 'actor')"),
];

/// The key is "rfevents" in ASCII, which no other program in the database is likely to use.
const TAKE_TURN: &str = "SELECT pg_try_advisory_lock(x'72666576656e7473'::bigint)";

impl Database {
    /// Builds those that are missing. False if another server is at it.
    pub(super) async fn build_event_indexes(&self) -> Result<bool, StoreError> {
        let mut connection = self.connect(Job::Indexes).await?;
        let has_turn = sqlx::query_scalar(TAKE_TURN).fetch_one(&mut connection).await?;
        if has_turn {
            build(&mut connection).await?;
        }
        connection.close().await?;
        Ok(has_turn)
    }
}

async fn build(connection: &mut PgConnection) -> sqlx::Result<()> {
    let mut statements = Vec::new();
    for (name, column) in INDEXES {
        let find = sqlx::query_scalar("SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass($1)");
        let is_valid: Option<bool> = find.bind(name).fetch_optional(&mut *connection).await?;
        // A build that was cut short leaves an index that nothing uses.
        if is_valid == Some(false) {
            statements.push(format!("DROP INDEX CONCURRENTLY {name}"));
        }
        if is_valid != Some(true) {
            statements.push(format!("CREATE INDEX CONCURRENTLY {name} ON events ({column}, revision)"));
        }
    }
    if !statements.is_empty() {
        // Only this gives Postgres statistics of the expressions, by which it chooses among the indexes.
        statements.push("ANALYZE events".to_owned());
    }
    for statement in statements {
        sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut *connection).await?;
    }
    Ok(())
}
