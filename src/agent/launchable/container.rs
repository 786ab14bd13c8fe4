//! `container`: an image, run by Podman. This is its driver; [`super::podman_container`] is its runtime.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

use super::podman_container::Container;
use super::{Capabilities, Driver, EntryPoint, Runtime, Site};
use crate::agent::images::ImageRecord;
use crate::agent::podman::Podman;
use crate::agent::recipe::Limits;
use crate::model::Launchable;

pub struct ContainerDriver<'a> {
    pub launchable: &'a Launchable,
}

impl Driver for ContainerDriver<'_> {
    fn capabilities(&self) -> Capabilities {
        Capabilities { lifecycle_scripts: false, limit_files: false, applies_own_limits: true }
    }

    fn entry_points(&self, name: &str, _install: Option<&Path>) -> Result<Vec<EntryPoint>> {
        Ok(vec![EntryPoint {
            name: name.to_owned(),
            command: self.launchable.command.clone(),
            variables: BTreeMap::new(),
        }])
    }

    fn runtime(&self, name: &str, site: &Site<'_>) -> Result<Runtime> {
        let Site { dir, manifest, user, install } = *site;
        let launchable = self.launchable;
        let image =
            install.map(ImageRecord::read).transpose()?.flatten().context("its image has not been pulled")?;
        ensure!(
            image.has_command || !launchable.command.is_empty() || !launchable.args.is_empty(),
            "its image names nothing to run: give it a command"
        );
        let path = dir.path().display().to_string();
        ensure!(
            !path.contains([':', ',']),
            "Podman cannot mount from a path with a colon or a comma: its agent needs another --data-dir"
        );
        launchable.volumes.keys().try_for_each(|volume| check_volume(&dir.home().join(volume)))?;
        let (own, of_pod) = (Limits::of(&launchable.cgroup), Limits::of(&manifest.resource_limits.cgroup));
        Ok(Runtime::Container(Box::new(Container {
            podman: Podman::find()?,
            // Several agents may share a host, and a run has a folder of its own.
            name: format!("rollfarm-{}-{name}-{}", manifest.id, &hex::encode(Sha256::digest(path))[..12]),
            folder: dir.containers().join(name),
            image,
            // An agent that is not root is root within its containers.
            user: (!user.is_own()).then(|| format!("{}:{}", user.uid, user.gid)),
            port: launchable.container_port,
            volumes: launchable.volumes.clone(),
            limits: Limits {
                cpus: own.cpus.into_iter().chain(of_pod.cpus).min(),
                memory_bytes: own.memory_bytes.into_iter().chain(of_pod.memory_bytes).min(),
            },
        })))
    }
}

/// A process of an earlier version could have left a link there, which Podman would follow to any path of the host.
pub(super) fn check_volume(folder: &Path) -> Result<()> {
    match folder.symlink_metadata() {
        Ok(found) if !found.is_dir() => {
            bail!("its volume {} is a link or a file, and must be a folder", folder.display())
        }
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot read {}", folder.display()))
        }
        Ok(_) | Err(_) => Ok(()),
    }
}
