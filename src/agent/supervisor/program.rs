//! The life of one program: waiting, running, ending, and round again.

use std::io::{self, PipeReader, Read};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustix::process::{Pid, WaitStatus};

use super::backoff::{Backoff, RECOVERY};
use super::command;
use super::ending::{Ending, LOOK_EVERY, Whom};
use crate::agent::logs::Log;
use crate::agent::pod_dir::PodDir;
use crate::agent::process::ProcessId;
use crate::agent::run::{Condition, Program, ProgramStatus, Run, Status};

/// An exit is published after the last words that explain it, unless a child keeps the pipe open.
const LAST_WORDS: Duration = Duration::from_millis(100);

pub struct Supervised<'a> {
    name: &'a str,
    program: &'a Program,
    phase: Phase,
    status: ProgramStatus,
    has_run_here: bool,
    backoff: Backoff,
    log: Arc<Mutex<Log>>,
}

enum Phase {
    Waiting {
        until: Instant,
    },
    Running {
        process: ProcessId,
        since: Instant,
        output_closed: mpsc::Receiver<()>,
    },
    /// Nothing starts while a process of the last run might still hold the port.
    Ending {
        ending: Ending,
        then_start_at: Option<Instant>,
    },
    Over,
}

impl<'a> Supervised<'a> {
    /// `earlier` is the status that a supervisor before this one left for the same intent.
    pub fn new(dir: &PodDir, name: &'a str, program: &'a Program, earlier: Option<&Status>) -> Self {
        let mut log = Log::new(dir.log_file(name));
        if earlier.is_none() {
            // So that another version's output is never shown as this one's.
            log.rotate();
        }
        let earlier = earlier.and_then(|status| status.programs.get(name)).filter(|status| status.has_run);
        let interrupted = |condition| ProgramStatus {
            condition,
            process: None,
            has_run: true,
            last_end: Some("was stopped because its supervisor ended".to_owned()),
        };
        let status = match earlier {
            None => ProgramStatus {
                condition: Condition::Starting,
                process: None,
                has_run: false,
                last_end: None,
            },
            Some(_) if program.restart => interrupted(Condition::Restarting),
            Some(earlier) if earlier.process.is_some() => interrupted(Condition::Failed),
            Some(ended) => ended.clone(),
        };
        let may_start = program.restart || !status.has_run;
        let phase = if may_start { Phase::Waiting { until: Instant::now() } } else { Phase::Over };
        Self {
            name,
            program,
            phase,
            status,
            has_run_here: false,
            backoff: Backoff::default(),
            log: Arc::new(Mutex::new(log)),
        }
    }

    pub fn status(&self) -> (String, ProgramStatus) {
        (self.name.to_owned(), self.status.clone())
    }

    pub fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Over)
    }

    pub fn next_wake(&self) -> Option<Instant> {
        match &self.phase {
            Phase::Waiting { until } => Some(*until),
            Phase::Running { since, .. } => {
                (self.status.condition == Condition::Failed).then(|| *since + RECOVERY)
            }
            Phase::Ending { .. } => Some(Instant::now() + LOOK_EVERY),
            Phase::Over => None,
        }
    }

    pub fn notice_exit(&mut self, pid: Pid, exit: WaitStatus, run: &Run) {
        let Phase::Running { process, since, output_closed } = &self.phase else { return };
        if process.pid != pid.as_raw_nonzero().get() {
            return;
        }
        let delay = self.backoff.after_run_of(since.elapsed());
        let ending = self.begin_ending(*process, run);
        let _ = output_closed.recv_timeout(LAST_WORDS);

        self.status.process = None;
        self.status.last_end = Some(describe(exit));
        self.status.condition = match self.program.restart {
            true if self.backoff.is_crash_loop() => Condition::Failed,
            true => Condition::Restarting,
            false if exit.exit_status() == Some(0) => Condition::Done,
            false => Condition::Failed,
        };
        let then_start_at = self.program.restart.then(|| Instant::now() + delay);
        self.phase = Phase::Ending { ending, then_start_at };
    }

    pub fn stop(&mut self, run: &Run) {
        match &mut self.phase {
            Phase::Running { process, .. } => {
                let process = *process;
                self.phase = Phase::Ending { ending: self.begin_ending(process, run), then_start_at: None };
                self.status.condition = Condition::Restarting;
                self.status.last_end = Some("was told to stop".to_owned());
            }
            Phase::Ending { then_start_at, .. } => *then_start_at = None,
            Phase::Waiting { .. } | Phase::Over => self.phase = Phase::Over,
        }
    }

    /// Does whatever is due.
    pub fn advance(&mut self, dir: &PodDir, run: &Run, pod: &mut Status) {
        match &mut self.phase {
            Phase::Waiting { until } if Instant::now() >= *until => self.start(dir, run, pod),
            Phase::Running { since, .. } if since.elapsed() >= RECOVERY => {
                self.status.condition = Condition::Running;
            }
            Phase::Ending { ending, then_start_at } => {
                if ending.is_over() {
                    self.phase = then_start_at.map_or(Phase::Over, |until| Phase::Waiting { until });
                }
            }
            Phase::Waiting { .. } | Phase::Running { .. } | Phase::Over => {}
        }
    }

    fn start(&mut self, dir: &PodDir, run: &Run, pod: &mut Status) {
        match self.spawn(command::build(dir, run, pod, self.name, self.program)) {
            Ok((process, output_closed)) => {
                pod.restarts = pod.restarts.saturating_add(self.has_run_here.into());
                let looping = self.has_run_here && self.backoff.is_crash_loop();
                self.status.condition = if looping { Condition::Failed } else { Condition::Running };
                self.status.process = Some(process);
                (self.status.has_run, self.has_run_here) = (true, true);
                self.phase = Phase::Running { process, since: Instant::now(), output_closed };
            }
            Err(error) => {
                self.status.condition = Condition::Failed;
                self.status.last_end = Some(format!("cannot start: {error:#}"));
                let delay = self.backoff.after_run_of(Duration::ZERO);
                self.phase = Phase::Waiting { until: Instant::now() + delay };
            }
        }
    }

    fn spawn(&self, mut command: std::process::Command) -> Result<(ProcessId, mpsc::Receiver<()>)> {
        let (output, writer) = io::pipe()?;
        let (closing, output_closed) = mpsc::channel();
        let log = Arc::clone(&self.log);
        std::thread::Builder::new().spawn(move || {
            copy(output, &log);
            drop(closing);
        })?;
        let spawned = command.stdout(writer.try_clone()?).stderr(writer).spawn();
        // The supervisor's loop reaps it, along with every orphan below it.
        let mut child = spawned.with_context(|| command.get_program().display().to_string())?;
        let process = ProcessId::of(child.id()).inspect_err(|_| drop(child.kill()))?;
        Ok((process, output_closed))
    }

    fn begin_ending(&self, leader: ProcessId, run: &Run) -> Ending {
        let whom = match run.programs.len() {
            1 => Whom::Everything,
            _ => Whom::Program { name: self.name.to_owned(), group: leader.pid },
        };
        Ending::begin(whom, self.program.stop_timeout.duration())
    }
}

fn copy(mut output: PipeReader, log: &Mutex<Log>) {
    let mut buffer = [0; 16 * 1024];
    loop {
        match output.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => return,
            Ok(count) => log.lock().append(&buffer[..count]),
        }
    }
}

fn describe(exit: WaitStatus) -> String {
    match (exit.exit_status(), exit.terminating_signal()) {
        (Some(code), _) => format!("exited with code {code}"),
        (None, Some(signal)) => match signal_hook::low_level::signal_name(signal) {
            Some(name) => format!("was killed by {name}"),
            None => format!("was killed by signal {signal}"),
        },
        (None, None) => "exited".to_owned(),
    }
}
