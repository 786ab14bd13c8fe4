//! `rollfarm agent`, as a real process, and manifests for it to run.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Api, Process, Sandbox, Signal, eventually, in_time, is_running};

/// The folders of an app's two versions.
const SIDES: [&str; 2] = ["pods", "pods-beside"];

/// A running agent. Dropping it ends its pods too.
pub struct Agent {
    pub process: Process,
    pub node: String,
    pub sandbox: Sandbox,
    command: Command,
}

impl Agent {
    /// Returns once its node exists.
    pub async fn start(server: &Api, node: &str) -> Self {
        Self::with(server, node, &[]).await
    }

    /// With more arguments.
    pub async fn with(server: &Api, node: &str, args: &[&str]) -> Self {
        let sandbox = Sandbox::new();
        let mut command = Self::command(sandbox.rollfarm(), &sandbox, server, node);
        command.args(args);
        let agent = Self::run(command, &sandbox, node);
        agent.until_logged("joined").await;
        agent
    }

    /// `n1`, `n2` and so on.
    pub async fn fleet(server: &Api, count: usize) -> Vec<Self> {
        let start = async |number| Self::start(server, &format!("n{number}")).await;
        futures_util::future::join_all((1..=count).map(start)).await
    }

    /// Makes `binary` an agent on the sandbox's data folder.
    pub fn command(mut binary: Command, sandbox: &Sandbox, server: &Api, node: &str) -> Command {
        binary.args(["agent", "--node", node, "--data-dir", &sandbox.join("agent")]);
        binary.env("ROLLFARM_SERVER", server.url()).env("ROLLFARM_TOKEN", server.token());
        binary
    }

    /// Runs a command from [`Agent::command`], and waits for nothing.
    pub fn run(mut command: Command, sandbox: &Sandbox, node: &str) -> Self {
        let process = Process::spawn(&format!("the agent of {node}"), &mut command, sandbox);
        Self { process, node: node.to_owned(), sandbox: sandbox.clone(), command }
    }

    /// After it has ended: the same command again.
    pub fn start_again(&mut self) {
        self.process =
            Process::spawn(&format!("the agent of {}", self.node), &mut self.command, &self.sandbox);
    }

    /// Takes effect at the next start.
    pub fn point_at(&mut self, server: &Api) {
        self.command.env("ROLLFARM_SERVER", server.url()).env("ROLLFARM_TOKEN", server.token());
    }

    pub async fn stop(&mut self) -> ExitStatus {
        self.process.end_with(Signal::TERM).await
    }

    pub async fn kill(&mut self) {
        self.process.end_with(Signal::KILL).await;
    }

    pub async fn until_logged(&self, words: &str) {
        self.process.until_said(words).await;
    }

    pub fn data_dir(&self) -> PathBuf {
        self.sandbox.path().join("agent")
    }

    pub fn copy_data_dir_to(&self, copy: impl AsRef<Path>) {
        assert!(
            Command::new("cp").arg("-a").arg(self.data_dir()).arg(copy.as_ref()).status().unwrap().success()
        );
    }

    pub fn stop_pods(&self) -> Command {
        let mut command = self.sandbox.rollfarm();
        command.arg("stop-pods").arg("--data-dir").arg(self.data_dir());
        command
    }

    /// A file in the folder that the app's programs start in.
    pub fn pod_file(&self, app: &str, name: &str) -> PathBuf {
        self.data_dir().join("pods").join(app).join("home").join(name)
    }

    /// Waits for the app to write a file that ends in a newline, and returns it without that.
    pub async fn written(&self, app: &str, name: &str) -> String {
        let read =
            async || Some(fs::read_to_string(self.pod_file(app, name)).ok()?.strip_suffix('\n')?.to_owned());
        eventually(&format!("{app} writes {name}"), read).await
    }

    /// Every live process of the app, whatever the agent knows of it.
    pub fn pids(&self, app: &str) -> Vec<u32> {
        let data_dir = self.data_dir();
        let on = |side| {
            pids_with("environ", &format!("CONFIG_PATH={}/{side}/{app}/config.yaml", data_dir.display()))
        };
        SIDES.map(on).concat()
    }

    pub fn supervisors(&self, app: &str) -> Vec<u32> {
        SIDES
            .map(|side| pids_with("cmdline", &format!("{}/{side}/{app}", self.data_dir().display())))
            .concat()
    }

    pub fn run_dir(&self, run: &Value) -> PathBuf {
        self.data_dir().join("runs").join(super::id_of(run))
    }

    pub fn supervisors_of_run(&self, run: &Value) -> Vec<u32> {
        pids_with("cmdline", self.run_dir(run).to_str().unwrap())
    }

    /// Waits until the app has this many processes.
    pub async fn until_pids(&self, app: &str, count: usize) -> Vec<u32> {
        let counted = async || Some(self.pids(app)).filter(|pids| pids.len() == count);
        eventually(&format!("{app} has {count} processes"), counted).await
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.process.signal(Signal::KILL);
        // A failed test may have left a pod that waits for a cue. The sandbox kills that.
        if !std::thread::panicking() && self.data_dir().exists() {
            let output = self.stop_pods().output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
    }
}

fn pids_with(file: &str, entry: &str) -> Vec<u32> {
    let all =
        fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let has_entry = |pid: &u32| {
        let entries = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
        entries.split(|byte| *byte == 0).any(|found| found == entry.as_bytes())
    };
    let mut pids: Vec<u32> = all.filter(has_entry).filter(|pid| is_running(*pid)).collect();
    pids.sort_unstable();
    pids
}

/// A launchable that runs a shell script.
pub fn script(text: &str) -> Value {
    json!({"launchable_type": "exec", "command": ["sh", "-c", text]})
}

/// A manifest with one launchable, `main`, and no check.
pub fn script_pod(app: &str, text: &str) -> Value {
    json!({"id": app, "launchables": {"main": script(text)}})
}

/// A launchable that serves HTTP on `PORT`. It crashes if `GREETING` is taken out of its `env`.
pub fn http_service(release: &str) -> Value {
    json!({
        "launchable_type": "exec",
        "command": [env!("CARGO_BIN_EXE_rollfarm"), "demo-service", "--port", "${PORT}"],
        "env": {"RELEASE": release, "GREETING": "hello"},
    })
}

/// A manifest with one [`http_service`], `server`, and a check on it.
pub fn http_pod(app: &str, release: &str) -> Value {
    json!({
        "id": app,
        "launchables": {"server": http_service(release)},
        "status": {"port": "auto", "path": "/", "http": true},
    })
}

/// What an [`http_service`] says of itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Answer {
    pub release: String,
    pub pid: u32,
}

/// Asks the process on a pod's port, over a new connection. `None` if none answers.
pub async fn ask(port: &Value) -> Option<Answer> {
    let exchange = async {
        let mut stream = TcpStream::connect(("127.0.0.1", u16::try_from(port.as_u64()?).ok()?)).await.ok()?;
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await.ok()?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.ok()?;
        let (release, pid) = reply.split_once("hello from ")?.1.trim().split_once(", pid ")?;
        Some(Answer { release: release.to_owned(), pid: pid.parse().ok()? })
    };
    in_time("a pod answers or refuses", exchange).await
}
