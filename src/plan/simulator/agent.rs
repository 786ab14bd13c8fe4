//! A model of one host: an agent, and the one or two processes of the app that it may run.

use fastrand::Rng;

use super::neighbour;
use crate::model::{
    App, Health, Intent, NodeName, PodReport, PodState, Report, Revision, Serial, Span, Time,
};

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
    /// Passes its check, and answers half its requests with an error.
    Lies,
}

/// No manifest has it as a fixed one.
const PORT: u16 = 20_000;

/// What a pod's row asks of its agent.
#[derive(Debug, Default)]
pub(super) struct Asked {
    /// The one that serves, and the other.
    pub versions: [Option<(Intent, Nature)>; 2],
    pub is_draining: bool,
}

/// A process stays on the side where it began, and each side has one at a time.
#[derive(Debug, Default)]
pub(super) struct Sides {
    given: [Option<Serial>; 2],
    serving: usize,
}

#[derive(Debug)]
pub(super) struct Agent {
    pub name: NodeName,
    /// Whether it can reach the servers. Its process runs on regardless.
    pub is_connected: bool,
    pub was_ever_cut_off: bool,
    /// What it says of itself in its reports.
    pub version: Option<&'static str>,
    processes: [Option<Process>; 2],
    sides: Sides,
    is_draining: bool,
    /// Whether the other app has a pod here.
    pub has_neighbour: bool,
    wanted: [Option<(Intent, Nature)>; 2],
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
            was_ever_cut_off: false,
            version,
            processes: [None, None],
            sides: Sides::default(),
            is_draining: false,
            has_neighbour: false,
            wanted: [None, None],
            revision: Revision(0),
            sequence: 0,
            heard: 0,
        }
    }

    pub fn learn(&mut self, asked: Asked, revision: Revision) {
        if revision >= self.revision {
            let serials =
                asked.versions.each_ref().map(|version| version.as_ref().map(|(intent, _)| intent.serial));
            self.wanted = self.sides.arrange(serials, asked.versions);
            self.is_draining = asked.is_draining;
            self.revision = revision;
        }
    }

    pub fn processes(&self) -> impl Iterator<Item = &Process> {
        self.processes.iter().flatten()
    }

    /// Does whatever is due, and returns the serials of the processes that it has signalled. Once it is `calm`, nothing flaps any more.
    pub fn advance(&mut self, now: Time, rng: &mut Rng, calm: bool) -> Vec<Serial> {
        let mut signalled = Vec::new();
        for (place, wanted) in self.processes.iter_mut().zip(&self.wanted) {
            place.take_if(|process| process.state == PodState::Stopping && process.is_due(now));
            let Some(process) = place else {
                *place = wanted.clone().map(|(intent, nature)| {
                    let (state, health) = (PodState::Installing, Health::Unknown);
                    Process { intent, nature, state, health, restarts: 0, changes_at: soon(now, rng) }
                });
                continue;
            };
            let is_wanted = wanted.as_ref().is_some_and(|(intent, _)| *intent == process.intent);
            if !is_wanted && process.state != PodState::Stopping && !self.is_draining {
                signalled.push(process.intent.serial);
                process.state = PodState::Stopping;
                process.changes_at = soon(now, rng);
            } else if process.is_due(now) {
                process.go_on(now, rng, calm);
            }
        }
        signalled
    }

    /// Makes a passing process fail its check, or fail outright, until `until` or for good.
    pub fn afflict(&mut self, rng: &mut Rng, until: Option<Time>) {
        let fails = rng.u8(..3) == 0;
        let running =
            self.processes.iter_mut().flatten().filter(|process| process.state == PodState::Running);
        let mut running = Vec::from_iter(running);
        if running.len() > 1 {
            rng.shuffle(&mut running);
        }
        if let Some(process) = running.pop() {
            process.state = if fails { PodState::Failed } else { PodState::Running };
            process.health = Health::Critical;
            process.changes_at = until;
        }
    }

    /// With `hides_stopping` it lies: a process that is still exiting is left out.
    pub fn report(&mut self, app: &App, hides_stopping: bool) -> Report {
        self.sequence += 1;
        let shown =
            self.processes().filter(|process| !(hides_stopping && process.state == PodState::Stopping));
        let mut pods = shown.map(|Process { intent, state, health, restarts, .. }| PodReport {
            restarts: *restarts,
            port: Some(PORT),
            ..PodReport::new(app.clone(), intent.sha.clone(), intent.serial, *state, *health)
        });
        Report {
            agent_version: self.version.map(str::to_owned),
            pods: pods.next().into_iter().chain(self.has_neighbour.then(neighbour::report)).collect(),
            beside: pods.collect(),
            revision: Some(self.revision),
            sequence: Some(self.sequence),
            ..Report::default()
        }
    }
}

fn soon(now: Time, rng: &mut Rng) -> Option<Time> {
    let longest = if rng.u8(..10) == 0 { 40_000 } else { 3000 };
    Some(now + Span::from_micros(1000 * rng.i64(1..longest)))
}

impl Process {
    pub fn is_due(&self, now: Time) -> bool {
        self.changes_at.is_some_and(|at| at <= now)
    }

    fn go_on(&mut self, now: Time, rng: &mut Rng, calm: bool) {
        let was_passing = self.health == Health::Passing;
        self.restarts += u32::from(was_passing);
        (self.state, self.health, self.changes_at) = match self.nature {
            Nature::Picky if rng.u8(..3) == 0 => (PodState::Failed, Health::Critical, None),
            Nature::Good | Nature::Picky | Nature::Lies => (PodState::Running, Health::Passing, None),
            Nature::NeverPasses => (PodState::Running, Health::Critical, None),
            Nature::Flaps if !calm && was_passing => (PodState::Restarting, Health::Critical, soon(now, rng)),
            Nature::Flaps if !calm => (PodState::Running, Health::Passing, soon(now, rng)),
            Nature::Crashes | Nature::Flaps => (PodState::Failed, Health::Critical, None),
        };
    }
}

impl Sides {
    /// Puts the serving version and the other, which have these `serials`, each on its side.
    pub fn arrange<T>(&mut self, serials: [Option<Serial>; 2], mut versions: [T; 2]) -> [T; 2] {
        let side_of =
            |serial: Option<Serial>| self.given.iter().position(|given| serial.is_some() && *given == serial);
        self.serving =
            side_of(serials[0]).or(side_of(serials[1]).map(|side| 1 - side)).unwrap_or(self.serving);
        for (offset, serial) in serials.into_iter().enumerate() {
            let given = &mut self.given[(self.serving + offset) % 2];
            *given = serial.or(*given);
        }
        versions.rotate_left(self.serving);
        versions
    }
}
