//! Telling the operator of a fault that goes on, without a line for each time that it strikes.

use std::mem::{Discriminant, discriminant};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::StoreError;

const REPEAT_EVERY: Duration = Duration::from_secs(30);
/// Longer than a commit waits for a lock, so that a lock that stays is one unbroken fault.
const WRITE_FAULT_LASTS: Duration = Duration::from_secs(15);

/// The faults that one task has logged lately.
#[derive(Default)]
pub(crate) struct LoggedFaults(Vec<(Discriminant<StoreError>, Instant)>);

impl LoggedFaults {
    /// Whether to log it. Each sort of error is logged at once, and then twice a minute.
    pub fn is_due(&mut self, error: &StoreError) -> bool {
        self.0.retain(|(_, logged_at)| logged_at.elapsed() < REPEAT_EVERY);
        let is_due = self.0.iter().all(|(sort, _)| *sort != discriminant(error));
        if is_due {
            self.0.push((discriminant(error), Instant::now()));
        }
        is_due
    }
}

/// When a database that can be read last failed to write, as it does with a full disk.
///
/// Only a real write shows whether there is room again, and a balancer sends none to a server that is
/// not ready. So the fault lapses by itself.
#[derive(Default)]
pub(super) struct WriteFault(Mutex<Option<Instant>>);

impl WriteFault {
    pub fn note(&self) {
        *self.0.lock() = Some(Instant::now());
    }

    /// Returns whether there was one.
    pub fn clear(&self) -> bool {
        self.0.lock().take().is_some()
    }

    pub fn is_recent(&self) -> bool {
        self.0.lock().is_some_and(|at| at.elapsed() < WRITE_FAULT_LASTS)
    }
}
