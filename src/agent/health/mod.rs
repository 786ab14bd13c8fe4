//! The health check, and what is known from it about one set of processes.
//!
//! Each result names the processes that gave it, so that a pass from before a restart never counts for
//! what runs after it.

mod address;
mod checker;
mod command;
mod http;
mod listener;
mod probe;
mod restart;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::address::readdressed;
pub use self::checker::Checker;
pub use self::probe::Prober;
use self::restart::ForcedRestart;
pub use self::restart::RestartCause;
use super::process::ProcessId;
use super::recipe::{Check, Condition, Status};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(25);
/// While nothing listens on the port, a check costs the program nothing and the host next to nothing.
const SHORTEST_INTERVAL_UNTIL_LISTENING: Duration = Duration::from_millis(2);
/// For this long, a program that does not listen yet is taken to be starting.
const START_UP: Duration = Duration::from_secs(10);

/// The processes that a result is about. Any restart makes a new subject.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    supervisor: ProcessId,
    restarts: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    NotListening,
    Redirected {
        status: u16,
        to: String,
    },
    /// A clause that follows "the check".
    Failed(String),
}

/// Kept on disk, so that a new agent reports what the last one did until it knows better.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckHistory {
    last: Option<(Subject, Verdict)>,
    /// The pod's count of restarts when its check last passed.
    passed_at: Option<u32>,
    /// The last one that the agent asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    forced_restart: Option<ForcedRestart>,
}

/// The latest results that went the same way.
#[derive(Debug, Clone, Copy, Default)]
struct Streak {
    passed: bool,
    length: u32,
    /// Of the last one.
    finds_no_listener: bool,
}

impl Subject {
    /// `None` unless every program that should be running is, and no script is under way.
    pub fn of(status: &Status) -> Option<Self> {
        let runs = status.programs.values().all(|program| program.condition <= Condition::Running);
        (runs && status.hindrance.is_none())
            .then_some(Self { supervisor: status.supervisor, restarts: status.restarts })
    }
}

impl Streak {
    /// Whether the verdict has now come often enough to count.
    fn confirms(&mut self, verdict: &Verdict, check: &Check) -> bool {
        let passed = *verdict == Verdict::Passed;
        if passed != self.passed {
            *self = Self { passed, ..Self::default() };
        }
        self.finds_no_listener = *verdict == Verdict::NotListening;
        self.length = self.length.saturating_add(1);
        let threshold = if passed { check.success_threshold } else { check.failure_threshold };
        self.length >= threshold
    }
}

impl CheckHistory {
    pub fn verdict_on(&self, subject: Subject) -> Option<&Verdict> {
        self.last.as_ref().filter(|(about, _)| *about == subject).map(|(_, verdict)| verdict)
    }

    /// How many runs in a row have ended without one pass.
    pub fn runs_without_a_pass(&self, restarts: u32) -> u32 {
        self.passed_at.map_or(restarts, |passed_at| restarts.saturating_sub(passed_at).saturating_sub(1))
    }

    /// Why the agent has restarted the pod, if it did so when the count of restarts was this.
    pub fn cause_of_restart_at(&self, restarts: u32) -> Option<&RestartCause> {
        self.forced_restart.as_ref().filter(|forced| forced.restarts == restarts).map(|forced| &forced.cause)
    }

    /// `age` is how long the subject has been checked for.
    pub fn record(&mut self, subject: Subject, verdict: Verdict, age: Duration) {
        match verdict {
            Verdict::Passed => self.passed_at = Some(subject.restarts),
            Verdict::NotListening if age < START_UP && self.verdict_on(subject).is_none() => return,
            // A target that differs each time must not make a report each time.
            Verdict::Redirected { .. }
                if matches!(self.verdict_on(subject), Some(Verdict::Redirected { .. })) =>
            {
                return;
            }
            Verdict::NotListening | Verdict::Redirected { .. } | Verdict::Failed(_) => {}
        }
        self.last = Some((subject, verdict));
    }

    /// A roll waits for the first pass, so until then the checks come faster.
    fn pause_before_next(&self, subject: Subject, streak: Streak, age: Duration, check: &Check) -> Duration {
        let has_passed = self.passed_at == Some(subject.restarts) && self.verdict_on(subject).is_some();
        let interval = check.interval.duration();
        if has_passed || streak.passed {
            interval
        } else if streak.finds_no_listener && age < START_UP {
            (age / 24).max(SHORTEST_INTERVAL_UNTIL_LISTENING).min(interval)
        } else {
            (age / 4).max(SHORTEST_INTERVAL).min(interval)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::recipe::samples;

    #[test]
    fn a_verdict_counts_only_once_it_has_come_its_thresholds_number_of_times_in_a_row() {
        let check = Check { failure_threshold: 3, success_threshold: 2, ..samples::recipe().check.unwrap() };
        let mut streak = Streak::default();
        let verdict = |mark| if mark == '+' { Verdict::Passed } else { Verdict::NotListening };
        let counted = "+-+++--+----"
            .chars()
            .map(|mark| if streak.confirms(&verdict(mark), &check) { mark } else { '.' });
        assert_eq!(counted.collect::<String>(), "...++.....--");
    }
}
