//! Reading the audit log.

use serde_json::json;
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::read_pool::Reading;
use super::{Database, StoreError, rows};
use crate::model::{App, AuditEvent, EventFilter, Revision, TokenId};

/// The wanted name and actor come as a JSON object, and are read from that as they are from an event.
const NEWEST: &str = "
    SELECT revision, body::text FROM events
    WHERE revision < $1 AND ($2::text IS NULL OR app = $2) AND ($3::text IS NULL OR kind = $3)
      AND ($4::text[] IS NULL OR kind = ANY ($4))
      AND ($5::text IS NULL OR rollfarm_event_field(body, 'name') = rollfarm_event_field($5::json, 'name'))
      AND ($6::text IS NULL OR rollfarm_event_field(body, 'actor') = rollfarm_event_field($6::json, 'actor'))
    ORDER BY revision DESC LIMIT $7";

const ALERTS_AFTER: &str = "SELECT revision, body::text FROM events WHERE kind = 'alert' AND revision > $1 ORDER BY revision LIMIT 100";

impl Database {
    /// The newest events before a revision, newest first.
    pub async fn events(
        &self,
        before: Revision,
        filter: &EventFilter,
        limit: usize,
        reader: Option<TokenId>,
    ) -> Result<Vec<AuditEvent>, StoreError> {
        let wanted =
            |field: &str, value: &str| self.storable(&json!({field: value}).to_string()).into_owned();
        let query = sqlx::query(NEWEST)
            .bind(rows::signed(before))
            .bind(filter.app.as_ref().map(App::as_str))
            .bind(&filter.kind)
            .bind(filter.visible_kinds)
            .bind(filter.name.as_ref().map(|name| wanted("name", name)))
            .bind(filter.actor.as_ref().map(|actor| wanted("actor", actor)))
            .bind(limit as i64);
        self.read(Reading::Events(reader), query).await?.iter().map(event).collect()
    }

    /// The next few events of alerts, oldest first.
    pub async fn alert_events_after(&self, after: Revision) -> Result<Vec<AuditEvent>, StoreError> {
        let query = sqlx::query(ALERTS_AFTER).bind(rows::signed(after));
        self.read(Reading::Alerts, query).await?.iter().map(event).collect()
    }
}

fn event(row: &PgRow) -> Result<AuditEvent, StoreError> {
    let revision = rows::revision(row, "revision")?;
    let mut event: AuditEvent = serde_json::from_str(row.try_get("body")?)
        .map_err(|_| StoreError::Refused(format!("the stored event {revision} cannot be read")))?;
    event.stamp(revision);
    Ok(event)
}
