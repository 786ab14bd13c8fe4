//! `rollfarm history`.

use crate::cli::kinds::Workload;
use crate::cli::options::{OnTarget, Target};
use crate::cli::output::table::table;
use crate::cli::output::time::age;
use crate::cli::output::words::message_of;
use crate::cli::output::{Output, Verbatim};
use crate::client::{Client, Query};
use crate::model::{Image, Release};

const COLUMNS: &[&str] = &["RELEASE", "OUTCOME", "SHA", "CAUSE", "BY", "AGE", "NODES", "NOTE", "REASON"];

#[derive(clap::Args)]
pub struct History {
    /// A deployment or a daemon set
    name: Target,
    #[command(flatten)]
    output: Output,
}

impl History {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        self.name.dispatch(&self, client).await
    }
}

impl OnTarget for History {
    type Output = ();

    async fn run_on<K: Workload>(&self, client: &Client, object: &Verbatim<K>) -> anyhow::Result<()> {
        let path = format!("{}/{}/releases", K::COLLECTION, K::key(object));
        let releases = client.pages::<Verbatim<Release>>(&path, &Query::default()).await?;
        let rows = releases.items.iter().map(|release| {
            vec![
                release.number.to_string(),
                outcome(release),
                release.sha.short().to_owned(),
                release.cause.to_string(),
                release.actor.clone(),
                age(release.at),
                release.node_selector.to_string(),
                note(release),
                message_of(release.reason.as_ref()),
            ]
        });
        let numbers = releases.items.iter().map(|release| release.number);
        self.output.print(&releases, numbers, || Ok(table(COLUMNS, rows)))
    }
}

/// With the digests, since two releases of one tag may differ in nothing else.
fn note(release: &Release) -> String {
    let digests = release.images.values().map(|digest| Image::short_digest(digest).to_owned());
    let note = release.tag().note;
    let digests = digests.filter(|digest| note.as_ref().is_none_or(|note| !note.ends_with(digest)));
    Vec::from_iter(note.iter().cloned().chain(digests)).join(" ")
}

fn outcome(release: &Release) -> String {
    match release.seen_to_work {
        Some(false) => format!("{} (never ran)", release.outcome),
        Some(true) => format!("{} (ran later)", release.outcome),
        None => release.outcome.to_string(),
    }
}
