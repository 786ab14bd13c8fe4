//! The pause between tries. It is jittered, so that a fleet that lost a server does not return all at once.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(5);

pub(super) struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    /// A caller with little patience is also in a hurry to reconnect.
    pub fn new(patience: Duration) -> Self {
        Self { next: FIRST, longest: (patience / 3).clamp(FIRST, LONGEST) }
    }

    pub fn reset(&mut self) {
        self.next = FIRST;
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.next.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        self.next = (self.next * 2).min(self.longest);
    }
}
