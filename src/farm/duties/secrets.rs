//! Storing who uses each secret, so that watchers see what a read works out afresh.

use std::sync::Arc;

use super::Farm;
use crate::plan::secrets;

pub(super) async fn run(farm: Arc<Farm>) {
    loop {
        let Some(lease) = farm.next_round(farm.round_interval()).await else { continue };
        farm.plan_and_commit(lease, secrets::status_updates).await;
    }
}
