//! The HTTP service that the demo deploys. Like any workload, it is set up through its environment.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Context;
use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;

use crate::cli::say;

#[derive(clap::Args)]
pub(crate) struct Service {
    #[arg(long, env = "PORT")]
    port: u16,
    #[arg(long, env = "RELEASE")]
    release: String,
    /// Answers 500 to one request in this many, but never on /health.
    #[arg(long, env = "FAIL_ONE_IN")]
    fail_one_in: Option<u32>,
}

impl Service {
    pub async fn run(self) -> anyhow::Result<()> {
        say(format_args!("hello {} is starting", self.release))?;
        let greeting = std::env::var("GREETING").ok().context("GREETING is not set")?;
        let answer = format!("{greeting} from {}, pid {}\n", self.release, std::process::id());
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {}", self.port))?;
        let requests = Arc::new(AtomicU32::new(1));
        let serve = async move || {
            let number = requests.fetch_add(1, Ordering::Relaxed);
            let fails = self.fail_one_in.is_some_and(|count| number.is_multiple_of(count));
            if fails { Err(StatusCode::INTERNAL_SERVER_ERROR) } else { Ok(answer) }
        };
        axum::serve(listener, Router::new().route("/health", get(async || "ok\n")).fallback(serve)).await?;
        Ok(())
    }
}
