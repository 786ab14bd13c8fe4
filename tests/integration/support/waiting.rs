//! Waiting for conditions, so that no test depends on how fast the machine is.

use std::time::{Duration, Instant};

/// Only a failing test waits this long, so it can allow for a heavily loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub(super) const POLL: Duration = Duration::from_millis(25);

/// Repeats `check` until it gives a value. `what` completes the words "timed out waiting until".
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = check().await {
            return value;
        }
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        tokio::time::sleep(POLL).await;
    }
}

/// Fails the test, rather than hanging it, if `future` never finishes.
pub async fn in_time<T>(what: &str, future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("timed out waiting until {what}"))
}
