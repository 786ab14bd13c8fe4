//! Which versions of the server are live, and shutting out the older ones once they have gone.
//!
//! The cluster's version is the oldest server that Postgres lets read or write, and so the newest
//! whose additions may be stored. Judging who is live only decides when it rises. A server that
//! was misjudged, or that starts at that very moment, is refused and can do no harm.

use std::time::Duration;

use sqlx::postgres::PgRow;
use sqlx::{Connection, PgConnection, Row};

use super::connection::{Job, QUICK, SLOW, within};
use super::read_pool::Reading;
use super::{Database, StoreError};
use crate::model::{ServerVersion, SoftwareVersion};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// The version rises after this many looks in a row have found no older server. That is long enough for
/// one to restart, or to reconnect after Postgres has.
const LOOKS_BEFORE_RISING: u32 = 15;

const REGISTER: &str = "
    WITH stale AS (
        DELETE FROM server_sessions WHERE ctid IN (
            SELECT ctid FROM server_sessions
            WHERE pid = pg_backend_pid() OR pid NOT IN (SELECT pid FROM held_locks WHERE lock_set = 4)
            FOR UPDATE SKIP LOCKED)
    )
    INSERT INTO server_sessions SELECT pg_backend_pid(), $1, $2 FROM pg_advisory_lock(4, pg_backend_pid())";

/// Every server has a feed, which reads each second. One that has long been idle is that of a server that is frozen
/// or whose host has died. Postgres hides the time of another user's session, so that one counts as live.
const LIVE_SESSIONS: &str = "
    SELECT a.pid, coalesce(host(a.client_addr), 'the database''s host') AS address,
           f.name AS farm, s.name, s.version
    FROM pg_stat_activity a LEFT JOIN live_sessions s USING (pid) LEFT JOIN live_farms f USING (pid)
    WHERE a.datname = current_database() AND coalesce(a.state_change > now() - interval '10 seconds', true)
      AND (a.application_name = 'rollfarm feed' OR (f.pid IS NOT NULL AND s.pid IS NULL))
    ORDER BY a.pid";

/// The session of a feed, or of a 0.1.0 server's farm.
struct Session {
    pid: i32,
    address: String,
    farm: Option<String>,
    name: Option<String>,
    version: Option<String>,
}

impl sqlx::FromRow<'_, PgRow> for Session {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            pid: row.try_get("pid")?,
            address: row.try_get("address")?,
            farm: row.try_get("farm")?,
            name: row.try_get("name")?,
            version: row.try_get("version")?,
        })
    }
}

impl Database {
    pub(super) async fn register_session(&self, connection: &mut PgConnection) -> sqlx::Result<()> {
        let register = sqlx::query(REGISTER).bind(self.server_name()).bind(env!("CARGO_PKG_VERSION"));
        register.execute(connection).await.map(drop)
    }

    /// By name, with those on `--no-farms` and without those that are shut out.
    pub async fn live_servers(&self) -> Result<Vec<ServerVersion>, StoreError> {
        let rows = self.read(Reading::Lookup, sqlx::query(LIVE_SESSIONS)).await?;
        let sessions = rows.iter().map(sqlx::FromRow::from_row).collect::<Result<_, _>>()?;
        let mut servers = servers_of(sessions);
        servers.retain(|server| !server.is_older_than(self.cluster_version()));
        servers.sort_by(|one, other| (&one.name, &one.version).cmp(&(&other.name, &other.version)));
        // A feed that has reconnected over a silent link has two sessions for a while.
        servers.dedup();
        Ok(servers)
    }

    pub async fn servers_older_than(
        &self,
        version: SoftwareVersion,
    ) -> Result<Vec<ServerVersion>, StoreError> {
        let mut servers = self.live_servers().await?;
        servers.retain(|server| server.is_older_than(version));
        Ok(servers)
    }

    /// For a request that found no older server, and need not wait for the version to rise by itself.
    pub async fn raise_cluster_version_early(&self, version: SoftwareVersion) -> Result<(), StoreError> {
        if self.has_lost_a_connection_within(LOOK_EVERY * LOOKS_BEFORE_RISING) {
            return Err(StoreError::Away(
                "it was out of reach just now, and an older server may yet reconnect".to_owned(),
            ));
        }
        self.raise_cluster_version(version).await
    }

    /// Shuts out every server that is older than `version`, for good.
    pub async fn raise_cluster_version(&self, version: SoftwareVersion) -> Result<(), StoreError> {
        let mut connection = self.connect(Job::Upkeep).await?;
        let raise = sqlx::query_scalar::<_, bool>("SELECT rollfarm_raise_cluster_version($1)");
        if within(SLOW, raise.bind(as_array(version)).fetch_all(&mut connection)).await? == [true] {
            tracing::info!("the cluster is now at version {version}, and shuts out older servers");
        }
        within(QUICK, connection.close()).await
    }
}

/// A 0.1.0 server gives its name only on its farm's session, so its feed is matched to that by their address.
fn servers_of(sessions: Vec<Session>) -> Vec<ServerVersion> {
    let mut servers = Vec::new();
    let mut farm_addresses = Vec::new();
    let mut unnamed = Vec::new();
    let first_version = |name| ServerVersion { name, version: SoftwareVersion::FIRST.to_string() };
    for Session { pid, address, farm, name, version } in sessions {
        match (name.zip(version), farm) {
            (Some((name, version)), _) => servers.push(ServerVersion { name, version }),
            (None, Some(farm)) => {
                servers.push(first_version(farm));
                farm_addresses.push(address);
            }
            (None, None) => unnamed.push((pid, address)),
        }
    }
    for (pid, address) in unnamed {
        match farm_addresses.iter().position(|of_farm| *of_farm == address) {
            Some(index) => drop(farm_addresses.swap_remove(index)),
            None => servers
                .push(first_version(format!("one without farms on {address} (Postgres backend {pid})"))),
        }
    }
    servers
}

pub(super) fn as_array(version: SoftwareVersion) -> [i32; 2] {
    [version.major.into(), version.minor.into()]
}

/// Reads the column `cluster_version`.
pub(super) fn cluster_version(row: &PgRow) -> sqlx::Result<SoftwareVersion> {
    let [major, minor] = row
        .try_get::<[i32; 2], _>("cluster_version")?
        .map(|number| u16::try_from(number).unwrap_or(u16::MAX));
    Ok(SoftwareVersion::new(major, minor))
}

/// Raises the cluster's version to this server's once no older one is left. It runs until it is dropped,
/// since a restore can take the version back.
pub(crate) async fn raise_version_when_alone(database: Database) {
    let mut looks_alone = 0;
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let is_alone = database.cluster_version() < SoftwareVersion::CURRENT
            && database
                .servers_older_than(SoftwareVersion::CURRENT)
                .await
                .is_ok_and(|older| older.is_empty());
        looks_alone = if is_alone { looks_alone + 1 } else { 0 };
        if looks_alone >= LOOKS_BEFORE_RISING
            && let Err(error) = database.raise_cluster_version(SoftwareVersion::CURRENT).await
        {
            tracing::warn!(%error, "cannot raise the cluster's version; trying again");
        }
    }
}
