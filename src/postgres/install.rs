//! Getting PostgreSQL onto a machine that has none.
//!
//! A private copy from conda-forge touches nothing else, so it is installed unasked. The system's
//! package manager changes the whole machine, so it runs only after a yes.

use std::fs::{self, File};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::account::is_root;
use super::default_data_dir;
use super::error::{Error, cannot, run};
use super::programs::{Wanted, entries_starting_with, path_dirs};

const MAJOR_TO_INSTALL: u32 = 17;
const PREFIX_START: &str = "postgresql-";
/// A conda prefix cannot be built beside its place and renamed, so this file says that it is whole.
const COMPLETE: &str = ".complete";

/// Each manager, with its command for any version and for version `MAJOR`.
const PACKAGE_MANAGERS: [(&str, &str, &str); 6] = [
    ("apt-get", "apt-get install -y postgresql", "apt-get install -y postgresql-MAJOR"),
    ("dnf", "dnf install -y postgresql-server", "dnf install -y postgresqlMAJOR-server"),
    ("zypper", "zypper install -y postgresql-server", "zypper install -y postgresqlMAJOR-server"),
    ("apk", "apk add postgresql", "apk add postgresqlMAJOR"),
    ("pacman", "pacman -S --noconfirm postgresql", "pacman -S --noconfirm postgresql"),
    ("brew", "brew install postgresql@17", "brew install postgresql@MAJOR"),
];

pub(super) async fn install(wanted: Wanted) -> Result<(), Error> {
    if let Some(conda) = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path) {
        return install_privately(&conda, wanted.major.unwrap_or(MAJOR_TO_INSTALL)).await;
    }
    let missing = |advice| Error::NotInstalled { wanted: wanted.to_string(), advice };
    let Some(line) = package_command(wanted, |name| on_path(name).is_some(), is_root()) else {
        return Err(missing("Install it with this system's package manager.".to_owned()));
    };
    if agrees(&format!("{wanted} is not installed. Run `{line}` now?")).await {
        let mut shell = tokio::process::Command::new("sh");
        // Standard output is kept for the server's one line.
        let status = shell.args(["-c", &line]).stdout(std::io::stderr()).status().await;
        if status.is_ok_and(|status| status.success()) {
            return Ok(());
        }
    }
    Err(missing(format!("Install it with `{line}`.")))
}

/// The programs of the private copies that earlier starts installed.
pub(super) fn private_bin_dirs() -> impl Iterator<Item = PathBuf> {
    let prefixes = private_home().map(|home| entries_starting_with(&home, PREFIX_START));
    let complete = prefixes.into_iter().flatten().filter(|prefix| prefix.join(COMPLETE).exists());
    complete.map(|prefix| prefix.join("bin"))
}

/// Not under `--data-dir`: one copy serves every server and demo of this user.
fn private_home() -> Result<PathBuf, Error> {
    Ok(default_data_dir()?.join("programs"))
}

async fn install_privately(conda: &Path, major: u32) -> Result<(), Error> {
    let home = private_home()?;
    fs::create_dir_all(&home).map_err(cannot("create", &home))?;
    let _turn = wait_for_turn(&home.join("lock")).await?;
    let prefix = home.join(format!("{PREFIX_START}{major}"));
    let complete = prefix.join(COMPLETE);
    if complete.exists() {
        return Ok(());
    }
    if prefix.exists() {
        fs::remove_dir_all(&prefix).map_err(cannot("remove the unfinished copy in", &prefix))?;
    }
    tracing::info!("installing PostgreSQL {major} from conda-forge into {}", prefix.display());
    let mut create = Command::new(conda);
    create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
    create.arg("--prefix").arg(&prefix).arg(format!("postgresql={major}"));
    run(create).await?;
    fs::write(&complete, "").map_err(cannot("write", &complete))
}

async fn wait_for_turn(path: &Path) -> Result<File, Error> {
    let file = File::create(path).map_err(cannot("create", path))?;
    let locked = tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await;
    locked.map_err(|_| Error::Interrupted)?.map_err(cannot("lock", path))
}

fn on_path(program: &str) -> Option<PathBuf> {
    path_dirs().into_iter().map(|dir| dir.join(program)).find(|path| path.is_file())
}

fn package_command(wanted: Wanted, is_present: impl Fn(&str) -> bool, as_root: bool) -> Option<String> {
    let (manager, any, exact) = PACKAGE_MANAGERS.into_iter().find(|(manager, ..)| is_present(manager))?;
    let sudo = if as_root || manager == "brew" { "" } else { "sudo " };
    let line = wanted.major.map_or(any.to_owned(), |major| exact.replace("MAJOR", &major.to_string()));
    Some(format!("{sudo}{line}"))
}

/// False off a terminal, where nobody can answer.
async fn agrees(question: &str) -> bool {
    if !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
        return false;
    }
    eprint!("{question} [y/N] ");
    // This is a plain thread: after a Ctrl-C the runtime would wait for one of its own to finish reading.
    let (sender, answer) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || sender.send(std::io::stdin().lines().next()));
    matches!(answer.await, Ok(Some(Ok(line))) if matches!(line.trim(), "y" | "Y" | "yes"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advised_command_fits_the_manager_the_user_and_the_data() {
        let advice = |manager: &'static str, major, as_root| {
            package_command(Wanted { major }, |name| name == manager, as_root)
        };
        assert_eq!(advice("apt-get", None, false).unwrap(), "sudo apt-get install -y postgresql");
        assert_eq!(advice("apt-get", Some(16), true).unwrap(), "apt-get install -y postgresql-16");
        assert_eq!(advice("brew", Some(15), false).unwrap(), "brew install postgresql@15");
        assert_eq!(advice("none of them", None, false), None);
    }
}
