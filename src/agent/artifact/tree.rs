//! The folder that an archive is unpacked into, which decides where each entry goes and keeps the
//! limits, whatever the format.
//!
//! The tar library can do that too, but it cannot replace a hard link or name a sparse file, and it puts
//! no limit on the folders that one entry implies.

use std::fs::{self, DirBuilder, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::model::Size;

/// Several times a large `node_modules`, and well below the inodes of a disk.
pub const MAX_ENTRIES: usize = 500_000;
/// Finding an entry's place takes time by the square of its depth.
const MAX_DEPTH: usize = 128;
/// Only the owner may write.
pub const UMASK: u32 = 0o022;
pub const DEVICE_OR_PIPE: &str = "it is a device or a pipe";

pub struct Tree {
    /// With no link in it.
    root: PathBuf,
    /// Those of the archive, and the folders that they imply.
    entries: usize,
    bytes: u64,
    max_size: Size,
}

impl Tree {
    pub fn create(root: &Path, max_size: Size) -> Result<Self> {
        fs::create_dir(root)?;
        fs::set_permissions(root, Permissions::from_mode(0o700))?;
        Ok(Self { root: root.canonicalize()?, entries: 0, bytes: 0, max_size })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn count_entry(&mut self) -> Result<()> {
        self.entries += 1;
        ensure!(self.entries <= MAX_ENTRIES, "it has over {MAX_ENTRIES} entries");
        Ok(())
    }

    /// Called before the bytes are written.
    pub fn count_bytes(&mut self, bytes: u64) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        ensure!(self.bytes <= self.max_size.0, "it unpacks to over {} (--max-artifact-size)", self.max_size);
        Ok(())
    }

    /// Where an entry of this name goes. Its folder is made, and is inside the tree whatever links lead to it.
    pub fn place_of(&mut self, name: &Path) -> Result<PathBuf> {
        let mut steps = Vec::new();
        for part in name.components() {
            ensure!(matches!(part, Component::Normal(_) | Component::CurDir), "it would leave the folder");
            steps.extend(Some(part).filter(|part| *part != Component::CurDir));
        }
        let mut place = self.root.clone();
        let Some(last) = steps.pop() else { return Ok(place) };
        let mut depth = 0;
        for step in steps {
            place.push(step);
            depth += 1;
            match place.symlink_metadata() {
                Ok(found) if found.is_symlink() => {
                    place = place.canonicalize().context("a link in its path leads nowhere")?;
                    let inside = place.strip_prefix(&self.root).ok();
                    depth = inside.context("it would leave the folder through a link")?.components().count();
                }
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    self.count_entry()?;
                    DirBuilder::new().mode(0o755).create(&place)?;
                }
                Err(error) => return Err(error.into()),
            }
            ensure!(depth <= MAX_DEPTH, "it lies over {MAX_DEPTH} folders deep");
        }
        Ok(place.join(last))
    }
}

/// Of two entries with one name the later counts, as it does for tar. A link is removed and never followed.
pub fn make_way(place: &Path) -> Result<()> {
    match place.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir(place).context("a folder of that name came before it"),
        Ok(_) => Ok(fs::remove_file(place)?),
        Err(_) => Ok(()),
    }
}

pub fn make_folder(place: &Path, mode: u32) -> Result<()> {
    if !place.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        make_way(place)?;
        fs::create_dir(place)?;
    }
    // An agent that is not root could neither fill nor remove a read-only folder.
    Ok(fs::set_permissions(place, permissions(mode | 0o700))?)
}

/// What is kept of an entry's mode.
pub fn permissions(mode: u32) -> Permissions {
    Permissions::from_mode(mode & 0o777 & !UMASK)
}

/// An entry, as an error names it.
pub fn about(name: &Path) -> String {
    format!("the entry {:.200}", format!("{name:?}"))
}
