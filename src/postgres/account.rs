//! The user that Postgres runs as, which cannot be root.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::io::{FdFlags, fcntl_setfd};

use super::error::{Error, cannot};

/// Postgres needs these to find its libraries and a shell. It inherits nothing else: not the
/// server's secrets, nor `PG*` variables meant for another database.
const INHERITED: [&str; 3] = ["PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"];

#[derive(Debug, Clone, Copy)]
pub enum Account {
    /// The server's own user.
    Same,
    Other {
        uid: u32,
        gid: u32,
    },
}

pub(super) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

impl Account {
    /// The server's own user, unless that is root. Then it is the owner of the data, and for new data
    /// `postgres`, or else `nobody`.
    pub fn for_data(data: &Path) -> Result<Self, Error> {
        if !is_root() {
            return Ok(Self::Same);
        }
        match fs::metadata(data) {
            Ok(found) if found.uid() != 0 => Ok(Self::Other { uid: found.uid(), gid: found.gid() }),
            _ => ["postgres", "nobody"].into_iter().find_map(Self::named).ok_or(Error::NoAccount),
        }
    }

    /// Asks `id`, since /etc/passwd is not the only source of users.
    fn named(name: &str) -> Option<Self> {
        let id = |flag| {
            let output = Command::new("id").args([flag, name]).output().ok()?;
            String::from_utf8_lossy(&output.stdout).trim().parse().ok()
        };
        Some(Self::Other { uid: id("-u")?, gid: id("-g")? })
    }

    pub(super) fn uid(self) -> u32 {
        match self {
            Self::Same => rustix::process::geteuid().as_raw(),
            Self::Other { uid, .. } => uid,
        }
    }

    /// A command that runs as this user, in a clean environment.
    pub fn command(self, program: &Path) -> Command {
        let inherited = INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        let mut command = Command::new(program);
        command.env_clear().envs(inherited).env("LC_ALL", "C").current_dir("/").stdin(Stdio::null());
        if let Self::Other { uid, gid } = self {
            command.uid(uid).gid(gid);
        }
        command
    }

    /// Makes this user the owner of `path`.
    pub fn take_over(self, path: &Path) -> Result<(), Error> {
        match self {
            Self::Same => Ok(()),
            Self::Other { uid, gid } => {
                std::os::unix::fs::lchown(path, Some(uid), Some(gid)).map_err(cannot("hand over", path))
            }
        }
    }

    /// Whether this user may pass through `dir` and every folder above it.
    pub(super) fn can_reach(self, dir: &Path) -> bool {
        let Self::Other { uid, gid } = self else { return true };
        dir.ancestors().all(|step| {
            fs::metadata(step).is_ok_and(|found| {
                let search = if found.uid() == uid {
                    0o100
                } else if found.gid() == gid {
                    0o010
                } else {
                    0o001
                };
                found.mode() & search != 0
            })
        })
    }

    /// The path by which `command` reaches `dir`, a folder that this user owns.
    ///
    /// A folder above it may be closed, as root's home and whatever `mktemp -d` makes are. Opening
    /// that up would expose its other contents, so the command inherits a descriptor of `dir` instead.
    pub(super) fn route_to(self, dir: &Path, command: &mut Command) -> Result<PathBuf, Error> {
        if self.can_reach(dir) {
            return Ok(dir.to_owned());
        }
        let opened = File::open(dir).map_err(cannot("open", dir))?;
        let route = PathBuf::from(format!("/proc/self/fd/{}", opened.as_raw_fd()));
        if !route.is_dir() {
            return Err(Error::Unreachable(dir.to_owned()));
        }
        // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(move || Ok(fcntl_setfd(&opened, FdFlags::empty())?)) };
        Ok(route)
    }
}
