//! Initialising, launching and stopping the Postgres of one data folder.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{Connection, PgConnection};

use super::error::{Error, cannot, run};
use super::folder::{Folder, make_socket_dir};
use super::programs::entries_starting_with;
use super::{Account, Programs};

pub(super) const DATABASE: &str = "rollfarm";
const USER: &str = "rollfarm";
/// No TCP port is opened; this only names the socket.
const PORT: u16 = 5432;
const STAGING_START: &str = "postgres.new-";

/// Lines of `postmaster.pid`, counted from 0.
const PID_LINE: usize = 0;
const STATUS_LINE: usize = 7;

const POLL: Duration = Duration::from_millis(25);
/// Recovery after a crash replays the write-ahead log, which can take minutes on a slow disk.
const START_PATIENCE: Duration = Duration::from_secs(300);
/// For the closing checkpoint. After that Postgres gets QUIT, and recovers at its next start.
const STOP_PATIENCE: Duration = Duration::from_secs(20);

/// Written once to postgresql.conf, where an operator can change them. They suit a shared machine.
const TUNING: [&str; 5] = [
    "shared_buffers = 64MB",
    "min_wal_size = 32MB",
    "max_wal_size = 256MB",
    "jit = off",
    "log_checkpoints = off",
];

/// These override the user's PGOPTIONS, which sqlx reads and offers no way to drop.
const SESSION_DEFAULTS: [(&str, &str); 8] = [
    ("search_path", "public"),
    ("role", "none"),
    ("synchronous_commit", "on"),
    ("default_transaction_read_only", "off"),
    ("default_transaction_isolation", "read committed"),
    ("statement_timeout", "0"),
    ("lock_timeout", "0"),
    ("idle_session_timeout", "0"),
];

pub(super) struct Cluster {
    folder: Folder,
    pub programs: Programs,
    account: Account,
    socket_dir: PathBuf,
}

impl Cluster {
    pub fn new(folder: Folder, programs: Programs, account: Account) -> Self {
        Self { socket_dir: folder.socket_dir(account), folder, programs, account }
    }

    /// Initialises beside the data's place and then renames, so that half-made data is never found.
    pub async fn initialise_if_absent(&self) -> Result<(), Error> {
        if self.folder.major_version()?.is_some() {
            return Ok(());
        }
        let home = self.folder.path();
        let data = self.folder.data();
        tracing::info!("creating a private PostgreSQL in {}", data.display());
        for abandoned in entries_starting_with(home, STAGING_START) {
            // This can fail while a killed server's initdb is still writing there, which does no harm.
            let _ = fs::remove_dir_all(abandoned);
        }
        let staging = tempfile::Builder::new()
            .prefix(STAGING_START)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(home)
            .map_err(cannot("write in", home))?;
        self.account.take_over(staging.path())?;

        let mut initdb = self.account.command(&self.programs.path_of("initdb"));
        let route = self.account.route_to(staging.path(), &mut initdb)?;
        initdb.arg("--pgdata").arg(route).args(["--username", USER, "--encoding=UTF8", "--locale=C"]);
        initdb.args(["--auth-local=trust", "--auth-host=reject", "--data-checksums"]);
        run(initdb).await?;

        let config = staging.path().join("postgresql.conf");
        let tune = || {
            let mut file = File::options().append(true).open(&config)?;
            std::io::Write::write_all(&mut file, (TUNING.join("\n") + "\n").as_bytes())?;
            file.sync_all()
        };
        tune().map_err(cannot("write", &config))?;
        fs::rename(staging.keep(), &data).map_err(cannot("create", &data))?;
        File::open(home).and_then(|home| home.sync_all()).map_err(cannot("sync", home))
    }

    /// Launches Postgres or takes up a survivor, and waits until the database can be used.
    pub async fn ensure_running(&self) -> Result<(), Error> {
        make_socket_dir(&self.socket_dir, self.account)?;
        let deadline = Instant::now() + START_PATIENCE;
        let mut launched = false;
        loop {
            if let Some(lock) = self.folder.try_lock_for_postgres()? {
                if launched {
                    return Err(self.failure("stopped as it was starting".to_owned()));
                }
                self.launch(lock)?;
                launched = true;
            }
            match tokio::time::timeout_at(deadline.into(), self.create_database_if_absent()).await {
                Ok(Ok(())) => break,
                Ok(Err(error)) if !is_transient(&error) => {
                    return Err(self.failure(format!("refused the server ({error})")));
                }
                Ok(Err(_)) if Instant::now() < deadline => {}
                _ => return Err(self.failure(format!("was not ready after {START_PATIENCE:?}"))),
            }
            if !launched && self.has_lost_its_socket() {
                self.begin_stop();
            }
            tokio::time::sleep(POLL).await;
        }
        if !launched {
            tracing::info!("took up the private PostgreSQL that an earlier server left running");
        }
        Ok(())
    }

    fn launch(&self, lock: File) -> Result<(), Error> {
        let program = self.programs.path_of("postgres");
        let mut postgres = self.account.command(&program);
        let route = self.account.route_to(&self.folder.data(), &mut postgres)?;
        postgres.arg("-D").arg(route).arg("-k").arg(&self.socket_dir).args(["-p", &PORT.to_string()]);
        postgres.args(["-c", "listen_addresses=", "-c", "fsync=on"]);
        if let Some(stale) = self.recorded_pid() {
            // The lock was free, so that process is gone, but its id may be another's by now, as is
            // usual in a container. Postgres would then refuse to start, unless this variable names the id.
            postgres.env("PG_GRANDPARENT_PID", stale.as_raw_nonzero().to_string());
        }
        let log = self.folder.open_log()?;
        postgres.stdout(log.try_clone().map_err(cannot("open", &self.folder.log()))?).stderr(log);
        // Every process of Postgres keeps its standard input open, and with it the lock.
        postgres.stdin(lock).process_group(0);
        let mut child = tokio::process::Command::from(postgres).spawn().map_err(cannot("run", &program))?;
        tokio::spawn(async move { child.wait().await });
        Ok(())
    }

    async fn create_database_if_absent(&self) -> Result<(), sqlx::Error> {
        let mut connection = PgConnection::connect_with(&self.connect_options("postgres")).await?;
        let find = sqlx::query("SELECT FROM pg_database WHERE datname = $1").bind(DATABASE);
        if find.fetch_optional(&mut connection).await?.is_none() {
            sqlx::query(sqlx::AssertSqlSafe(format!("CREATE DATABASE {DATABASE}")))
                .execute(&mut connection)
                .await?;
        }
        connection.close().await
    }

    /// When in doubt it is alive: nothing is launched over data that may be in use.
    pub fn is_alive(&self) -> bool {
        !matches!(self.folder.try_lock_for_postgres(), Ok(Some(_)))
    }

    /// A cleaner of /tmp can leave a survivor that nobody can reach.
    fn has_lost_its_socket(&self) -> bool {
        self.pid_file_line(STATUS_LINE).is_some_and(|status| status == "ready")
            && !self.socket_dir.join(format!(".s.PGSQL.{PORT}")).exists()
    }

    /// Asks for a fast shutdown, which ends the sessions and writes a checkpoint.
    pub fn begin_stop(&self) {
        self.signal(Signal::INT);
    }

    pub async fn stop(&self) -> Result<(), Error> {
        for signal in [Signal::INT, Signal::QUIT] {
            let deadline = Instant::now() + STOP_PATIENCE;
            while Instant::now() < deadline {
                if !self.is_alive() {
                    // Only an empty folder goes; Postgres has removed its socket.
                    let _ = fs::remove_dir(&self.socket_dir);
                    return Ok(());
                }
                // Sent each time round: a Postgres only just launched has not yet recorded its id.
                self.signal(signal);
                tokio::time::sleep(POLL).await;
            }
        }
        Err(self.failure("did not stop when told to".to_owned()))
    }

    fn signal(&self, signal: Signal) {
        // The pid file may be left from a crash, and its id be another program's by now. Ours always leads
        // a process group, so any other is passed over.
        let leads_a_group = |pid: &Pid| rustix::process::getpgid(Some(*pid)) == Ok(*pid);
        if let Some(pid) = self.recorded_pid().filter(leads_a_group).filter(|_| self.is_alive()) {
            // It fails only when the process has just gone.
            let _ = kill_process(pid, signal);
        }
    }

    fn recorded_pid(&self) -> Option<Pid> {
        self.pid_file_line(PID_LINE)?.parse().ok().filter(|pid| *pid > 0).and_then(Pid::from_raw)
    }

    fn pid_file_line(&self, index: usize) -> Option<String> {
        let text = fs::read_to_string(self.folder.data().join("postmaster.pid")).ok()?;
        Some(text.lines().nth(index)?.trim().to_owned())
    }

    /// Sets everything that sqlx would otherwise take from the user's `PG*` variables.
    pub fn connect_options(&self, database: &str) -> PgConnectOptions {
        let options = PgConnectOptions::new_without_pgpass()
            .host("localhost")
            .socket(&self.socket_dir)
            .port(PORT)
            .username(USER)
            .database(database)
            .ssl_mode(PgSslMode::Disable)
            .application_name("rollfarm");
        if options.get_options().is_some() { options.options(SESSION_DEFAULTS) } else { options }
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres:///{database}?host={}&port={PORT}&user={USER}", self.socket_dir.display())
    }

    pub fn log_tail(&self) -> String {
        self.folder.log_tail()
    }

    pub fn failure(&self, what: String) -> Error {
        Error::Postgres { what, log: self.folder.log(), tail: self.log_tail() }
    }
}

/// Whether an error is one of a Postgres that is starting or stopping (class 57), or not listening yet.
fn is_transient(error: &sqlx::Error) -> bool {
    error.as_database_error().is_none_or(|error| error.code().is_some_and(|code| code.starts_with("57")))
}
