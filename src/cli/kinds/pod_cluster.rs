//! Pod clusters.

use std::collections::HashMap;

use super::shared::PodReleases;
use super::{CliKind, FileRules};
use crate::cli::output::table::{Sheet, or_blank, table};
use crate::cli::output::time::age;
use crate::cli::output::words::release_or_blank;
use crate::cli::output::yaml;
use crate::client::{Client, Query};
use crate::model::{Member, Pod, PodCluster, PodClusterSpec};

impl CliKind for PodCluster {
    const SPELLINGS: &[&str] = &["pod-cluster", "pod-clusters", "pod_cluster", "pod_clusters"];
    const PLACE_IN_HELP: u8 = 6;
    const TITLE: &str = "pod cluster";
    const COLUMNS: &[&str] = &["NAME", "APP", "SELECTOR", "ZONE", "AGE"];
    const IN_FILES: Option<FileRules> =
        Some(FileRules { is_pruned: true, ..FileRules::for_spec::<PodClusterSpec>() });

    fn row(&self) -> Vec<String> {
        vec![
            self.name.to_string(),
            self.spec.app.to_string(),
            self.spec.pod_selector.to_string(),
            or_blank(self.spec.availability_zone.as_ref()),
            age(self.meta.created_at),
        ]
    }

    async fn describe(&self, client: &Client) -> anyhow::Result<Sheet> {
        let annotations = &self.spec.annotations;
        let annotations = if annotations.is_empty() { String::new() } else { yaml(annotations)? };
        Ok(Sheet::default()
            .field("Pod cluster", &self.name)
            .field("App", &self.spec.app)
            .field("Deployment", or_blank(self.spec.deployment.as_ref()))
            .field("Selector", &self.spec.pod_selector)
            .field("Zone", or_blank(self.spec.availability_zone.as_ref()))
            .field("Labels", &self.spec.labels)
            .block("Annotations", annotations)
            .block("Members", members_block(client, self).await?))
    }
}

/// The table of its members, or why there are none.
async fn members_block(client: &Client, cluster: &PodCluster) -> anyhow::Result<String> {
    let members = client.members(&cluster.name).await?.items;
    let app = &cluster.spec.app;
    let pods = client.list::<Pod>(&Query::default().app(app)).await?.items;
    if pods.is_empty() {
        return Ok(format!("None: the app {app} has no pods."));
    }
    if members.is_empty() {
        return Ok("None: no pod that it chooses is healthy.".to_owned());
    }
    let releases = PodReleases::read(client, &Vec::from_iter(&pods)).await;
    let running: HashMap<_, _> =
        pods.iter().filter_map(|pod| Some((&pod.node, releases.running(pod)?))).collect();
    let row = |member: &Member| {
        let sha = or_blank(member.sha.as_ref().map(|sha| sha.short()));
        vec![
            member.node.to_string(),
            member.endpoint(),
            sha,
            release_or_blank(running.get(&member.node).copied()),
        ]
    };
    Ok(table(&["NODE", "ENDPOINT", "SHA", "RELEASE"], members.iter().map(row)))
}
