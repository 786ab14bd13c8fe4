//! The health check, and what is known from it about one set of processes.

use std::error::Error;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::process::ProcessId;
use super::run::{Check, Condition, Status};

pub const INTERVAL: Duration = Duration::from_secs(1);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(25);
const TIMEOUT: Duration = Duration::from_secs(3);
/// For this long, a program that does not listen yet is taken to be starting.
const START_UP: Duration = Duration::from_secs(10);

/// The processes that a result is about. Any restart makes a new subject.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    supervisor: ProcessId,
    restarts: u32,
    port: u16,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    NotListening,
    /// A clause that follows "the check on port N".
    Failed(String),
}

/// Kept on disk, so that a new agent reports what the last one did until it knows better.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checked {
    last: Option<(Subject, Verdict)>,
    /// The pod's count of restarts when its check last passed.
    passed_at: Option<u32>,
}

#[derive(Clone)]
pub struct Prober(reqwest::Client);

impl Subject {
    /// `None` unless the pod has a port and all that should run does.
    pub fn of(status: &Status) -> Option<Self> {
        let runs = status.programs.values().all(|program| program.condition <= Condition::Running);
        Some(Self { supervisor: status.supervisor, restarts: status.restarts, port: status.port? })
            .filter(|_| runs)
    }
}

impl Checked {
    pub fn verdict_on(&self, subject: Subject) -> Option<&Verdict> {
        self.last.as_ref().filter(|(about, _)| *about == subject).map(|(_, verdict)| verdict)
    }

    /// How many runs in a row have ended without one pass.
    pub fn runs_without_a_pass(&self, restarts: u32) -> u32 {
        self.passed_at.map_or(restarts, |passed_at| restarts.saturating_sub(passed_at).saturating_sub(1))
    }

    /// `age` is how long the subject has been under watch.
    pub fn record(&mut self, subject: Subject, verdict: Verdict, age: Duration) {
        match verdict {
            Verdict::Passed => self.passed_at = Some(subject.restarts),
            Verdict::NotListening if age < START_UP && self.verdict_on(subject).is_none() => return,
            Verdict::NotListening | Verdict::Failed(_) => {}
        }
        self.last = Some((subject, verdict));
    }

    /// A roll waits for the first pass, so until then the checks come faster.
    pub fn pause_before_next(&self, subject: Subject, age: Duration) -> Duration {
        let has_passed = self.passed_at == Some(subject.restarts) && self.verdict_on(subject).is_some();
        if has_passed { INTERVAL } else { (age / 4).clamp(SHORTEST_INTERVAL, INTERVAL) }
    }
}

impl Prober {
    /// The TLS provider must be installed, which making a `Client` does.
    pub fn new() -> Result<Self> {
        let client = reqwest::Client::builder()
            .user_agent(concat!("rollfarm-check/", env!("CARGO_PKG_VERSION")))
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            // A kept connection would pass for a server that no longer accepts new ones.
            .pool_max_idle_per_host(0)
            // The check goes to an address of this host, which a service's certificate does not name.
            .tls_danger_accept_invalid_certs(true)
            .timeout(TIMEOUT)
            .build();
        client.map(Self).context("cannot set up health checks")
    }

    pub async fn probe(self, check: Check, subject: Subject) -> Verdict {
        let scheme = if check.https { "https" } else { "http" };
        let url = format!("{scheme}://{}{}", SocketAddr::new(check.host, subject.port), check.path);
        let why = match self.0.get(url).send().await {
            Ok(response) if response.status().is_success() => return Verdict::Passed,
            Ok(response) => format!("answered {}", response.status().as_u16()),
            Err(error) if error.is_timeout() => format!("got no answer within {}s", TIMEOUT.as_secs()),
            Err(error) if is_refusal(&error) => return Verdict::NotListening,
            Err(error) if error.is_connect() && check.https => {
                "failed in the TLS handshake: for plain HTTP, set status.http to true".to_owned()
            }
            Err(error) => format!("failed: {}", causes(&error).last().unwrap_or(&error)),
        };
        Verdict::Failed(why)
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

fn is_refusal(error: &reqwest::Error) -> bool {
    causes(error)
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
        .any(|cause| cause.kind() == std::io::ErrorKind::ConnectionRefused)
}
