//! Watching while the servers are away. A command that waits for an outcome gives up in the end, and
//! one that prints a stream never does.

use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use crate::cli::output::terminal::warn;
use crate::client::{self, Watch};
use crate::model::Event;

/// Long enough for a server's restart or a database's failover, yet a CI job does not hang for ever.
const LONGEST_OUTAGE: Duration = Duration::from_secs(300);

/// The errors of a watch since its last event.
#[derive(Default)]
pub struct Outage {
    began: Option<Instant>,
}

impl Outage {
    /// Records an error, and calls `announce` if it is the first.
    pub fn record(&mut self, announce: impl FnOnce()) {
        if self.began.is_none() {
            announce();
            self.began = Some(Instant::now());
        }
    }

    pub fn is_too_long(&self) -> bool {
        self.began.is_some_and(|began| began.elapsed() >= LONGEST_OUTAGE)
    }

    pub fn end(&mut self) {
        self.began = None;
    }
}

/// The next event, unless the servers are away for too long. `announce` gets the first error of an outage.
pub async fn next_unless_away_too_long<T: DeserializeOwned + Send + 'static>(
    watch: &mut Watch<T>,
    announce: impl Fn(&client::Error),
) -> Result<Event<T>, client::Error> {
    let mut outage = Outage::default();
    loop {
        match watch.next().await {
            Err(error) if error.is_transient() && !outage.is_too_long() => outage.record(|| announce(&error)),
            event => return event,
        }
    }
}

/// The next event, however long the servers are away. It says so once.
pub async fn next_through_outages<T: DeserializeOwned + Send + 'static>(
    watch: &mut Watch<T>,
) -> Result<Event<T>, client::Error> {
    let mut outage = Outage::default();
    loop {
        match watch.next().await {
            Err(error) if error.is_transient() => {
                outage.record(|| warn(format_args!("{error}; reconnecting")))
            }
            event => return event,
        }
    }
}
