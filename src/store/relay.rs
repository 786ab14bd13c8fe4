//! The relay's use of Postgres: its key, and NOTIFY.

use super::connection::{Job, KeptConnection, QUICK};
use super::{Database, StoreError};

pub(super) const CHANNEL: &str = "rollfarm_relay";

/// It connects when it is first used, so a cluster that relays nothing has no such session.
pub(crate) struct RelaySession {
    database: Database,
    kept: Option<KeptConnection>,
}

impl RelaySession {
    pub fn new(database: Database) -> Self {
        Self { database, kept: None }
    }

    /// The cluster's key. `first` is stored if there is none yet.
    pub async fn key(&mut self, first: &[u8]) -> Result<Vec<u8>, StoreError> {
        let mut session = self.database.reuse_or_connect(&mut self.kept, Job::Relay).await?;
        let reading = async {
            let read = || sqlx::query_scalar::<_, Vec<u8>>("SELECT key FROM relay_key");
            if let Some(key) = read().fetch_optional(&mut session.connection).await? {
                return Ok(key);
            }
            let store = sqlx::query("INSERT INTO relay_key (key) VALUES ($1) ON CONFLICT DO NOTHING");
            store.bind(first).execute(&mut session.connection).await?;
            read().fetch_one(&mut session.connection).await
        };
        let key = self.database.attempt(QUICK, reading).await?;
        self.kept = session.keep();
        Ok(key)
    }

    /// They are one transaction, so each listener gets them all in a row, or none.
    pub async fn notify(&mut self, payloads: &[String]) -> Result<(), StoreError> {
        let mut session = self.database.reuse_or_connect(&mut self.kept, Job::Relay).await?;
        let query = sqlx::query("SELECT pg_notify($1, payload) FROM unnest($2::text[]) payload");
        self.database
            .attempt(QUICK, query.bind(CHANNEL).bind(payloads).execute(&mut session.connection))
            .await?;
        self.kept = session.keep();
        Ok(())
    }
}
