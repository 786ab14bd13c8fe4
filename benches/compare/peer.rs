//! The processes of a peer, which end with it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::common::processes::Trees;

const START_LIMIT: Duration = Duration::from_secs(60);

pub struct Peer {
    programs: PathBuf,
    children: Vec<Child>,
    folder: TempDir,
}

impl Peer {
    pub fn new(programs: &Path) -> Self {
        Self { programs: programs.to_owned(), children: Vec::new(), folder: crate::common::scratch_folder() }
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.folder.path().join(name), text).unwrap();
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Runs a program in the peer's folder. `arguments` are split at white space.
    pub fn launch(&mut self, program: &str, arguments: &str, environment: &[(&str, &str)]) {
        let log = File::create(self.folder.path().join(format!("{program}.log"))).unwrap();
        let mut command = Command::new(self.programs.join(program));
        command.args(arguments.split_whitespace()).env_clear().envs(environment.iter().copied());
        command.current_dir(self.folder.path()).stdout(log.try_clone().unwrap()).stderr(log);
        self.children.push(command.spawn().unwrap());
    }

    pub async fn until_up<T>(&mut self, attempt: impl AsyncFn() -> anyhow::Result<T>) {
        let began = Instant::now();
        while let Err(error) = attempt().await {
            if began.elapsed() > START_LIMIT {
                self.folder.disable_cleanup(true);
                panic!("the peer did not start ({error}); its logs are in {}", self.folder.path().display());
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    pub fn trees(&self) -> Trees {
        Trees(self.children.iter().map(Child::id).collect())
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        for child in &mut self.children {
            child.kill().ok();
            child.wait().ok();
        }
    }
}
