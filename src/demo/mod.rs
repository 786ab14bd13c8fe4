//! `rollfarm demo`: a whole cluster on this host, and one app's good and bad releases.
//!
//! The server, the agents and the proxy are this same binary, run as a user would run them, and all that the
//! demo does to them goes through the public API.

mod cluster;
mod program;
mod service;
mod story;
mod traffic;

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::builder::BoolishValueParser;
use tokio::signal::unix::{SignalKind, signal};

use crate::cli::{note, say};
use crate::client::Client;
use crate::logging::LogArgs;
use crate::postgres::Programs;
use cluster::Cluster;
pub(crate) use service::Service;

#[derive(clap::Args)]
pub(crate) struct Demo {
    /// Stop everything after the last release, and do not stay up
    #[arg(long, env = "ROLLFARM_EXIT", value_parser = BoolishValueParser::new())]
    exit: bool,
    /// The server's address [default: 127.0.0.1:7640, or a free port if that is taken]
    #[arg(long, env = "ROLLFARM_LISTEN", value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// The folder of PostgreSQL's initdb and postgres [default: search for it]
    #[arg(long, env = "ROLLFARM_POSTGRES_BIN", value_name = "DIR")]
    postgres_bin: Option<PathBuf>,
    #[command(flatten)]
    log: LogArgs,
}

impl Demo {
    pub async fn run(self) -> anyhow::Result<()> {
        self.log.init();
        // The server would do this too, but it has no terminal on which to ask or to show progress.
        Programs::find_or_install(self.postgres_bin.as_deref(), None).await?;

        let stop_signal = stop_signal().context("cannot listen for signals")?;
        let mut cluster = Cluster::new(self.postgres_bin.clone())?;
        // `None` if a signal ended it.
        let outcome = tokio::select! {
            outcome = self.start_and_play(&mut cluster) => Some(outcome),
            () = stop_signal => None,
        };
        note("\nStopping the pods, the agents, the proxy, the server and PostgreSQL.");
        let stopped = cluster.stop().await;
        match outcome {
            Some(outcome) => outcome.and(stopped)?,
            None if self.exit && stopped.is_ok() => bail!("the demo was interrupted"),
            None => stopped?,
        }
        Ok(())
    }

    async fn start_and_play(&self, cluster: &mut Cluster) -> anyhow::Result<()> {
        say("Starting a private PostgreSQL, a server, five agents and a proxy.")?;
        let url = cluster.start(self.listen).await?;
        let proxy_url = cluster.start_proxy(&url).await?;
        let client = Client::new(&url, cluster.token())?;
        let dir = cluster.dir().to_owned();
        tokio::select! {
            played = story::play(&client, &dir, &proxy_url) => played?,
            error = cluster.first_death() => return Err(error),
        }
        if self.exit {
            return Ok(());
        }
        say(invitation(&url, &proxy_url, cluster))?;
        // Only the server's death ends it from here on, since the user may kill an agent to see what happens.
        Err(cluster.server_death().await)
    }
}

/// The handlers stay in place, so a second Ctrl-C cannot cut the clean-up short.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup(), SignalKind::quit()];
    let mut signals = kinds.into_iter().map(signal).collect::<Result<Vec<_>, _>>()?;
    Ok(async move {
        futures_util::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    })
}

fn invitation(url: &str, proxy_url: &str, cluster: &Cluster) -> String {
    let token = cluster.token();
    let dir = cluster.dir().display();
    // The program is named as the user started it, since after `cargo run` it is not on the PATH.
    let rollfarm = std::env::args_os().next().unwrap_or_else(|| "rollfarm".into());
    let rollfarm = rollfarm.display();
    format!(
        "
The cluster is up at {url}, and its API is described at {url}/docs
This link opens its dashboard, and signs you in:

  {url}/#token={token}

In another terminal, try:

  curl {proxy_url}
  curl -H 'Authorization: Bearer {token}' {url}/v1/pods

  export ROLLFARM_SERVER={url} ROLLFARM_TOKEN={token}
  {rollfarm} get pods
  {rollfarm} plan -f {dir}/v1.yaml
  {rollfarm} get routes

Press Ctrl-C to stop it all and remove its data."
    )
}
