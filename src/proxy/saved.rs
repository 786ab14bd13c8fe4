//! The routes on disk, from which a proxy starts while the servers are away.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::routing::{Change, Routing};
use crate::model::ProxyWork;

/// A later format gets another name, so that a proxy which goes back finds only what it can read.
const FILE: &str = "routes.json";

#[derive(Clone)]
pub(super) struct SavedRoutes(PathBuf);

#[derive(Serialize, Deserialize)]
struct Contents {
    cluster_id: Uuid,
    work: Vec<ProxyWork>,
}

impl SavedRoutes {
    pub fn in_folder(folder: &Path) -> Self {
        Self(folder.join(FILE))
    }

    /// Returns the cluster that they are of. The servers have the truth, so a damaged file is only a warning.
    pub fn restore(&self, routing: &mut Routing) -> Option<Uuid> {
        let read = || anyhow::Ok(serde_json::from_slice::<Contents>(&std::fs::read(&self.0)?)?);
        // The parser's words could quote a key.
        let warn = |_: &anyhow::Error| {
            tracing::warn!("cannot read {}, so it begins with no routes", self.0.display())
        };
        let contents = self.0.exists().then(read)?.inspect_err(warn).ok()?;
        routing.replace_all(contents.work.into_iter().map(Change::Put).collect());
        Some(contents.cluster_id)
    }

    pub async fn save(&self, cluster_id: Uuid, work: Vec<ProxyWork>) -> Result<()> {
        let file = self.0.clone();
        tokio::task::spawn_blocking(move || {
            write_privately(&file, &serde_json::to_vec(&Contents { cluster_id, work })?)
        })
        .await?
    }
}

/// Whole or not at all, with mode 0600.
pub(super) fn write_privately(file: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut draft = tempfile::NamedTempFile::new_in(file.with_file_name("."))?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        anyhow::Ok(draft.persist(file).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", file.display()))
}
