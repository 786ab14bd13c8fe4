//! Ending one supervisor and all its processes. It needs no disk, and no help from the supervisor.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::Signal;

use super::process::ProcessId;
use super::recipe::{Recipe, ScriptKind, Status};
use super::supervisor::{clean_up_after, longest_stop_timeout};

/// On top of all the time that a stop may take, before the supervisor is taken to hang.
const MARGIN: Duration = Duration::from_secs(10);
/// For a supervisor whose recipe is not known. It knows its own limits, so this one is long.
const FALLBACK_PATIENCE: Duration = Duration::from_secs(3600);

pub struct Teardown {
    pub supervisor: ProcessId,
    recipe: Option<Recipe>,
    stage: Stage,
}

enum Stage {
    Asked { kill_at: Option<Instant> },
    CleaningUp(JoinHandle<()>),
    Over,
}

impl Teardown {
    pub fn begin(supervisor: ProcessId, recipe: Option<Recipe>) -> Self {
        supervisor.signal(Signal::TERM);
        let patience = recipe.as_ref().map_or(FALLBACK_PATIENCE, longest_stop);
        Self { supervisor, recipe, stage: Stage::Asked { kill_at: Instant::now().checked_add(patience) } }
    }

    pub fn is_over(&self) -> bool {
        matches!(self.stage, Stage::Over)
    }

    /// The supervisor has shown that it left no process, so there is no need to look for any.
    pub fn note_orderly_end(&mut self) {
        if matches!(self.stage, Stage::Asked { .. }) {
            self.stage = Stage::Over;
        }
    }

    /// Does whatever is due. `status` is the pod's latest, which may be another supervisor's.
    pub fn advance(&mut self, status: Option<&Status>) -> Result<()> {
        let supervisor = self.supervisor;
        match &self.stage {
            Stage::Asked { kill_at } if supervisor.is_alive() => {
                let overdue = kill_at.is_some_and(|kill_at| Instant::now() >= kill_at);
                supervisor.signal(if overdue { Signal::KILL } else { Signal::CONT });
            }
            Stage::Asked { .. } => {
                let status = status.filter(|status| status.supervisor == supervisor).cloned();
                let recipe = self.recipe.clone();
                let work = move || clean_up_after(supervisor, status.as_ref(), recipe.as_ref());
                let thread = thread::Builder::new().spawn(work).context("cannot end the pod's processes")?;
                self.stage = Stage::CleaningUp(thread);
            }
            Stage::CleaningUp(thread) if thread.is_finished() => self.stage = Stage::Over,
            Stage::CleaningUp(_) | Stage::Over => {}
        }
        Ok(())
    }
}

/// The programs get their time to exit, and then what belongs to none of them gets it again.
fn longest_stop(recipe: &Recipe) -> Duration {
    let scripts = recipe.scripts.iter().filter(|script| script.hook == ScriptKind::Disable);
    let of_programs = longest_stop_timeout(Some(recipe));
    let steps = [recipe.shutdown_delay.duration(), of_programs, of_programs];
    scripts.map(|script| script.timeout.duration()).chain(steps).fold(MARGIN, Duration::saturating_add)
}
