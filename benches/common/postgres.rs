//! A PostgreSQL as `initdb` makes it, reached over TCP with a password.

use std::fs;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

/// The port is free, since the benchmark has its network namespace to itself.
const URL: &str = "postgres://rollfarm:only-for-this-benchmark@127.0.0.1:5432";
const NOBODY: u32 = 65_534;

pub struct StockPostgres {
    folder: TempDir,
}

impl StockPostgres {
    pub fn start() -> Self {
        let postgres = Self { folder: super::scratch_folder() };
        let folder = postgres.folder.path();
        if rustix::process::geteuid().is_root() {
            chown(folder, Some(NOBODY), None).unwrap();
        }
        fs::write(folder.join("password"), "only-for-this-benchmark").unwrap();
        let sockets = format!("-k {}", folder.display());
        let succeeds = |program, args: &[&str]| assert!(postgres.run(program, args), "{program} failed");
        succeeds(
            "initdb",
            &["-D", "data", "-E", "UTF8", "-U", "rollfarm", "-A", "scram-sha-256", "--pwfile=password"],
        );
        succeeds("pg_ctl", &["start", "-D", "data", "-l", "log", "-o", &sockets]);
        succeeds("createdb", &["--maintenance-db", &Self::url("postgres"), "rollfarm"]);
        postgres
    }

    pub fn url(database: &str) -> String {
        format!("{URL}/{database}")
    }

    pub fn data_dir(&self) -> std::path::PathBuf {
        self.folder.path().join("data")
    }

    /// One of the programs of Debian's newest PostgreSQL.
    fn run(&self, program: &str, args: &[&str]) -> bool {
        let versions = fs::read_dir(Path::new("/usr/lib/postgresql")).expect("install Debian's postgresql");
        let newest = versions.map(|version| version.unwrap().path()).max().unwrap();
        let mut command = Command::new(newest.join("bin").join(program));
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.args(args).current_dir(self.folder.path()).stdout(Stdio::null()).status().unwrap().success()
    }
}

impl Drop for StockPostgres {
    fn drop(&mut self) {
        self.run("pg_ctl", &["stop", "-D", "data", "-m", "immediate"]);
    }
}
