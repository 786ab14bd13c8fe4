//! `rollfarm promote`, `pause` and `resume`, which act on the roll of the newest release.

use anyhow::ensure;

use super::kinds::Workload;
use super::output::Verbatim;
use super::roll::act;
use super::target::{OnTarget, Target};
use super::write::Write;
use crate::client::Client;
use crate::model::RollAction;

#[derive(clap::Args)]
pub(crate) struct Steer {
    /// A deployment or a daemon set
    name: Target,
    #[command(flatten)]
    write: Write,
}

impl Steer {
    pub(super) async fn run(self, client: &Client, action: RollAction) -> anyhow::Result<()> {
        self.name.dispatch(&(&self.write, action), client).await
    }
}

impl OnTarget for (&Write, RollAction) {
    type Outcome = ();

    async fn run_on<K: Workload>(&self, client: &Client, object: &Verbatim<K>) -> anyhow::Result<()> {
        let (&(write, action), status) = (self, object.status());
        let release = format!("{} of {} {}", status.release, K::TITLE, object.short_name());
        ensure!(
            !status.phase.is_finished(),
            "nothing to {action}: release {release} has ended as {}",
            status.phase
        );
        let (roll, state) = act(&write.client(client), status.roll, action).await?;
        write.confirm(&roll, format!("Release {release} {state}."))
    }
}
