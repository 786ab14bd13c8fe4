//! Preparing a database for use: at each start, and after a restore.
//!
//! A migration runs while servers of the version before still use the database, and they must be able
//! to restart. So it may only add, and a server passes over the migrations that it does not know: the
//! cluster's version decides who may run. 0.1.0 refuses any that it does not know, so those after its
//! own are recorded in a table that it does not read.

use sqlx::migrate::{MigrateError, Migrator};
use sqlx::{Connection, PgConnection};

use super::connection::{Job, QUICK, SLOW, within};
use super::{Database, StoreError, versions};
use crate::model::SoftwareVersion;

const LAST_MIGRATION_OF_FIRST_VERSION: i64 = 2;
const LATER_MIGRATIONS_TABLE: &str = "rollfarm_migrations";

/// For the migrations of 0.1.0, and for the later ones.
fn migrators() -> [Migrator; 2] {
    let all = sqlx::migrate!();
    let (first, later) = all.iter().cloned().partition(|one| one.version <= LAST_MIGRATION_OF_FIRST_VERSION);
    let mut later = Migrator::with_migrations(later);
    later.set_ignore_missing(true).dangerous_set_table_name(LATER_MIGRATIONS_TABLE);
    [Migrator::with_migrations(first), later]
}

impl Database {
    /// Brings the schema up to date. Servers that start together take turns.
    pub async fn migrate(&self) -> Result<(), StoreError> {
        self.refuse_pooler().await?;
        // A failed migration keeps its lock, so this connection is used for nothing else.
        let mut connection = self.connect(Job::Migrations).await?;
        // Another server's migration may take long, but one that freezes must lose the lock.
        let patience = "SET lock_timeout = 0; SET idle_session_timeout = '5s'; SET idle_in_transaction_session_timeout = '5s'";
        within(QUICK, sqlx::raw_sql(patience).execute(&mut connection)).await?;
        for migrator in migrators() {
            migrator.run(&mut connection).await.map_err(|error| match error {
                MigrateError::VersionMissing(version) => StoreError::TooNew(version),
                MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => error.into(),
                other => StoreError::Refused(other.to_string()),
            })?;
        }
        // No server has ever started on a new database, so there is no older one to wait for.
        if self.ask("SELECT EXISTS (SELECT FROM cluster WHERE lineage IS NULL)").await? {
            self.raise_cluster_version(SoftwareVersion::CURRENT).await?;
        }
        within(QUICK, connection.close()).await?;
        let mut connection = self.connect(Job::Migrations).await?;
        self.check_lineage_on(&mut connection, false).await?;
        within(QUICK, connection.close()).await
    }

    /// The version of a cluster that is older than this server's. It works before any migration.
    pub async fn earlier_cluster_version(&self) -> Result<Option<SoftwareVersion>, StoreError> {
        if !self.holds_a_cluster().await? {
            return Ok(None);
        }
        if self.ask("SELECT to_regclass('cluster_version') IS NULL").await? {
            // A first start that was cut short between its migrations has stored nothing.
            let has_served =
                self.ask("SELECT EXISTS (SELECT FROM cluster WHERE lineage IS NOT NULL)").await?;
            return Ok(has_served.then_some(SoftwareVersion::FIRST));
        }
        let rows = self.read(sqlx::query("SELECT version AS cluster_version FROM cluster_version")).await?;
        let version = rows.first().map(versions::cluster_version).transpose()?;
        Ok(version.filter(|version| *version < SoftwareVersion::CURRENT))
    }

    /// Whether a server has ever set it up.
    pub async fn holds_a_cluster(&self) -> Result<bool, StoreError> {
        self.ask("SELECT to_regproc('rollfarm_commit') IS NOT NULL").await
    }

    /// Those of extensions do not count, since a hosted database may come with some.
    pub async fn has_tables(&self) -> Result<bool, StoreError> {
        self.ask(
            "SELECT EXISTS (
                SELECT FROM pg_class
                WHERE relnamespace = to_regnamespace(quote_ident(current_schema())) AND relkind IN ('r', 'p')
                    AND oid NOT IN (SELECT objid FROM pg_depend WHERE deptype = 'e'))",
        )
        .await
    }

    async fn ask(&self, question: &'static str) -> Result<bool, StoreError> {
        let mut connection = self.connect(Job::Setup).await?;
        let found = within(QUICK, sqlx::query_scalar(question).fetch_one(&mut connection)).await?;
        within(QUICK, connection.close()).await.map(|()| found)
    }

    /// Declares that the database's files were put back to an earlier state, which it cannot see for itself.
    pub async fn declare_restored(&self) -> Result<(), StoreError> {
        self.check_lineage_on(&mut self.connect(Job::Restore).await?, true).await
    }

    pub(super) async fn check_lineage_on(
        &self,
        connection: &mut PgConnection,
        restored: bool,
    ) -> Result<(), StoreError> {
        let query = sqlx::query_scalar::<_, bool>("SELECT rollfarm_check_lineage($1)").bind(restored);
        if self.attempt(SLOW, query.fetch_all(connection)).await? == [true] {
            tracing::warn!(
                "the database was restored or failed over: revisions jump ahead, and watchers start again"
            );
        }
        Ok(())
    }

    /// The hash of the admin token that the first start made. `first` is stored if there is none yet.
    pub async fn admin_token_hash(&self, first: Option<&[u8]>) -> Result<Option<Vec<u8>>, StoreError> {
        let mut connection = self.connect(Job::Setup).await?;
        let query =
            "UPDATE cluster SET admin_token_hash = coalesce(admin_token_hash, $1) RETURNING admin_token_hash";
        let stored = within(SLOW, sqlx::query_scalar(query).bind(first).fetch_all(&mut connection)).await?;
        within(QUICK, connection.close()).await?;
        Ok(stored.into_iter().next().flatten())
    }
}
