//! Keeping the reason of each draining node up to date.

use std::sync::Arc;
use std::time::Duration;

use super::Farm;
use crate::plan::drain;

/// Short, since `rollfarm drain` waits for the reason to go.
const INTERVAL: Duration = Duration::from_millis(100);

pub(super) async fn run(farm: Arc<Farm>) {
    loop {
        if let Some(lease) = farm.next_round(INTERVAL).await {
            farm.plan_and_commit(lease, |fleet, _| drain::plan(fleet)).await;
        }
    }
}
