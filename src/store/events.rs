//! Reading the audit log.

use sqlx::Row;
use sqlx::postgres::PgRow;

use super::{Database, StoreError, rows};
use crate::model::{App, AuditEvent, EventFilter, Revision};

const NEWEST: &str = "
    SELECT revision, body::text FROM events
    WHERE revision < $1 AND ($2::text IS NULL OR app = $2) AND ($3::text IS NULL OR kind = $3)
      AND ($4::text[] IS NULL OR kind = ANY ($4))
      AND ($5::text IS NULL OR body ->> 'name' = $5) AND ($6::text IS NULL OR body ->> 'actor' = $6)
    ORDER BY revision DESC LIMIT $7";

const ALERTS_AFTER: &str = "SELECT revision, body::text FROM events WHERE kind = 'alert' AND revision > $1 ORDER BY revision LIMIT 100";

impl Database {
    /// The newest events before a revision, newest first.
    pub async fn events(
        &self,
        before: Revision,
        filter: &EventFilter,
        limit: usize,
    ) -> Result<Vec<AuditEvent>, StoreError> {
        let query = sqlx::query(NEWEST)
            .bind(rows::signed(before))
            .bind(filter.app.as_ref().map(App::as_str))
            .bind(&filter.kind)
            .bind(filter.visible_kinds)
            .bind(&filter.name)
            .bind(&filter.actor)
            .bind(limit as i64)
            // A plan that is kept could not use the index of whichever filter is given.
            .persistent(false);
        self.read(query).await?.iter().map(event).collect()
    }

    /// The next few events of alerts, oldest first.
    pub async fn alert_events_after(&self, after: Revision) -> Result<Vec<AuditEvent>, StoreError> {
        self.read(sqlx::query(ALERTS_AFTER).bind(rows::signed(after))).await?.iter().map(event).collect()
    }
}

fn event(row: &PgRow) -> Result<AuditEvent, StoreError> {
    let revision = rows::revision(row, "revision")?;
    let mut event: AuditEvent = serde_json::from_str(row.try_get("body")?)
        .map_err(|_| StoreError::Refused(format!("the stored event {revision} cannot be read")))?;
    event.stamp(revision);
    Ok(event)
}
