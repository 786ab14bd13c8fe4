//! How soon a program that ended is started again, and when that becomes a crash loop.

use std::time::Duration;

use crate::backoff::Backoff;

/// Also between the tries of a script.
pub const DELAYS: Backoff = Backoff::exact(Duration::from_millis(250), Duration::from_secs(30));
/// A start that lasts less than this never got going.
const QUICK: Duration = Duration::from_secs(1);
const QUICK_EXITS_IN_A_LOOP: u32 = 3;
/// After running this long, the delays start over.
const STEADY: Duration = Duration::from_secs(10);
/// How long a program must stay up to leave a crash loop. Well over [`QUICK`], so that a slow
/// crash does not pass for a recovery.
pub const RECOVERY: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub struct RecentExits {
    /// Since the last steady spell, and counting its own.
    ends: u32,
    /// In a row.
    quick_ends: u32,
}

impl RecentExits {
    /// Counts an exit, and returns the delay before the next start.
    pub fn after_run_of(&mut self, lifetime: Duration) -> Duration {
        self.ends = if lifetime < STEADY { self.ends.saturating_add(1) } else { 1 };
        self.quick_ends = if lifetime < QUICK { self.quick_ends.saturating_add(1) } else { 0 };
        DELAYS.pause_after(self.ends)
    }

    pub fn is_crash_loop(&self) -> bool {
        self.quick_ends >= QUICK_EXITS_IN_A_LOOP
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_a_limit_and_a_steady_run_resets_it() {
        let mut exits = RecentExits::default();
        let delays: Vec<_> = (0..100).map(|_| exits.after_run_of(Duration::ZERO).as_millis()).collect();
        assert_eq!(delays[..4], [250, 500, 1000, 2000]);
        assert_eq!(delays[99], 30_000);
        assert!(exits.is_crash_loop());
        assert_eq!(exits.after_run_of(STEADY), Duration::from_millis(250));
        assert!(!exits.is_crash_loop());
    }

    #[test]
    fn runs_of_two_seconds_back_off_but_are_no_crash_loop() {
        let mut exits = RecentExits::default();
        let last = (0..5).map(|_| exits.after_run_of(Duration::from_secs(2))).max();
        assert_eq!(last, Some(Duration::from_secs(4)));
        assert!(!exits.is_crash_loop());
    }
}
