//! Raising and clearing the alerts of conditions that last.

use std::sync::Arc;

use super::Farm;
use crate::model::{Fleet, Span};
use crate::plan::alerts::{self, Shortages};
use crate::plan::claim;

/// A fleet that has not changed is spared a look at every RC for this long, or a tenth of `--alert-after` if that is less.
const LONGEST_REST: Span = Span::from_secs(10);

pub(super) async fn run(farm: Arc<Farm>) {
    let mut shortages = Shortages::default();
    let mut last_calm_look = None;
    loop {
        let Some(lease) = farm.next_round(farm.round_interval()).await else {
            // It will not see what happens while another server has the duty.
            (shortages, last_calm_look) = Default::default();
            continue;
        };
        let patience = farm.settings.alert_after;
        let rest = LONGEST_REST.min(Span::from_micros(patience.micros() / 10));
        let plan = |fleet: &Fleet, now| {
            let state = (fleet.revision, fleet.cluster_version);
            if last_calm_look.is_some_and(|(seen, at)| seen == state && now - at < rest) {
                return Vec::new();
            }
            let txns = alerts::plan(fleet, &mut shortages, patience, now);
            last_calm_look = txns.is_empty().then_some((state, now));
            txns
        };
        farm.plan_and_commit(lease, plan).await;
        let (timeout, now) = (farm.settings.node_timeout, farm.database.clock().now());
        farm.plan_and_commit(lease, |fleet, _| claim::clear_alerts(fleet, timeout, now)).await;
    }
}
