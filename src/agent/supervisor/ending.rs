//! Ending a set of processes: a signal that asks them to exit, then KILL, until none is left.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::agent::launchable::{Handle, Recipients};
use crate::agent::pod_context::INSTANCE;
use crate::agent::process::{Process, ProcessId, signal_groups, with_descendants};
use crate::agent::run::{Program, Run, Status};

/// The exit of a grandchild raises no signal here, so an ending has to look.
pub const LOOK_EVERY: Duration = Duration::from_millis(20);

/// Where a pod's processes are.
pub enum Scope {
    BelowThisSupervisor,
    /// What a supervisor that died has left behind.
    Orphans {
        session: i32,
        recorded: Vec<ProcessId>,
        instance: String,
    },
}

pub struct Ending {
    scope: Scope,
    /// The one program or script that is ending. `None` for all that is in the scope.
    program: Option<Handle>,
    known: Vec<Process>,
    kill_at: Option<Instant>,
    /// A signal that the main process alone has had so far. The others get it once that has exited.
    postponed: Option<Signal>,
}

impl Scope {
    pub fn orphans_of(status: &Status) -> Self {
        Self::Orphans {
            session: status.supervisor.pid,
            recorded: status.programs.values().filter_map(|program| program.process).collect(),
            instance: status.instance(),
        }
    }

    fn find(&self, known: &[Process]) -> Vec<Process> {
        let all = Process::all();
        match self {
            Self::BelowThisSupervisor => {
                let own_pid = rustix::process::getpid().as_raw_nonzero().get();
                with_descendants(&all, |process| process.parent == own_pid)
            }
            Self::Orphans { session, recorded, instance } => {
                let is_proven = |process: &Process| {
                    recorded.contains(&process.id)
                        || process.is_among(known)
                        || process.has_variable(INSTANCE, instance)
                };
                // A session's number is a pid, and is reused like one. So the session counts as the
                // pod's only if one of its processes is certainly the pod's.
                let is_ours = all.iter().any(|process| process.session == *session && is_proven(process));
                with_descendants(&all, |process| {
                    (is_ours && process.session == *session) || is_proven(process)
                })
            }
        }
    }
}

impl Ending {
    /// Sends TERM to all that is in the scope.
    pub fn of_everything(scope: Scope, timeout: Duration) -> Self {
        let ending = Self::unsignalled(scope, None, timeout);
        ending.ask_to_exit(Recipients::All(&ending.known), Signal::TERM);
        ending
    }

    /// Sends one program its stop signal.
    pub fn of_program(scope: Scope, handle: Handle, program: &Program, timeout: Duration) -> Self {
        let mut ending = Self::unsignalled(scope, Some(handle), timeout);
        let signal = program.signal_to_stop();
        if program.stop_main_only && ending.is_main_alive() {
            ending.ask_to_exit(Recipients::MainProcess, signal);
            ending.postponed = Some(signal);
        } else {
            ending.ask_to_exit(Recipients::All(&ending.known), signal);
        }
        ending
    }

    /// Call until true. A process forked after the signal, as by a shutdown script, gets the time
    /// that is left.
    pub fn is_over(&mut self) -> bool {
        if let Some(signal) = self.postponed
            && !self.is_main_alive()
        {
            self.postponed = None;
            self.scan();
            self.ask_to_exit(Recipients::All(&self.known), signal);
        }
        let overdue = self.kill_at.is_some_and(|kill_at| Instant::now() >= kill_at);
        if !overdue && self.known.iter().any(|process| process.id.is_alive()) {
            return false;
        }
        self.scan();
        if overdue {
            self.signal(Recipients::All(&self.known), Signal::KILL);
        }
        self.known.is_empty()
    }

    pub fn wait(mut self) {
        while !self.is_over() {
            std::thread::sleep(LOOK_EVERY);
        }
    }

    fn unsignalled(scope: Scope, program: Option<Handle>, timeout: Duration) -> Self {
        let kill_at = Instant::now().checked_add(timeout);
        let mut ending = Self { scope, program, known: Vec::new(), kill_at, postponed: None };
        ending.known = ending.find();
        ending
    }

    fn scan(&mut self) {
        let found = self.find();
        // A scan misses a process whose parent exits in the middle of it, so an empty one is repeated.
        self.known = if found.is_empty() { self.find() } else { found };
    }

    fn find(&self) -> Vec<Process> {
        let in_pod = self.scope.find(&self.known);
        match &self.program {
            Some(program) => program.find_again(&in_pod, &self.known),
            None => in_pod,
        }
    }

    fn is_main_alive(&self) -> bool {
        self.program.as_ref().and_then(|program| program.main).is_some_and(ProcessId::is_alive)
    }

    fn ask_to_exit(&self, recipients: Recipients, signal: Signal) {
        self.signal(recipients, signal);
        // A stopped process acts on a signal only once it runs again.
        self.signal(recipients, Signal::CONT);
    }

    fn signal(&self, recipients: Recipients, signal: Signal) {
        match (&self.program, recipients) {
            (Some(program), _) => program.signal(recipients, signal),
            (None, Recipients::All(processes)) => signal_groups(processes, signal),
            (None, Recipients::MainProcess) => {}
        }
    }
}

/// Ends what the supervisor that wrote `earlier` has left. Each program gets its own signal and time to
/// exit. What belongs to none gets TERM, and `longest`.
pub fn end_orphans(earlier: &Status, run: Option<&Run>, longest: Duration) {
    let everything = Ending::unsignalled(Scope::orphans_of(earlier), None, longest);
    let mut endings = Vec::new();
    if let Some(run) = run {
        for (name, program) in &run.programs {
            let main = earlier.programs.get(name).and_then(|status| status.process);
            let handle = run.handle_of(name, program, main);
            let timeout = program.stop_timeout.duration();
            endings.push(Ending::of_program(Scope::orphans_of(earlier), handle, program, timeout));
        }
    }
    // TERM goes to whole groups, so it must spare each group that has a process of a program.
    let of_programs = || endings.iter().flat_map(|ending| &ending.known);
    let mut strays = everything.known.clone();
    strays.retain(|stray| of_programs().all(|process| process.group != stray.group));
    everything.ask_to_exit(Recipients::All(&strays), Signal::TERM);

    endings.push(everything);
    loop {
        endings.retain_mut(|ending| !ending.is_over());
        if endings.is_empty() {
            return;
        }
        std::thread::sleep(LOOK_EVERY);
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_stranger_with_a_recorded_pid_or_session_is_no_orphan() {
        let mut child = Command::new("sleep").arg("60").spawn().unwrap();
        let id = ProcessId::of(child.id()).unwrap();
        let session = Process::all().iter().find(|process| process.id == id).unwrap().session;
        let found = |recorded: ProcessId| {
            let orphans = Scope::Orphans { session, recorded: vec![recorded], instance: "0-0".to_owned() };
            orphans.find(&[]).iter().any(|process| process.id == id)
        };
        let (as_stranger, as_itself) = (found(ProcessId { started: id.started - 1, ..id }), found(id));
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!((as_stranger, as_itself), (false, true));
    }
}
