//! Temporary folders that take their processes with them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

const SWEEP: &str = include_str!("sweep.sh");

/// Sweeps the whole run's folder once its standard input closes, however the test binary ends.
static JANITOR: Mutex<Option<Child>> = Mutex::new(None);

static RUN_DIR: LazyLock<PathBuf> = LazyLock::new(|| {
    // Not TMPDIR, which can be too long for a socket's path.
    let dir = tempfile::Builder::new().prefix("rftest-").tempdir_in("/tmp").unwrap().keep();
    let dir = dir.canonicalize().unwrap();
    open_for_postgres(&dir);
    let janitor = shell(&format!("read -r _\n{SWEEP}"), &dir).stdin(Stdio::piped()).spawn().unwrap();
    *JANITOR.lock().unwrap() = Some(janitor);
    // SAFETY: this is the C library's `atexit`, and the callback does not unwind.
    unsafe { atexit(wait_for_janitor) };
    dir
});

unsafe extern "C" {
    fn atexit(callback: extern "C" fn()) -> std::ffi::c_int;
}

/// So that everything is gone by the time `cargo test` returns. `wait` closes the pipe first.
extern "C" fn wait_for_janitor() {
    if let Some(mut janitor) = JANITOR.lock().ok().and_then(|mut janitor| janitor.take()) {
        let _ = janitor.wait();
    }
}

fn shell(script: &str, dir: &Path) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script, "sweep"]).arg(dir);
    // In a group of its own, a Ctrl-C meant for the tests does not reach it.
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    command
}

/// Under root, Postgres runs as another user, who has to pass through.
fn open_for_postgres(dir: &Path) {
    fs::set_permissions(dir, Permissions::from_mode(0o711)).unwrap();
}

/// A folder with a private HOME. When the last clone goes, so does every process that has that
/// HOME or a `CONFIG_PATH` in the folder, and every Postgres with its data there.
#[derive(Clone)]
pub struct Sandbox(Arc<Swept>);

struct Swept(PathBuf);

impl Sandbox {
    pub fn new() -> Self {
        let dir = RUN_DIR.join(next_number().to_string());
        fs::create_dir_all(dir.join("home")).unwrap();
        open_for_postgres(&dir);
        Self(Arc::new(Swept(dir)))
    }

    pub fn path(&self) -> &Path {
        &self.0.0
    }

    /// The path of `name` in the folder, as text, which is what arguments and JSON want.
    pub fn join(&self, name: &str) -> String {
        self.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn home(&self) -> PathBuf {
        self.path().join("home")
    }

    /// The binary under test.
    pub fn rollfarm(&self) -> Command {
        self.command(env!("CARGO_BIN_EXE_rollfarm"))
    }

    /// A command that sees nothing of the developer's settings, tokens or proxies.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let kept = ["PATH", "LD_LIBRARY_PATH", "ROLLFARM_POSTGRES_BIN", "LLVM_PROFILE_FILE"];
        let mut command = Command::new(program);
        command.env_clear().envs(kept.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.env("HOME", self.home()).env("TMPDIR", self.path());
        command.current_dir(self.path()).stdin(Stdio::null());
        command
    }
}

impl Drop for Swept {
    fn drop(&mut self) {
        let _ = shell(SWEEP, &self.0).status();
    }
}

/// Unique within this run.
pub(super) fn next_number() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
