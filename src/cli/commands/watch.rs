//! `rollfarm watch`.

use serde::Serialize;

use crate::cli::kinds::{KindName, Summary};
use crate::cli::options::Filters;
use crate::cli::output::terminal::{one_line, say};
use crate::cli::output::{Format, Output, Verbatim, yaml};
use crate::cli::progress::outage::next_through_outages;
use crate::client::Client;
use crate::model::{Event, Object, Revision};

#[derive(clap::Args)]
pub struct Watch {
    /// One kind, or several joined by commas
    #[arg(required = true, value_delimiter = ',', value_name = "KIND")]
    kinds: Vec<KindName>,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    output: Output,
}

/// An event in the API's own shape.
#[derive(Serialize)]
struct Line<'a> {
    r#type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    revision: Option<Revision>,
    #[serde(skip_serializing_if = "Option::is_none")]
    object: Option<&'a Verbatim<Object>>,
}

impl Watch {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let kinds: Vec<&str> = self.kinds.iter().map(|kind| kind.wire_name()).collect();
        let mut watch = client.watch_kinds_as::<Verbatim<Object>>(&kinds, &self.filters.query(client).await?);
        // A first failure is more likely a wrong URL than an outage, so it is not retried.
        let mut event = watch.next().await?;
        // The server repeats `synced` as a heartbeat. Only the one that ends the present objects is printed.
        let mut synced = false;
        loop {
            match &event {
                Event::Put { revision, object } => self.print("put", Some(*revision), Some(object))?,
                Event::Delete { revision, object } => self.print("delete", Some(*revision), Some(object))?,
                Event::Synced { revision } if !synced => {
                    synced = true;
                    self.print("synced", Some(*revision), None)?;
                }
                Event::Expired => {
                    synced = false;
                    self.print("expired", None, None)?;
                }
                Event::Synced { .. } | Event::Unrecognized => {}
            }
            event = next_through_outages(&mut watch).await?;
        }
    }

    fn print(
        &self,
        r#type: &'static str,
        revision: Option<Revision>,
        object: Option<&Verbatim<Object>>,
    ) -> anyhow::Result<()> {
        let summary = object.and_then(|object| Summary::of(object));
        let line = Line { r#type, kind: summary.as_ref().map(|summary| summary.kind), revision, object };
        match (self.output.format, summary) {
            (Format::Json, _) => say(serde_json::to_string(&line)?),
            (Format::Yaml, _) => say(format_args!("---\n{}", yaml(&line)?)),
            (Format::Table, Some(summary)) => say(format_args!("{type:6} {}", with_headings(&summary))),
            (Format::Table, None) => say(r#type),
            (Format::Name, Some(summary)) => say(summary.key),
            (Format::Name, None) => Ok(()),
        }
    }
}

/// A stream has no known column widths and may mix kinds, so each cell carries its own heading.
fn with_headings(summary: &Summary) -> String {
    let mut text = format!("{} {}", summary.kind, summary.short_name);
    for (heading, cell) in summary.cells.iter().filter(|(_, cell)| !cell.is_empty()) {
        text += &format!("  {}={}", heading.to_lowercase(), one_line(cell));
    }
    text
}
