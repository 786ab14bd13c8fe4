//! `rollfarm backup`, `restore` and `restored`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::database::{DatabaseArgs, DatabaseLocation};
use crate::cli::say;
use crate::postgres::{self, Dumper, PrivatePostgres};
use crate::store::Database;

const NO_CLUSTER: &str = "that database holds no Rollfarm cluster";

#[derive(clap::Args)]
pub(crate) struct BackupArgs {
    /// The file to write. It holds every secret of the cluster
    file: PathBuf,
    #[command(flatten)]
    database: DatabaseArgs,
}

#[derive(clap::Args)]
pub(crate) struct RestoreArgs {
    /// A file that `rollfarm backup` wrote
    file: PathBuf,
    /// Replace a private database that holds a cluster already
    #[arg(long, env = "ROLLFARM_REPLACE", value_parser = clap::builder::BoolishValueParser::new())]
    replace: bool,
    #[command(flatten)]
    database: DatabaseArgs,
}

#[derive(clap::Args)]
pub(crate) struct RestoredArgs {
    #[command(flatten)]
    database: DatabaseArgs,
}

impl BackupArgs {
    pub async fn run(self) -> Result<()> {
        let bin_dir = self.database.postgres_bin.as_deref();
        let dump = async |dumper: Dumper, database: Database| {
            // An empty dump would take the place of a good one.
            ensure!(database.holds_a_cluster().await?, NO_CLUSTER);
            Ok(dumper.dump(&self.file).await?)
        };
        match self.database.sole_location()? {
            DatabaseLocation::Private(data_dir) => {
                let read = async |dumper, options| dump(dumper, Database::new(options, None)).await;
                postgres::read_private(&data_dir, bin_dir, read).await??;
            }
            DatabaseLocation::External(url, database) => {
                dump(Dumper::of_url(&url, bin_dir).await?, database).await?
            }
        }
        say(format_args!("Wrote {}. It holds every manifest's secrets.", self.file.display()))
    }
}

impl RestoreArgs {
    pub async fn run(self) -> Result<()> {
        let file = &self.file;
        let bin_dir = self.database.postgres_bin.as_deref();
        std::fs::File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
        match self.database.sole_location()? {
            DatabaseLocation::Private(data_dir) => {
                if self.replace {
                    // In a mistyped folder it would succeed, and the server would never see it.
                    postgres::expect_data(&data_dir).context("there is nothing for --replace to replace")?;
                }
                let private = PrivatePostgres::start(&data_dir, bin_dir).await?;
                let outcome = self.swap_into(&private, &data_dir).await;
                private.stop().await;
                outcome?;
            }
            DatabaseLocation::External(url, database) => {
                ensure!(!database.has_tables().await?, "that database has tables: restore into an empty one");
                self.load(&Dumper::of_url(&url, bin_dir).await?).await?;
                make_ready(&database).await.with_context(|| {
                    format!(
                        "cannot use {}, which is now in the database: drop that and create it again",
                        file.display()
                    )
                })?;
            }
        }
        say(
            "Restored. Once a server starts, the fleet returns to what the backup wished, and tokens to what they were then.",
        )
    }

    async fn swap_into(&self, private: &PrivatePostgres, data_dir: &Path) -> Result<()> {
        ensure!(
            self.replace || !Database::new(private.connect_options(), None).holds_a_cluster().await?,
            "{} holds a cluster already: pass --replace to undo every change since the backup",
            data_dir.display()
        );
        let (dumper, scratch) = private.scratch_database().await?;
        self.load(&dumper).await?;
        make_ready(&Database::new(scratch, None)).await.with_context(|| self.failure())?;
        Ok(private.switch_to_scratch().await?)
    }

    async fn load(&self, dumper: &Dumper) -> Result<()> {
        dumper.load(&self.file).await.with_context(|| self.failure())
    }

    fn failure(&self) -> String {
        format!("cannot restore {}", self.file.display())
    }
}

/// Makes a freshly loaded dump ready for a server.
async fn make_ready(database: &Database) -> Result<()> {
    ensure!(database.holds_a_cluster().await?, "it is a dump of something other than Rollfarm");
    database.migrate().await?;
    Ok(database.declare_restored().await?)
}

impl RestoredArgs {
    pub async fn run(self) -> Result<()> {
        if let DatabaseLocation::Private(data_dir) = self.database.sole_location()? {
            postgres::expect_data(&data_dir)?;
        }
        let declare = async |database: Database| {
            ensure!(database.holds_a_cluster().await?, NO_CLUSTER);
            Ok(database.declare_restored().await?)
        };
        self.database.with(declare).await?;
        say("Revisions have jumped ahead, so watchers will list again. Servers can be started now.")
    }
}
