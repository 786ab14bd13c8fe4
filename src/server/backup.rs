//! `rollfarm backup` and `restored`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::database::DatabaseArgs;
use super::secret_key;
use crate::cli::say;
use crate::postgres::{self, Dumper};
use crate::store::Database;

const NO_CLUSTER: &str = "that database holds no Rollfarm cluster";

#[derive(clap::Args)]
pub(crate) struct BackupArgs {
    /// The file to write. It holds every manifest, and the secrets in encrypted form
    file: PathBuf,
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
        // SAFETY: this command runs on one thread, and has started no other yet.
        let location = unsafe { self.database.locate_without_guessing() }?;
        let dump = async |dumper: Dumper, database: Database| {
            let survey = database.survey().await?;
            // An empty dump would take the place of a good one.
            ensure!(survey.holds_a_cluster(), NO_CLUSTER);
            Ok(dumper.dump(&self.file, &survey.other_schemas()).await?)
        };
        let own_key =
            location.data_dir().map(|dir| dir.join(secret_key::FILE_NAME)).filter(|file| file.exists());
        let key_file =
            own_key.map_or("the servers' --secret-key-file".to_owned(), |file| file.display().to_string());
        location.read(self.database.postgres_bin.as_deref(), dump).await?;
        say(format_args!(
            "Wrote {}. It holds every manifest, with its env and files, in the clear.\n\
             Secrets are encrypted, and their key is not in it: keep a copy of {key_file} apart from the backup.",
            self.file.display()
        ))
    }
}

impl RestoredArgs {
    pub async fn run(self) -> Result<()> {
        // SAFETY: this command runs on one thread, and has started no other yet.
        let location = unsafe { self.database.locate_without_guessing() }?;
        if let Some(data_dir) = location.data_dir() {
            postgres::expect_data(&data_dir)?;
        }
        let declare = async |database: Database| {
            ensure!(database.survey().await?.holds_a_cluster(), NO_CLUSTER);
            Ok(database.declare_restored().await?)
        };
        location.with(self.database.postgres_bin.as_deref(), declare).await?;
        say("Revisions have jumped ahead, so watchers will list again. Servers can be started now.")
    }
}
