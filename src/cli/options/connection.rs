//! Which server a command talks to, and with which token.

use std::path::PathBuf;
use std::sync::Once;

use anyhow::{Context as _, bail, ensure};
use clap::parser::ValueSource;

use super::Matches;
use crate::cli::contexts::{Context, Contexts};
use crate::cli::output::terminal::{note, warn};
use crate::client::{Client, read_text, token_file, trim_token};
use crate::model::Name;

const DEFAULT_SERVER: &str = "http://127.0.0.1:7640";

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    #[command(flatten)]
    matches: Matches,
    /// A cluster that `rollfarm context add` saved [default: the current one, if any]
    #[arg(long, env = "ROLLFARM_CONTEXT", global = true, value_name = "NAME")]
    context: Option<Name>,
    /// The server, or several of one cluster [default: the context's, or http://127.0.0.1:7640]
    #[arg(long, env = "ROLLFARM_SERVER", global = true, value_name = "URL[,URL...]")]
    server: Option<String>,
    /// The API token [default: the context's, or the one that a server on this host saved]
    #[arg(long, env = "ROLLFARM_TOKEN", global = true, hide_env_values = true)]
    token: Option<String>,
    /// Trust only the authorities in this PEM file for the servers' certificates [default: the context's, or the system's]
    #[arg(long, env = "ROLLFARM_CA_CERT", global = true, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
}

/// What the options, the variables and the context come to.
pub struct Destination {
    pub server: String,
    pub ca_cert: Option<PathBuf>,
    token: Option<String>,
    context: Option<Name>,
}

impl Connection {
    pub fn client(&self) -> anyhow::Result<Client> {
        self.destination()?.client()
    }

    pub fn destination(&self) -> anyhow::Result<Destination> {
        let server = self.server.as_deref().filter(|_| self.counts("server"));
        // A script that brings its own server and token does not depend on the file of contexts.
        let needs_context = server.is_none() || self.given_token().is_none() || self.is_typed("context");
        Ok(self.with(if needs_context { self.context_for(server)? } else { None }))
    }

    /// The options and the variables, and for the rest this context.
    fn with(&self, context: Option<(Name, Context)>) -> Destination {
        let server = self.server.clone().filter(|_| self.counts("server"));
        let ca_cert = self.ca_cert.clone().filter(|_| self.counts("ca_cert"));
        let token = self.given_token().map(str::to_owned);
        match context {
            Some((name, context)) => Destination {
                server: server.unwrap_or(context.server),
                ca_cert: ca_cert.or(context.ca_cert),
                token: token.or(Some(context.token)),
                context: Some(name),
            },
            None => {
                let server = server.unwrap_or_else(|| DEFAULT_SERVER.to_owned());
                Destination { server, ca_cert, token, context: None }
            }
        }
    }

    pub fn given_token(&self) -> Option<&str> {
        self.token.as_deref().map(trim_token).filter(|token| !token.is_empty() && self.counts("token"))
    }

    /// Whoever types `--context` means that cluster, whatever the shell has exported for another.
    fn counts(&self, option: &str) -> bool {
        self.is_typed(option) || !self.is_typed("context")
    }

    /// Where a login goes, and the context that is to have its token. That one need not exist yet.
    pub fn place_to_log_in(&self) -> anyhow::Result<(Destination, Option<Name>)> {
        let is_new = |name: &&Name| Contexts::load().is_ok_and(|saved| !saved.contexts.contains_key(*name));
        let Some(new) = self.context.as_ref().filter(is_new) else {
            let context = self.context_for(self.server.as_deref().filter(|_| self.counts("server")))?;
            return Ok((self.with(context.clone()), context.map(|(name, _)| name)));
        };
        let server = self
            .server
            .clone()
            .with_context(|| format!("no context is named {new}: give --server to make it"))?;
        Ok((
            Destination { server, ca_cert: self.ca_cert.clone(), token: None, context: None },
            Some(new.clone()),
        ))
    }

    /// The named or the current context, unless `server` is not its own and so must not get its token.
    fn context_for(&self, server: Option<&str>) -> anyhow::Result<Option<(Name, Context)>> {
        let saved = Contexts::load()?;
        let Some(name) = self.context.as_ref().or(saved.current.as_ref()) else { return Ok(None) };
        let context = saved.get(name)?;
        let fits = server.is_none_or(|server| context.has_servers(server));
        ensure!(
            fits || !self.is_typed("context"),
            "the context {name} is for {}, and --server names another: leave out one of the two",
            context.server
        );
        Ok(fits.then(|| (name.clone(), context.clone())))
    }

    fn is_typed(&self, option: &str) -> bool {
        self.matches.0.value_source(option) == Some(ValueSource::CommandLine)
    }
}

impl Destination {
    pub fn client(&self) -> anyhow::Result<Client> {
        let client = Client::from_options(&self.server, &self.token()?, self.ca_cert.as_deref());
        let client = client.map(|client| client.on_warning(|text| warn(text)));
        let Some(name) = &self.context else { return client };
        let client = client.with_context(|| format!("cannot use the context {name}"))?;
        let (once, sentence) = (Once::new(), format!("Using the context {name} ({}).", self.server));
        Ok(client.before_write(move || once.call_once(|| note(&sentence))))
    }

    pub fn token(&self) -> anyhow::Result<String> {
        const GIVE_ONE: &str = "run `rollfarm login`, set ROLLFARM_TOKEN or pass --token";
        if let Some(token) = &self.token {
            return Ok(token.clone());
        }
        let file = token_file().with_context(|| format!("no token: {GIVE_ONE}"))?;
        let token = match read_text(&file) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                bail!(
                    "no token: {GIVE_ONE}, or start `rollfarm serve`, which saves one in {}",
                    file.display()
                )
            }
            read => read.with_context(|| format!("cannot read the token in {}", file.display()))?,
        };
        if token.trim().is_empty() {
            bail!("no token: {} is empty; {GIVE_ONE}", file.display());
        }
        // The saved token is an admin's, who can run code on every host. A mistyped URL must not give it away.
        if !Client::from_options(&self.server, &token, self.ca_cert.as_deref())?.is_local() {
            bail!("no token: the one saved in {} is sent only to this host; {GIVE_ONE}", file.display());
        }
        Ok(trim_token(&token).to_owned())
    }
}
