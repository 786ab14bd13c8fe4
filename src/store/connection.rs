//! Connections that are opened on demand and thrown away at the first fault.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgRow};
use sqlx::query::Query;
use sqlx::{Connection, PgConnection, Postgres, Row};
use tokio::sync::Semaphore;

use super::{Clock, StoreError};

/// For connecting, and for any statement that does little work.
pub(super) const QUICK: Duration = Duration::from_secs(3);
/// For a statement that may read or write thousands of rows on a busy machine.
pub(super) const SLOW: Duration = Duration::from_secs(15);
/// A connection that has been idle for longer is pinged first, so that a write is not lost in a dead one.
const TRUSTED_IDLE: Duration = Duration::from_secs(1);
/// Only watches that catch up, and a few rare routes, read from the database.
const READ_CONNECTIONS: usize = 4;

/// Whatever the database's defaults are, commits are durable and each statement sees the latest
/// one. The wait for a lock ends before ours does, so a write that we gave up on does not linger.
const SESSION_SETTINGS: &str = "
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '10s';
    SET statement_timeout = 0;
    SET idle_session_timeout = 0;
    SET idle_in_transaction_session_timeout = '30s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// The way to one database.
#[derive(Clone)]
pub(crate) struct Database(Arc<Inner>);

struct Inner {
    /// May lead through a pooler in transaction mode.
    pooled: PgConnectOptions,
    direct: PgConnectOptions,
    /// Grows with each lost connection. The others are then likely dead too, so they are replaced.
    faults: AtomicU64,
    idle_readers: Mutex<Vec<Open>>,
    readers: Semaphore,
    clock: Clock,
    /// Marks this server's own notifications.
    sender: String,
}

/// A connection between two uses.
pub(super) struct Open {
    pub connection: PgConnection,
    faults_at_opening: u64,
    used_at: Instant,
}

impl Database {
    pub fn new(pooled: PgConnectOptions, direct: Option<PgConnectOptions>) -> Self {
        // A pooler refuses start-up parameters that it does not know.
        let pooled = pooled.extra_float_digits(None);
        Self(Arc::new(Inner {
            direct: direct.unwrap_or_else(|| pooled.clone()),
            pooled,
            faults: AtomicU64::new(0),
            idle_readers: Mutex::default(),
            readers: Semaphore::new(READ_CONNECTIONS),
            clock: Clock::default(),
            sender: uuid::Uuid::new_v4().simple().to_string(),
        }))
    }

    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    pub(super) fn sender(&self) -> &str {
        &self.0.sender
    }

    pub(super) fn direct_options(&self, job: &str) -> PgConnectOptions {
        self.0.direct.clone().application_name(&format!("rollfarm {job}"))
    }

    /// A new session of our own, named for its `job` in `pg_stat_activity`.
    pub(super) async fn connect(&self, job: &str) -> Result<PgConnection, StoreError> {
        let mut connection = connect_to_primary(&self.direct_options(job)).await?;
        within(QUICK, sqlx::raw_sql(SESSION_SETTINGS).execute(&mut connection)).await?;
        Ok(connection)
    }

    /// Two idle clients of a pooler in transaction mode are served by one backend. Real sessions never are.
    pub(super) async fn refuse_pooler(&self) -> Result<(), StoreError> {
        let options = self.direct_options("setup");
        let mut sessions = [connect_to_primary(&options).await?, connect_to_primary(&options).await?];
        let mut pids: Vec<i32> = Vec::new();
        for turn in [0, 1, 0] {
            let row = within(QUICK, sqlx::raw_sql("SELECT pg_backend_pid()").fetch_one(&mut sessions[turn]))
                .await?;
            pids.push(row.try_get(0)?);
        }
        for session in sessions {
            within(QUICK, session.close()).await?;
        }
        if pids[0] == pids[1] || pids[0] != pids[2] { Err(StoreError::Pooled) } else { Ok(()) }
    }

    /// The connection in `kept` if it is still good, or else a new one. Put it back with [`Open::keep`].
    pub(super) async fn resume(&self, kept: &mut Option<Open>, job: &str) -> Result<Open, StoreError> {
        match self.still_good(kept.take()).await {
            Some(open) => Ok(open),
            None => self.opened(self.connect(job)).await,
        }
    }

    async fn opened(
        &self,
        connecting: impl Future<Output = Result<PgConnection, StoreError>>,
    ) -> Result<Open, StoreError> {
        let faults_at_opening = self.0.faults.load(Ordering::Relaxed);
        Ok(Open {
            connection: connecting.await.map_err(StoreError::into_outage)?,
            faults_at_opening,
            used_at: Instant::now(),
        })
    }

    async fn still_good(&self, open: Option<Open>) -> Option<Open> {
        let mut open = open.filter(|open| open.faults_at_opening == self.0.faults.load(Ordering::Relaxed))?;
        if open.used_at.elapsed() > TRUSTED_IDLE {
            self.attempt(QUICK, open.connection.ping()).await.ok()?;
        }
        Some(open)
    }

    /// Runs one call under a time limit, and takes note if the connection is lost.
    pub(super) async fn attempt<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = sqlx::Result<T>>,
    ) -> Result<T, StoreError> {
        within(limit, call).await.inspect_err(|error| {
            if matches!(error, StoreError::Away(_)) {
                self.note_fault();
            }
        })
    }

    /// Gives up on a long call early once it is slow and another connection has been lost since it
    /// began. Otherwise one silent link would hold up all writes for the whole of its time limit.
    pub(super) async fn unless_cut_off<T>(
        &self,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let faults_before = self.0.faults.load(Ordering::Relaxed);
        let cut_off = async {
            tokio::time::sleep(QUICK).await;
            while self.0.faults.load(Ordering::Relaxed) == faults_before {
                tokio::time::sleep(TRUSTED_IDLE / 4).await;
            }
        };
        tokio::select! {
            biased;
            result = call => result,
            () = cut_off => Err(StoreError::Away("the link to it has gone silent".to_owned())),
        }
    }

    pub(super) fn note_fault(&self) {
        self.0.faults.fetch_add(1, Ordering::Relaxed);
    }

    /// Runs a query that needs no session of its own.
    pub(super) async fn read(
        &self,
        query: Query<'_, Postgres, PgArguments>,
    ) -> Result<Vec<PgRow>, StoreError> {
        // Its state is tens of KiB, which every watch and request that might read would otherwise carry.
        Box::pin(self.read_on_any_connection(query)).await
    }

    async fn read_on_any_connection(
        &self,
        query: Query<'_, Postgres, PgArguments>,
    ) -> Result<Vec<PgRow>, StoreError> {
        let turn = tokio::time::timeout(SLOW, self.0.readers.acquire()).await;
        let _turn = turn.map_err(|_| StoreError::Away("all its connections are busy".to_owned()))?;
        let kept = self.0.idle_readers.lock().pop();
        let mut open = match self.still_good(kept).await {
            Some(open) => open,
            None => {
                self.opened(connect_to_primary(&self.0.pooled.clone().application_name("rollfarm reads")))
                    .await?
            }
        };
        // An unnamed statement inside a transaction is the one form that every pooler keeps on one backend.
        let rows = self.attempt(QUICK * 2, async {
            sqlx::raw_sql("BEGIN READ ONLY; SET LOCAL idle_in_transaction_session_timeout = '10s'")
                .execute(&mut open.connection)
                .await?;
            let rows = query.persistent(false).fetch_all(&mut open.connection).await?;
            sqlx::raw_sql("COMMIT").execute(&mut open.connection).await?;
            Ok(rows)
        });
        let rows = rows.await?;
        self.0.idle_readers.lock().extend(open.keep());
        Ok(rows)
    }
}

impl Open {
    pub fn keep(self) -> Option<Self> {
        Some(Self { used_at: Instant::now(), ..self })
    }
}

/// A standby grants advisory locks and answers reads, so it would look like a working database.
async fn connect_to_primary(options: &PgConnectOptions) -> Result<PgConnection, StoreError> {
    let mut connection = within(QUICK, PgConnection::connect_with(options)).await?;
    let row = within(QUICK, sqlx::raw_sql("SELECT pg_is_in_recovery()").fetch_one(&mut connection)).await?;
    if row.try_get(0)? { Err(StoreError::Standby) } else { Ok(connection) }
}

pub(super) async fn within<T>(
    limit: Duration,
    call: impl Future<Output = sqlx::Result<T>>,
) -> Result<T, StoreError> {
    match tokio::time::timeout(limit, call).await {
        Ok(result) => Ok(result?),
        Err(_) => Err(StoreError::Away(format!("it did not answer within {}s", limit.as_secs()))),
    }
}
