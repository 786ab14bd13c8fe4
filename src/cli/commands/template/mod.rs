//! `rollfarm template`: keeps a file in step with a pod cluster's members.
//!
//! The file changes only on a complete list of members, and only from the cluster that answered first.
//! So the last file stays while the servers are away, the pod cluster is deleted or the database is empty.

mod file;
mod source;

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::BoolishValueParser;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use self::file::Renderer;
use self::source::{Snapshot, Source};
use crate::cli::output::terminal::{note, warn};
use crate::cli::output::words::counted;
use crate::client::Client;
use crate::model::{Name, Span};

const RETRY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Template {
    /// The pod cluster
    #[arg(value_name = "POD_CLUSTER")]
    cluster: Name,
    /// A Jinja template, which gets `cluster` and `members`
    #[arg(long, env = "ROLLFARM_TEMPLATE", value_name = "FILE")]
    template: PathBuf,
    /// The file to write
    #[arg(long, env = "ROLLFARM_OUT", value_name = "FILE")]
    out: PathBuf,
    /// A shell command to run after each change, until it succeeds
    #[arg(long, env = "ROLLFARM_RELOAD", value_name = "COMMAND")]
    reload: Option<String>,
    /// How long that command may take
    #[arg(long, env = "ROLLFARM_RELOAD_TIMEOUT", value_name = "DURATION", default_value = "30s")]
    reload_timeout: Span,
    /// Also replace the file when there is no member
    #[arg(long, env = "ROLLFARM_ALLOW_EMPTY", value_parser = BoolishValueParser::new())]
    allow_empty: bool,
    /// Write the file once, and exit
    #[arg(long, env = "ROLLFARM_ONCE", value_parser = BoolishValueParser::new())]
    once: bool,
}

impl Template {
    pub async fn run(self, client: &Client) -> Result<()> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        // The signals are caught so that a reload command that is under way is dropped, which ends it.
        tokio::select! {
            outcome = self.keep_in_step(client) => return outcome,
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        ensure!(!self.once, "stopped before it had finished");
        Ok(())
    }

    async fn keep_in_step(&self, client: &Client) -> Result<()> {
        let renderer = Renderer::load(&self.template)?;
        let is_same_file = self
            .out
            .canonicalize()
            .is_ok_and(|out| self.template.canonicalize().is_ok_and(|template| template == out));
        ensure!(!is_same_file, "--out is the template itself");
        // An earlier run may have failed or died between the swap and the reload.
        let mut owes_reload = true;
        if self.once {
            let snapshot = Snapshot::read(client, &self.cluster).await?;
            return self.publish(&renderer, &snapshot, &mut owes_reload).await;
        }
        let mut source = Source::open(client, &self.cluster).await?;
        let mut snapshot = source.next().await;
        let mut last_failure = None;
        loop {
            let published = self.publish(&renderer, &snapshot, &mut owes_reload).await;
            let failure = published.err().map(|error| format!("{error:#}"));
            if let Some(message) = &failure
                && failure != last_failure
            {
                warn(message);
            }
            last_failure = failure;
            tokio::select! {
                newer = source.next() => snapshot = newer,
                () = sleep(RETRY), if last_failure.is_some() => {}
            }
        }
    }

    async fn publish(&self, renderer: &Renderer, snapshot: &Snapshot, owes_reload: &mut bool) -> Result<()> {
        let out = self.out.display();
        let count = snapshot.members.len();
        let text = renderer.render(snapshot)?;
        let present = std::fs::read(&self.out).ok();
        if present.as_deref() != Some(text.as_bytes()) {
            // When every pod fails its check at once, the check is more likely at fault than the pods.
            let would_empty = count == 0 && present.is_some() && !self.allow_empty;
            ensure!(
                !would_empty,
                "{} has no members, so {out} is kept as it is (see --allow-empty)",
                self.cluster
            );
            file::swap_in(&self.out, &text).with_context(|| format!("cannot write {out}"))?;
            note(format_args!("Wrote {out} with {}.", counted(count, "member")));
            *owes_reload = true;
            if snapshot.members.iter().any(|member| member.port.is_none()) {
                warn(
                    "a member has no port, so its endpoint is its address alone: set status.port in the manifest",
                );
            }
        }
        if *owes_reload && let Some(command) = &self.reload {
            self.run_reload(command).await?;
        }
        *owes_reload = false;
        Ok(())
    }

    async fn run_reload(&self, command: &str) -> Result<()> {
        let mut shell = tokio::process::Command::new("sh");
        shell.args(["-c", command]).env_remove("ROLLFARM_TOKEN").stdin(Stdio::null()).process_group(0);
        let mut reload = Reload(shell.spawn().context("cannot run the reload command")?);
        let Ok(exit) = timeout(self.reload_timeout.duration(), reload.0.wait()).await else {
            bail!("the reload command did not finish within {}", self.reload_timeout);
        };
        let exit = exit?;
        ensure!(exit.success(), "the reload command failed ({exit})");
        Ok(())
    }
}

/// A reload command, whose process group is ended if it is dropped before it has exited.
struct Reload(tokio::process::Child);

impl Drop for Reload {
    fn drop(&mut self) {
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            kill_process_group(group, Signal::KILL).ok();
        }
    }
}
