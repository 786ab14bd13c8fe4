//! The processes of one pod at one moment, indexed, so that finding a program's costs only their number.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use super::{Process, ProcessId};
use crate::agent::pod_context::PROGRAM;

pub struct Census {
    by_id: HashMap<ProcessId, Process>,
    by_group: HashMap<i32, Vec<Process>>,
    by_parent: HashMap<i32, Vec<Process>>,
    /// By the value of `POD_PROGRAM`. It takes another read for each process, and most pods never need it.
    by_mark: OnceCell<HashMap<Option<String>, Vec<Process>>>,
}

impl Census {
    pub fn of(processes: &[Process]) -> Self {
        Self {
            by_id: processes.iter().map(|process| (process.id, *process)).collect(),
            by_group: index(processes, |process| process.group),
            by_parent: index(processes, |process| process.parent),
            by_mark: OnceCell::new(),
        }
    }

    pub fn all(&self) -> Vec<Process> {
        self.by_id.values().copied().collect()
    }

    pub fn get(&self, id: ProcessId) -> Option<&Process> {
        self.by_id.get(&id)
    }

    pub fn in_group(&self, group: i32) -> &[Process] {
        self.by_group.get(&group).map_or(&[], Vec::as_slice)
    }

    /// `None` gives those that have wiped their environment, as nginx and Redis do.
    pub fn marked(&self, mark: Option<&str>) -> &[Process] {
        let by_mark = self.by_mark.get_or_init(|| index(&self.all(), |process| process.variable(PROGRAM)));
        by_mark.get(&mark.map(str::to_owned)).map_or(&[], Vec::as_slice)
    }

    /// These processes and all that is below them, each once.
    pub fn with_descendants<'a>(&'a self, roots: impl Iterator<Item = &'a Process>) -> Vec<Process> {
        let mut left: Vec<_> = roots.collect();
        let mut seen = HashSet::new();
        let mut found = Vec::new();
        while let Some(process) = left.pop() {
            if seen.insert(process.id) {
                found.push(*process);
                left.extend(self.by_parent.get(&process.id.pid).into_iter().flatten());
            }
        }
        found
    }
}

fn index<K: Hash + Eq>(processes: &[Process], key: impl Fn(&Process) -> K) -> HashMap<K, Vec<Process>> {
    let mut index: HashMap<K, Vec<Process>> = HashMap::new();
    for process in processes {
        index.entry(key(process)).or_default().push(*process);
    }
    index
}
