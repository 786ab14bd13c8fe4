//! The data folder, owned by one server at a time.
//!
//! ```text
//! server.lock    locked by the server that uses the folder
//! postgres.lock  locked for as long as any process of its Postgres lives
//! postgres/      the data
//! postgres.log
//! socket/        or a folder in /tmp, if this path is too long, needs quoting or is closed to Postgres' user
//! ```

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::Account;
use super::account::is_root;
use super::error::{Error, cannot, last_lines};

/// A socket's whole path has at most 103 bytes on macOS, and its name takes 14 of them.
const MAX_SOCKET_DIR_BYTES: usize = 88;
/// A log that is larger than this at a start becomes `postgres.log.old`.
const MAX_LOG_BYTES: u64 = 10 << 20;
const LOG_TAIL_BYTES: u64 = 8 << 10;

pub(super) struct Folder {
    path: PathBuf,
    _claim: Option<File>,
}

impl Folder {
    pub fn claim(path: &Path) -> Result<Self, Error> {
        // Under root, the user that runs Postgres has to pass through.
        let mode = if is_root() { 0o711 } else { 0o700 };
        DirBuilder::new().recursive(true).mode(mode).create(path).map_err(cannot("create", path))?;
        let path = path.canonicalize().map_err(cannot("open", path))?;
        match try_lock(&path.join("server.lock"))? {
            Some(claim) => Ok(Self { path, _claim: Some(claim) }),
            None => Err(Error::InUse(path)),
        }
    }

    /// For reading through the Postgres of a server that owns the folder.
    pub fn unclaimed(path: PathBuf) -> Self {
        Self { path, _claim: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn data(&self) -> PathBuf {
        self.path.join("postgres")
    }

    /// The major version that made the data, or `None` if there is no data yet.
    pub fn major_version(&self) -> Result<Option<u32>, Error> {
        let data = self.data();
        // A link to a disk that is not mounted is not an absence of data.
        if fs::symlink_metadata(&data).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return Ok(None);
        }
        let file = data.join("PG_VERSION");
        match fs::read_to_string(&file) {
            Ok(text) => text.trim().parse().map(Some).map_err(|_| Error::NotData(data)),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(cannot("read", &file)(error)),
            Err(_) => Err(Error::NotData(data)),
        }
    }

    /// The lock that a Postgres inherits, or `None` while any process of one still owns it.
    /// Unlike a process id, it cannot be left stale by a crash or come to mean another program.
    pub fn try_lock_for_postgres(&self) -> Result<Option<File>, Error> {
        try_lock(&self.path.join("postgres.lock"))
    }

    pub fn log(&self) -> PathBuf {
        self.path.join("postgres.log")
    }

    pub fn open_log(&self) -> Result<File, Error> {
        let log = self.log();
        if fs::metadata(&log).is_ok_and(|found| found.len() > MAX_LOG_BYTES) {
            fs::rename(&log, log.with_extension("log.old")).map_err(cannot("set aside", &log))?;
        }
        open_private(&log)
    }

    pub fn log_tail(&self) -> String {
        let read = || {
            let mut file = File::open(self.log())?;
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LOG_TAIL_BYTES)))?;
            let mut tail = Vec::new();
            file.read_to_end(&mut tail).map(|_| tail)
        };
        read().map_or_else(|error| format!("(unreadable: {error})"), |tail| last_lines(&tail))
    }

    /// The same on every start, so that a survivor is found and a saved URL stays right.
    pub fn socket_dir(&self, account: Account) -> PathBuf {
        let beside_data = self.path.join("socket");
        let bytes = beside_data.as_os_str().as_bytes();
        // Other characters would need quoting, one way for Postgres and another in the URL.
        let is_plain = bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(byte));
        if is_plain && bytes.len() <= MAX_SOCKET_DIR_BYTES && account.can_reach(&self.path) {
            return beside_data;
        }
        PathBuf::from(format!("/tmp/rollfarm-{}", hex::encode(&Sha256::digest(bytes)[..10])))
    }
}

/// Whoever can enter this folder is the database's superuser. Anyone can create a name in /tmp, so a
/// folder that exists already is used only if it belongs to Postgres' user.
pub(super) fn make_socket_dir(dir: &Path, account: Account) -> Result<(), Error> {
    match DirBuilder::new().mode(0o700).create(dir) {
        Ok(()) => account.take_over(dir)?,
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        Err(error) => return Err(cannot("create", dir)(error)),
    }
    let found = fs::symlink_metadata(dir).map_err(cannot("inspect", dir))?;
    if !found.is_dir() || found.uid() != account.uid() {
        return Err(Error::ForeignSocketFolder(dir.to_owned()));
    }
    fs::set_permissions(dir, Permissions::from_mode(0o700)).map_err(cannot("close", dir))
}

fn open_private(path: &Path) -> Result<File, Error> {
    OpenOptions::new().create(true).append(true).mode(0o600).open(path).map_err(cannot("open", path))
}

fn try_lock(path: &Path) -> Result<Option<File>, Error> {
    let file = open_private(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(cannot("lock", path)(error)),
    }
}
