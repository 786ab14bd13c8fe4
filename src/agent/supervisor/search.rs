//! Finding a pod's processes. A scan reads much of `/proc`, so all the programs that end together share it.

use std::collections::HashSet;

use rustix::process::getpid;

use crate::agent::launchable::Handle;
use crate::agent::pod_context::INSTANCE;
use crate::agent::process::{Census, Process, ProcessId, with_descendants};
use crate::agent::recipe::Status;

/// A scan misses a process whose parent exits in the middle of it, so finding nothing takes two.
const SCANS_TO_FIND_NOTHING: usize = 2;

pub struct Search {
    scope: Scope,
    /// Those made since the last call of `start_over`.
    scans: Vec<Census>,
}

/// Where a pod's processes are.
enum Scope {
    BelowThisSupervisor,
    /// What a supervisor that died has left behind. `proven` are known to be the pod's.
    OrphansOf {
        supervisor: ProcessId,
        proven: HashSet<ProcessId>,
    },
}

impl Search {
    pub fn below_this_supervisor() -> Self {
        Self { scope: Scope::BelowThisSupervisor, scans: Vec::new() }
    }

    /// `status` is the last that the supervisor wrote, if that is known.
    pub fn for_orphans_of(supervisor: ProcessId, status: Option<&Status>) -> Self {
        let programs = status.into_iter().flat_map(|status| status.programs.values());
        let proven = programs.filter_map(|program| program.process).collect();
        Self { scope: Scope::OrphansOf { supervisor, proven }, scans: Vec::new() }
    }

    /// Call it whenever time has passed.
    pub fn start_over(&mut self) {
        self.scans.clear();
    }

    /// The live processes of one program, or with `None` of the whole pod. `known` is the last answer.
    pub fn find(&mut self, program: Option<&Handle>, known: &[Process]) -> Vec<Process> {
        let find_in = |number| {
            let census = self.scan(number);
            program.map_or_else(|| census.all(), |program| program.find_again(census, known))
        };
        (0..SCANS_TO_FIND_NOTHING).map(find_in).find(|found| !found.is_empty()).unwrap_or_default()
    }

    /// A process that came after `main`, and has left both its parent and its session and wiped its mark.
    /// Nothing shows which program it belongs to.
    pub fn unmarked_daemon_since(&mut self, main: ProcessId) -> Option<ProcessId> {
        let own_pid = getpid().as_raw_nonzero().get();
        let is_daemon = |process: &&Process| {
            process.parent == own_pid && process.session != own_pid && process.id.started >= main.started
        };
        self.scan(0).marked(None).iter().find(is_daemon).map(|process| process.id)
    }

    fn scan(&mut self, number: usize) -> &Census {
        while self.scans.len() <= number {
            self.scans.push(Census::of(&self.scope.processes()));
        }
        &self.scans[number]
    }
}

impl Scope {
    fn processes(&mut self) -> Vec<Process> {
        match self {
            Self::BelowThisSupervisor => Process::below(getpid().as_raw_nonzero().get()),
            Self::OrphansOf { supervisor, proven } => {
                let all = Process::all();
                let instance = supervisor.instance();
                let is_proven = |process: &Process| {
                    proven.contains(&process.id) || process.has_variable(INSTANCE, &instance)
                };
                // A session's number is a pid, and is reused like one. So the session counts as the
                // pod's only if one of its processes is certainly the pod's.
                let is_in_session = |process: &Process| process.session == supervisor.pid;
                let is_ours = all.iter().any(|process| is_in_session(process) && is_proven(process));
                let found = with_descendants(&all, |process| {
                    (is_ours && is_in_session(process)) || is_proven(process)
                });
                proven.extend(found.iter().map(|process| process.id));
                found
            }
        }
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
        let supervisor = ProcessId { pid: id.look().unwrap().session, started: 0 };
        let found = |recorded: ProcessId| {
            let mut orphans = Scope::OrphansOf { supervisor, proven: [recorded].into() };
            orphans.processes().iter().any(|process| process.id == id)
        };
        let (as_stranger, as_itself) = (found(ProcessId { started: id.started - 1, ..id }), found(id));
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!((as_stranger, as_itself), (false, true));
    }
}
