//! `rollfarm stop-pods`: empties a host whose agent has been stopped.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use super::data_dir::DataDir;
use super::decide::{Step, Wanted, next_step};
use super::pod::LocalPod;
use super::pod_dir::PodDir;
use super::sides::SlotKey;
use super::supervisor::{clean_up_after, forget_recipe};
use super::{images, leftovers, runs, shell};

const LOOK_EVERY: Duration = Duration::from_millis(20);

#[derive(Debug, clap::Args)]
pub(crate) struct StopPodsArgs {
    /// The folder that the agent ran on
    #[arg(long, env = "ROLLFARM_DATA_DIR", value_name = "DIR")]
    data_dir: PathBuf,
}

impl StopPodsArgs {
    /// All pods stop at the same time, and a failure to stop one does not keep the others running.
    pub fn run(&self) -> Result<()> {
        let data_dir = DataDir::open(&self.data_dir)?;
        let mut pods = leftovers::find(&data_dir)?;
        let mut outcome = Ok(());
        let mut unfinished_runs = data_dir.runs()?;
        unfinished_runs.retain(|id| data_dir.run(*id).recipe_file().exists());
        shell::end_leftovers(data_dir.path());
        while !pods.is_empty() || !unfinished_runs.is_empty() {
            unfinished_runs.retain(|id| {
                advance_stop_of_run(&data_dir.run(*id)).unwrap_or_else(|error| {
                    outcome = Err(error).with_context(|| format!("cannot stop the run {id}"));
                    false
                })
            });
            pods.retain(|SlotKey { app, .. }, pod| match advance_stop(pod) {
                Ok(false) => true,
                Ok(true) => {
                    // The other pods must be stopped even if this goes to a full disk.
                    let _ = writeln!(std::io::stderr(), "stopped {app}");
                    false
                }
                Err(error) => {
                    outcome = Err(error).with_context(|| format!("cannot stop {app}"));
                    false
                }
            });
            std::thread::sleep(LOOK_EVERY);
        }
        images::sweep::leftover_containers(data_dir.path());
        outcome
    }
}

/// Takes the next step of a stop, and returns whether the pod is gone.
fn advance_stop(pod: &mut LocalPod) -> Result<bool> {
    let Some(observed) = pod.observe()? else { return Ok(true) };
    match next_step(&Wanted::Nothing, Some(observed.found()), None) {
        Step::Clear => pod.clear().map(|()| true),
        _ => pod.stop().map(|()| false),
    }
}

/// Returns whether anything of the run may be left.
fn advance_stop_of_run(dir: &PodDir) -> Result<bool> {
    runs::ask_to_stop(dir);
    if dir.is_locked()? {
        return Ok(true);
    }
    // If its supervisor was killed, its program may have outlived that.
    if let Some(status) = dir.read_status()?.filter(|_| !runs::has_ended(dir)) {
        clean_up_after(status.supervisor, Some(&status), dir.read_recipe()?.as_ref());
    }
    forget_recipe(dir).map(|()| false)
}
