//! When the agent restarts a pod that is running.
//!
//! It does so by asking the pod's supervisor to stop, which every version of one understands. The pod
//! then ends as it would for a release, and its slot starts a new supervisor with the same intent and port.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Verdict;
use crate::agent::recipe::{Recipe, Status};
use crate::backoff::Backoff;

/// The wait doubles with each restart that did not help, up to this many times `restart_after`.
const LONGEST_WAIT_FACTOR: u32 = 16;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RestartCause {
    /// With the check's last verdict.
    FailedCheck(Verdict),
    NewAddress,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForcedRestart {
    pub cause: RestartCause,
    /// The pod's count of restarts before this one.
    pub restarts: u32,
}

/// Times `status.restart_after`. It lasts through the restarts that it causes.
#[derive(Debug, Default)]
pub struct RestartTimer {
    /// Whether the check passes, and since when it has gone that way.
    spell: Option<(bool, Instant)>,
    /// Since the check last passed for as long as `restart_after`.
    restarts: u32,
}

impl RestartTimer {
    /// For new processes.
    pub fn start_over(&mut self) {
        self.spell = None;
    }

    /// Takes in the pod's health after a check. If it returns true, it counts on a restart.
    pub fn is_due(&mut self, passes: bool, restart_after: Duration, now: Instant) -> bool {
        self.spell.take_if(|(passed, _)| *passed != passes);
        let (_, since) = *self.spell.get_or_insert((passes, now));
        if passes {
            if now - since >= restart_after {
                self.restarts = 0;
            }
            return false;
        }
        let waits = Backoff::exact(restart_after, restart_after * LONGEST_WAIT_FACTOR);
        let is_due = now - since >= waits.pause_after(self.restarts.saturating_add(1));
        if is_due {
            self.restarts = self.restarts.saturating_add(1);
            self.spell = None;
        }
        is_due
    }
}

/// Not while a program runs that would never be started again.
pub fn may_restart(recipe: &Recipe, status: &Status) -> bool {
    let mut running = status.programs.iter().filter(|(_, program)| program.process.is_some());
    running.all(|(name, _)| recipe.programs.get(name).is_some_and(|program| program.restart))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::recipe::samples;

    /// With a check each second and a `restart_after` of 10 s: the seconds at which the pod is restarted.
    fn restarts_within(seconds: u64, passes: impl Fn(u64) -> bool) -> Vec<u64> {
        let (mut timer, start) = (RestartTimer::default(), Instant::now());
        let is_due = |second: &u64| {
            timer.is_due(passes(*second), Duration::from_secs(10), start + Duration::from_secs(*second))
        };
        (0..seconds).filter(is_due).collect()
    }

    #[test]
    fn the_wait_doubles_up_to_a_limit_while_restarts_do_not_help() {
        assert_eq!(restarts_within(500, |_| false), [10, 31, 72, 153, 314, 475]);
    }

    #[test]
    fn one_pass_starts_the_wait_over_and_only_a_long_spell_of_them_shortens_it_again() {
        assert_eq!(restarts_within(100, |second| second % 10 == 0), [0; 0]);
        assert_eq!(restarts_within(40, |second| (11..15).contains(&second)), [10, 35]);
        assert_eq!(restarts_within(40, |second| (11..25).contains(&second)), [10, 35]);
    }

    #[test]
    fn a_program_that_would_not_come_back_is_not_stopped() {
        let (mut recipe, mut status) = (samples::recipe(), samples::status());
        assert!(may_restart(&recipe, &status));
        recipe.programs.get_mut("server").unwrap().restart = false;
        assert!(!may_restart(&recipe, &status));
        status.programs.get_mut("server").unwrap().process = None;
        assert!(may_restart(&recipe, &status));
    }
}
