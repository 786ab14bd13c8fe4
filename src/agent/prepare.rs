//! Getting an intent ready to run. Nothing here touches the version that is running.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::pod_dir::PodDir;
use super::run::{Check, Program, Run};
use super::user::User;
use crate::client::Client;
use crate::model::{Intent, Launchable, LaunchableType, Manifest, RestartPolicy};

const DEFAULT_SEARCH_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// What preparing needs to know of this node and its cluster.
#[derive(Debug)]
pub struct Host {
    pub client: Client,
    pub address: IpAddr,
    pub allowed_users: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Prepared {
    pub run: Run,
    /// The text of the file that `CONFIG_PATH` names.
    pub config: String,
}

/// Why an intent is not ready. Both kinds are tried again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Setback {
    /// No fault of the pod's.
    Delayed(String),
    Failed(String),
}

impl From<anyhow::Error> for Setback {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(format!("{error:#}"))
    }
}

pub async fn prepare(host: Arc<Host>, dir: PodDir, intent: Intent) -> Result<Prepared, Setback> {
    let manifest = host.client.manifest(&intent.sha).await.map_err(|error| {
        if error.is_transient() {
            // The cause names a server, and would change with each try.
            tracing::debug!(%error, "cannot fetch a manifest");
            Setback::Delayed("its agent is waiting for a server to hand over the manifest".to_owned())
        } else {
            Setback::Failed(format!("its agent cannot fetch the manifest: {error}"))
        }
    })?;
    Ok(super::blocking(move || resolve(&host, &dir, intent, &manifest)).await?)
}

fn resolve(host: &Host, dir: &PodDir, intent: Intent, manifest: &Manifest) -> Result<Prepared> {
    // Fields that this release does not know were dropped in reading, which changes the sha.
    ensure!(
        manifest.sha() == intent.sha,
        "its agent (rollfarm {}) is older than the manifest and cannot read all of it: upgrade the agent",
        env!("CARGO_PKG_VERSION")
    );
    let programs = manifest
        .launchables
        .iter()
        .map(|(name, launchable)| Ok((name.clone(), program(name, launchable)?)))
        .collect::<Result<_>>()?;
    let user = User::for_pod(manifest.run_as.as_deref(), &host.allowed_users)?;
    dir.create()?;
    user.check_can_reach(dir.path())?;

    let variables = [
        ("POD_ID", manifest.id.to_string()),
        ("POD_HOME", dir.home().display().to_string()),
        ("LAUNCHABLE_ROOT", dir.home().display().to_string()),
        ("CONFIG_PATH", dir.config_file().display().to_string()),
        ("NODE_ADDRESS", host.address.to_string()),
    ];
    let status = &manifest.status;
    let run = Run {
        intent,
        user,
        port: status.port,
        check: Check {
            https: !status.http,
            host: if status.localhost_only { Ipv4Addr::LOCALHOST.into() } else { host.address },
            path: status.path_or_default().to_owned(),
        },
        variables: variables.map(|(name, value)| (name.to_owned(), value)).into(),
        search_path: std::env::var("PATH").unwrap_or_else(|_| DEFAULT_SEARCH_PATH.to_owned()),
        programs,
    };
    let config = serde_saphyr::to_string(&manifest.config).context("its config cannot be written as YAML")?;
    Ok(Prepared { run, config })
}

fn program(name: &str, launchable: &Launchable) -> Result<Program> {
    match launchable.launchable_type {
        LaunchableType::Exec => Ok(Program {
            command: launchable.command.clone(),
            env: launchable.env.clone(),
            restart: launchable.restart_policy != RestartPolicy::Never,
            stop_timeout: launchable.restart_timeout_or_default(),
        }),
        kind @ (LaunchableType::Hoist | LaunchableType::Unrecognized) => {
            bail!("{name} is a {kind} launchable, which is not supported yet: use type exec")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::run::samples;

    #[test]
    fn a_manifest_with_a_field_from_a_later_release_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let dir = PodDir::new(folder.path().join("web"));
        let client = Client::new("http://127.0.0.1:1", "unused").unwrap();
        let host = Host { client, address: Ipv4Addr::LOCALHOST.into(), allowed_users: Vec::new() };
        let as_read: Manifest = serde_json::from_str(r#"{"id": "web", "from_the_future": 1}"#).unwrap();

        let mut intent = samples::run().intent;
        let error = resolve(&host, &dir, intent.clone(), &as_read).unwrap_err();
        assert!(error.to_string().contains("upgrade the agent"), "{error}");
        intent.sha = as_read.sha();
        assert!(resolve(&host, &dir, intent, &as_read).is_ok());
    }
}
