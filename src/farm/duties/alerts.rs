//! Raising and clearing the alerts of conditions that last.

use std::sync::Arc;

use super::Farm;
use crate::model::Fleet;
use crate::plan::alerts::{self, Shortages};
use crate::plan::claim;

pub(super) async fn run(farm: Arc<Farm>) {
    let mut shortages = Shortages::default();
    let mut calm_at = None;
    loop {
        let Some(lease) = farm.next_round(farm.round_interval()).await else {
            // It will not see what happens while another server has the duty.
            (shortages, calm_at) = Default::default();
            continue;
        };
        let patience = farm.settings.alert_after;
        let plan = |fleet: &Fleet, now| {
            // A fleet at rest is spared a look at every RC each second.
            let state = Some((fleet.revision, fleet.cluster_version));
            if calm_at == state && shortages.is_empty() {
                return Vec::new();
            }
            let txns = alerts::plan(fleet, &mut shortages, patience, now);
            calm_at = state.filter(|_| txns.is_empty());
            txns
        };
        farm.plan_and_commit(lease, plan).await;
        let (timeout, now) = (farm.settings.node_timeout, farm.database.clock().now());
        farm.plan_and_commit(lease, |fleet, _| claim::clear_alerts(fleet, timeout, now)).await;
    }
}
