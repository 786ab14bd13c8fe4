//! Holding an agent's watch until its node has reported since a restore. `plan::restore` says why.

use std::time::Duration;

use super::call::Call;
use super::error::{ApiError, Code};
use crate::model::{Filter, Kind, LogRequest, Role};
use crate::plan::restore;

/// Longer than an agent waits between two tries to report, and shorter than it waits for a watch.
const LONGEST_HOLD: Duration = Duration::from_secs(10);

pub(super) async fn wait_for_first_report(call: &Call, filter: &Filter) -> Result<(), ApiError> {
    let is_of_agent = call.caller.role() == Role::Node || filter.kinds.contains(&LogRequest::NAME);
    let Some(name) = filter.node.as_ref().filter(|_| is_of_agent) else { return Ok(()) };
    let feed = &call.api.feed;
    let unheard_node = || {
        let fleet = feed.view();
        fleet.nodes.get(name).filter(|node| restore::is_unheard(&fleet, node)).cloned()
    };
    let mut revisions = feed.revisions();
    let heard = async { while unheard_node().is_some() && revisions.changed().await.is_ok() {} };
    let hold = (call.api.node_timeout.duration() / 3).min(LONGEST_HOLD);
    call.api.stopping.run_until_cancelled(tokio::time::timeout(hold, heard)).await;
    // No floor counts on a lost node's pods, so an agent that will not report first is let through then.
    match unheard_node() {
        Some(node) if node.is_ready() => Err(ApiError::new(
            Code::Contended,
            "The database was restored or failed over. Report what this node runs, and then watch again.",
        )),
        Some(_) | None => Ok(()),
    }
}
