//! `rollfarm serve`: wiring the parts together, and taking them apart in order.

mod admin_token;
mod database;
mod http;

use std::net::SocketAddr;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::database::DatabaseArgs;
use crate::api::Api;
use crate::farm::{self, Farm};
use crate::feed::Feed;
use crate::model::{Selector, Span};
use crate::store::{self, Committer, Database};

#[derive(clap::Args)]
pub(crate) struct ServeArgs {
    /// The address to serve HTTP on
    #[arg(long, env = "ROLLFARM_LISTEN", default_value = "127.0.0.1:7640", value_name = "ADDRESS")]
    listen: String,
    #[command(flatten)]
    database: DatabaseArgs,
    /// How long a node may be silent before it is lost. Give every server the same
    #[arg(long, env = "ROLLFARM_NODE_TIMEOUT", default_value = "30s", value_name = "DURATION", value_parser = at_least_100ms)]
    node_timeout: Span,
    /// How far back a watch can resume
    #[arg(long, env = "ROLLFARM_HISTORY", default_value = "15m", value_name = "DURATION", value_parser = at_least_100ms)]
    history: Span,
    /// How long a finished roll is kept; at most the newest 100 of an app are
    #[arg(long, env = "ROLLFARM_ROLL_HISTORY", default_value = "30d", value_name = "DURATION", value_parser = at_least_100ms)]
    roll_history: Span,
    /// Run only the controllers whose labels match
    #[arg(long, env = "ROLLFARM_FARM_SELECTOR", value_name = "SELECTOR", conflicts_with = "no_farms")]
    farm_selector: Option<Selector>,
    /// Serve the API, and leave the controllers to other servers
    #[arg(long, env = "ROLLFARM_NO_FARMS", value_parser = clap::builder::BoolishValueParser::new())]
    no_farms: bool,
    /// This server's name in `status.farm` [default: HOST:PORT]
    #[arg(long, env = "ROLLFARM_NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct RestoredArgs {
    #[command(flatten)]
    database: DatabaseArgs,
}

fn at_least_100ms(text: &str) -> Result<Span, String> {
    let span: Span = text.parse().map_err(|error| format!("{error}"))?;
    if span < Span::from_millis(100) { Err("it must be at least 100ms".to_owned()) } else { Ok(span) }
}

impl ServeArgs {
    pub fn run(self) -> anyhow::Result<()> {
        // Each agent's watch is a connection, and the usual soft limit is 1,024.
        let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
        rustix::process::setrlimit(
            rustix::process::Resource::Nofile,
            rustix::process::Rlimit { current: files.maximum, ..files },
        )
        .ok();

        tokio::runtime::Runtime::new().context("cannot start the async runtime")?.block_on(async {
            let stop = stop_on_signal()?;
            // First, so that a port in use is found before any database is started.
            let listener = http::bind(&self.listen)
                .await
                .with_context(|| format!("cannot listen on {}", self.listen))?;
            self.database.with(async |database| self.serve(database, listener, stop).await).await
        })
    }

    async fn serve(
        &self,
        database: Database,
        listener: TcpListener,
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        let address = listener.local_addr()?;
        let prepare = async {
            database::when_up(|| database.migrate()).await.context("cannot prepare the database")?;
            let tokens = admin_token::establish(&database).await?;
            anyhow::Ok((
                tokens,
                database::when_up(|| Feed::load(database.clone()))
                    .await
                    .context("cannot load the database")?,
            ))
        };
        let Some((tokens, feed)) = stop.run_until_cancelled(prepare).await.transpose()? else {
            return Ok(());
        };

        let committer = Committer::start(database.clone(), {
            let feed = feed.clone();
            move |changes| feed.committed(changes)
        });
        let mut background = JoinSet::new();
        background.spawn(feed.clone().follow());
        background.spawn(store::keep_up(database.clone(), self.history));

        let farm = (!self.no_farms).then(|| {
            Farm::new(self.farm_settings(address), database.clone(), feed.clone(), committer.clone())
        });
        let farming = farm.clone().map(|farm| tokio::spawn(farm.run(stop.clone())));
        if let Some(farm) = farm {
            // So that the first reads do not say `no_farm`. The API is worth serving without one, too.
            tokio::time::timeout(std::time::Duration::from_secs(5), farm.joined()).await.ok();
        }

        let router =
            Api::new(database, feed, committer, tokens, self.node_timeout, stop.clone()).into_router();
        if !address.ip().is_loopback() {
            tracing::warn!(
                "tokens and manifests travel unencrypted on {address}: put a TLS proxy in front, or use a trusted network"
            );
        }
        tracing::info!(%address, "serving");
        announce(address);
        tokio::select! {
            () = http::serve(listener, router, stop.clone()) => {}
            // Serving a view that has stopped moving would be worse than not serving.
            ended = background.join_next() => anyhow::bail!("a background task ended: {ended:?}"),
        }
        if let Some(farming) = farming {
            farming.await.context("the farm failed")?;
        }
        background.shutdown().await;
        tracing::info!("stopped");
        Ok(())
    }

    fn farm_settings(&self, address: SocketAddr) -> farm::Settings {
        let default_name =
            || format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), address.port());
        farm::Settings {
            name: self.name.clone().unwrap_or_else(default_name),
            selector: self.farm_selector.clone().unwrap_or_else(Selector::all),
            node_timeout: self.node_timeout,
            roll_history: self.roll_history,
        }
    }
}

impl RestoredArgs {
    pub async fn run(self) -> anyhow::Result<()> {
        self.database.with(async |database| Ok(database.declare_restored().await?)).await?;
        println!("Revisions have jumped ahead, so watchers will list again. Servers can be started now.");
        Ok(())
    }
}

/// The one line on standard output, for scripts that wait for the server. Nobody need be reading it.
fn announce(address: SocketAddr) {
    use std::io::Write;
    writeln!(std::io::stdout(), "listening on http://{address}").ok();
}

fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let stopper = stop.clone();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("stopping");
        stopper.cancel();
    });
    Ok(stop)
}
