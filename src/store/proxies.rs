//! The last report of each proxy. Any server takes one in, and the one that has the duties reads them all.

use sqlx::Row;
use uuid::Uuid;

use super::connection::{Job, KeptConnection, QUICK};
use super::read_pool::Reading;
use super::{Database, StoreError};
use crate::model::{Proxy, ProxyReport, RouteTraffic, Time, TokenId};

/// Far more than a fleet has hosts. It bounds what a stolen token can store.
const MOST_PROXIES: i64 = 50_000;

/// A report is worth nothing a few seconds later, so it does not wait for the disk.
const STORE: &str = "
    INSERT INTO proxies SELECT $1, $2, $3, $4, now(), $5, $6 FROM set_config('synchronous_commit', 'off', true)
    WHERE EXISTS (SELECT FROM proxies WHERE id = $1) OR (SELECT count(*) FROM proxies) < $7
    ON CONFLICT (id) DO UPDATE
    SET sequence = excluded.sequence, has_stopped = excluded.has_stopped, seen_at = excluded.seen_at,
        report = excluded.report, traffic = excluded.traffic
    WHERE proxies.token = excluded.token AND proxies.sequence < excluded.sequence";

/// It connects when it is first used, so a cluster without proxies has no such session.
pub(crate) struct ProxyWriter {
    database: Database,
    kept: Option<KeptConnection>,
}

impl ProxyWriter {
    pub fn new(database: Database) -> Self {
        Self { database, kept: None }
    }

    pub async fn store(
        &mut self,
        id: Uuid,
        token: Option<TokenId>,
        mut report: ProxyReport,
    ) -> Result<(), StoreError> {
        let traffic = serde_json::json!(std::mem::take(&mut report.traffic)).to_string();
        let query = sqlx::query(STORE)
            .bind(id)
            .bind(token.map(|token| token.to_string()).unwrap_or_default())
            .bind(i64::from(report.sequence))
            .bind(report.has_stopped)
            .bind(serde_json::json!(report).to_string())
            .bind(traffic)
            .bind(MOST_PROXIES);
        let mut session = self.database.reuse_or_connect(&mut self.kept, Job::Proxies).await?;
        self.database.attempt(QUICK, query.execute(&mut session.connection)).await?;
        // Each new proxy clears away those that are long gone, so nothing else need look.
        if report.sequence <= 1 {
            let sweep = sqlx::query("DELETE FROM proxies WHERE seen_at < now() - interval '10 minutes'");
            self.database.attempt(QUICK, sweep.execute(&mut session.connection)).await?;
        }
        self.kept = session.keep();
        Ok(())
    }
}

impl Database {
    /// Those that have not said that they have stopped, silent ones too.
    pub async fn proxies(&self) -> Result<Vec<Proxy>, StoreError> {
        let query =
            sqlx::query("SELECT id, rollfarm_micros(seen_at), report FROM proxies WHERE NOT has_stopped");
        let mut proxies = Vec::new();
        for row in self.read(Reading::Lookup, query).await? {
            let report = serde_json::from_str::<ProxyReport>(row.try_get(2)?);
            proxies.push(
                report
                    .unwrap_or_default()
                    .into_proxy(row.try_get(0)?, Time::from_unix_micros(row.try_get(1)?)),
            );
        }
        Ok(proxies)
    }

    /// What each proxy that has reported lately has counted.
    pub async fn traffic(&self) -> Result<Vec<(Uuid, Vec<RouteTraffic>)>, StoreError> {
        let query = sqlx::query(
            "SELECT id, traffic FROM proxies WHERE traffic <> '[]' AND seen_at > now() - interval '1 minute'",
        );
        let mut all = Vec::new();
        for row in self.read(Reading::Lookup, query).await? {
            all.push((row.try_get(0)?, serde_json::from_str(row.try_get(1)?).unwrap_or_default()));
        }
        Ok(all)
    }
}
