//! Connections that are opened on demand and thrown away at the first fault.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, Connection, PgConnection, PgPool, Row};

use super::{Clock, StoreError, read_pool};
use crate::model::SoftwareVersion;

/// For connecting, and for any statement that does little work.
pub(super) const QUICK: Duration = Duration::from_secs(3);
/// For a statement that may read or write thousands of rows on a busy machine.
pub(super) const SLOW: Duration = Duration::from_secs(15);
/// A connection that has been idle for longer is pinged first, so that a write is not lost in a dead one.
pub(super) const TRUSTED_IDLE: Duration = Duration::from_secs(1);

/// Whatever the database's defaults are, commits are durable and each statement sees the latest
/// one. The wait for a lock ends before ours does, so a write that we gave up on does not linger.
///
/// Postgres guesses thousands of rows for a table that it has not analysed, and never analyses one
/// that has a single row and few writes. A join of those then looks costly enough to compile, which
/// takes 200 ms for a query that runs in a tenth of one. So JIT is off.
const SESSION_SETTINGS: &str = "
    SET jit = off;
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '10s';
    SET statement_timeout = 0;
    SET idle_session_timeout = 0;
    SET idle_in_transaction_session_timeout = '30s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// What a session is for. Its name is in `pg_stat_activity`, where servers of every version look for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Job {
    Committer,
    Farm,
    Feed,
    Listener,
    Liveness,
    Migrations,
    Reads,
    Restore,
    Setup,
    Snapshot,
    Upkeep,
}

/// The way to one database.
#[derive(Clone)]
pub(crate) struct Database(Arc<Inner>);

struct Inner {
    direct: PgConnectOptions,
    /// May lead through a pooler in transaction mode.
    read_pool: PgPool,
    last_fault: LastFault,
    clock: Clock,
    /// Marks this server's own notifications.
    sender: String,
    /// Unset in a program that only backs up or restores.
    server_name: OnceLock<String>,
    cluster_version: Mutex<SoftwareVersion>,
}

/// When a connection was last lost. Those from before then are likely dead too, so they are replaced.
#[derive(Clone, Default)]
pub(super) struct LastFault(Arc<Mutex<Option<Instant>>>);

/// The one connection of a job, between two uses.
pub(super) struct KeptConnection {
    pub connection: PgConnection,
    opened_at: Instant,
    used_at: Instant,
}

impl Job {
    pub fn application_name(self) -> &'static str {
        match self {
            Self::Committer => "rollfarm committer",
            Self::Farm => "rollfarm farm",
            Self::Feed => "rollfarm feed",
            Self::Listener => "rollfarm listener",
            Self::Liveness => "rollfarm liveness",
            Self::Migrations => "rollfarm migrations",
            Self::Reads => "rollfarm reads",
            Self::Restore => "rollfarm restore",
            Self::Setup => "rollfarm setup",
            Self::Snapshot => "rollfarm snapshot",
            Self::Upkeep => "rollfarm upkeep",
        }
    }
}

impl LastFault {
    pub fn is_within(&self, age: Duration) -> bool {
        self.0.lock().is_some_and(|at| at.elapsed() <= age)
    }
}

impl Database {
    pub fn new(pooled: PgConnectOptions, direct: Option<PgConnectOptions>) -> Self {
        // A pooler refuses start-up parameters that it does not know.
        let pooled = pooled.extra_float_digits(None);
        let last_fault = LastFault::default();
        Self(Arc::new(Inner {
            direct: direct.unwrap_or_else(|| pooled.clone()),
            read_pool: read_pool::new(pooled, last_fault.clone()),
            last_fault,
            clock: Clock::default(),
            sender: uuid::Uuid::new_v4().simple().to_string(),
            server_name: OnceLock::new(),
            cluster_version: Mutex::default(),
        }))
    }

    /// The name under which other servers will know this one.
    pub fn set_server_name(&self, name: &str) {
        self.0.server_name.get_or_init(|| name.to_owned());
    }

    pub(super) fn server_name(&self) -> &str {
        self.0.server_name.get().map_or("", String::as_str)
    }

    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    /// As the log was last read.
    pub(super) fn cluster_version(&self) -> SoftwareVersion {
        *self.0.cluster_version.lock()
    }

    pub(super) fn note_cluster_version(&self, version: SoftwareVersion) {
        *self.0.cluster_version.lock() = version;
    }

    pub(super) fn sender(&self) -> &str {
        &self.0.sender
    }

    pub(super) fn read_pool(&self) -> &PgPool {
        &self.0.read_pool
    }

    pub(super) fn direct_options(&self, job: Job) -> PgConnectOptions {
        self.0.direct.clone().application_name(job.application_name())
    }

    /// A new session of our own.
    pub(super) async fn connect(&self, job: Job) -> Result<PgConnection, StoreError> {
        let mut connection = self.connect_to_primary(job).await?;
        let SoftwareVersion { major, minor } = SoftwareVersion::CURRENT;
        let settings = format!("{SESSION_SETTINGS}; SET rollfarm.version = '{{{major},{minor}}}'");
        within(QUICK, sqlx::raw_sql(AssertSqlSafe(settings)).execute(&mut connection)).await?;
        if matches!(job, Job::Feed | Job::Farm) {
            within(QUICK, self.register_session(&mut connection)).await?;
        }
        Ok(connection)
    }

    async fn connect_to_primary(&self, job: Job) -> Result<PgConnection, StoreError> {
        let mut connection = within(QUICK, PgConnection::connect_with(&self.direct_options(job))).await?;
        if within(QUICK, is_standby(&mut connection)).await? {
            Err(StoreError::Standby)
        } else {
            Ok(connection)
        }
    }

    /// Two idle clients of a pooler in transaction mode are served by one backend. Real sessions never are.
    pub(super) async fn refuse_pooler(&self) -> Result<(), StoreError> {
        let backend_of = async |session: &mut PgConnection| {
            let row = within(QUICK, sqlx::raw_sql("SELECT pg_backend_pid()").fetch_one(session)).await?;
            Ok::<i32, StoreError>(row.try_get(0)?)
        };
        let mut one = self.connect_to_primary(Job::Setup).await?;
        let mut other = self.connect_to_primary(Job::Setup).await?;
        let first = backend_of(&mut one).await?;
        let is_shared = backend_of(&mut other).await? == first;
        let has_moved = backend_of(&mut one).await? != first;
        within(QUICK, one.close()).await?;
        within(QUICK, other.close()).await?;
        if is_shared || has_moved { Err(StoreError::Pooled) } else { Ok(()) }
    }

    /// The connection in `kept` if it is still good, or else a new one. Put it back with [`KeptConnection::keep`].
    pub(super) async fn reuse_or_connect(
        &self,
        kept: &mut Option<KeptConnection>,
        job: Job,
    ) -> Result<KeptConnection, StoreError> {
        if let Some(mut kept) = kept.take()
            && self.is_still_good(&mut kept).await
        {
            return Ok(kept);
        }
        let opened_at = Instant::now();
        let connection = self.connect(job).await.map_err(StoreError::into_outage)?;
        Ok(KeptConnection { connection, opened_at, used_at: Instant::now() })
    }

    async fn is_still_good(&self, kept: &mut KeptConnection) -> bool {
        if self.has_lost_a_connection_within(kept.opened_at.elapsed()) {
            return false;
        }
        kept.used_at.elapsed() <= TRUSTED_IDLE || self.attempt(QUICK, kept.connection.ping()).await.is_ok()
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
        let began = Instant::now();
        let cut_off = async {
            tokio::time::sleep(QUICK).await;
            while !self.has_lost_a_connection_within(began.elapsed()) {
                tokio::time::sleep(TRUSTED_IDLE / 4).await;
            }
        };
        tokio::select! {
            biased;
            result = call => result,
            () = cut_off => Err(StoreError::Away("the link to it has gone silent".to_owned())),
        }
    }

    pub(super) fn has_lost_a_connection_within(&self, span: Duration) -> bool {
        self.0.last_fault.is_within(span)
    }

    pub(super) fn note_fault(&self) {
        *self.0.last_fault.0.lock() = Some(Instant::now());
    }
}

impl KeptConnection {
    pub fn keep(self) -> Option<Self> {
        Some(Self { used_at: Instant::now(), ..self })
    }
}

/// A standby grants advisory locks and answers reads, so it would look like a working database.
pub(super) async fn is_standby(connection: &mut PgConnection) -> sqlx::Result<bool> {
    sqlx::raw_sql("SELECT pg_is_in_recovery()").fetch_one(connection).await?.try_get(0)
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
