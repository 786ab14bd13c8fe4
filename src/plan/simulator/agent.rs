//! A model of one host: an agent, and the one process of the app that it may run.

use fastrand::Rng;

use super::neighbour;
use crate::model::{App, Health, Intent, NodeName, PodReport, PodState, Report, Revision, Span, Time};

/// What a version does once it is started.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Nature {
    Good,
    Crashes,
    NeverPasses,
    /// Passes for a moment, exits, and repeats.
    Flaps,
    /// Fails on some hosts.
    Picky,
}

#[derive(Debug)]
pub(super) struct Agent {
    pub name: NodeName,
    /// Whether it can reach the servers. Its process runs on regardless.
    pub is_connected: bool,
    /// What it says of itself in its reports.
    pub version: Option<&'static str>,
    pub process: Option<Process>,
    /// Whether the other app has a pod here.
    pub has_neighbour: bool,
    wanted: Option<(Intent, Nature)>,
    revision: Revision,
    sequence: u64,
    /// The highest sequence that the servers have taken in.
    pub heard: u64,
}

#[derive(Debug)]
pub(super) struct Process {
    pub intent: Intent,
    nature: Nature,
    state: PodState,
    health: Health,
    restarts: u32,
    /// When it next does something by itself.
    pub changes_at: Option<Time>,
}

impl Agent {
    pub fn new(name: NodeName, version: Option<&'static str>) -> Self {
        Self {
            name,
            is_connected: true,
            version,
            process: None,
            has_neighbour: false,
            wanted: None,
            revision: Revision(0),
            sequence: 0,
            heard: 0,
        }
    }

    pub fn learn(&mut self, wanted: Option<(Intent, Nature)>, revision: Revision) {
        if revision >= self.revision {
            self.wanted = wanted;
            self.revision = revision;
        }
    }

    /// Does whatever is due. Once it is `calm`, nothing flaps any more.
    pub fn advance(&mut self, now: Time, rng: &mut Rng, calm: bool) {
        let soon = |rng: &mut Rng| {
            let longest = if rng.u8(..10) == 0 { 40_000 } else { 3000 };
            Some(now + Span::from_micros(1000 * rng.i64(1..longest)))
        };
        let is_due = |process: &Process| process.changes_at.is_some_and(|at| at <= now);
        if self.process.as_ref().is_some_and(|process| process.state == PodState::Stopping && is_due(process))
        {
            self.process = None;
        }
        let Some(process) = &mut self.process else {
            self.process = self.wanted.clone().map(|(intent, nature)| {
                let state = PodState::Installing;
                let health = Health::Unknown;
                Process { intent, nature, state, health, restarts: 0, changes_at: soon(rng) }
            });
            return;
        };
        let is_wanted = self.wanted.as_ref().is_some_and(|(intent, _)| *intent == process.intent);
        if !is_wanted && process.state != PodState::Stopping {
            process.state = PodState::Stopping;
            process.changes_at = soon(rng);
        } else if is_due(process) {
            let was_passing = process.health == Health::Passing;
            process.restarts += u32::from(was_passing);
            (process.state, process.health, process.changes_at) = match process.nature {
                Nature::Picky if rng.u8(..3) == 0 => (PodState::Failed, Health::Critical, None),
                Nature::Good | Nature::Picky => (PodState::Running, Health::Passing, None),
                Nature::NeverPasses => (PodState::Running, Health::Critical, None),
                Nature::Flaps if !calm && was_passing => (PodState::Restarting, Health::Critical, soon(rng)),
                Nature::Flaps if !calm => (PodState::Running, Health::Passing, soon(rng)),
                Nature::Crashes | Nature::Flaps => (PodState::Failed, Health::Critical, None),
            };
        }
    }

    /// Makes a passing process fail its check, or fail outright, until `until` or for good.
    pub fn afflict(&mut self, fails: bool, until: Option<Time>) {
        if let Some(process) = self.process.as_mut().filter(|process| process.state == PodState::Running) {
            process.state = if fails { PodState::Failed } else { PodState::Running };
            process.health = Health::Critical;
            process.changes_at = until;
        }
    }

    /// With `hides_stopping` it lies: a process that is still exiting is left out.
    pub fn report(&mut self, app: &App, hides_stopping: bool) -> Report {
        self.sequence += 1;
        let shown =
            self.process.iter().filter(|process| !(hides_stopping && process.state == PodState::Stopping));
        let pods = shown.map(|Process { intent, state, health, restarts, .. }| PodReport {
            restarts: *restarts,
            ..PodReport::new(app.clone(), intent.sha.clone(), intent.serial, *state, *health)
        });
        Report {
            agent_version: self.version.map(str::to_owned),
            pods: pods.chain(self.has_neighbour.then(neighbour::report)).collect(),
            revision: Some(self.revision),
            sequence: Some(self.sequence),
            ..Report::default()
        }
    }
}
