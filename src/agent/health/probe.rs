//! One try of a health check.

use std::error::Error;
use std::io::ErrorKind;
use std::net::SocketAddr;

use anyhow::{Context, Result};
use tokio::net::TcpStream;

use super::{Verdict, command};
use crate::agent::pod_context::PodContext;
use crate::agent::run::{Check, Probe};
use crate::http_client;

#[derive(Clone)]
pub struct Prober(reqwest::Client);

impl Prober {
    pub fn new() -> Result<Self> {
        let client = http_client::for_this_host()
            .user_agent(concat!("rollfarm-check/", env!("CARGO_PKG_VERSION")))
            // A kept connection would pass for a server that no longer accepts new ones.
            .pool_max_idle_per_host(0)
            // The check goes to an address of this host, which a service's certificate does not name.
            .tls_danger_accept_invalid_certs(true)
            .build();
        client.map(Self).context("cannot set up health checks")
    }

    pub async fn probe(&self, check: &Check, context: PodContext<'_>) -> Verdict {
        let address = |host| SocketAddr::new(host, context.status.port.unwrap_or_default());
        let attempt = async {
            match &check.probe {
                Probe::Http { https, host, path } => self.get(*https, address(*host), path).await,
                Probe::Tcp { host } => TcpStream::connect(address(*host))
                    .await
                    .map_or_else(|error| failure(&error), |_| Verdict::Passed),
                Probe::Command(program) => command::run(context, program).await,
            }
        };
        let late = |_| Verdict::Failed(format!("got no answer within {}", check.timeout));
        tokio::time::timeout(check.timeout.duration(), attempt).await.unwrap_or_else(late)
    }

    async fn get(&self, https: bool, address: SocketAddr, path: &str) -> Verdict {
        let scheme = if https { "https" } else { "http" };
        match self.0.get(format!("{scheme}://{address}{path}")).send().await {
            Ok(response) if response.status().is_success() => Verdict::Passed,
            Ok(response) => Verdict::Failed(format!("answered {}", response.status().as_u16())),
            Err(error) => match failure(&error) {
                Verdict::Failed(_) if error.is_connect() && https => Verdict::Failed(
                    "failed in the TLS handshake: for plain HTTP, set status.http to true".to_owned(),
                ),
                verdict => verdict,
            },
        }
    }
}

fn failure(error: &(dyn Error + 'static)) -> Verdict {
    let causes = || std::iter::successors(Some(error), |&error| error.source());
    let mut kinds = causes().filter_map(|cause| cause.downcast_ref().map(std::io::Error::kind));
    if kinds.any(|kind| kind == ErrorKind::ConnectionRefused) {
        return Verdict::NotListening;
    }
    Verdict::Failed(format!("failed: {}", causes().last().unwrap_or(error)))
}
