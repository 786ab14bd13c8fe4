//! The order in which a pod comes up and goes down.
//!
//! `bin/post-activate`, the programs, `bin/enable`; then `shutdown_delay`, `bin/disable`, the stop signal.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use rustix::process::{Pid, WaitStatus};

use super::Pass;
use super::program::Supervised;
use super::scripts::Scripts;
use crate::agent::logs::{self, Log};
use crate::agent::pod_dir::PodDir;
use crate::agent::recipe::{Hindrance, Recipe, ScriptKind, Status};

pub struct Lifecycle<'a> {
    dir: &'a PodDir,
    recipe: &'a Recipe,
    stage: Stage<'a>,
    programs: Vec<Supervised<'a>>,
    restarts: u32,
    is_leaving: bool,
    script_log: Arc<Mutex<Log>>,
}

enum Stage<'a> {
    Activating(Scripts<'a>),
    Enabling(Scripts<'a>),
    Serving,
    /// The pod has left its clusters, and load balancers may not know yet.
    Lingering {
        until: Instant,
    },
    Disabling(Scripts<'a>),
    Ending,
}

impl<'a> Lifecycle<'a> {
    /// `earlier` is the status that a supervisor before this one left for the same intent.
    pub fn new(dir: &'a PodDir, recipe: &'a Recipe, earlier: Option<&Status>) -> Self {
        if earlier.is_none() {
            logs::versions::note_start(dir, &recipe.intent.sha);
        }
        let script_log = Log::of_supervisor(dir.log_file(logs::SCRIPTS), earlier.is_none());
        let stage = if dir.activated_file().exists() {
            Stage::Enabling(Scripts::of(recipe, ScriptKind::Enable, &script_log))
        } else {
            Stage::Activating(Scripts::of(recipe, ScriptKind::PostActivate, &script_log))
        };
        let programs =
            recipe.programs.iter().map(|(name, program)| Supervised::new(dir, name, program, earlier));
        Self {
            dir,
            recipe,
            stage,
            programs: programs.collect(),
            // A new supervisor is one restart of the pod, however many programs it has.
            restarts: earlier.map_or(0, |status| status.restarts.saturating_add(1)),
            is_leaving: false,
            script_log,
        }
    }

    pub fn is_over(&self) -> bool {
        matches!(self.stage, Stage::Ending) && self.programs.iter().all(Supervised::is_over)
    }

    pub fn describe(&self, status: &mut Status) {
        status.programs = self.programs.iter().map(Supervised::status).collect();
        status.restarts =
            self.programs.iter().map(Supervised::restarts).fold(self.restarts, u32::saturating_add);
        status.hindrance = match &self.stage {
            _ if self.is_leaving => Some(Hindrance::Leaving),
            Stage::Activating(scripts) | Stage::Enabling(scripts) if !scripts.are_done() => {
                Some(scripts.hindrance())
            }
            _ => None,
        };
    }

    pub fn next_wake(&self) -> Option<Instant> {
        let own = match &self.stage {
            Stage::Activating(scripts) => return Some(scripts.next_wake()),
            Stage::Enabling(scripts) | Stage::Disabling(scripts) => Some(scripts.next_wake()),
            Stage::Lingering { until } => Some(*until),
            Stage::Serving | Stage::Ending => None,
        };
        self.programs.iter().filter_map(Supervised::next_wake).chain(own).min()
    }

    pub fn notice_exit(&mut self, pid: Pid, exit: WaitStatus, pass: &mut Pass) {
        self.programs.iter_mut().for_each(|program| program.notice_exit(pid, exit, self.recipe, pass));
        if let Some(scripts) = self.scripts() {
            scripts.notice_exit(pid, exit, pass);
        }
    }

    pub fn leave(&mut self, pass: &mut Pass) {
        if self.is_leaving {
            return;
        }
        self.is_leaving = true;
        self.programs.iter_mut().for_each(Supervised::forbid_restarts);
        if let Some(scripts) = self.scripts() {
            scripts.abandon(pass);
        }
    }

    /// Does whatever is due.
    pub fn advance(&mut self, pass: &mut Pass) {
        loop {
            if !matches!(self.stage, Stage::Activating(_)) {
                self.programs.iter_mut().for_each(|program| program.advance(pass));
            }
            if let Some(scripts) = self.scripts() {
                scripts.advance(pass);
            }
            let Some(next) = self.next_stage() else { return };
            match next {
                // If the file cannot be written, the only harm is that `bin/post-activate` runs again after a reboot.
                Stage::Enabling(_) => drop(std::fs::File::create(self.dir.activated_file())),
                Stage::Ending => self.programs.iter_mut().for_each(|program| program.stop(self.recipe, pass)),
                Stage::Activating(_) | Stage::Serving | Stage::Lingering { .. } | Stage::Disabling(_) => {}
            }
            self.stage = next;
        }
    }

    fn next_stage(&self) -> Option<Stage<'a>> {
        let scripts = |hook| Scripts::of(self.recipe, hook, &self.script_log);
        match &self.stage {
            Stage::Activating(current) | Stage::Enabling(current) | Stage::Disabling(current)
                if !current.are_done() =>
            {
                None
            }
            Stage::Activating(_) if self.is_leaving => Some(Stage::Ending),
            Stage::Activating(_) => Some(Stage::Enabling(scripts(ScriptKind::Enable))),
            Stage::Enabling(_) => Some(Stage::Serving),
            Stage::Serving => self
                .is_leaving
                .then(|| Stage::Lingering { until: Instant::now() + self.recipe.shutdown_delay.duration() }),
            Stage::Lingering { until } => {
                let is_due = Instant::now() >= *until || !self.programs.iter().any(Supervised::is_running);
                is_due.then(|| Stage::Disabling(scripts(ScriptKind::Disable)))
            }
            Stage::Disabling(_) => Some(Stage::Ending),
            Stage::Ending => None,
        }
    }

    fn scripts(&mut self) -> Option<&mut Scripts<'a>> {
        match &mut self.stage {
            Stage::Activating(scripts) | Stage::Enabling(scripts) | Stage::Disabling(scripts) => {
                Some(scripts)
            }
            Stage::Serving | Stage::Lingering { .. } | Stage::Ending => None,
        }
    }
}
