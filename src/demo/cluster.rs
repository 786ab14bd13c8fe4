//! The demo's server, agents and proxy, in a temporary folder.

use std::fs::Permissions;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, anyhow};
use futures_util::future::{join_all, select_all};
use tempfile::TempDir;

use super::program::{Program, rollfarm};

const USUAL_PORT: u16 = 7640;
/// Each node's name and zone.
pub(super) const NODES: [(&str, &str); 5] =
    [("node-1", "a"), ("node-2", "b"), ("node-3", "c"), ("node-4", "a"), ("node-5", "b")];

/// Each child is recorded as soon as it exists, so `stop` is right however far `start` came.
pub(super) struct Cluster {
    dir: TempDir,
    token: String,
    postgres_bin: Option<PathBuf>,
    server: Option<Program>,
    proxy: Option<Program>,
    agents: Vec<(&'static str, Program)>,
}

impl Cluster {
    pub fn new(postgres_bin: Option<PathBuf>) -> anyhow::Result<Self> {
        let dir = tempfile::Builder::new().prefix("rollfarm-demo-").tempdir();
        let dir = dir.context("cannot create a temporary folder")?;
        // Under root, PostgreSQL runs as another user, who has to pass through.
        std::fs::set_permissions(dir.path(), Permissions::from_mode(0o711))?;
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|error| anyhow!("cannot make a token: {error}"))?;
        Ok(Self {
            dir,
            token: hex::encode(secret),
            postgres_bin,
            server: None,
            proxy: None,
            agents: Vec::new(),
        })
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// Returns the server's URL once it is ready. The agents may still be registering.
    pub async fn start(&mut self, listen: Option<SocketAddr>) -> anyhow::Result<String> {
        let url = match listen {
            Some(address) => self.start_server(address).await?,
            None => self.start_server_where_free().await?,
        };
        for (node, zone) in NODES {
            let mut command = rollfarm("agent")?;
            command.args(["--server", &url, "--node", node, "--address", "127.0.0.1"]);
            command.args(["--label", "role=web", "--label", &format!("zone={zone}")]);
            command.arg("--data-dir").arg(self.dir().join(node)).env("ROLLFARM_TOKEN", &self.token);
            self.agents.push((node, Program::start(&format!("agent of {node}"), &mut command, self.dir())?));
        }
        Ok(url)
    }

    /// Returns its URL once it listens.
    pub async fn start_proxy(&mut self, server: &str) -> anyhow::Result<String> {
        let mut command = rollfarm("proxy")?;
        command.args(["--server", server, "--http", "127.0.0.1:0", "--access-log", "off", "--data-dir"]);
        command.arg(self.dir().join("proxy")).env("ROLLFARM_TOKEN", &self.token).stdout(Stdio::piped());
        self.proxy.insert(Program::start("proxy", &mut command, self.dir.path())?).url().await
    }

    async fn start_server_where_free(&mut self) -> anyhow::Result<String> {
        let usual = SocketAddr::from((Ipv4Addr::LOCALHOST, USUAL_PORT));
        let is_free = || TcpListener::bind(usual).is_ok();
        if is_free() {
            match self.start_server(usual).await {
                // Something else took the port between the look and the start.
                Err(_) if !is_free() => {}
                outcome => return outcome,
            }
        }
        self.start_server(SocketAddr::from((Ipv4Addr::LOCALHOST, 0))).await
    }

    async fn start_server(&mut self, address: SocketAddr) -> anyhow::Result<String> {
        let mut command = rollfarm("serve")?;
        command.args(["--listen", &address.to_string(), "--data-dir"]).arg(self.dir().join("server"));
        command.env("ROLLFARM_ADMIN_TOKEN", &self.token).stdout(Stdio::piped());
        if let Some(dir) = &self.postgres_bin {
            command.env("ROLLFARM_POSTGRES_BIN", dir);
        }
        self.server.insert(Program::start("server", &mut command, self.dir.path())?).url().await
    }

    /// Waits until any of its programs exits.
    pub async fn first_death(&mut self) -> anyhow::Error {
        let agents = self.agents.iter_mut().map(|(_, agent)| agent);
        let deaths = self
            .server
            .iter_mut()
            .chain(&mut self.proxy)
            .chain(agents)
            .map(|program| Box::pin(program.death()));
        let (death, ..) = select_all(deaths).await;
        death
    }

    pub async fn server_death(&mut self) -> anyhow::Error {
        match &mut self.server {
            Some(server) => server.death().await,
            None => anyhow!("the server has not been started"),
        }
    }

    /// Ends every process, and removes the folder.
    pub async fn stop(self) -> anyhow::Result<()> {
        let dir = self.dir.path();
        let stopped_nodes = join_all(self.agents.into_iter().map(async |(node, agent)| {
            // The agent goes first, or it would start its pods again.
            agent.stop().await;
            stop_pods(node, dir).await
        }))
        .await;
        for program in [self.proxy, self.server].into_iter().flatten() {
            program.stop().await;
        }
        let path = dir.to_owned();
        let removed = self.dir.close().with_context(|| format!("cannot remove {}", path.display()));
        stopped_nodes.into_iter().chain([removed]).collect()
    }
}

/// Pods outlive their agent, by design.
async fn stop_pods(node: &str, dir: &Path) -> anyhow::Result<()> {
    let data_dir = dir.join(node);
    if !data_dir.exists() {
        return Ok(());
    }
    let mut command = rollfarm("stop-pods")?;
    command.arg("--data-dir").arg(data_dir);
    Program::start(&format!("clean-up of {node}"), &mut command, dir)?.finish().await
}
