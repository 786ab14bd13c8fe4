//! A child process that runs this same binary.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, anyhow};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

/// Far longer than a clean stop takes, PostgreSQL's included.
const TIME_TO_STOP: Duration = Duration::from_secs(30);
const LOG_LINES_SHOWN: usize = 10;

pub(super) struct Program {
    name: String,
    child: Child,
    log: PathBuf,
}

/// This binary, without the settings that would point it at the user's real cluster or database.
pub(super) fn rollfarm(subcommand: &str) -> anyhow::Result<Command> {
    let mut command = Command::new(own_path()?);
    for (name, _) in std::env::vars_os() {
        if name == "DATABASE_URL" || name.as_encoded_bytes().starts_with(b"ROLLFARM_") {
            command.env_remove(name);
        }
    }
    // In a group of its own, Ctrl-C does not reach it, so the demo can stop things in order.
    command.arg(subcommand).stdin(Stdio::null()).stdout(Stdio::null()).process_group(0);
    Ok(command)
}

/// Looked up only once. If the binary is rebuilt while the demo runs, the system gives the name of the
/// deleted file from then on, and the clean-up could not be started.
pub(super) fn own_path() -> anyhow::Result<&'static Path> {
    static PATH: std::sync::OnceLock<Option<PathBuf>> = std::sync::OnceLock::new();
    PATH.get_or_init(|| std::env::current_exe().ok())
        .as_deref()
        .context("cannot find this program's own file")
}

impl Program {
    /// Its standard error goes to a log in `dir`.
    pub fn start(name: &str, command: &mut Command, dir: &Path) -> anyhow::Result<Self> {
        let log = dir.join(format!("{}.log", name.replace(' ', "-")));
        let file = File::create(&log).with_context(|| format!("cannot create {}", log.display()))?;
        let child = command.stderr(file).spawn().with_context(|| format!("cannot start the {name}"))?;
        Ok(Self { name: name.to_owned(), child, log })
    }

    /// Waits until it says where it listens.
    pub async fn url(&mut self) -> anyhow::Result<String> {
        let Some(line) = self.first_line().await else { return Err(self.death().await) };
        let url = line.strip_prefix("listening on ").and_then(|urls| urls.split(',').next());
        url.map(str::to_owned)
            .with_context(|| format!("the {} printed {line:?} in place of its URL", self.name))
    }

    /// `None` if its standard output, which must be a pipe, ends first.
    async fn first_line(&mut self) -> Option<String> {
        BufReader::new(self.child.stdout.as_mut()?).lines().next_line().await.ok()?
    }

    /// Waits for an exit that should not come, and explains it.
    pub async fn death(&mut self) -> anyhow::Error {
        match self.child.wait().await {
            Ok(status) => self.failure(status),
            Err(error) => self.failure(error),
        }
    }

    /// Waits for it to end by itself, with success.
    pub async fn finish(mut self) -> anyhow::Result<()> {
        match self.child.wait().await? {
            status if status.success() => Ok(()),
            status => Err(self.failure(status)),
        }
    }

    /// TERM, then KILL if that is not enough.
    pub async fn stop(mut self) {
        // There is no id once it has been waited for, so a reused one is never signalled.
        if let Some(pid) = self.child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process(pid, Signal::TERM);
        }
        if tokio::time::timeout(TIME_TO_STOP, self.child.wait()).await.is_err() {
            let _ = self.child.kill().await;
        }
    }

    /// Quotes the log, which is about to be removed with the rest.
    fn failure(&self, how: impl std::fmt::Display) -> anyhow::Error {
        let log = std::fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<&str> = log.lines().collect();
        let tail = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
        anyhow!("the {} ended ({how}). The end of its log:\n  {}", self.name, tail.join("\n  "))
    }
}
