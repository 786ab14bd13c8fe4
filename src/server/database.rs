//! Choosing the database: the user's, or a private one.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use sqlx::postgres::PgConnectOptions;

use crate::postgres::{self, PrivatePostgres};
use crate::store::{Database, StoreError};

/// A server and its database often start together, and the database is the slower.
const WAIT_FOR_DATABASE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(super) struct DatabaseArgs {
    /// PostgreSQL 14 or newer; DATABASE_URL is read too. Without one, a private PostgreSQL runs under --data-dir
    #[arg(long, env = "ROLLFARM_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    database_url: Option<String>,
    /// The same database without the pooler, when --database-url leads through one such as PgBouncer
    #[arg(long, env = "ROLLFARM_DIRECT_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    direct_database_url: Option<String>,
    /// Where the private PostgreSQL keeps its data [default: ~/.local/share/rollfarm; for root, /var/lib/rollfarm]
    #[arg(long, env = "ROLLFARM_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The folder with `initdb` and `postgres` for the private PostgreSQL, if it is not found by itself
    #[arg(long, env = "ROLLFARM_POSTGRES_BIN", value_name = "DIR")]
    pub postgres_bin: Option<PathBuf>,
}

pub(super) enum DatabaseLocation {
    /// With a URL that leads through no pooler.
    External(String, Database),
    /// In this data folder.
    Private(PathBuf),
}

impl DatabaseArgs {
    pub fn location(&self) -> anyhow::Result<DatabaseLocation> {
        let url = self.database_url.clone().or_else(|| std::env::var("DATABASE_URL").ok());
        let direct = self
            .direct_database_url
            .as_deref()
            .map(|url| parse_url(url, "--direct-database-url"))
            .transpose()?;
        if let Some(url) = url {
            let database = Database::new(parse_url(&url, "--database-url")?, direct);
            return Ok(DatabaseLocation::External(self.direct_database_url.clone().unwrap_or(url), database));
        }
        anyhow::ensure!(direct.is_none(), "--direct-database-url needs --database-url");
        Ok(DatabaseLocation::Private(self.data_dir.clone().map_or_else(postgres::default_data_dir, Ok)?))
    }

    /// Where a server takes the URL and passes over a folder, a backup or a restore must not guess:
    /// the shell's `DATABASE_URL` may be another program's.
    pub fn sole_location(&self) -> anyhow::Result<DatabaseLocation> {
        let location = self.location()?;
        let from_environment = std::env::var_os("ROLLFARM_DATA_DIR").map(PathBuf::from);
        anyhow::ensure!(
            matches!(location, DatabaseLocation::Private(_)) || self.data_dir == from_environment,
            "--data-dir names one database, and --database-url, ROLLFARM_DATABASE_URL or DATABASE_URL another: leave one out"
        );
        Ok(location)
    }

    /// Runs `work` on the database. A private one is started first and stopped last.
    pub async fn with(&self, work: impl AsyncFnOnce(Database) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let data_dir = match self.location()? {
            DatabaseLocation::External(_, database) => return work(database).await,
            DatabaseLocation::Private(data_dir) => data_dir,
        };
        let private = PrivatePostgres::start(&data_dir, self.postgres_bin.as_deref()).await?;
        tracing::info!(data_dir = %data_dir.display(), url = private.url(), "running a private PostgreSQL");
        let result = work(Database::new(private.connect_options(), None)).await;
        private.stop().await;
        result
    }
}

/// The error never repeats the URL, which may hold a password. A blank one is refused, since an
/// unset variable in a unit file must not start an empty private database.
fn parse_url(url: &str, option: &str) -> anyhow::Result<PgConnectOptions> {
    let is_postgres = url.starts_with("postgres://") || url.starts_with("postgresql://");
    anyhow::ensure!(is_postgres, "{option} must be a URL such as postgres://user:password@host/database");
    url.parse().map_err(|error| anyhow::anyhow!("{option} is not a valid URL: {error}"))
}

/// Tries a step of the start until the database is there for it.
pub(super) async fn when_up<T, F: Future<Output = Result<T, StoreError>>>(
    step: impl Fn() -> F,
) -> Result<T, StoreError> {
    let began = Instant::now();
    let mut has_warned = false;
    loop {
        match step().await {
            Err(error @ StoreError::Away(_)) if began.elapsed() < WAIT_FOR_DATABASE => {
                if !has_warned {
                    has_warned = true;
                    tracing::warn!(%error, "waiting up to {}s for the database", WAIT_FOR_DATABASE.as_secs());
                }
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            result => return result,
        }
    }
}
