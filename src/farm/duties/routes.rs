//! What follows from the proxies' reports: each route's status, and the end of each pod's draining.

use std::sync::Arc;
use std::time::Duration;

use super::Farm;
use crate::backoff::Backoff;
use crate::plan::routes::draining;
use crate::plan::routes::status::{self, Surroundings};

/// Most drains end within a few milliseconds, and a release waits for each. One that lasts is looked at less often.
const LOOKS: Backoff = Backoff::exact(Duration::from_millis(4), Duration::from_millis(100));

pub(super) async fn keep_statuses(farm: Arc<Farm>) {
    loop {
        let Some(lease) = farm.next_round(farm.round_interval()).await else { continue };
        if farm.feed.view().routes.is_empty() {
            continue;
        }
        let Ok(proxies) = farm.database.proxies().await else { continue };
        let directory = farm.settings.authority.as_ref().map(|authority| authority.directory.as_str());
        let around = Surroundings { proxies: &proxies, directory, now: farm.database.clock().now() };
        farm.plan_and_commit(lease, |fleet, _| status::updates(fleet, &around)).await;
    }
}

pub(super) async fn finish_draining(farm: Arc<Farm>) {
    let mut changes = farm.feed.changes_for_proxies();
    let mut looks = LOOKS;
    loop {
        if farm.feed.view().draining_pods().next().is_none() {
            changes.changed().await.ok();
            looks.reset();
        } else if changes.has_changed().unwrap_or(false) {
            looks.reset();
        }
        changes.mark_unchanged();
        let Some(lease) = farm.next_round(looks.next_pause()).await else { continue };
        // The view comes first. A proxy that starts later begins without the pods that are draining in it.
        let fleet = farm.feed.view();
        if fleet.draining_pods().next().is_some()
            && let Ok(proxies) = farm.database.proxies().await
        {
            let txns = draining::finish(&fleet, &proxies, farm.database.clock().now());
            drop(fleet);
            farm.plan_and_commit(lease, |_, _| txns).await;
        }
    }
}
