//! `rollfarm restore`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tokio_util::task::AbortOnDropHandle;

use super::database::{DatabaseArgs, DatabaseLocation, External, database_at};
use super::restore_changes;
use crate::cli::{note, say};
use crate::model::{AuditEvent, Record, Time, Txn};
use crate::postgres::{self, Dumper, PrivatePostgres};
use crate::store::{Committer, Database, Lane, LogReader, Outcome};

#[derive(clap::Args)]
pub(crate) struct RestoreArgs {
    /// A file that `rollfarm backup` wrote
    file: PathBuf,
    /// Replace a private database that holds a cluster already
    #[arg(long, env = "ROLLFARM_REPLACE", value_parser = clap::builder::BoolishValueParser::new())]
    replace: bool,
    /// Show how the backup differs from the database, and change nothing. A server may be running
    #[arg(long)]
    dry_run: bool,
    /// Revoke every token in the backup, so that none that was revoked since works again. Hosts must join again
    #[arg(long)]
    revoke_tokens: bool,
    #[command(flatten)]
    database: DatabaseArgs,
}

/// What a database holds once the backup is in it.
struct Restored {
    records: Vec<Record>,
    now: Time,
}

impl RestoreArgs {
    pub async fn run(self) -> Result<()> {
        // SAFETY: this command runs on one thread, and has started no other yet.
        let location = unsafe { self.database.locate_without_guessing() }?;
        std::fs::File::open(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?;
        let (present, restored) = match location {
            location if self.dry_run => self.rehearse(location).await?,
            DatabaseLocation::Private(data_dir) => {
                if self.replace {
                    // In a mistyped folder it would succeed, and the server would never see it.
                    postgres::expect_data(&data_dir).context("there is nothing for --replace to replace")?;
                }
                let private = PrivatePostgres::start(&data_dir, self.bin_dir()).await?;
                let outcome = self.swap_into(&private, &data_dir).await;
                private.stop().await;
                outcome?
            }
            DatabaseLocation::External(external) => (Vec::new(), self.fill(*external).await?),
        };
        self.report(&present, &restored)
    }

    /// Restores into a PostgreSQL of its own, which it then removes.
    async fn rehearse(&self, location: DatabaseLocation) -> Result<(Vec<Record>, Restored)> {
        let is_new_folder = location
            .data_dir()
            .is_some_and(|dir| matches!(postgres::expect_data(&dir), Err(postgres::Error::NoData(_))));
        let present = if is_new_folder && !self.replace {
            Vec::new()
        } else {
            location.read(self.bin_dir(), async |_, database| records_of(&database).await).await?
        };
        let folder = tempfile::tempdir().context("cannot make a folder in which to try the restore")?;
        let private = PrivatePostgres::start(&folder.path().join("data"), self.bin_dir()).await?;
        let restored = self.load_aside(&private).await;
        private.stop().await;
        Ok((present, restored?))
    }

    async fn swap_into(&self, private: &PrivatePostgres, data_dir: &Path) -> Result<(Vec<Record>, Restored)> {
        let database = database_at(private.connect_options());
        ensure!(
            self.replace || !database.survey().await?.holds_a_cluster(),
            "{} holds a cluster already: pass --replace to undo every change since the backup, or --dry-run to see them",
            data_dir.display()
        );
        // Damage to the present database may be the very cause of the restore.
        let present = records_of(&database).await.unwrap_or_else(|error| {
            note(format_args!("warning: cannot compare the backup with what it replaces: {error:#}"));
            Vec::new()
        });
        let restored = self.load_aside(private).await?;
        private.switch_to_scratch().await?;
        Ok((present, restored))
    }

    async fn load_aside(&self, private: &PrivatePostgres) -> Result<Restored> {
        let (dumper, scratch) = private.scratch_database().await?;
        self.load(&dumper, None).await?;
        let database = database_at(scratch);
        let survey = database.survey().await?;
        if let Some(schema) = survey.other_cluster().filter(|_| !survey.holds_a_cluster()) {
            private.use_schema_in_scratch(schema).await?;
        }
        self.make_ready(&database).await.with_context(|| self.failure())
    }

    async fn fill(&self, external: External) -> Result<Restored> {
        let (dumper, database) = external.with_dumper(self.bin_dir()).await?;
        let survey = database.survey().await?;
        ensure!(
            !survey.has_tables() && survey.other_cluster().is_none(),
            "that database has tables: restore into an empty one"
        );
        // The dump would create its schema again, which fails, and which this user may have no right to do.
        self.load(&dumper, survey.custom_schema()).await?;
        if let Some(schema) = survey.custom_schema() {
            ensure!(
                database.survey().await?.has_tables(),
                "{} has nothing in the schema {schema}: give the URL the search_path that the backup was made with",
                self.file.display()
            );
        }
        self.make_ready(&database).await.with_context(|| {
            let file = self.file.display();
            format!("cannot use {file}, which is now in the database: drop that and create it again")
        })
    }

    async fn load(&self, dumper: &Dumper, only_schema: Option<&str>) -> Result<()> {
        dumper.load(&self.file, only_schema).await.with_context(|| self.failure())
    }

    /// Makes a freshly loaded dump ready for a server.
    async fn make_ready(&self, database: &Database) -> Result<Restored> {
        let survey = database.survey().await?;
        match survey.other_cluster() {
            _ if survey.holds_a_cluster() => {}
            Some(schema) => {
                bail!("its cluster is in the schema {schema}, so it needs a URL with that search_path")
            }
            None => bail!("it is a dump of something other than Rollfarm"),
        }
        database.migrate().await?;
        database.declare_restored().await?;
        let mut records = Vec::new();
        LogReader::new(database.clone()).snapshot(|row| records.extend(row.record)).await?;
        let now = database.clock().now().at;
        if self.revoke_tokens {
            let tokens: Vec<_> =
                records.extract_if(.., |record| matches!(record, Record::Token(_))).collect();
            revoke(database, &tokens, now).await.context("cannot revoke its tokens")?;
        }
        Ok(Restored { records, now })
    }

    fn report(&self, present: &[Record], restored: &Restored) -> Result<()> {
        let changes = restore_changes::describe(present, &restored.records, restored.now);
        let heading = match (changes.is_empty(), present.is_empty()) {
            (true, _) => "The backup changes no object and no pod.",
            (false, true) => {
                "There is no cluster here to compare the backup with, so this is all that it holds:"
            }
            (false, false) => "The backup makes these changes:",
        };
        say(heading)?;
        changes.iter().try_for_each(|change| say(format_args!("  {change}")))?;
        if self.revoke_tokens {
            say(
                "No token from the backup works. Make new ones with the server's admin token, and join each host again.",
            )?;
        } else if restored.records.iter().any(|record| matches!(record, Record::Token(_))) {
            say("A token that was revoked since the backup works again, unless you pass --revoke-tokens.")?;
        }
        say(if self.dry_run {
            "This was a dry run, so nothing has changed."
        } else {
            "Restored. Once a server starts, the fleet returns to the state of the backup."
        })
    }

    fn bin_dir(&self) -> Option<&Path> {
        self.database.postgres_bin.as_deref()
    }

    fn failure(&self) -> String {
        format!("cannot restore {}", self.file.display())
    }
}

async fn records_of(database: &Database) -> Result<Vec<Record>> {
    if !database.survey().await?.holds_a_cluster() {
        return Ok(Vec::new());
    }
    Ok(database.stored_records().await?)
}

/// It goes by the path of every write, so that the audit log has it.
async fn revoke(database: &Database, tokens: &[Record], now: Time) -> Result<()> {
    let mut txn = Txn::default();
    for record in tokens {
        if let Record::Token(token) = record {
            txn.delete(token);
        }
    }
    let detail = "Revoked by restore --revoke-tokens.";
    txn.add_events(tokens.iter().map(|token| AuditEvent::about(token, "delete", detail.to_owned(), now)));
    let (committer, committing) = Committer::new(database.clone(), drop);
    let _committing = AbortOnDropHandle::new(tokio::spawn(committing));
    match committer.commit(txn, Lane::Users).await? {
        Outcome::Done { .. } => Ok(()),
        Outcome::Refused | Outcome::Fenced | Outcome::Late => {
            bail!("a running server has changed one meanwhile")
        }
    }
}
