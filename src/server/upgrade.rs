//! Upgrading a private database, whose one server does not have to wait for an older one to come back.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::model::SoftwareVersion;
use crate::postgres;
use crate::store::Database;

/// Backs the database up first, since nothing else can take it back to the version before.
pub(super) async fn upgrade_private(
    database: &Database,
    data_dir: &Path,
    bin_dir: Option<&Path>,
) -> Result<()> {
    let Some(earlier) = database.earlier_cluster_version().await? else { return Ok(()) };
    let file = unused_backup_path(data_dir, earlier);
    postgres::read_private(data_dir, bin_dir, async |dumper, _| dumper.dump(&file, &[]).await)
        .await
        .flatten()
        .context("cannot back the database up before upgrading it, so it is left as it was")?;
    tracing::warn!(
        "upgrading the database from {earlier}; to go back, restore {} with that version",
        file.display()
    );
    database.migrate().await.context("cannot prepare the database")?;
    // Someone may have pointed a second server at its socket.
    if database.servers_older_than(SoftwareVersion::CURRENT).await?.is_empty() {
        database.raise_cluster_version(SoftwareVersion::CURRENT).await?;
    }
    Ok(())
}

/// A folder is upgraded again after a restore, and the first backup may then be the newer one.
fn unused_backup_path(data_dir: &Path, version: SoftwareVersion) -> PathBuf {
    let mut path = data_dir.join(format!("backup-of-{version}.dump"));
    let mut number = 1;
    while path.is_file() {
        number += 1;
        path = data_dir.join(format!("backup-of-{version}-{number}.dump"));
    }
    path
}
