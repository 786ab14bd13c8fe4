//! Deleting abandoned requests for logs, old rolls, unused manifests and secret values, and expired tokens.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Farm;
use crate::plan::retention;

/// A sweep looks at every pod, so it is made far less often than a round.
const LONGEST_SWEEP_INTERVAL: Duration = Duration::from_secs(60);

pub(super) async fn run(farm: Arc<Farm>) {
    let keep_for = farm.settings.roll_history;
    let sweep_interval = (keep_for.duration() / 4).min(LONGEST_SWEEP_INTERVAL);
    let mut swept_at = Instant::now();
    loop {
        let Some(lease) = farm.next_round(farm.round_interval()).await else { continue };
        farm.plan_and_commit(lease, retention::abandoned_log_requests).await;
        if swept_at.elapsed() > sweep_interval {
            swept_at = Instant::now();
            farm.plan_and_commit(lease, |fleet, now| retention::plan(fleet, keep_for, now)).await;
        }
    }
}
