//! Connections that are opened on demand and thrown away at the first fault.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::faults::WriteFault;
use super::read_pool::ReadPools;
use super::{Clock, Route, StoreError};
use crate::model::SoftwareVersion;
use crate::model::in_ascii;

/// For connecting, and for any statement that does little work.
pub(super) const QUICK: Duration = Duration::from_secs(3);
/// For a statement that may read or write thousands of rows on a busy machine.
pub(super) const SLOW: Duration = Duration::from_secs(15);
/// A connection that has been idle for longer is pinged first, so that a write is not lost in a dead one.
pub(super) const TRUSTED_IDLE: Duration = Duration::from_secs(1);

/// Whatever the database's defaults are, commits are durable and each statement sees the latest
/// one.
///
/// Postgres guesses thousands of rows for a table that it has not analysed, and never analyses one
/// that has a single row and few writes. A join of those then looks costly enough to compile, which
/// takes 200 ms for a query that runs in a tenth of one. So JIT is off.
///
/// A session keeps its plans, and the log of a settled fleet is empty. A plan made then would scan the
/// whole log at every read once a release has filled it. So a table is scanned only where no index will do.
const SESSION_SETTINGS: &str = "
    SET jit = off;
    SET enable_seqscan = off;
    SET default_transaction_isolation = 'read committed';
    SET idle_session_timeout = 0;
    SET idle_in_transaction_session_timeout = '30s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// What a session is for. Its name is in `pg_stat_activity`, where servers of every version look for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Job {
    Committer,
    Farm,
    Feed,
    Indexes,
    Listener,
    Liveness,
    Migrations,
    Proxies,
    Reads,
    Relay,
    Restore,
    Setup,
    Snapshot,
    Upkeep,
}

/// The way to one database.
#[derive(Clone)]
pub(crate) struct Database(Arc<Inner>);

struct Inner {
    direct: Route,
    /// The way for reads, if they have one of their own. It may lead through a pooler in transaction mode.
    pooled: Option<Route>,
    read_pools: ReadPools,
    last_fault: LastFault,
    write_fault: WriteFault,
    /// Set if the database's encoding lacks some characters.
    stores_ascii_only: AtomicBool,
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
    pub opened_at: Instant,
    used_at: Instant,
}

impl Job {
    pub fn application_name(self) -> &'static str {
        match self {
            Self::Committer => "rollfarm committer",
            Self::Farm => "rollfarm farm",
            Self::Feed => "rollfarm feed",
            Self::Indexes => "rollfarm indexes",
            Self::Listener => "rollfarm listener",
            Self::Liveness => "rollfarm liveness",
            Self::Migrations => "rollfarm migrations",
            Self::Proxies => "rollfarm proxies",
            Self::Reads => "rollfarm reads",
            Self::Relay => "rollfarm relay",
            Self::Restore => "rollfarm restore",
            Self::Setup => "rollfarm setup",
            Self::Snapshot => "rollfarm snapshot",
            Self::Upkeep => "rollfarm upkeep",
        }
    }

    /// Postgres gives up before the server does, so that no statement lingers after its caller has gone.
    fn time_limits(self) -> &'static str {
        match self {
            Self::Feed | Self::Liveness | Self::Proxies | Self::Relay => {
                "SET lock_timeout = '2s'; SET statement_timeout = '14s'"
            }
            // A server that freezes loses its shards.
            Self::Farm => {
                "SET lock_timeout = '2s'; SET statement_timeout = '14s'; SET idle_session_timeout = '4s'"
            }
            // These may take long, or wait for another server's, but one that freezes must lose its lock.
            Self::Migrations | Self::Indexes => {
                "SET lock_timeout = 0; SET statement_timeout = 0;
                 SET idle_session_timeout = '5s'; SET idle_in_transaction_session_timeout = '5s'"
            }
            // It takes as long as the server needs to read every row.
            Self::Snapshot => "SET lock_timeout = '2s'; SET statement_timeout = 0",
            Self::Committer | Self::Listener | Self::Reads | Self::Restore | Self::Setup | Self::Upkeep => {
                "SET lock_timeout = '10s'; SET statement_timeout = '14s'"
            }
        }
    }
}

impl LastFault {
    pub fn is_within(&self, age: Duration) -> bool {
        self.0.lock().is_some_and(|at| at.elapsed() <= age)
    }
}

impl Database {
    /// With `direct`, only reads take `route`.
    pub fn new(route: Route, direct: Option<Route>) -> Self {
        let last_fault = LastFault::default();
        let read_pools = ReadPools::new(&route.last_good(Job::Reads), &last_fault);
        let (direct, pooled) = match direct {
            Some(direct) => (direct, Some(route)),
            None => (route, None),
        };
        Self(Arc::new(Inner {
            direct,
            pooled,
            read_pools,
            last_fault,
            write_fault: WriteFault::default(),
            stores_ascii_only: AtomicBool::new(false),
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

    pub(super) fn read_pools(&self) -> &ReadPools {
        &self.0.read_pools
    }

    pub(super) fn direct_route(&self) -> &Route {
        &self.0.direct
    }

    pub(super) fn read_route(&self) -> &Route {
        self.0.pooled.as_ref().unwrap_or(&self.0.direct)
    }

    pub(super) fn has_two_routes(&self) -> bool {
        self.0.pooled.is_some()
    }

    pub(super) fn write_fault(&self) -> &WriteFault {
        &self.0.write_fault
    }

    /// Whether commits have been failing although the database answers.
    pub fn takes_no_writes(&self) -> bool {
        self.0.write_fault.is_recent()
    }

    /// The same JSON, in characters that the database's encoding has.
    pub(super) fn storable<'a>(&self, json: &'a str) -> Cow<'a, str> {
        if self.0.stores_ascii_only.load(Ordering::Relaxed) { in_ascii(json) } else { json.into() }
    }

    pub(super) fn set_stores_ascii_only(&self, is_so: bool) {
        self.0.stores_ascii_only.store(is_so, Ordering::Relaxed);
    }

    /// A new session of our own.
    pub(super) async fn connect(&self, job: Job) -> Result<PgConnection, StoreError> {
        let mut connection = self.0.direct.connect(job).await?;
        let SoftwareVersion { major, minor } = SoftwareVersion::CURRENT;
        let limits = job.time_limits();
        let settings = format!("{SESSION_SETTINGS}; {limits}; SET rollfarm.version = '{{{major},{minor}}}'");
        within(QUICK, sqlx::raw_sql(AssertSqlSafe(settings)).execute(&mut connection)).await?;
        if matches!(job, Job::Feed | Job::Farm) {
            within(QUICK, self.register_session(&mut connection)).await?;
        }
        Ok(connection)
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

pub(super) async fn within<T>(
    limit: Duration,
    call: impl Future<Output = sqlx::Result<T>>,
) -> Result<T, StoreError> {
    match tokio::time::timeout(limit, call).await {
        Ok(result) => Ok(result?),
        Err(_) => Err(StoreError::Away(format!("it did not answer within {}s", limit.as_secs()))),
    }
}
