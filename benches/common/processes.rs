//! The CPU time and memory of process trees, from `/proc`.

use std::fs;
use std::time::Duration;

/// `USER_HZ`, which Linux fixes for `/proc`.
const TICKS_A_SECOND: f64 = 100.0;

/// Some processes, with all their descendants.
#[derive(Debug, Clone)]
pub struct Trees(pub Vec<u32>);

impl Trees {
    fn pids(&self) -> Vec<u32> {
        let (mut found, mut next) = (self.0.clone(), 0);
        while let Some(&pid) = found.get(next) {
            for task in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
                let children = fs::read_to_string(task.path().join("children")).unwrap_or_default();
                found.extend(children.split_whitespace().flat_map(str::parse::<u32>));
            }
            next += 1;
        }
        found
    }

    /// Seconds so far, those of children that have exited included.
    pub fn cpu(&self) -> f64 {
        self.pids().into_iter().map(|pid| cpu_fields(pid, 4)).sum()
    }

    pub fn pss_mib(&self) -> f64 {
        self.pids().into_iter().map(pss_mib).sum()
    }

    /// Waits until they use under a tenth of a core, or for 30 s.
    pub async fn quiet(&self) {
        for _ in 0..60 {
            let before = self.cpu();
            tokio::time::sleep(Duration::from_millis(500)).await;
            if self.cpu() - before < 0.05 {
                return;
            }
        }
        eprintln!("warning: the system under test did not go quiet");
    }
}

/// Of one process, without its children.
pub fn cpu(pid: u32) -> f64 {
    cpu_fields(pid, 2)
}

/// The driver's own, with that of the load generators that it has run.
pub fn driver_cpu() -> f64 {
    cpu_fields(std::process::id(), 4)
}

fn cpu_fields(pid: u32, count: usize) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ');
    fields.skip(11).take(count).flat_map(str::parse::<f64>).sum::<f64>() / TICKS_A_SECOND
}

/// The proportional set size: a page that several processes share counts once among them.
pub fn pss_mib(pid: u32) -> f64 {
    kib_field(&format!("/proc/{pid}/smaps_rollup"), "Pss:") / 1024.0
}

/// The most that it has ever had resident.
pub fn peak_mib(pid: u32) -> f64 {
    kib_field(&format!("/proc/{pid}/status"), "VmHWM:") / 1024.0
}

fn kib_field(path: &str, name: &str) -> f64 {
    let text = fs::read_to_string(path).unwrap_or_default();
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    value.map_or(0.0, |value| value.parse().unwrap())
}
