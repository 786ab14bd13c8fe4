//! Raising and clearing the alerts of conditions that last.

use std::sync::Arc;

use super::Farm;
use crate::plan::alerts::{self, Shortages};
use crate::plan::claim;

pub(super) async fn run(farm: Arc<Farm>) {
    let mut shortages = Shortages::default();
    loop {
        let Some(lease) = farm.next_round(farm.round_interval()).await else {
            // It will not see what happens while another server has the duty.
            shortages = Shortages::default();
            continue;
        };
        let patience = farm.settings.alert_after;
        farm.plan_and_commit(lease, |fleet, now| alerts::plan(fleet, &mut shortages, patience, now)).await;
        let (timeout, now) = (farm.settings.node_timeout, farm.database.clock().now());
        farm.plan_and_commit(lease, |fleet, _| claim::clear_alerts(fleet, timeout, now)).await;
    }
}
