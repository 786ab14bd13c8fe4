//! The few reads that the in-memory view cannot answer.

use sqlx::Row;

use super::read_pool::Reading;
use super::{Change, Database, StoreError, rows};
use crate::model::{Farm, Filter, NodeName, Record, Revision, Selector, Time, TokenId};

/// A watcher that is catching up holds one page in memory.
const HISTORY_PAGE: i64 = 500;
/// Bounds the work of one call when the filter passes few changes.
const HISTORY_SCAN: u64 = 50_000;

impl Database {
    /// The changes after `after` that `filter` may match, and the revision up to which the page is
    /// complete, at most `until`. `None` if history does not reach back so far.
    pub async fn history(
        &self,
        after: Revision,
        until: Revision,
        filter: &Filter,
        reader: Option<TokenId>,
    ) -> Result<Option<(Vec<Change>, Revision)>, StoreError> {
        let until = until.min(Revision(after.0.saturating_add(HISTORY_SCAN)));
        let query = sqlx::query(
            "SELECT k.history_start, c.revision AS head, l.* FROM cluster k CROSS JOIN counter c LEFT JOIN (
                 SELECT * FROM changes
                 WHERE revision > $1 AND revision <= $2 AND kind = ANY ($3)
                   AND ($4::text IS NULL OR node = $4) AND ($5::text IS NULL OR app = $5 OR ($7 AND kind = 'node'))
                 ORDER BY revision LIMIT $6
             ) l ON true ORDER BY l.revision",
        )
        .bind(rows::signed(after))
        .bind(rows::signed(until))
        .bind(&filter.kinds)
        .bind(filter.node.as_ref().map(NodeName::as_str))
        .bind(filter.app.as_ref().map(|app| app.as_str()))
        .bind(HISTORY_PAGE)
        .bind(filter.all_nodes);
        let page = self.read(Reading::History(reader), query).await?;
        let Some(first) = page.first() else { return Ok(None) };
        if rows::revision(first, "history_start")? > after || rows::revision(first, "head")? < until {
            return Ok(None);
        }
        let changes = rows::changes(&page)?;
        let reached = changes.get(HISTORY_PAGE as usize - 1).map_or(until, |last| last.revision);
        Ok(Some((changes, reached)))
    }

    /// The fingerprint of the request that used this idempotency key, and the object in its reply.
    pub async fn receipt(&self, key: &str) -> Result<Option<(String, Record)>, StoreError> {
        let query =
            sqlx::query("SELECT fingerprint, kind, body, revision FROM receipts WHERE key = $1").bind(key);
        let Some(row) = self.read(Reading::Lookup, query).await?.pop() else { return Ok(None) };
        let Some(Ok(mut reply)) = Record::decode(row.try_get("kind")?, row.try_get("body")?, None) else {
            return Err(StoreError::Refused(
                "the stored reply for this idempotency key cannot be read".to_owned(),
            ));
        };
        reply.stamp(rows::revision(&row, "revision")?);
        Ok(Some((row.try_get("fingerprint")?, reply)))
    }

    pub async fn farms(&self) -> Result<Vec<Farm>, StoreError> {
        let query = sqlx::query(
            "SELECT f.name, coalesce(s.version, '0.1.0') AS version, selector, shards, liveness,
                    rollfarm_micros(joined_at) AS joined_at
             FROM live_farms f LEFT JOIN live_sessions s USING (pid)
             ORDER BY f.name COLLATE \"C\", joined_at",
        );
        let farm = |row: &sqlx::postgres::PgRow| {
            let selector = row.try_get::<&str, _>("selector")?.parse::<Selector>();
            Ok(Farm {
                name: row.try_get("name")?,
                version: row.try_get("version")?,
                selector: selector.map_err(|error| StoreError::Refused(error.to_string()))?,
                shards: row.try_get::<Vec<i32>, _>("shards")?.into_iter().flat_map(u16::try_from).collect(),
                liveness: row.try_get("liveness")?,
                joined_at: Time::from_unix_micros(row.try_get("joined_at")?),
            })
        };
        self.read(Reading::Lookup, query).await?.iter().map(farm).collect()
    }
}
