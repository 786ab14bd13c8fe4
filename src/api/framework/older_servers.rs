//! Refusing a write that a live server could not read.

use super::error::{ApiError, Code};
use crate::api::Api;
use crate::model::Addition;

const SERVERS_NAMED: usize = 5;

impl Api {
    /// For a request that needs an addition which the cluster's version does not allow yet.
    pub(in crate::api) async fn refuse_if_older_server_is_live(
        &self,
        addition: Addition,
    ) -> Result<(), ApiError> {
        let older = self.database.servers_older_than(addition.since).await?;
        if older.is_empty() {
            return Ok(());
        }
        let mut names: Vec<_> = older
            .iter()
            .take(SERVERS_NAMED)
            .map(|server| format!("{} has {}", server.name, server.version))
            .collect();
        if older.len() > SERVERS_NAMED {
            names.push(format!("so have {} more", older.len() - SERVERS_NAMED));
        }
        let detail = format!(
            "This uses {addition}, which needs Rollfarm {} on every server, but {}. Upgrade or stop {}, then try again.",
            addition.since,
            names.join(", and "),
            if older.len() == 1 { "that server" } else { "those servers" },
        );
        Err(ApiError::new(Code::UpgradePending, detail))
    }
}
