//! `rollfarm promote`, `pause` and `resume`, which act on the roll of the newest release.

use anyhow::ensure;

use super::roll::{Force, act_on_roll};
use crate::cli::kinds::Workload;
use crate::cli::options::{OnTarget, Target, Write};
use crate::cli::output::Verbatim;
use crate::client::Client;
use crate::model::RollAction;

#[derive(clap::Args)]
pub struct Steer {
    /// A deployment or a daemon set
    name: Target,
    #[command(flatten)]
    write: Write,
}

impl Steer {
    pub async fn run(self, client: &Client, action: RollAction) -> anyhow::Result<()> {
        self.name.dispatch(&Request { action, force: Force::default(), write: self.write }, client).await
    }
}

#[derive(clap::Args)]
pub struct Promote {
    #[command(flatten)]
    steer: Steer,
    #[command(flatten)]
    force: Force,
}

impl Promote {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let Self { steer: Steer { name, write }, force } = self;
        name.dispatch(&Request { action: RollAction::Promote, force, write }, client).await
    }
}

/// All of the command but its target.
struct Request {
    action: RollAction,
    force: Force,
    write: Write,
}

impl OnTarget for Request {
    type Output = ();

    async fn run_on<K: Workload>(&self, client: &Client, object: &Verbatim<K>) -> anyhow::Result<()> {
        let status = object.status();
        let release = format!("{} of {}", status.newest_release().number_and_note(), object.title_and_name());
        ensure!(
            !status.phase.is_finished(),
            "nothing to {}: release {release} has ended as {}",
            self.action,
            status.phase
        );
        let acted = act_on_roll(&self.write.client(client), status.roll, self.action, self.force).await?;
        self.write.confirm(&acted.roll, acted.sentence_about(&format!("Release {release}")))
    }
}
