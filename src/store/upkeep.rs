//! Housekeeping that any server may do: trimming, clearing a stuck writer out of the way, and
//! bringing back what a restored database lacks.

use std::time::{Duration, Instant};

use sqlx::PgConnection;
use tokio::sync::Notify;

use super::connection::{Job, KeptConnection, SLOW, within};
use super::{Database, LoggedFaults, StoreError};
use crate::backoff::Backoff;
use crate::model::Span;

const INTERVAL: Duration = Duration::from_secs(1);
const INDEX_RETRIES: Backoff = Backoff::exact(Duration::from_secs(2), Duration::from_secs(600));
/// Rows deleted in one statement, so that trimming never stalls anything for long.
const PIECE: i64 = 5000;

/// Moves `history_start` and deletes up to it in one snapshot, so a reader sees both or neither.
/// It stops at the first change that is still young, whatever the times of those after it.
const TRIM_LOG: &str = "
    WITH oldest AS (SELECT revision, at FROM changes WHERE pg_try_advisory_xact_lock(3, 0) ORDER BY revision LIMIT $2),
    edge AS (
        SELECT coalesce(min(revision) FILTER (WHERE at >= now() - $1 * interval '1 microsecond') - 1, max(revision)) AS revision
        FROM oldest
    ),
    moved AS (UPDATE cluster SET history_start = edge.revision FROM edge WHERE history_start < edge.revision)
    DELETE FROM changes WHERE revision <= (SELECT revision FROM edge)";

const HAS_OLD_CHANGES: &str = "
    SELECT FROM (SELECT at FROM changes ORDER BY revision LIMIT 1) oldest WHERE at < now() - $1 * interval '1 microsecond'";

const TRIM_RECEIPTS: &str = "
    DELETE FROM receipts WHERE key = ANY (ARRAY(
        SELECT key FROM receipts WHERE at < now() - interval '24 hours' ORDER BY at LIMIT $1 FOR UPDATE SKIP LOCKED))";

/// The first row decides whether there is work, so an idle round reads one row and not a piece.
const TRIM_EVENTS: &str = "
    DELETE FROM events WHERE at < now() - $1 * interval '1 microsecond' AND revision = ANY (ARRAY(
        SELECT revision FROM events
        WHERE (SELECT at FROM events ORDER BY revision LIMIT 1) < now() - $1 * interval '1 microsecond'
        ORDER BY revision LIMIT $2 FOR UPDATE SKIP LOCKED))";

/// A call commits when its last few bytes arrive. If its server froze or was cut off just before
/// sending them, the backend sits on its locks, and no time-out of Postgres' own applies there.
///
/// A session belongs to the user that logged in, and a role that it has since taken can neither see nor end it.
const END_STUCK_WRITERS: &str = "
    SET LOCAL role = none;
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
      AND application_name IN ('rollfarm committer', 'rollfarm farm', 'rollfarm feed', 'rollfarm upkeep')
      AND backend_xid IS NOT NULL AND wait_event IN ('ClientRead', 'ClientWrite')
      AND query_start < now() - interval '2 seconds'";

/// A frozen server stops reading, too. Its blocked backends would hold back vacuum and the queue of
/// notifications, which in the end slows or stops everyone's commits.
const END_STUCK_READERS: &str = "
    SET LOCAL role = none;
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND wait_event = 'ClientWrite'
      AND query_start < now() - CASE application_name
          WHEN 'rollfarm snapshot' THEN interval '5 minutes'
          WHEN 'rollfarm listener' THEN interval '30 seconds'
          WHEN 'rollfarm feed' THEN interval '30 seconds'
          WHEN 'rollfarm reads' THEN interval '30 seconds' END";

/// Runs until it is dropped. The spans are how far back the change log and the audit log must reach.
pub(crate) async fn run_upkeep(database: Database, history: Span, event_history: Span) {
    let has_migrated = Notify::new();
    let rounds = async {
        let mut kept = None;
        let mut logged_faults = LoggedFaults::default();
        loop {
            tokio::time::sleep(INTERVAL).await;
            if let Err(error) =
                upkeep_round(&database, &mut kept, &has_migrated, history, event_history).await
                && logged_faults.is_due(&error)
            {
                tracing::warn!(%error, "cannot do the database's upkeep, so old changes and events pile up");
            }
        }
    };
    let indexes = async {
        loop {
            build_indexes(&database).await;
            has_migrated.notified().await;
        }
    };
    tokio::join!(rounds, indexes);
}

async fn build_indexes(database: &Database) {
    let mut retries = INDEX_RETRIES;
    loop {
        match database.build_event_indexes().await {
            Ok(true) => return,
            Ok(false) => {}
            Err(error) => tracing::warn!(%error, "cannot index the audit log, so searches of it are slow"),
        }
        retries.wait().await;
    }
}

async fn upkeep_round(
    database: &Database,
    kept: &mut Option<KeptConnection>,
    has_migrated: &Notify,
    history: Span,
    event_history: Span,
) -> Result<(), StoreError> {
    let mut session = database.reuse_or_connect(kept, Job::Upkeep).await?;
    let work = async {
        let connection = &mut session.connection;
        if sqlx::raw_sql(END_STUCK_WRITERS).execute(&mut *connection).await?.rows_affected() > 0 {
            tracing::warn!("ended the database session of a server that stalled in the middle of a write");
        }
        sqlx::raw_sql(END_STUCK_READERS).execute(&mut *connection).await?;
        sqlx::query(TRIM_RECEIPTS).bind(PIECE).execute(&mut *connection).await?;
        trim_log(connection, history).await?;
        sqlx::query(TRIM_EVENTS).bind(event_history.micros()).bind(PIECE).execute(&mut *connection).await?;
        Database::lacks_migrations(connection).await
    };
    let lacks_migrations = database.unless_cut_off(within(SLOW, work)).await?;
    *kept = session.keep();
    if lacks_migrations {
        tracing::warn!("the database was restored from an earlier version's dump; migrating it");
        database.migrate().await?;
        has_migrated.notify_one();
    }
    Ok(())
}

/// Stops after a while, so that a long backlog does not keep the other work waiting.
async fn trim_log(connection: &mut PgConnection, history: Span) -> sqlx::Result<()> {
    let started = Instant::now();
    while started.elapsed() < INTERVAL {
        let old_changes =
            sqlx::query(HAS_OLD_CHANGES).bind(history.micros()).fetch_all(&mut *connection).await?;
        if old_changes.is_empty() {
            break;
        }
        let trimmed =
            sqlx::query(TRIM_LOG).bind(history.micros()).bind(PIECE).execute(&mut *connection).await?;
        // Another server is at it.
        if trimmed.rows_affected() == 0 {
            break;
        }
    }
    Ok(())
}
