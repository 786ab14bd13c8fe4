//! The small process that owns one pod: it starts the programs, restarts them, keeps their output
//! and ends them.
//!
//! It has a session of its own and knows no server, so the agent can die or be replaced without a
//! workload noticing. It is a subreaper, so whatever a program forks stays below it and can be found.

mod backoff;
mod command;
mod ending;
mod port;
mod program;

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{self as os, WaitOptions};
use signal_hook::consts::{SIGCHLD, SIGINT, SIGTERM};

use self::ending::{Ending, Whom, end_orphans};
use self::program::Supervised;
use super::pod_dir::PodDir;
use super::process::{ProcessId, boot_id};
use super::run::{Run, Status};
use super::state_file::{self, Outlives};

/// For processes whose run cannot be read. The same as a launchable's default.
const FALLBACK_STOP_TIMEOUT: Duration = Duration::from_secs(60);
const WRITE_RETRY: Duration = Duration::from_secs(1);

/// Standard input is the pod's lock, which the agent took for this process.
pub fn supervise(dir: &PodDir) -> Result<()> {
    os::setsid().context("cannot start a session")?;
    os::set_child_subreaper(Some(os::getpid())).context("cannot become a subreaper")?;
    // Otherwise it is listed as `exe`, the link that it was started through.
    let _ = rustix::thread::set_name(c"rollfarm-pod");
    let signals = Signals::catch().context("cannot catch signals")?;

    let run = dir.read_run();
    let known_run = run.as_ref().ok().and_then(Option::as_ref);
    let timeout = longest_stop_timeout(known_run);
    let earlier = dir.read_status()?;
    if let Some(earlier) = &earlier {
        // They write to pipes that died with their supervisor, and their exit codes would be lost.
        end_orphans(earlier, known_run, timeout);
    }
    if !dir.is_stopping() {
        let run = run?.context("there is nothing to run")?;
        keep_running(dir, &run, earlier.as_ref(), &signals)?;
        Ending::begin(Whom::Everything, timeout).wait();
        while reap().is_some() {}
    }
    // After a TERM from anyone else the status stays, for the next supervisor to count on from.
    if dir.is_stopping() {
        state_file::remove(&dir.status_file())?;
    }
    dir.ring();
    Ok(())
}

/// Returns once it has been told to stop and every program has ended.
fn keep_running(dir: &PodDir, run: &Run, earlier: Option<&Status>, signals: &Signals) -> Result<()> {
    let port = run.port.map(|port| port::claim(port, earlier.and_then(|status| status.port))).transpose()?;
    let mut programs: Vec<_> =
        run.programs.iter().map(|(name, program)| Supervised::new(dir, name, program, earlier)).collect();
    let mut status = Status {
        boot_id: boot_id().to_owned(),
        supervisor: ProcessId::of(std::process::id())?,
        port: port.as_ref().map(|claim| claim.port),
        // A new supervisor is one restart of the pod, however many programs it has.
        restarts: earlier.map_or(0, |status| status.restarts.saturating_add(1)),
        programs: programs.iter().map(Supervised::status).collect(),
    };
    // Nothing starts until a successor could find it.
    publish(dir, &status)?;
    let mut published = status.clone();

    loop {
        let stopping = signals.stop.load(Ordering::Relaxed) || dir.is_stopping();
        while let Some((pid, exit)) = reap() {
            programs.iter_mut().for_each(|program| program.notice_exit(pid, exit, run));
        }
        for program in &mut programs {
            if stopping {
                program.stop(run);
            }
            program.advance(dir, run, &mut status);
        }
        status.programs = programs.iter().map(Supervised::status).collect();
        if status != published && publish(dir, &status).is_ok() {
            published = status.clone();
        }
        if stopping && programs.iter().all(Supervised::is_over) {
            return Ok(());
        }
        let retry = (status != published).then(|| Instant::now() + WRITE_RETRY);
        signals.wait_until(programs.iter().filter_map(Supervised::next_wake).chain(retry).min());
    }
}

fn publish(dir: &PodDir, status: &Status) -> Result<()> {
    state_file::write(&dir.status_file(), status, Outlives::Process)?;
    dir.ring();
    Ok(())
}

fn reap() -> Option<(os::Pid, os::WaitStatus)> {
    os::wait(WaitOptions::NOHANG).ok().flatten()
}

fn longest_stop_timeout(run: Option<&Run>) -> Duration {
    let timeouts = run.into_iter().flat_map(|run| run.programs.values());
    timeouts.map(|program| program.stop_timeout.duration()).max().unwrap_or(FALLBACK_STOP_TIMEOUT)
}

struct Signals {
    arrivals: UnixStream,
    stop: Arc<AtomicBool>,
}

impl Signals {
    fn catch() -> std::io::Result<Self> {
        let (arrivals, sender) = UnixStream::pair()?;
        let stop = Arc::new(AtomicBool::new(false));
        for signal in [SIGTERM, SIGINT] {
            signal_hook::flag::register(signal, Arc::clone(&stop))?;
        }
        for signal in [SIGTERM, SIGINT, SIGCHLD] {
            signal_hook::low_level::pipe::register(signal, sender.try_clone()?)?;
        }
        Ok(Self { arrivals, stop })
    }

    /// Returns at a signal or at the deadline; the caller looks at everything either way.
    fn wait_until(&self, deadline: Option<Instant>) {
        let timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        // A timeout of zero is refused, and then there is no need to wait.
        if self.arrivals.set_read_timeout(timeout).is_ok() {
            let _ = (&self.arrivals).read(&mut [0; 64]);
        }
    }
}
