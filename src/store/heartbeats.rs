//! Reading when nodes were last heard from.

use sqlx::Row;

use super::connection::{Job, KeptConnection, QUICK};
use super::read_pool::Reading;
use super::{Database, StoreError};
use crate::model::{NodeName, Span, Time};

impl Database {
    /// When the node last gave a sign of life.
    pub async fn last_heard(&self, node: &NodeName) -> Result<Option<Time>, StoreError> {
        let query = sqlx::query("SELECT rollfarm_micros(seen_at) FROM heartbeats WHERE node = $1")
            .bind(node.as_str());
        let Some(row) = self.read(Reading::Lookup, query).await?.pop() else { return Ok(None) };
        Ok(Some(Time::from_unix_micros(row.try_get(0)?)))
    }
}

/// It has a direct connection, so that a fault in a pooler cannot keep dead nodes looking ready.
pub(crate) struct HeartbeatReader {
    database: Database,
    kept: Option<KeptConnection>,
}

impl HeartbeatReader {
    pub fn new(database: Database) -> Self {
        Self { database, kept: None }
    }

    /// The nodes not heard from for `least` or longer, and when they last were.
    pub async fn quiet_nodes(&mut self, least: Span) -> Result<Vec<(NodeName, Time)>, StoreError> {
        let mut session = self.database.reuse_or_connect(&mut self.kept, Job::Liveness).await?;
        let query = sqlx::query(
            "SELECT node, rollfarm_micros(seen_at) FROM heartbeats WHERE seen_at <= now() - $1 * interval '1 microsecond'",
        );
        let mut quiet = Vec::new();
        for row in self
            .database
            .attempt(QUICK, query.bind(least.micros()).fetch_all(&mut session.connection))
            .await?
        {
            let seen = Time::from_unix_micros(row.try_get(1)?);
            quiet.extend(row.try_get::<&str, _>(0)?.parse().ok().map(|node| (node, seen)));
        }
        self.kept = session.keep();
        Ok(quiet)
    }
}
