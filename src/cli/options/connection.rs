//! Which server a command talks to, and with which token.

use std::path::PathBuf;

use anyhow::{Context, bail};

use crate::cli::output::terminal::warn;
use crate::client::{Client, read_text, token_file, trim_token};

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The server, or several of one cluster
    #[arg(
        long,
        env = "ROLLFARM_SERVER",
        global = true,
        value_name = "URL[,URL...]",
        default_value = "http://127.0.0.1:7640"
    )]
    pub server: String,
    /// The API token [default: the one that a server on this host saved]
    #[arg(long, env = "ROLLFARM_TOKEN", global = true, hide_env_values = true)]
    token: Option<String>,
    /// Trust only the authorities in this PEM file for the servers' certificates [default: the system's]
    #[arg(long, env = "ROLLFARM_CA_CERT", global = true, value_name = "FILE")]
    pub ca_cert: Option<PathBuf>,
}

impl Connection {
    pub fn client(&self) -> anyhow::Result<Client> {
        let client = Client::from_options(&self.server, &self.token()?, self.ca_cert.as_deref())?;
        Ok(client.on_warning(|text| warn(text)))
    }

    pub fn token(&self) -> anyhow::Result<String> {
        const GIVE_ONE: &str = "set ROLLFARM_TOKEN or pass --token";
        if let Some(token) = self.token.as_deref().map(trim_token).filter(|token| !token.is_empty()) {
            return Ok(token.to_owned());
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
