//! Reading the audit log.

use serde_json::json;
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::read_pool::Reading;
use super::{Database, StoreError, rows};
use crate::model::{App, AuditEvent, EventFilter, Kind, Revision, Span, Token, TokenId};

/// The wanted texts come as JSON objects, and are read from those as they are from an event. The token has
/// no index, so `strpos` passes over most rows before any is parsed.
const NEWEST: &str = "
    SELECT revision, body::text FROM events
    WHERE revision < $1 AND revision >= $8 AND ($2::text IS NULL OR app = $2) AND ($3::text IS NULL OR kind = $3)
      AND ($4::text[] IS NULL OR kind = ANY ($4))
      AND ($5::text IS NULL OR rollfarm_event_field(body, 'name') = rollfarm_event_field($5::json, 'name'))
      AND ($6::text IS NULL OR rollfarm_event_field(body, 'actor') = rollfarm_event_field($6::json, 'actor'))
      AND ($9::text IS NULL OR (strpos(body::text, $9) > 0 AND starts_with(rollfarm_event_field(body, 'token'), $9)))
      AND ($10::text IS NULL OR starts_with(rollfarm_event_field(body, 'detail'), rollfarm_event_field($10::json, 'detail')))
      AND ($11::text IS NULL OR rollfarm_event_field(body, 'at') COLLATE \"C\" >= $11)
      AND ($12::text IS NULL OR rollfarm_event_field(body, 'at') COLLATE \"C\" < $12)
    ORDER BY revision DESC LIMIT $7";

/// Hexadecimal digits sort before `g` in every collation.
const WHOLE_ID: &str = "
    SELECT rollfarm_event_field(body, 'name') AS name FROM events
    WHERE rollfarm_event_field(body, 'name') > $1 AND rollfarm_event_field(body, 'name') < $1 || 'g'
      AND starts_with(rollfarm_event_field(body, 'name'), $1 || '-')
    ORDER BY 1 LIMIT 1";

/// An event has the time at which it was planned, and commits within this long.
const LONGEST_COMMIT: Span = Span::from_secs(60);

/// Events are nearly in the order of their times, so halving the range needs no index on time.
const FIRST_REVISION_FROM: &str = "
    WITH RECURSIVE search (low, high) AS (
        SELECT 0::bigint, $2::bigint
        UNION ALL
        SELECT CASE WHEN is_late THEN low ELSE middle + 1 END, CASE WHEN is_late THEN middle ELSE high END
        FROM search, LATERAL (SELECT (low + high) / 2 AS middle) m, LATERAL (
            SELECT coalesce((SELECT rollfarm_event_field(body, 'at') COLLATE \"C\" >= $1 FROM events
                             WHERE revision >= middle ORDER BY revision LIMIT 1), true) AS is_late
        ) l
        WHERE low < high
    )
    SELECT max(low) AS revision FROM search";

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
        let read = |query| self.read(Reading::Events(reader), query);
        let mut range = [Revision(0), before];
        let widened = [
            filter.from.map(|from| from.minus(LONGEST_COMMIT)),
            filter.until.map(|until| until + LONGEST_COMMIT),
        ];
        for (bound, time) in range.iter_mut().zip(widened) {
            let Some(time) = time else { continue };
            let query = sqlx::query(FIRST_REVISION_FROM).bind(time.to_string()).bind(rows::signed(before));
            if let Some(row) = read(query).await?.first() {
                *bound = rows::revision(row, "revision")?;
            }
        }

        let wanted = |field: &str, value: Option<&str>| {
            value.map(|value| self.storable(&json!({field: value}).to_string()).into_owned())
        };
        let newest = |kind: Option<&str>, name: Option<&str>, start_of_detail: Option<&str>| {
            sqlx::query(NEWEST)
                .bind(rows::signed(range[1]))
                .bind(filter.app.as_ref().map(App::as_str))
                .bind(kind)
                .bind(filter.visible_kinds)
                .bind(wanted("name", name))
                .bind(wanted("actor", filter.actor.as_deref()))
                .bind(limit as i64)
                .bind(rows::signed(range[0]))
                .bind(&filter.token)
                .bind(wanted("detail", start_of_detail))
                .bind(filter.from.map(|from| from.to_string()))
                .bind(filter.until.map(|until| until.to_string()))
        };
        // Each meaning of a name has a query of its own, since one with OR could use no index.
        let mut found = read(newest(filter.kind.as_deref(), filter.name.as_deref(), None)).await?;
        if let Some(short_id) = filter.short_id()
            && let Some(row) = read(sqlx::query(WHOLE_ID).bind(short_id)).await?.first()
        {
            found.extend(read(newest(filter.kind.as_deref(), Some(row.try_get("name")?), None)).await?);
        }
        if let Some(start) = filter.start_of_token_detail() {
            found.extend(read(newest(Some(Token::NAME), None, Some(&start))).await?);
        }
        let mut events = found.iter().map(event).collect::<Result<Vec<_>, _>>()?;
        events.sort_by_key(|event| std::cmp::Reverse(event.id));
        events.dedup_by_key(|event| event.id);
        events.truncate(limit);
        Ok(events)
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
