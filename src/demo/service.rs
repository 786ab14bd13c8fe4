//! The HTTP service that the demo deploys. Like any workload, it is set up through its environment.

use std::net::Ipv4Addr;

use anyhow::Context;
use axum::Router;
use tokio::net::TcpListener;

use crate::cli::say;

#[derive(clap::Args)]
pub(crate) struct Service {
    #[arg(long, env = "PORT")]
    port: u16,
    #[arg(long, env = "RELEASE")]
    release: String,
}

impl Service {
    pub async fn run(self) -> anyhow::Result<()> {
        say(format_args!("hello {} is starting", self.release))?;
        let greeting = std::env::var("GREETING").ok().context("GREETING is not set")?;
        let answer = format!("{greeting} from {}, pid {}\n", self.release, std::process::id());
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {}", self.port))?;
        axum::serve(listener, Router::new().fallback(async || answer)).await?;
        Ok(())
    }
}
