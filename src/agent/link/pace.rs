//! How often the agent speaks and how long it waits, all from the cluster's node timeout.

use std::time::Duration;

use crate::backoff::Backoff;
use crate::model::Span;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pace {
    pub node_timeout: Span,
}

impl Pace {
    /// Before any server has been heard.
    pub const UNKNOWN: Self = Self { node_timeout: Span::from_secs(10) };

    /// Jittered, so that a fleet that started together does not report together.
    pub fn heartbeat(self) -> Duration {
        (self.node_timeout.duration() / 4).mul_f64(0.9 + 0.1 * fastrand::f64())
    }

    /// Longer than the gap between two `synced` events, and short enough that a heartbeat which
    /// meets a silent server still reaches the next one in time.
    pub fn patience(self) -> Duration {
        (self.node_timeout.duration() * 2 / 5).clamp(Duration::from_millis(500), Duration::from_secs(15))
    }

    /// The pause after this many failures in a row. It is never longer than a heartbeat, so that a node
    /// is not taken for lost by a server that has come back.
    pub fn retry_after(self, failures: u32) -> Duration {
        Backoff::jittered(FIRST_RETRY, LONGEST_RETRY).pause_after(failures).min(self.heartbeat())
    }
}
