//! Measuring what each pod and run uses: all the processes below its supervisor, with Podman's own for a container.

use std::fs;
use std::time::{Duration, Instant};

use super::blocking;
use super::data_dir::DataDir;
use super::pod_dir::PodDir;
use super::process::{Process, ProcessId, with_descendants};
use crate::model::{App, Cores, PodUsage, Resources, RunId, Size, Usage};

const MEASURED_FOR: Duration = Duration::from_millis(500);
/// Linux shows CPU time in these, on every architecture.
const TICKS_PER_SECOND: f64 = 100.0;

struct Subject {
    app: App,
    run: Option<RunId>,
    supervisor: ProcessId,
}

pub fn measure(data_dir: &DataDir) -> impl Future<Output = Usage> + use<> {
    let pods = data_dir.slots().unwrap_or_default().into_iter().map(|slot| (data_dir.pod(&slot), None));
    let runs = data_dir.runs().unwrap_or_default().into_iter().map(|id| (data_dir.run(id), Some(id)));
    let folders: Vec<_> = pods.chain(runs).collect();
    blocking(move || {
        let subjects: Vec<_> = folders.into_iter().filter_map(|(dir, run)| Subject::of(&dir, run)).collect();
        let (began, all) = (Instant::now(), Process::all());
        let ticks_before: Vec<_> =
            subjects.iter().map(|subject| ticks_of(&subject.processes(&all))).collect();
        std::thread::sleep(MEASURED_FOR);
        let (seconds, all) = (began.elapsed().as_secs_f64(), Process::all());
        let of_subject = |(subject, ticks_before): (Subject, u64)| {
            let processes = subject.processes(&all);
            let cores = ticks_of(&processes).saturating_sub(ticks_before) as f64 / TICKS_PER_SECOND / seconds;
            let own = processes.iter().filter(|process| process.id != subject.supervisor);
            PodUsage {
                cpu: Cores { thousandths: (cores * 100.0).round() as u64 * 10 },
                memory: Size(own.filter_map(memory_of).sum()),
                app: subject.app,
                run: subject.run,
                requests: Resources::default(),
            }
        };
        Usage { pods: subjects.into_iter().zip(ticks_before).map(of_subject).collect() }
    })
}

impl Subject {
    fn of(dir: &PodDir, run: Option<RunId>) -> Option<Self> {
        let supervisor =
            Some(dir.read_status().ok()??.supervisor).filter(|supervisor| supervisor.is_alive())?;
        let app = dir.read_recipe().ok()??.variables.get("POD_ID")?.parse().ok()?;
        Some(Self { app, run, supervisor })
    }

    /// With its supervisor, which has the time of the orphans that it has reaped.
    fn processes(&self, all: &[Process]) -> Vec<Process> {
        with_descendants(all, |process| process.id == self.supervisor)
    }
}

fn ticks_of(processes: &[Process]) -> u64 {
    processes.iter().map(|process| process.ticks).sum()
}

/// Its share of what is in memory. Only root may ask that of another user's process, and then all of it counts.
fn memory_of(process: &Process) -> Option<u64> {
    let kibibytes = |file: &str, field: &str| -> Option<u64> {
        let text = fs::read_to_string(process.id.file(file)).ok()?;
        text.lines().find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB")?.parse().ok())
    };
    Some(kibibytes("smaps_rollup", "Pss:").or_else(|| kibibytes("status", "VmRSS:"))? * 1024)
}
