//! Running the lifecycle scripts of one hook, one launchable after another, without blocking.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, WaitStatus};

use super::Pass;
use super::ending::{Ending, LOOK_EVERY};
use super::restarts::DELAYS;
use super::spawn::Spawned;
use crate::agent::logs::{self, Log};
use crate::agent::process::describe_exit;
use crate::agent::recipe::{Hindrance, Recipe, Script, ScriptKind};

/// `bin/enable` often talks to a program that has only just been started.
const TRIES_BEFORE_FAILING: u32 = 3;

pub struct Scripts<'a> {
    recipe: &'a Recipe,
    hook: ScriptKind,
    /// The first is the one under way.
    left: VecDeque<&'a Script>,
    phase: Phase,
    /// Of the script under way.
    failures: u32,
    last_failure: String,
    /// False during a stop, which goes on even if its script fails.
    retries: bool,
    log: Arc<Mutex<Log>>,
}

enum Phase {
    Waiting {
        until: Instant,
    },
    Running {
        spawned: Spawned,
        deadline: Instant,
    },
    /// Nothing of a failed try is left when the next begins.
    Ending {
        ending: Ending,
        why: String,
    },
}

impl<'a> Scripts<'a> {
    pub fn of(recipe: &'a Recipe, hook: ScriptKind, log: &Arc<Mutex<Log>>) -> Self {
        Self {
            recipe,
            hook,
            left: recipe.scripts.iter().filter(|script| script.hook == hook).collect(),
            phase: Phase::Waiting { until: Instant::now() },
            failures: 0,
            last_failure: String::new(),
            retries: hook != ScriptKind::Disable,
            log: Arc::clone(log),
        }
    }

    pub fn are_done(&self) -> bool {
        self.left.is_empty()
    }

    pub fn hindrance(&self) -> Hindrance {
        match self.failures {
            ..TRIES_BEFORE_FAILING => Hindrance::Script(self.hook),
            _ => Hindrance::ScriptFailed { hook: self.hook, why: self.last_failure.clone() },
        }
    }

    pub fn next_wake(&self) -> Instant {
        match &self.phase {
            Phase::Waiting { until } | Phase::Running { deadline: until, .. } => *until,
            Phase::Ending { .. } => Instant::now() + LOOK_EVERY,
        }
    }

    /// Ends the script under way, and runs no other.
    pub fn abandon(&mut self, pass: &mut Pass) {
        self.retries = false;
        self.fail("was interrupted by a stop".to_owned(), pass);
        match self.phase {
            // It stays in the list until its processes are gone.
            Phase::Ending { .. } => self.left.truncate(1),
            Phase::Waiting { .. } | Phase::Running { .. } => self.left.clear(),
        }
    }

    pub fn notice_exit(&mut self, pid: Pid, exit: WaitStatus, pass: &mut Pass) {
        let Phase::Running { spawned, .. } = &self.phase else { return };
        if spawned.process.pid != pid.as_raw_nonzero().get() {
            return;
        }
        spawned.wait_for_final_output(pass.output_due);
        match exit.exit_status() {
            Some(0) => self.go_to_next(),
            code => self.fail(describe_exit(code, exit.terminating_signal()), pass),
        }
    }

    /// Does whatever is due.
    pub fn advance(&mut self, pass: &mut Pass) {
        let Some(script) = self.left.front().copied() else { return };
        match &mut self.phase {
            Phase::Waiting { until } if Instant::now() >= *until => {
                self.say(&format!("running {}", title(script)));
                match pass.spawner.start_script(&mark(script), &script.program, &self.log) {
                    Ok(spawned) => {
                        self.phase =
                            Phase::Running { spawned, deadline: Instant::now() + script.timeout.duration() };
                    }
                    Err(error) => self.note_failure(script, &format!("cannot start: {error:#}")),
                }
            }
            Phase::Running { deadline, .. } if Instant::now() >= *deadline => {
                self.fail(format!("did not finish within {}", script.timeout), pass);
            }
            Phase::Ending { ending, why } => {
                if ending.is_over(&mut pass.search) {
                    let why = std::mem::take(why);
                    self.note_failure(script, &why);
                }
            }
            Phase::Waiting { .. } | Phase::Running { .. } => {}
        }
    }

    fn go_to_next(&mut self) {
        self.left.pop_front();
        self.failures = 0;
        self.phase = Phase::Waiting { until: Instant::now() };
    }

    fn fail(&mut self, why: String, pass: &mut Pass) {
        if let (Phase::Running { spawned, .. }, Some(script)) = (&self.phase, self.left.front()) {
            let handle = self.recipe.handle_of(&mark(script), &script.program, Some(spawned.process));
            let ending = Ending::of_program(&mut pass.search, handle, &script.program, Duration::ZERO);
            self.phase = Phase::Ending { ending, why };
        }
    }

    fn note_failure(&mut self, script: &Script, why: &str) {
        self.last_failure = format!("{} {why}", title(script));
        self.say(&self.last_failure);
        if !self.retries {
            return self.go_to_next();
        }
        self.failures = self.failures.saturating_add(1);
        self.phase = Phase::Waiting { until: Instant::now() + DELAYS.pause_after(self.failures) };
    }

    fn say(&self, line: &str) {
        self.log.lock().append(format!("rollfarm: {line}\n").as_bytes());
    }
}

fn title(script: &Script) -> String {
    format!("{} of {}", script.hook.path(), script.program.launchable)
}

/// Its value of `POD_PROGRAM`, which no program's name can equal.
fn mark(script: &Script) -> String {
    format!("{}/{}/{}", logs::SCRIPTS, script.program.launchable, script.hook.path())
}
