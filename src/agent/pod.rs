//! Observing one pod on this host, and taking steps on it. Everything here blocks, briefly.
//!
//! A supervisor reads its run once, as it starts, and is always started from the agent's own program.
//! So a new run gets a supervisor that knows all its settings, whatever version the last one was and
//! whatever binary is on disk by now.

use std::fs::File;
use std::os::unix::fs::lchown;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::Signal;

use super::artifact::Installs;
use super::decide::Found;
use super::logs;
use super::pod_dir::{PodDir, try_lock};
use super::prepare::Prepared;
use super::run::{Run, Status};
use super::state_file::{self, Outlives};

/// The least time between two supervisors, in case they cannot get going.
const SUPERVISOR_RETRY: Duration = Duration::from_secs(1);
/// The running program, even after its file has been replaced or removed.
pub const OWN_BINARY: &str = "/proc/self/exe";
/// All that a supervisor gets of the agent's environment, which contains the token.
const INHERITED: [&str; 2] = ["HOME", "LD_LIBRARY_PATH"];

pub struct LocalPod {
    dir: PodDir,
    /// The supervisor, if this process started it and so must reap it.
    child: Option<Child>,
    last_spawn: Option<Instant>,
    /// Why the last supervisor gave up, until one gets going.
    supervisor_error: Option<String>,
}

/// What a pod's folder and its supervisor showed at one moment.
#[derive(Debug, Clone)]
pub struct Observation {
    pub run: Result<Run, String>,
    /// The status of the supervisor that is alive, or of the last one.
    pub status: Option<Status>,
    /// Whether the supervisor that wrote `status` is alive.
    pub status_is_live: bool,
    pub supervised: bool,
    pub stopping: bool,
    pub supervisor_error: Option<String>,
}

impl Observation {
    pub fn found(&self) -> Found<'_> {
        Found {
            intent: self.run.as_ref().ok().map(|run| &run.intent),
            stopping: self.stopping,
            supervised: self.supervised,
            may_have_processes: self.status.is_some(),
            outlived_successor: false,
        }
    }
}

impl LocalPod {
    pub fn new(dir: PodDir) -> Self {
        Self { dir, child: None, last_spawn: None, supervisor_error: None }
    }

    /// `None` if the slot is empty.
    pub fn observe(&mut self) -> Result<Option<Observation>> {
        let Some(run) = self.dir.read_run().map_err(|error| format!("{error:#}")).transpose() else {
            return Ok(None);
        };
        self.reap();
        // The lock comes first: once it is free, nobody changes the status.
        let locked = self.is_locked()?;
        let mut status = self.dir.read_status()?;
        if let Some(status) = &mut status {
            status.mark_unrecorded_exits();
        }
        let status_is_live = status.as_ref().is_some_and(|status| status.supervisor.is_alive());
        if status_is_live {
            self.supervisor_error = None;
        }
        Ok(Some(Observation {
            run,
            status,
            status_is_live,
            supervised: locked || status_is_live || self.child.is_some(),
            stopping: self.dir.is_stopping(),
            supervisor_error: self.supervisor_error.clone(),
        }))
    }

    /// The run's file comes last, since it is what makes the slot taken.
    pub fn install(&mut self, prepared: &Prepared) -> Result<()> {
        self.clear()?;
        self.dir.create()?;
        state_file::replace(&self.dir.config_file(), prepared.config.as_bytes(), Outlives::PowerCut)?;
        let user = &prepared.run.user;
        for path in [self.dir.config_file(), self.dir.home()] {
            lchown(&path, Some(user.uid), (!user.is_own()).then_some(user.gid))
                .with_context(|| format!("cannot give {} to {}", path.display(), user.name))?;
        }
        Installs::switch_to(&prepared.run)?;
        state_file::write(&self.dir.run_file(), &prepared.run, Outlives::PowerCut)
    }

    /// Records a new intent for the same manifest. The supervisor never reads the intent, so the
    /// processes go on as they are.
    pub fn adopt(&mut self, run: &Run) -> Result<()> {
        // This comes first, so that a check that passed under the old intent never counts for the new one.
        state_file::remove(&self.dir.health_file())?;
        state_file::write(&self.dir.run_file(), run, Outlives::PowerCut)
    }

    /// Starts a supervisor, unless there is one or the last attempt was a moment ago.
    pub fn supervise(&mut self) -> Result<()> {
        if self.last_spawn.is_some_and(|last| last.elapsed() < SUPERVISOR_RETRY) {
            return Ok(());
        }
        let Some(lock) = self.try_lock()? else { return Ok(()) };
        self.last_spawn = Some(Instant::now());
        let errors = self.dir.supervisor_errors();
        let errors = File::create(&errors).with_context(|| format!("cannot write {}", errors.display()))?;
        // The child inherits the lock as its standard input. So even if this agent dies here, the lock
        // is never free, and the next agent does not start a second supervisor.
        let child = Command::new(OWN_BINARY)
            .arg0("rollfarm")
            .arg("supervise")
            .arg(self.dir.path())
            .env_clear()
            .envs(INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .current_dir("/")
            .stdin(lock)
            .stdout(Stdio::null())
            .stderr(errors)
            .spawn();
        self.child = Some(child.context("cannot start a supervisor")?);
        Ok(())
    }

    /// Asks for the run's end, and does not wait for it.
    pub fn stop(&mut self, observed: &Observation) -> Result<()> {
        if !observed.stopping {
            let path = self.dir.stop_file();
            File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
            self.last_spawn = None;
        }
        match &observed.status {
            Some(status) if observed.status_is_live => status.supervisor.signal(Signal::TERM),
            // A new supervisor ends what the last one left.
            Some(_) if !observed.supervised => self.supervise()?,
            Some(_) | None => {}
        }
        Ok(())
    }

    /// The pod's home, logs and installs stay.
    pub fn clear(&mut self) -> Result<()> {
        self.last_spawn = None;
        self.supervisor_error = None;
        let dir = &self.dir;
        [
            dir.run_file(),
            dir.config_file(),
            dir.status_file(),
            dir.health_file(),
            dir.activated_file(),
            dir.stop_file(),
        ]
        .iter()
        .try_for_each(|path| state_file::remove(path))
    }

    fn reap(&mut self) {
        let Some(exit) = self.child.as_mut().and_then(|child| child.try_wait().transpose()) else { return };
        self.child = None;
        if exit.is_ok_and(|exit| exit.code().is_some_and(|code| code != 0)) {
            let said = logs::tail(&self.dir.supervisor_errors());
            let said = said.as_deref().map(|said| said.trim_start_matches("error: "));
            self.supervisor_error =
                Some(said.unwrap_or("it could write no reason; is the disk full?").into());
        }
    }

    fn is_locked(&self) -> Result<bool> {
        match self.try_lock()? {
            // Closing would not do: a child that another thread has just forked shares the file.
            Some(lock) => lock.unlock().map(|()| false).context("cannot release a supervisor's lock"),
            None => Ok(true),
        }
    }

    fn try_lock(&self) -> Result<Option<File>> {
        let path = self.dir.lock_file();
        try_lock(&path).with_context(|| format!("cannot lock {}", path.display()))
    }
}
