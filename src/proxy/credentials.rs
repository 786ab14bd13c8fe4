//! Which token a proxy uses.
//!
//! Not even an admin is given the routes' private keys. So a proxy that is started with an admin's token, as on
//! the server's own host, makes one of its own and keeps it in its data folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use uuid::Uuid;

use super::saved::write_privately;
use crate::client::{Client, read_text, token_file};
use crate::model::{Role, Token, TokenSpec};

const NO_TOKEN: &str =
    "there is no token: set ROLLFARM_TOKEN to one from `rollfarm token create NAME --role proxy`";

pub(super) struct Credentials {
    given: Client,
    file: PathBuf,
}

impl Credentials {
    /// The admin token that a server on this host saved is the last resort, and is never sent to another host.
    pub fn find(servers: &str, ca_file: Option<&Path>, data_dir: &Path) -> Result<Self> {
        let file = data_dir.join("token");
        let from_variable = std::env::var("ROLLFARM_TOKEN").ok().filter(|token| !token.is_empty());
        if let Some(token) = from_variable.or_else(|| read_text(&file).ok()) {
            return Ok(Self { given: Client::from_options(servers, &token, ca_file)?, file });
        }
        let admin_token = token_file().and_then(|path| read_text(&path).ok());
        let given = Client::from_options(servers, &admin_token.context(NO_TOKEN)?, ca_file)?;
        ensure!(given.is_local(), NO_TOKEN);
        Ok(Self { given, file })
    }

    /// A client with the role `proxy`, and the cluster that has answered. `joined` is that of the saved routes.
    pub async fn sign_in(&self, name: &str, joined: Option<Uuid>) -> Result<(Client, Uuid)> {
        let info = self.given.info().await?;
        if joined.is_some_and(|joined| joined != info.cluster_id) {
            bail!(
                "its saved routes are of another cluster than the server's, as with a new or empty database. To follow the \
                 server, stop the proxy, empty {} and start it again",
                self.file.with_file_name("").display()
            );
        }
        let client = match info.caller.role {
            Role::Proxy => self.given.clone(),
            Role::Admin => self.with_own_token(name).await?,
            other => {
                bail!("its token's role is {other}: make one with `rollfarm token create NAME --role proxy`")
            }
        };
        Ok((client.pinned_to(info.cluster_id), info.cluster_id))
    }

    async fn with_own_token(&self, name: &str) -> Result<Client> {
        if let Ok(saved) = read_text(&self.file) {
            let client = self.given.with_token(&saved)?;
            match client.info().await {
                Err(error) if error.status() == Some(401) => {}
                answer => return Ok(answer.map(|_| client)?),
            }
        }
        let token: Token = self.given.create(&TokenSpec::new(format!("proxy/{name}"), Role::Proxy)).await?;
        let secret = token.secret.context("the server gave no token")?;
        write_privately(&self.file, secret.as_bytes())?;
        Ok(self.given.with_token(&secret)?)
    }
}
