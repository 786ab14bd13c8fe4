//! What can go wrong with the private PostgreSQL, each with its way out.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("neither XDG_DATA_HOME nor HOME is set, so the data has no default place: pass --data-dir")]
    NoHome,
    #[error("a server is using the data in {}: stop it first", .0.display())]
    InUse(PathBuf),
    #[error("{wanted} is not installed. {advice} Or pass --postgres-bin or --database-url.")]
    NotInstalled { wanted: String, advice: String },
    #[error("{} does not hold initdb and postgres of {wanted}: correct --postgres-bin", .dir.display())]
    WrongPrograms { dir: PathBuf, wanted: String },
    #[error(
        "{} exists but is not PostgreSQL data (it has no readable PG_VERSION), and is left as it is: \
         restore it, move it away, or pass another --data-dir",
        .0.display()
    )]
    NotData(PathBuf),
    #[error(
        "PostgreSQL does not run as root, and there is no user postgres or nobody: \
         add one, or run the server as an ordinary user"
    )]
    NoAccount,
    #[error(
        "the user that runs PostgreSQL cannot reach {}: pass a --data-dir such as /var/lib/rollfarm",
        .0.display()
    )]
    Unreachable(PathBuf),
    #[error("{} is meant for PostgreSQL's socket but belongs to someone else: remove it", .0.display())]
    ForeignSocketFolder(PathBuf),
    #[error("{program} failed. It said:\n{output}")]
    Failed { program: String, output: String },
    #[error("PostgreSQL {what}. Its log, {}, ends:\n{tail}", .log.display())]
    Postgres { what: String, log: PathBuf, tail: String },
    #[error("{} holds no database: pass the --data-dir or the --database-url that the server has", .0.display())]
    NoData(PathBuf),
    #[error("{} is not a regular file: name a file to write", .0.display())]
    NotAFile(PathBuf),
    #[error("the start of PostgreSQL was interrupted")]
    Interrupted,
    #[error("cannot {action} {}: {cause}", .path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
}

/// For `map_err`: says what was being done, and to which path.
pub(super) fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    let path = path.to_owned();
    move |cause| Error::Io { action, path, cause }
}

/// Runs a program to its end. A failure quotes what it printed.
pub(super) async fn run(command: std::process::Command) -> Result<(), Error> {
    let program = PathBuf::from(command.get_program());
    let mut command = tokio::process::Command::from(command);
    let output = command.kill_on_drop(true).output().await.map_err(cannot("run", &program))?;
    if output.status.success() {
        return Ok(());
    }
    let printed = if output.stderr.is_empty() { &output.stdout } else { &output.stderr };
    Err(Error::Failed { program: program.display().to_string(), output: last_lines(printed) })
}

/// Enough for a fatal error with its detail and hint.
pub(super) fn last_lines(bytes: &[u8]) -> String {
    const QUOTED_LINES: usize = 12;
    let text = String::from_utf8_lossy(bytes);
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(QUOTED_LINES)..].join("\n")
}
