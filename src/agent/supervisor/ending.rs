//! Ending a set of processes: a signal that asks them to exit, then KILL, until none is left.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::search::Search;
use crate::agent::launchable::{Handle, Recipients};
use crate::agent::process::{Process, ProcessId, signal_groups};
use crate::agent::recipe::{Program, Recipe, Status, signal_of};

/// The exit of a grandchild raises no signal here, so an ending has to look.
pub const LOOK_EVERY: Duration = Duration::from_millis(20);

pub struct Ending {
    /// The one program or script that is ending. `None` for all that the search finds.
    program: Option<Handle>,
    known: Vec<Process>,
    kill_at: Option<Instant>,
    /// A signal that the main process alone has had so far. The others get it once that has exited.
    postponed: Option<Signal>,
    /// The signal for groups that appear later. A program that daemonises is still making them as it exits.
    for_new_groups: Option<Signal>,
}

impl Ending {
    /// Sends TERM to all that the search finds, and returns once that is gone.
    pub fn end_everything(mut search: Search, timeout: Duration) {
        let ending = Self::unsignalled(&mut search, None, timeout);
        ending.ask_to_exit(Recipients::All(&ending.known), Signal::TERM);
        wait_for(vec![ending], search);
    }

    /// Sends one program its stop signal.
    pub fn of_program(search: &mut Search, handle: Handle, program: &Program, timeout: Duration) -> Self {
        let mut ending = Self::unsignalled(search, Some(handle), timeout);
        let signal = signal_of(program.stop_signal);
        let is_main_alive = ending.is_main_alive();
        if program.stop_main_only && is_main_alive {
            ending.ask_to_exit(Recipients::MainProcess, signal);
            ending.postponed = Some(signal);
        } else {
            ending.ask_to_exit(Recipients::All(&ending.known), signal);
            ending.for_new_groups = (!is_main_alive).then_some(signal);
        }
        ending
    }

    pub fn has_processes(&self) -> bool {
        !self.known.is_empty()
    }

    /// Call until true. A process forked after the signal, as by a shutdown script, gets the time
    /// that is left.
    pub fn is_over(&mut self, search: &mut Search) -> bool {
        if let Some(signal) = self.postponed
            && !self.is_main_alive()
        {
            self.postponed = None;
            self.known = search.find(self.program.as_ref(), &self.known);
            self.ask_to_exit(Recipients::All(&self.known), signal);
        }
        let overdue = self.kill_at.is_some_and(|kill_at| Instant::now() >= kill_at);
        let is_still_there = |known: &Process| known.id.look().is_some_and(|now| now.group == known.group);
        if !overdue && self.known.iter().any(is_still_there) {
            return false;
        }
        let found = search.find(self.program.as_ref(), &self.known);
        if overdue {
            self.signal(Recipients::All(&found), Signal::KILL);
        } else if let Some(signal) = self.for_new_groups {
            self.ask_to_exit(Recipients::All(&outside_groups_of(self.known.iter(), &found)), signal);
        }
        self.known = found;
        if let Some(program) = self.program.as_ref().filter(|_| !self.has_processes()) {
            program.runtime.clean_up();
        }
        !self.has_processes()
    }

    fn unsignalled(search: &mut Search, program: Option<Handle>, timeout: Duration) -> Self {
        let kill_at = Instant::now().checked_add(timeout);
        let known = search.find(program.as_ref(), &[]);
        Self { program, known, kill_at, postponed: None, for_new_groups: None }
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

/// Ends what a dead supervisor has left. If its status and recipe are known, each program gets its own signal
/// and time to exit. What belongs to none gets TERM, and `longest`.
pub fn end_orphans(
    supervisor: ProcessId,
    status: Option<&Status>,
    recipe: Option<&Recipe>,
    longest: Duration,
) {
    let mut search = Search::for_orphans_of(supervisor, status);
    let everything = Ending::unsignalled(&mut search, None, longest);
    let mut endings = Vec::new();
    if let Some((status, recipe)) = status.zip(recipe) {
        for (name, program) in &recipe.programs {
            let main = status.programs.get(name).and_then(|status| status.process);
            let handle = recipe.handle_of(name, program, main);
            endings.push(Ending::of_program(&mut search, handle, program, program.stop_timeout.duration()));
        }
    }
    // TERM goes to whole groups, so it must spare each group that has a process of a program.
    let strays = outside_groups_of(endings.iter().flat_map(|ending| &ending.known), &everything.known);
    everything.ask_to_exit(Recipients::All(&strays), Signal::TERM);
    endings.push(everything);
    wait_for(endings, search);
}

fn wait_for(mut endings: Vec<Ending>, mut search: Search) {
    loop {
        endings.retain_mut(|ending| !ending.is_over(&mut search));
        if endings.is_empty() {
            return;
        }
        std::thread::sleep(LOOK_EVERY + super::rest_for(endings.len()));
        search.start_over();
    }
}

/// Those of `processes` that share no group with any of `others`.
fn outside_groups_of<'a>(others: impl Iterator<Item = &'a Process>, processes: &[Process]) -> Vec<Process> {
    let groups: HashSet<i32> = others.map(|process| process.group).collect();
    processes.iter().filter(|process| !groups.contains(&process.group)).copied().collect()
}
