//! What deployments and daemon sets have in common.

use super::pods_block;
use super::rollout::with_rollout;
use crate::cli::kinds::CliKind;
use crate::cli::output::table::{Sheet, or_blank};
use crate::cli::output::time::age;
use crate::cli::output::words::{message_of, release_or_blank};
use crate::cli::output::yaml;
use crate::client::{Client, Query, Releases};
use crate::model::{App, MakesReleases};

/// A deployment or a daemon set.
pub trait Workload: CliKind + MakesReleases + Releases {
    fn app(&self) -> &App;

    /// Such as "daemon set logs".
    fn title_and_name(&self) -> String {
        format!("{} {}", Self::TITLE, self.key())
    }
}

pub const COLUMNS: &[&str] =
    &["NAME", "HEALTH", "HEALTHY", "RELEASE", "PHASE", "SHA", "AGE", "NODES", "RUNS", "REASON"];

pub fn row<K: Workload>(object: &K) -> Vec<String> {
    let status = object.status();
    vec![
        object.key().to_string(),
        status.app_health().to_string(),
        format!("{}/{}", status.counts.healthy, status.counts.desired),
        status.release.to_string(),
        status.phase.to_string(),
        status.manifest_sha.short().to_owned(),
        age(object.meta().created_at),
        K::wish(object.spec()).rc.selector_in_words(),
        release_or_blank(status.manifest_release.as_ref()),
        message_of(status.reason.as_ref()),
    ]
}

/// Adds the settings that both kinds have, the pods and the manifest.
pub async fn with_settings_and_pods<K: Workload>(
    sheet: Sheet,
    client: &Client,
    object: &K,
) -> anyhow::Result<Sheet> {
    let wish = K::wish(object.spec());
    let pods = Query::default().app(object.app()).owner(object.key());
    let sheet = sheet
        .field("App", object.app())
        .field("Node selector", &wish.rc.node_selector)
        .field("Confined to", or_blank(wish.rc.confinement.as_ref()))
        .field("Requests", wish.rc.requests.in_words());
    Ok(with_rollout(sheet, &wish.rollout)
        .field("Pod labels", &wish.rc.pod_labels)
        .field("Labels", &wish.rc.labels)
        .field("Roll", object.status().roll)
        .field("Farm", or_blank(object.status().farm.as_ref()))
        .block("Pods", pods_block(client, pods).await?)
        .block("Manifest", yaml(&wish.rc.manifest)?))
}
