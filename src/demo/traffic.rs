//! The demo's users: a steady stream of requests through the proxy, and a count of how they were answered.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::MissedTickBehavior;

use crate::cli::FOOTER;
use crate::http_client;

const BETWEEN_REQUESTS: Duration = Duration::from_millis(5);

pub(super) struct Traffic {
    url: String,
    http: reqwest::Client,
    counts: Mutex<Counts>,
}

#[derive(Default)]
pub(super) struct Counts {
    /// By the version that answered.
    answered: BTreeMap<String, u32>,
    failed: u32,
}

impl Traffic {
    pub fn to(url: &str) -> anyhow::Result<Self> {
        let http = http_client::for_this_host().timeout(Duration::from_secs(10)).build()?;
        Ok(Self { url: url.to_owned(), http, counts: Mutex::default() })
    }

    /// The version that answered. `None` if the request failed.
    pub async fn ask(&self) -> Option<String> {
        let answer =
            self.http.get(&self.url).send().await.ok()?.error_for_status().ok()?.text().await.ok()?;
        Some(answer.split_once(" from ")?.1.split_once(',')?.0.to_owned())
    }

    pub async fn keep_asking(&self) -> Infallible {
        let mut turns = tokio::time::interval(BETWEEN_REQUESTS);
        turns.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            turns.tick().await;
            let version = self.ask().await;
            let mut counts = self.counts.lock();
            match version {
                Some(version) => *counts.answered.entry(version).or_default() += 1,
                None => counts.failed += 1,
            }
            *FOOTER.lock() = counts.to_string();
        }
    }

    /// Those since the last call.
    pub fn take_counts(&self) -> Counts {
        std::mem::take(&mut self.counts.lock())
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("  Requests through the proxy: ")?;
        self.answered.iter().try_for_each(|(version, count)| write!(f, "{count} answered by {version}, "))?;
        write!(f, "{} failed", self.failed)
    }
}
