//! Backups, as the archives of `pg_dump`, which any later PostgreSQL reads.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::cluster::{Cluster, DATABASE};
use super::error::{Error, cannot, run};
use super::folder::Folder;
use super::{Account, PrivatePostgres, Programs};

/// A restore is made and checked here, so one that fails leaves the present database as it was.
const SCRATCH: &str = "rollfarm_restoring";
/// What the last restore replaced.
const REPLACED: &str = "rollfarm_replaced";

/// `pg_dump` and `pg_restore`, pointed at one database.
pub(crate) struct Dumper {
    programs: Programs,
    /// Without its password, since a command line is visible to every user of the host.
    url: String,
    password: Option<String>,
    /// If so, the programs do not get the user's `PG*` variables, which are meant for another database.
    is_private: bool,
}

impl Dumper {
    pub async fn of_url(url: &str, password: Option<&str>, bin_dir: Option<&Path>) -> Result<Self, Error> {
        Ok(Self {
            programs: Programs::find_or_install(bin_dir, None).await?,
            url: url.to_owned(),
            password: password.map(str::to_owned),
            is_private: false,
        })
    }

    fn of_cluster(cluster: &Cluster, database: &str) -> Self {
        Self {
            programs: cluster.programs.clone(),
            url: cluster.url(database),
            password: None,
            is_private: true,
        }
    }

    /// The file is readable by its owner alone, and appears only once it is whole.
    pub async fn dump(&self, file: &Path, without_schemas: &[String]) -> Result<(), Error> {
        // The draft takes the place of whatever is there, which must not be a link, a pipe or a device.
        if std::fs::metadata(file).is_ok_and(|found| !found.is_file()) {
            return Err(Error::NotAFile(file.to_owned()));
        }
        let file =
            file.canonicalize().or_else(|_| std::path::absolute(file)).map_err(cannot("write", file))?;
        let folder = file.parent().unwrap_or(&file);
        let draft = tempfile::Builder::new()
            .prefix(".rollfarm-")
            .tempfile_in(folder)
            .map_err(cannot("write in", folder))?;
        let mut dump = self.command("pg_dump");
        // No watch resumes across a restore, so the log of changes would be dead weight.
        dump.args(["--format=custom", "--exclude-table-data=changes", "--exclude-table-data=relay_key"]);
        dump.arg("--exclude-table-data=proxies");
        dump.arg("--file").arg(draft.path());
        // A hosted database comes with extensions that another may lack. Naming the built-in one leaves them out.
        dump.arg("--extension=plpgsql");
        dump.args(without_schemas.iter().map(|name| format!("--exclude-schema={}", quoted(name))));
        run(dump).await?;
        draft.persist(&file).map_err(|failure| cannot("write", &file)(failure.error))?;
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(cannot("sync", folder))
    }

    /// Restores the file into an empty database, whole or not at all. With a schema, which must exist, it
    /// restores only what the file has in that.
    pub async fn load(&self, file: &Path, only_schema: Option<&str>) -> Result<(), Error> {
        let mut restore = self.command("pg_restore");
        restore.args(["--single-transaction", "--no-owner", "--no-privileges"]);
        restore.args(only_schema.map(|name| format!("--schema={name}")));
        restore.stdin(File::open(file).map_err(cannot("read", file))?);
        run(restore).await
    }

    fn command(&self, program: &str) -> Command {
        let program = self.programs.path_of(program);
        let mut command =
            if self.is_private { Account::Same.command(&program) } else { Command::new(program) };
        command
            .arg("--no-password")
            .arg(format!("--dbname={}", self.url))
            .envs(self.password.iter().map(|password| ("PGPASSWORD", password)));
        command
    }
}

/// In quotes a name is taken as it is, both by SQL and in a pattern.
fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Fails where starting Postgres would make a new, empty database.
pub(crate) fn expect_data(data_dir: &Path) -> Result<(), Error> {
    with_data(data_dir).map(drop)
}

fn with_data(data_dir: &Path) -> Result<(Folder, u32), Error> {
    let no_data = || Error::NoData(data_dir.to_owned());
    let folder = Folder::unclaimed(data_dir.canonicalize().map_err(|_| no_data())?);
    let major = folder.major_version()?.ok_or_else(no_data)?;
    Ok((folder, major))
}

/// Reads through a running server's Postgres, or else starts Postgres for as long as it takes.
pub(crate) async fn read_private<T>(
    data_dir: &Path,
    bin_dir: Option<&Path>,
    work: impl AsyncFnOnce(Dumper, PgConnectOptions) -> T,
) -> Result<T, Error> {
    let (folder, major) = with_data(data_dir)?;
    let account = Account::for_data(&folder.data())?;
    let cluster = Cluster::new(folder, Programs::find_or_install(bin_dir, Some(major)).await?, account);
    let started =
        if cluster.is_alive() { None } else { Some(PrivatePostgres::start(data_dir, bin_dir).await?) };
    let outcome = work(Dumper::of_cluster(&cluster, DATABASE), cluster.connect_options(DATABASE)).await;
    if let Some(postgres) = started {
        postgres.stop().await;
    }
    Ok(outcome)
}

impl PrivatePostgres {
    /// An empty database beside the present one, to restore into.
    pub(crate) async fn scratch_database(&self) -> Result<(Dumper, PgConnectOptions), Error> {
        self.administer(&[
            format!("DROP DATABASE IF EXISTS {SCRATCH}"),
            format!("CREATE DATABASE {SCRATCH}"),
        ])
        .await?;
        Ok((Dumper::of_cluster(&self.cluster, SCRATCH), self.cluster.connect_options(SCRATCH)))
    }

    /// Makes every later session of the scratch database work in this schema, also after the switch.
    pub(crate) async fn use_schema_in_scratch(&self, schema: &str) -> Result<(), Error> {
        self.administer(&[format!("ALTER DATABASE {SCRATCH} SET search_path = {}", quoted(schema))]).await
    }

    /// Makes the scratch database the present one, and sets that one aside.
    pub(crate) async fn switch_to_scratch(&self) -> Result<(), Error> {
        self.administer(&[
            format!("DROP DATABASE IF EXISTS {REPLACED}"),
            format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname IN ('{DATABASE}', '{SCRATCH}')"),
            // Statements that are sent together are one transaction.
            format!("ALTER DATABASE {DATABASE} RENAME TO {REPLACED}; ALTER DATABASE {SCRATCH} RENAME TO {DATABASE}"),
        ])
        .await
    }

    async fn administer(&self, statements: &[String]) -> Result<(), Error> {
        let work = async {
            let mut connection =
                PgConnection::connect_with(&self.cluster.connect_options("postgres")).await?;
            for statement in statements {
                sqlx::raw_sql(AssertSqlSafe(statement.clone())).execute(&mut connection).await?;
            }
            connection.close().await
        };
        work.await.map_err(|error| self.cluster.failure(format!("refused a step of the restore ({error})")))
    }
}
