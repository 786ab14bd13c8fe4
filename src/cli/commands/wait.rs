//! `rollfarm wait`: the second half of an `apply --no-wait`.

use std::time::Duration;

use crate::cli::kinds::Workload;
use crate::cli::options::{OnTarget, Target};
use crate::cli::output::exit::Outcome;
use crate::cli::output::terminal::{ignore_closed_pipe, note, say};
use crate::cli::output::{Format, Output, Verbatim};
use crate::cli::progress::release::wait_for_release;
use crate::client::Client;
use crate::model::Span;

#[derive(clap::Args)]
pub struct WaitArgs {
    /// A deployment or a daemon set
    name: Target,
    /// Stop waiting after this long, and exit with 5; the release goes on
    #[arg(long, env = "ROLLFARM_TIMEOUT", value_name = "DURATION")]
    timeout: Option<Span>,
    #[command(flatten)]
    output: Output,
}

impl WaitArgs {
    pub async fn run(self, client: &Client) -> anyhow::Result<Outcome> {
        self.name.dispatch(&self, client).await
    }
}

impl OnTarget for WaitArgs {
    type Output = Outcome;

    async fn run_on<K: Workload>(&self, client: &Client, object: &Verbatim<K>) -> anyhow::Result<Outcome> {
        let timeout = self.timeout.map_or(Duration::MAX, Span::duration);
        let ending = wait_for_release(client, object.value(), timeout).await?;
        if self.output.format == Format::Table {
            ignore_closed_pipe(say(ending.in_words))?;
        } else {
            note(ending.in_words);
            let name = K::key(object);
            let settled = client.get::<Verbatim<K>>(&name).await?;
            ignore_closed_pipe(self.output.print(&settled, [name], || Ok(String::new())))?;
        }
        Ok(ending.outcome)
    }
}
