//! Holding every commit back, to put two writes in a chosen order.

use sqlx::{Connection, PgConnection};

use super::{Database, eventually};

/// A lock on the revision counter. Servers that wait for it get it in the order in which they came.
pub struct CommitHold {
    connection: PgConnection,
    database: Database,
}

impl CommitHold {
    pub async fn begin(database: &Database) -> Self {
        let mut connection = database.connect().await;
        sqlx::raw_sql("BEGIN; SELECT FROM counter FOR UPDATE").execute(&mut connection).await.unwrap();
        Self { connection, database: database.clone() }
    }

    /// Each server sends one batch at a time, so this counts servers.
    pub async fn until_waiting(&self, servers: i64) {
        let waiting = "SELECT count(*) FROM pg_stat_activity
                       WHERE datname = current_database() AND wait_event IN ('transactionid', 'tuple')";
        let enough = async || (self.database.number(waiting).await >= servers).then_some(());
        eventually(&format!("{servers} commits are held back"), enough).await;
    }

    pub async fn release(self) {
        self.connection.close().await.unwrap();
    }
}
