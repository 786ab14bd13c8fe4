//! Daemon sets.

use super::shared::{Workload, release_sheet, workload};
use super::{CliKind, FileRules};
use crate::cli::output::table::Sheet;
use crate::cli::output::words::yes_or_blank;
use crate::client::Client;
use crate::model::{App, DaemonSet, DaemonSetSpec};

impl CliKind for DaemonSet {
    const SPELLINGS: &[&str] = &["daemon-set", "daemon-sets", "daemon_set", "daemon_sets"];
    const PLACE_IN_HELP: u8 = 2;
    const TITLE: &str = "daemon set";
    const COLUMNS: &[&str] = workload::COLUMNS;
    const IN_FILES: Option<FileRules> = Some(FileRules {
        has_plan_route: true,
        is_pruned: true,
        export_spellings: &["daemonset", "daemonsets", "ds"],
        ..FileRules::for_spec::<DaemonSetSpec>()
    });

    fn row(&self) -> Vec<String> {
        workload::row(self)
    }

    async fn describe(&self, client: &Client) -> anyhow::Result<Sheet> {
        let sheet = release_sheet(client, self).await?.field("Disabled", yes_or_blank(self.spec.disabled));
        workload::with_settings_and_pods(sheet, client, self).await
    }
}

impl Workload for DaemonSet {
    fn app(&self) -> &App {
        &self.spec.manifest.id
    }
}
