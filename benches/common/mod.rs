//! What the benchmarks share: a light HTTP client, a real server, and ways to measure processes.

// Each benchmark uses its own part of this.
#![allow(dead_code)]

pub mod bodies;
pub mod ceiling;
pub mod events;
pub mod http;
pub mod postgres;
pub mod processes;
pub mod server;

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const IS_ISOLATED: &str = "ROLLFARM_BENCH_ISOLATED";

/// Starts this program again in a network namespace with only loopback, so that no peer can reach out.
pub fn isolate() {
    if std::env::var_os(IS_ISOLATED).is_some() {
        let files = getrlimit(Resource::Nofile);
        return setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    }
    let mut unshare = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        unshare.args(["--map-current-user", "--keep-caps"]);
    }
    let set_up = r#"ip link set lo up && exec "$@""#;
    unshare.args(["--net", "sh", "-c", set_up, "sh"]);
    let error = unshare.args(std::env::args_os()).env(IS_ISOLATED, "1").exec();
    panic!("cannot run unshare, which comes with util-linux: {error}");
}

/// As [`isolate`], for a driver of thousands of connections, whose search for a free port would otherwise take most of its time.
///
/// It is not for real pods, since a connection could then take a pod's port.
pub fn isolate_with_more_ports() {
    isolate();
    std::fs::write("/proc/sys/net/ipv4/ip_local_port_range", "7700 65535").unwrap();
}

/// One thread, so that the driver can never take more than a core from what it measures.
pub fn drive<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

/// A folder on a real disk. On tmpfs, fsync is free.
pub fn scratch_folder() -> tempfile::TempDir {
    let parent = std::env::var("BENCH_DIR").unwrap_or_else(|_| "/var/tmp".to_owned());
    // As root, PostgreSQL runs as another user, who must be able to pass through.
    let open = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    tempfile::Builder::new().prefix("rollfarm-bench-").permissions(open).tempdir_in(parent).unwrap()
}

/// The nearest-rank percentile, with `share` from 0 to 1.
pub fn percentile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() as f64 * share).ceil() as usize).max(1) - 1]
}

pub fn median(values: &[f64]) -> f64 {
    percentile(values, 0.5)
}

pub fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}
