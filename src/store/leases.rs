//! Shards, as advisory locks on one session.
//!
//! Postgres ends a session that stays idle, so its locks are leases: a server that is killed loses
//! them at once, and one that is frozen or cut off loses them after `idle_session_timeout`.

use std::time::Instant;

use sha2::{Digest, Sha256};
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};

use super::connection::{Job, QUICK, within};
use super::{Database, StoreError, clock, rows};
use crate::model::{App, Lease, Revision, Selector};

/// Every server of every version must agree on this and on `shard_of`.
pub(crate) const SHARDS: i32 = 64;
const LIVENESS_SET: i32 = 2;

pub(crate) fn shard_of(app: &App) -> i32 {
    // FNV-1a, whose high bits are the well-mixed ones.
    let hash = app.as_str().bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    (hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as i32 & (SHARDS - 1)
}

/// Servers with equal selectors share one set of locks. The high bit keeps clear of the fixed sets.
fn lock_set(selector: &Selector) -> i32 {
    let hash = Sha256::digest(selector.canonical());
    i32::from_be_bytes([0x40 | (hash[0] & 0x3f), hash[1], hash[2], hash[3]])
}

/// One server's membership among the farms. Dropping it gives up every lock.
pub(crate) struct LeaseSession {
    database: Database,
    connection: PgConnection,
    lock_set: i32,
}

/// Who is there, and what they hold.
pub(crate) struct Census {
    /// The live servers that share this one's locks, itself included.
    pub peers: usize,
    /// This server's place among them, by age.
    pub rank: usize,
    pub free_shards: Vec<i32>,
    pub liveness_is_free: bool,
    /// Those of all live servers, in canonical form.
    pub selectors: Vec<String>,
}

/// A shard that was just taken. Nothing may be planned for it until the view has reached `head`.
pub(crate) struct Taken {
    pub lease: Lease,
    pub head: Revision,
}

impl LeaseSession {
    pub async fn join(database: &Database, name: &str, selector: &Selector) -> Result<Self, StoreError> {
        let mut connection = database.connect(Job::Farm).await?;
        let lock_set = lock_set(selector);
        let prepare = sqlx::raw_sql(
            "SELECT pg_advisory_lock(1, pg_backend_pid());
             DELETE FROM farms WHERE pid = pg_backend_pid() OR pid NOT IN (SELECT pid FROM held_locks WHERE lock_set = 1)",
        );
        within(QUICK, prepare.execute(&mut connection)).await?;
        let register = sqlx::query(
            "INSERT INTO farms (pid, name, selector, lock_set) VALUES (pg_backend_pid(), $1, $2, $3)",
        );
        within(QUICK, register.bind(name).bind(selector.canonical()).bind(lock_set).execute(&mut connection))
            .await?;
        Ok(Self { database: database.clone(), connection, lock_set })
    }

    /// Renews the leases. If `is_working`, it also notes that a farm is, and any span in which none was.
    pub async fn ping(&mut self, is_working: bool) -> Result<Census, StoreError> {
        let asked = Instant::now();
        let presence = if is_working { "rollfarm_note_presence('3 seconds')" } else { "presence" };
        let query = sqlx::query(AssertSqlSafe(format!(
            "SELECT rollfarm_micros(clock_timestamp()) AS now, p.away_micros, rollfarm_micros(p.awake_since) AS awake_since,
                    f.pid = pg_backend_pid() AS is_ours, f.lock_set, f.selector, f.shards, f.liveness
             FROM {presence} p, live_farms f ORDER BY f.joined_at, f.pid",
        )));
        let farms = self.database.attempt(QUICK, query.fetch_all(&mut self.connection)).await?;
        let mut peers = 0;
        let mut rank = None;
        let mut liveness_is_free = true;
        let mut held = Vec::new();
        let mut selectors = Vec::new();
        for farm in &farms {
            if farm.try_get("is_ours")? {
                self.database.clock().observe(asked, clock::reading(farm)?);
                rank = Some(peers);
            }
            if farm.try_get::<i32, _>("lock_set")? == self.lock_set {
                peers += 1;
                held.extend(farm.try_get::<Vec<i32>, _>("shards")?);
            }
            liveness_is_free &= !farm.try_get::<bool, _>("liveness")?;
            selectors.push(farm.try_get("selector")?);
        }
        let rank =
            rank.ok_or_else(|| StoreError::Away("it was restored, which ends every lease".to_owned()))?;
        selectors.sort();
        selectors.dedup();
        let free_shards = (0..SHARDS).filter(|shard| !held.contains(shard)).collect();
        Ok(Census { peers, rank, free_shards, liveness_is_free, selectors })
    }

    pub async fn take_shards(&mut self, candidates: &[i32], most: usize) -> Result<Vec<Taken>, StoreError> {
        self.take(self.lock_set, candidates, most).await
    }

    pub async fn take_liveness(&mut self) -> Result<Option<Taken>, StoreError> {
        Ok(self.take(LIVENESS_SET, &[0], 1).await?.pop())
    }

    async fn take(
        &mut self,
        lock_set: i32,
        candidates: &[i32],
        most: usize,
    ) -> Result<Vec<Taken>, StoreError> {
        let query = sqlx::query("SELECT * FROM rollfarm_take_shards($1, $2, $3)");
        let query = query.bind(lock_set).bind(candidates).bind(i32::try_from(most).unwrap_or(SHARDS));
        let taken = within(QUICK, query.fetch_all(&mut self.connection)).await?;
        let read = |row: &sqlx::postgres::PgRow| {
            let lease = Lease { lock_set, shard: row.try_get("taken")?, epoch: row.try_get("new_epoch")? };
            Ok(Taken { lease, head: rows::revision(row, "head")? })
        };
        taken.iter().map(read).collect()
    }

    pub async fn release(&mut self, shards: &[i32]) -> Result<(), StoreError> {
        let query = sqlx::query("SELECT pg_advisory_unlock($1, shard) FROM unnest($2::integer[]) shard");
        within(QUICK, query.bind(self.lock_set).bind(shards).execute(&mut self.connection)).await.map(drop)
    }

    /// Gives up every lock before it returns, so the others can take them at their next ping.
    pub async fn leave(mut self) {
        within(QUICK, sqlx::raw_sql("SELECT pg_advisory_unlock_all()").execute(&mut self.connection))
            .await
            .ok();
        within(QUICK, self.connection.close()).await.ok();
    }
}
