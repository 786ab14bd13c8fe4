//! `rollfarm apply`, and the two commands that share its files: `plan` and `export`.
//!
//! The API has no write of several objects, so every document is first sent to the server as a dry
//! run. Only a change that someone else makes in between can stop an apply halfway.

mod definition;
mod export;
mod faults;
mod files;
mod plan;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Context;
use clap::builder::BoolishValueParser;
use serde::Serialize;

pub use export::Export;
pub use plan::Plan;

use crate::cli::kinds::Turn;
use crate::cli::options::Write;
use crate::cli::output::exit::Outcome;
use crate::cli::output::terminal::{ignore_closed_pipe, note, say};
use crate::cli::output::{Format, Output, Verbatim};
use crate::cli::progress::release::wait_for_release;
use crate::client::Client;
use crate::model::{Object, ReleaseStatus, Span};
use definition::{Definition, Effect, Written};
use faults::Faults;
use files::Files;

#[derive(clap::Args)]
pub struct Apply {
    #[command(flatten)]
    files: Files,
    /// Return as soon as the server has taken the documents
    #[arg(long, env = "ROLLFARM_NO_WAIT", value_parser = BoolishValueParser::new())]
    no_wait: bool,
    /// Stop waiting after this long, and exit with 5; the releases go on
    #[arg(long, env = "ROLLFARM_TIMEOUT", value_name = "DURATION")]
    timeout: Option<Span>,
    #[command(flatten)]
    write: Write,
}

impl Apply {
    /// As `rollfarm apply -f FILE --timeout TIMEOUT`.
    pub fn of_file(file: &Path, timeout: Span) -> Self {
        let write = Write { dry_run: false, output: Output { format: Format::Table } };
        Self { files: Files { paths: vec![file.to_owned()] }, no_wait: false, timeout: Some(timeout), write }
    }

    pub async fn run(self, client: &Client) -> anyhow::Result<Outcome> {
        let definitions = self.files.read()?;
        let dry_runs = self.dry_run(client, &definitions).await?;
        if self.write.dry_run {
            for (definition, Written { object, effect }) in dry_runs {
                let sentence = format!("{} (Dry run: nothing was changed.)", would_do(effect, definition));
                print(self.write.output, definition, &object, sentence)?;
            }
            return Ok(Outcome::Succeeded);
        }

        let (after_wait, before_wait): (Vec<_>, Vec<_>) =
            definitions.iter().partition(|definition| definition.kind.rules.turn == Turn::AfterWait);
        let objects = self.send(client, &before_wait).await?;
        let has_releases = objects.iter().any(|object| release_status(object).is_some());
        let mut outcome = Ok(Outcome::Succeeded);
        if has_releases && !self.no_wait {
            for definition in &after_wait {
                note(format_args!("The {definition} is sent once the wait is over."));
            }
            outcome = self.wait(client, &objects).await;
        }
        // These are sent even if the wait failed.
        self.send(client, &after_wait).await?;
        outcome
    }

    /// Fails with the faults of all the definitions that the server would refuse.
    async fn dry_run<'a>(
        &self,
        client: &Client,
        definitions: &'a [Definition],
    ) -> anyhow::Result<Vec<(&'a Definition, Written)>> {
        let mut answers = Vec::new();
        let mut faults = Faults::default();
        for definition in definitions {
            // If a real write follows, that prints the warnings.
            let client = if self.write.dry_run {
                definition.naming_warnings(client)
            } else {
                client.on_warning(|_| {})
            };
            match definition.put(&client.dry_run()).await {
                Ok(written) => answers.push((definition, written)),
                Err(error) => faults.add(definition.fault_in(error)?),
            }
        }
        faults.fail_if_any()?;
        Ok(answers)
    }

    async fn send(
        &self,
        client: &Client,
        definitions: &[&Definition],
    ) -> anyhow::Result<Vec<Verbatim<Object>>> {
        let mut objects = Vec::new();
        for definition in definitions {
            let written = definition.put(&definition.naming_warnings(client)).await.with_context(|| {
                format!("{}: stopped at {definition}; what came before it stands", definition.place())
            })?;
            ignore_closed_pipe(print(
                self.write.output,
                definition,
                &written.object,
                did(&written, definition),
            ))?;
            objects.push(written.object);
        }
        Ok(objects)
    }

    /// The releases run side by side, and are waited for one after another.
    async fn wait(&self, client: &Client, objects: &[Verbatim<Object>]) -> anyhow::Result<Outcome> {
        let timeout = self.timeout.map_or(Duration::MAX, Span::duration);
        let started = Instant::now();
        let mut outcomes = Vec::new();
        for object in objects {
            let time_left = timeout.saturating_sub(started.elapsed());
            let ending = match object.value() {
                Object::Deployment(deployment) => {
                    wait_for_release(client, deployment.as_ref(), time_left).await?
                }
                Object::DaemonSet(daemon_set) => {
                    wait_for_release(client, daemon_set.as_ref(), time_left).await?
                }
                _ => continue,
            };
            match self.write.output.format {
                Format::Table => ignore_closed_pipe(say(ending.in_words))?,
                Format::Json | Format::Yaml | Format::Name => note(ending.in_words),
            }
            outcomes.push(ending.outcome);
        }
        Ok(Outcome::of_all(outcomes))
    }
}

fn would_do(effect: Effect, definition: &Definition) -> String {
    match effect {
        Effect::Create => format!("Would create {definition}."),
        Effect::Change => format!("Would change {definition}."),
        Effect::None => format!("No change to {definition}."),
    }
}

fn did(written: &Written, definition: &Definition) -> String {
    let release =
        release_status(&written.object).map(|status| format!(" It is at release {}.", status.release));
    let release = release.unwrap_or_default();
    match written.effect {
        Effect::Create => format!("Created {definition}."),
        Effect::Change => format!("Changed {definition}.{release}"),
        Effect::None => format!("No change to {definition}.{release}"),
    }
}

fn release_status(object: &Object) -> Option<&ReleaseStatus> {
    match object {
        Object::Deployment(deployment) => Some(&deployment.status),
        Object::DaemonSet(daemon_set) => Some(&daemon_set.status),
        _ => None,
    }
}

/// One document of output for each of input, so that the shape does not depend on their number.
fn print(
    output: Output,
    definition: &Definition,
    reply: &impl Serialize,
    for_people: String,
) -> anyhow::Result<()> {
    if output.format == Format::Yaml {
        say("---")?;
    }
    output.print(reply, [&definition.name], || Ok(for_people))
}
