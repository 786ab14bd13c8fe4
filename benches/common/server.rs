//! A server as a user would start it: PostgreSQL with fsync on, a token, and default logs.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process};
use sqlx::postgres::PgConnectOptions;
use sqlx::{Connection, PgConnection};
use tempfile::TempDir;

use super::http::{Endpoint, Pool};
use super::postgres::StockPostgres;
use super::processes::Trees;

/// Free, since the benchmark has its network namespace to itself.
const PORT: u16 = 7640;
const TOKEN: &str = "only-for-this-benchmark-0123456789abcdef";

pub struct Server {
    pub api: Pool,
    process: Child,
    options: Vec<String>,
    folder: TempDir,
    /// `None` if it has a private one.
    stock: Option<Arc<StockPostgres>>,
}

impl Server {
    pub fn start(options: &[&str]) -> Self {
        Self::on(None, 0, options)
    }

    /// Each server of a cluster has another `number`.
    pub fn on(stock: Option<Arc<StockPostgres>>, number: u16, options: &[&str]) -> Self {
        let (folder, address) = (super::scratch_folder(), format!("127.0.0.1:{}", PORT + number));
        let (flag, database) = match stock {
            Some(_) => ("--database-url", StockPostgres::url("rollfarm")),
            None => ("--data-dir", folder.path().join("data").display().to_string()),
        };
        let own = ["--listen", &address, flag, &database];
        let options: Vec<_> = own.iter().chain(options).map(ToString::to_string).collect();
        let endpoint = Endpoint {
            address: address.parse().unwrap(),
            authorization: format!("Bearer {TOKEN}"),
            tls: None,
        };
        Self { api: Pool::new(endpoint), process: launch(&folder, &options), options, folder, stock }
    }

    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    /// Kills the server, and returns once a new one serves. PostgreSQL lives on.
    pub async fn restart(&mut self) {
        self.kill();
        let (command, log) = (command(&self.folder, &self.options), self.log_path());
        self.process = tokio::task::spawn_blocking(move || await_serving(command, &log)).await.unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// The server and its PostgreSQL.
    pub fn trees(&self) -> Trees {
        let parent = fs::read_to_string(format!("/proc/{}/status", self.postgres().0[0])).unwrap();
        match parent.contains(&format!("PPid:\t{}\n", self.pid())) {
            true => Trees(vec![self.pid()]),
            false => Trees(vec![self.pid(), self.postgres().0[0]]),
        }
    }

    pub fn postgres(&self) -> Trees {
        Trees(vec![self.postmaster_line(0).parse().unwrap()])
    }

    pub async fn connect(&self, database: &str) -> PgConnection {
        if self.stock.is_some() {
            return PgConnection::connect(&StockPostgres::url(database)).await.unwrap();
        }
        let options = PgConnectOptions::new_without_pgpass().socket(self.postmaster_line(4));
        PgConnection::connect_with(&options.port(5432).username("rollfarm").database(database)).await.unwrap()
    }

    /// Makes each commit wait 2 ms before its flush, as on a cloud disk.
    pub async fn delay_commits(&self) {
        let mut connection = self.connect("postgres").await;
        for statement in [
            "ALTER SYSTEM SET commit_delay = 2000",
            "ALTER SYSTEM SET commit_siblings = 0",
            "SELECT pg_reload_conf()",
        ] {
            sqlx::raw_sql(statement).execute(&mut connection).await.unwrap();
        }
    }

    pub async fn number(&self, query: &'static str) -> f64 {
        sqlx::query_scalar(query).fetch_one(&mut self.connect("rollfarm").await).await.unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.log_path()).unwrap()
    }

    fn log_path(&self) -> std::path::PathBuf {
        self.folder.path().join("server.log")
    }

    fn postmaster_line(&self, index: usize) -> String {
        let data =
            self.stock.as_ref().map_or(self.folder.path().join("data/postgres"), |stock| stock.data_dir());
        let file = fs::read_to_string(data.join("postmaster.pid")).unwrap();
        file.lines().nth(index).unwrap().to_owned()
    }
}

fn launch(folder: &TempDir, options: &[String]) -> Child {
    await_serving(command(folder, options), &folder.path().join("server.log"))
}

fn command(folder: &TempDir, options: &[String]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rollfarm"));
    command.arg("serve").args(options);
    command.env("ROLLFARM_ADMIN_TOKEN", TOKEN).env("XDG_CONFIG_HOME", folder.path());
    command.env_remove("DATABASE_URL").env_remove("ROLLFARM_DATABASE_URL");
    command
}

fn await_serving(mut command: Command, log: &std::path::Path) -> Child {
    let file = File::options().create(true).append(true).open(log).unwrap();
    let mut process = command.stdout(Stdio::piped()).stderr(file).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(process.stdout.take().unwrap()).read_line(&mut line).unwrap();
    assert!(line.starts_with("listening"), "the server did not start: {}", fs::read_to_string(log).unwrap());
    process
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Ok(None) = self.process.try_wait() {
            kill_process(Pid::from_child(&self.process), Signal::TERM).ok();
            self.process.wait().ok();
        }
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "the server's log ends:\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(3000))..]
            );
        }
    }
}
