//! `rollfarm serve`, as a real process.

use std::ops::Deref;
use std::process::{Command, ExitStatus};

use super::sandbox::next_number;
use super::{Api, Database, Process, Sandbox, Signal, eventually};

const READY: &str = "listening on ";

/// A running server. It derefs to an [`Api`] that holds the admin token.
pub struct Server {
    pub process: Process,
    api: Api,
    command: Command,
    database: Option<Database>,
    pub sandbox: Sandbox,
}

impl Server {
    /// On a new database.
    pub async fn start() -> Self {
        Self::with(&[]).await
    }

    /// On a new database, with more arguments.
    pub async fn with(args: &[&str]) -> Self {
        Self::on(&Database::new().await, args).await
    }

    /// Servers on one database have the same token. No other has it, so a stray request from
    /// another test, to a port that has changed hands, does no harm.
    pub async fn on(database: &Database, args: &[&str]) -> Self {
        Self::through(&database.url(), database, args).await
    }

    /// On a database that it reaches by another URL, such as a proxy's.
    pub async fn through(url: &str, database: &Database, args: &[&str]) -> Self {
        let sandbox = Sandbox::new();
        let token = format!("the-admin-token-of-{}-in-{}", database.name(), std::process::id());
        let mut command = sandbox.rollfarm();
        command.args(["serve", "--database-url", url]).args(args);
        command.env("ROLLFARM_ADMIN_TOKEN", &token);
        Self { database: Some(database.clone()), ..Self::run(command, &sandbox, &token).await }
    }

    /// With its private PostgreSQL in `data_dir`, which should be in the sandbox.
    pub async fn private(sandbox: &Sandbox, data_dir: &str) -> Self {
        let token = format!("the-admin-token-of-server-{}-in-{}", next_number(), std::process::id());
        let mut command = sandbox.rollfarm();
        command.args(["serve", "--data-dir", data_dir]).env("ROLLFARM_ADMIN_TOKEN", &token);
        Self::run(command, sandbox, &token).await
    }

    /// Runs a `serve` command that the test has built, on a free port.
    pub async fn run(mut command: Command, sandbox: &Sandbox, token: &str) -> Self {
        let mut process =
            Process::spawn("the server", command.env("ROLLFARM_LISTEN", "127.0.0.1:0"), sandbox);
        let url = process.line_after(READY).await.expect("the server exited as it was starting");
        Self { process, api: Api::new(&url, token), command, database: None, sandbox: sandbox.clone() }
    }

    pub fn database(&self) -> &Database {
        self.database.as_ref().expect("this server was not given a database")
    }

    /// Starts a client command that is pointed at this server.
    pub fn cli(&self, args: &[&str]) -> Process {
        Process::spawn(args[0], &mut self.cli_command(args), &self.sandbox)
    }

    pub fn cli_command(&self, args: &[&str]) -> Command {
        let mut command = self.sandbox.rollfarm();
        command.args(args).env("ROLLFARM_SERVER", self.url()).env("ROLLFARM_TOKEN", self.token());
        command
    }

    /// An `Api` to hand to a task.
    pub fn api(&self) -> Api {
        self.api.clone()
    }

    /// What it has logged since it last started.
    pub fn log(&self) -> String {
        self.process.stderr()
    }

    /// TERM, and wait for the exit.
    pub async fn stop(&mut self) -> ExitStatus {
        self.process.end_with(Signal::TERM).await
    }

    pub async fn kill(&mut self) {
        self.process.end_with(Signal::KILL).await;
    }

    /// Returns once it has stopped. On a busy machine its threads run on for a while after the signal.
    pub fn freeze(&mut self) {
        self.process.signal(Signal::STOP);
        let (stat, began) = (format!("/proc/{}/stat", self.process.pid()), std::time::Instant::now());
        let runs = || std::fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") T "));
        while self.process.exit_status().is_none() && runs() {
            assert!(began.elapsed() < super::PATIENCE, "the server does not freeze");
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }

    pub fn thaw(&mut self) {
        self.process.signal(Signal::CONT);
    }

    /// After `stop` or `kill`: the same command again, on the same port.
    pub async fn start_again(&mut self) {
        self.command.env("ROLLFARM_LISTEN", self.api.address());
        let start = async || {
            self.process = Process::spawn("the server", &mut self.command, &self.sandbox);
            let ready = self.process.line_after(READY).await;
            // Some other test's outgoing connection may have the port for a moment.
            let port_is_taken = self.process.stderr().contains("Address already in use");
            assert!(ready.is_some() || port_is_taken, "the server exited as it was starting");
            ready
        };
        eventually("the server has its port again", start).await;
    }

    pub async fn restart(&mut self) {
        assert!(self.stop().await.success(), "the server did not stop cleanly");
        self.start_again().await;
    }
}

impl Deref for Server {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
