//! Throwaway PostgreSQL servers, and a database for each test.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tokio::sync::OnceCell;

use super::postgres_source::{Account, Programs};
use super::sandbox::next_number;
use super::{Process, Sandbox, Signal, eventually};

const USER: &str = "tester";
const PORT: u16 = 5432;

/// All else is stock, as users have it. Without fsync, data still survives the crash of any process, which is all
/// that a test can cause. The last two let many tests share one Postgres, and a killed one leave nothing behind.
const SETTINGS: [&str; 4] =
    ["listen_addresses=", "fsync=off", "max_connections=1000", "dynamic_shared_memory_type=mmap"];

/// PostgreSQL's programs, found as the server finds them.
pub async fn programs() -> &'static Programs {
    static FOUND: OnceCell<Programs> = OnceCell::const_new();
    let find = async || {
        let bin_dir = std::env::var_os("ROLLFARM_POSTGRES_BIN").map(PathBuf::from);
        Programs::find_or_install(bin_dir.as_deref(), None).await.unwrap_or_else(|error| panic!("{error}"))
    };
    FOUND.get_or_init(find).await
}

/// A Postgres for one test to stop or crash. Other tests want [`Database::new`].
pub struct Postgres {
    process: Option<Process>,
    /// Holds the socket and the data, and belongs to `account`.
    dir: PathBuf,
    account: Account,
    sandbox: Sandbox,
}

impl Postgres {
    pub async fn start() -> Self {
        let mut postgres = Self::without_data();
        let mut initdb = postgres.command("initdb").await;
        initdb.args(["--username", USER, "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]);
        let mut initdb = Process::spawn("initdb", initdb.arg(postgres.data()), &postgres.sandbox);
        assert!(initdb.wait().await.success(), "initdb failed");
        postgres.start_again().await;
        postgres
    }

    /// For data that comes from elsewhere, such as a base backup: fill `data()`, then `start_again`.
    pub fn without_data() -> Self {
        let sandbox = Sandbox::new();
        let dir = sandbox.path().join("pg");
        let account = Account::for_data(&dir).unwrap();
        std::os::unix::fs::DirBuilderExt::mode(&mut std::fs::DirBuilder::new(), 0o700).create(&dir).unwrap();
        account.take_over(&dir).unwrap();
        Self { process: None, dir, account, sandbox }
    }

    pub fn data(&self) -> PathBuf {
        self.dir.join("data")
    }

    /// One of PostgreSQL's programs, run as the owner of the data and pointed at this server.
    pub async fn command(&self, program: &str) -> Command {
        let mut command = self.account.command(&programs().await.path_of(program));
        command.env("PGHOST", &self.dir).env("PGUSER", USER);
        command
    }

    pub fn socket_dir(&self) -> &std::path::Path {
        &self.dir
    }

    /// What it has logged since it last started.
    pub fn log(&self) -> String {
        self.process.as_ref().unwrap().stderr()
    }

    /// Any program, run as the owner of the data.
    pub fn as_owner(&self, program: &std::path::Path) -> Command {
        self.account.command(program)
    }

    /// Runs a command to its successful end.
    pub async fn run(&self, command: &mut Command) {
        assert!(Process::spawn("a PostgreSQL tool", command, &self.sandbox).wait().await.success());
    }

    pub async fn start_again(&mut self) {
        self.start_with(&[]).await;
    }

    /// Starts it again, with settings such as `ssl=on` that override the usual ones.
    pub async fn start_with(&mut self, settings: &[&str]) {
        let mut command = self.command("postgres").await;
        command.arg("-D").arg(self.data()).arg("-k").arg(&self.dir);
        command.args(SETTINGS.iter().chain(settings).flat_map(|setting| ["-c", setting]));
        let process = self.process.insert(Process::spawn("postgres", &mut command, &self.sandbox));
        let options = connect_options(&self.dir, "postgres");
        let ready = async || {
            assert!(process.exit_status().is_none(), "postgres exited as it was starting");
            PgConnection::connect_with(&options).await.ok()
        };
        eventually("postgres accepts connections", ready).await.close().await.unwrap();
    }

    /// A clean shutdown that ends every session.
    pub async fn stop(&mut self) {
        self.process.as_mut().unwrap().end_with(Signal::INT).await;
    }

    /// Every process quits at once, with no checkpoint, so the next start has to recover.
    pub async fn crash(&mut self) {
        self.process.as_mut().unwrap().end_with(Signal::QUIT).await;
    }

    pub async fn new_database(&self) -> Database {
        self.new_database_with("").await
    }

    /// With options of `CREATE DATABASE`.
    pub async fn new_database_with(&self, options: &str) -> Database {
        let name = format!("test_{}", next_number());
        run_as_admin(&self.dir, format!("CREATE DATABASE {name} {options}")).await.unwrap();
        Database(Arc::new(Owned { socket_dir: self.dir.clone(), name }))
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // `Process` would send KILL, which leaves Postgres' shared memory behind.
        if let Some(process) = &mut self.process {
            process.signal(Signal::QUIT);
            process.signal(Signal::CONT);
            let deadline = std::time::Instant::now() + super::PATIENCE;
            while process.exit_status().is_none() && std::time::Instant::now() < deadline {
                std::thread::sleep(super::waiting::POLL);
            }
        }
    }
}

/// An empty database, dropped with the last clone.
#[derive(Clone)]
pub struct Database(Arc<Owned>);

struct Owned {
    socket_dir: PathBuf,
    name: String,
}

impl Database {
    /// On the Postgres that all tests share.
    pub async fn new() -> Self {
        Self::with("").await
    }

    /// With options of `CREATE DATABASE`.
    pub async fn with(options: &str) -> Self {
        static SHARED: OnceCell<Postgres> = OnceCell::const_new();
        SHARED.get_or_init(Postgres::start).await.new_database_with(options).await
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn url(&self) -> String {
        format!("postgres:///{}?host={}&port={PORT}&user={USER}", self.0.name, self.0.socket_dir.display())
    }

    /// Its URL by way of a proxy.
    pub fn url_at(&self, address: std::net::SocketAddr) -> String {
        format!("postgres://{USER}@{address}/{}?sslmode=disable", self.0.name)
    }

    pub fn socket(&self) -> PathBuf {
        self.0.socket_dir.join(format!(".s.PGSQL.{PORT}"))
    }

    pub async fn connect(&self) -> PgConnection {
        PgConnection::connect_with(&connect_options(&self.0.socket_dir, &self.0.name)).await.unwrap()
    }

    /// Runs statements that must succeed, as a superuser.
    pub async fn execute(&self, statements: &str) {
        let mut connection = self.connect().await;
        sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut connection).await.unwrap();
        connection.close().await.unwrap();
    }

    /// From now on, a search of the events for the name `slow` runs until PostgreSQL cancels it.
    pub async fn make_searches_slow(&self) {
        let make_slow = "
            CREATE OR REPLACE FUNCTION rollfarm_event_field(body json, field text) RETURNS text
            LANGUAGE plpgsql IMMUTABLE STRICT AS $$ BEGIN
                PERFORM pg_sleep(600) WHERE body ->> field = 'slow';
                RETURN body ->> field;
            END $$";
        self.execute(make_slow).await;
    }

    /// The result of a query that gives one `bigint`.
    pub async fn number(&self, query: &'static str) -> i64 {
        sqlx::query_scalar(query).fetch_one(&mut self.connect().await).await.unwrap()
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // On a thread of its own, because the test's runtime cannot be entered from here.
        let dropping = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let statement = format!("DROP DATABASE {} WITH (FORCE)", self.name);
            // This only saves disk space, and the test may have stopped its Postgres.
            let _ = runtime.block_on(run_as_admin(&self.socket_dir, statement));
        };
        std::thread::scope(|scope| drop(scope.spawn(dropping)));
    }
}

async fn run_as_admin(socket_dir: &std::path::Path, statement: String) -> sqlx::Result<()> {
    let mut connection = PgConnection::connect_with(&connect_options(socket_dir, "postgres")).await?;
    sqlx::query(AssertSqlSafe(statement)).execute(&mut connection).await?;
    connection.close().await
}

fn connect_options(socket_dir: &std::path::Path, database: &str) -> PgConnectOptions {
    let options = PgConnectOptions::new_without_pgpass().socket(socket_dir).port(PORT);
    options.username(USER).database(database).ssl_mode(PgSslMode::Disable)
}
