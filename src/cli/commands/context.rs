//! `rollfarm context`. It talks to no server.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde::Serialize;

use crate::cli::contexts::{Context, Contexts};
use crate::cli::input::read_file;
use crate::cli::output::Output;
use crate::cli::output::table::{or_blank, table};
use crate::cli::output::terminal::{say, warn};
use crate::cli::output::words::yes_or_blank;
use crate::cli::prompt::ask_unseen;
use crate::client::{Client, trim_token};
use crate::model::Name;
use crate::model::document::decode_text;

#[derive(clap::Subcommand)]
pub enum ContextCommand {
    /// Save a cluster under a name. The token comes from ROLLFARM_TOKEN, or else a prompt or standard input
    Add(Add),
    /// Send later commands to this cluster
    Use {
        #[arg(required_unless_present = "none")]
        name: Option<Name>,
        /// Have no current context
        #[arg(long, conflicts_with = "name")]
        none: bool,
    },
    /// List the contexts, without their tokens
    List(Output),
    /// Forget a context. Its token stays valid
    Remove { name: Name },
}

// There is no option for the token, because a command line is visible to every user of the host.
#[derive(clap::Args)]
pub struct Add {
    name: Name,
    /// The server, or several of one cluster
    #[arg(long, env = "ROLLFARM_SERVER", value_name = "URL[,URL...]")]
    server: String,
    /// Trust only the authorities in this PEM file for the servers' certificates [default: the system's]
    #[arg(long, env = "ROLLFARM_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,
}

/// All of a context that may be shown.
#[derive(Serialize)]
struct Listed<'a> {
    name: &'a Name,
    current: bool,
    server: &'a str,
    ca_cert: Option<&'a Path>,
}

impl ContextCommand {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Add(add) => add.run(),
            Self::Use { name, .. } => make_current(name),
            Self::List(output) => list(output),
            Self::Remove { name } => remove(&name),
        }
    }
}

impl Add {
    fn run(self) -> anyhow::Result<()> {
        let Self { name, server, ca_cert } = self;
        let (token, origin) = read_token(&name)?;
        let token = trim_token(&token).to_owned();
        ensure!(!token.is_empty(), "no token: give it on standard input, or set ROLLFARM_TOKEN");
        ensure!(!token.contains(char::is_whitespace), "{origin} holds more than a token");
        // Nothing is sent. This refuses a bad URL or certificate now, and not at the first use.
        Client::from_options(&server, &token, ca_cert.as_deref())?;
        let context = Context { server, token, ca_cert: ca_cert.map(std::path::absolute).transpose()? };
        let what = format!("the context {name} for {}, with the token from {origin}.", context.server);
        let (replaced, is_current) = Contexts::change(|saved| {
            Ok((saved.contexts.insert(name.clone(), context), saved.current.as_ref() == Some(&name)))
        })?;
        say(format_args!("{} {what}", if replaced.is_some() { "Replaced" } else { "Added" }))?;
        if is_current { Ok(()) } else { say(format_args!("To make it current: rollfarm context use {name}")) }
    }
}

/// The token, and where it came from.
fn read_token(name: &Name) -> anyhow::Result<(String, &'static str)> {
    if let Some(token) = std::env::var("ROLLFARM_TOKEN").ok().filter(|token| !token.is_empty()) {
        return Ok((token, "ROLLFARM_TOKEN"));
    }
    if std::io::stdin().is_terminal() {
        return Ok((ask_unseen(&format!("Token for {name}"))?, "the prompt"));
    }
    Ok((decode_text(&read_file(Path::new("-"))?.bytes)?.into_owned(), "standard input"))
}

fn make_current(name: Option<Name>) -> anyhow::Result<()> {
    let sentence = Contexts::change(|saved| {
        saved.current = name;
        Ok(match &saved.current {
            Some(name) => format!("The current context is {name} ({}).", saved.get(name)?.server),
            None => "No context is current.".to_owned(),
        })
    })?;
    for variable in ["ROLLFARM_CONTEXT", "ROLLFARM_SERVER", "ROLLFARM_TOKEN", "ROLLFARM_CA_CERT"] {
        if std::env::var_os(variable).is_some() {
            warn(format_args!("{variable} is set in this shell, and outranks the current context"));
        }
    }
    say(sentence)
}

fn list(output: Output) -> anyhow::Result<()> {
    let saved = Contexts::load()?;
    let listed = saved.contexts.iter().map(|(name, context)| Listed {
        name,
        current: saved.current.as_ref() == Some(name),
        server: &context.server,
        ca_cert: context.ca_cert.as_deref(),
    });
    let listed: Vec<Listed> = listed.collect();
    let row = |context: &Listed| {
        vec![
            context.name.to_string(),
            yes_or_blank(context.current).to_owned(),
            context.server.to_owned(),
            or_blank(context.ca_cert.map(Path::display)),
        ]
    };
    output.print(&listed, saved.contexts.keys(), || {
        Ok(table(&["NAME", "CURRENT", "SERVER", "AUTHORITY"], listed.iter().map(row)))
    })
}

fn remove(name: &Name) -> anyhow::Result<()> {
    let was_current = Contexts::change(|saved| {
        saved.get(name)?;
        saved.contexts.remove(name);
        Ok(saved.current.take_if(|current| current == name).is_some())
    })?;
    say(format_args!(
        "Removed the context {name}.{}",
        if was_current { " No context is current." } else { "" }
    ))
}
