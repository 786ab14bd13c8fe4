//! The pause between tries, which grows with each failure up to a limit.
//!
//! Every loop that tries again takes its pauses from here, and decides for itself what is worth
//! another try and when to give up. So this uses backon's schedule and not its retry loop, and the
//! schedule has no end.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// Doubling takes a millisecond past a month in this many steps, so later pauses are all the longest.
const MOST_STEPS: u32 = 32;

#[derive(Debug, Clone)]
pub(crate) struct Backoff {
    schedule: ExponentialBuilder,
    /// Since the start or the last reset.
    failures: u32,
}

impl Backoff {
    /// Pauses of exactly `first`, twice that, and so on up to `longest`.
    pub const fn exact(first: Duration, longest: Duration) -> Self {
        let schedule =
            ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).without_max_times();
        Self { schedule, failures: 0 }
    }

    /// As [`Backoff::exact`], but each pause is cut short by up to half, at random. Many hosts that
    /// failed together then do not all come back together.
    pub fn jittered(first: Duration, longest: Duration) -> Self {
        // backon's jitter lengthens a pause by up to the whole of it, so it is given half.
        let halves = Self::exact(first / 2, longest / 2);
        Self { schedule: halves.schedule.with_jitter(), failures: 0 }
    }

    /// Makes each pause `factor` times the one before, and not twice it.
    pub fn growing_by(self, factor: u8) -> Self {
        Self { schedule: self.schedule.with_factor(factor.into()), ..self }
    }

    /// Counts a failure, and returns the pause that it calls for.
    pub fn next_pause(&mut self) -> Duration {
        self.failures = self.failures.saturating_add(1);
        self.pause_after(self.failures)
    }

    /// Counts a failure, and sleeps through its pause.
    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_pause()).await;
    }

    /// After a success: the next pause is the first again.
    pub fn reset(&mut self) {
        self.failures = 0;
    }

    /// For a caller that keeps its own count of the failures in a row. One failure gives the first pause.
    pub fn pause_after(&self, failures: u32) -> Duration {
        let steps = failures.clamp(1, MOST_STEPS) as usize;
        self.schedule.build().take(steps).last().expect("the schedule has no end")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn millis(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    fn next_pauses(backoff: &mut Backoff, count: usize) -> Vec<u128> {
        (0..count).map(|_| backoff.next_pause().as_millis()).collect()
    }

    #[test]
    fn pauses_double_up_to_the_longest_without_end_and_a_reset_starts_them_over() {
        let mut backoff = Backoff::exact(millis(100), millis(2000));
        assert_eq!(next_pauses(&mut backoff, 7), [100, 200, 400, 800, 1600, 2000, 2000]);
        assert_eq!(backoff.pause_after(u32::MAX), millis(2000));
        backoff.reset();
        assert_eq!(next_pauses(&mut backoff, 2), [100, 200]);
    }

    #[test]
    fn pauses_can_grow_faster() {
        let mut backoff = Backoff::exact(millis(500), millis(5000)).growing_by(4);
        assert_eq!(next_pauses(&mut backoff, 4), [500, 2000, 5000, 5000]);
    }

    #[test]
    fn jitter_spreads_a_pause_between_its_half_and_its_whole() {
        let backoff = Backoff::jittered(millis(100), millis(5000));
        for (failures, whole) in [(1, 100), (3, 400), (50, 5000)] {
            let pauses: Vec<_> = (0..500).map(|_| backoff.pause_after(failures).as_millis()).collect();
            let shortest = *pauses.iter().min().unwrap();
            let longest = *pauses.iter().max().unwrap();
            assert!((whole / 2..whole * 6 / 10).contains(&shortest), "{shortest} of {whole}");
            assert!((whole * 9 / 10..=whole).contains(&longest), "{longest} of {whole}");
        }
    }
}
