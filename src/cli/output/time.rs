//! Times as people read them.

use std::time::SystemTime;

use crate::model::Time;

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// On this host's clock.
pub fn now() -> Time {
    SystemTime::now().into()
}

/// How long ago, in the largest unit of which there are at least two.
pub fn age(since: Time) -> String {
    let seconds = (now() - since).duration().as_secs();
    for (unit, letter) in [(DAY, 'd'), (HOUR, 'h'), (MINUTE, 'm')] {
        if seconds >= 2 * unit {
            return format!("{}{letter}", seconds / unit);
        }
    }
    format!("{seconds}s")
}

pub fn time_and_age(at: Time) -> String {
    format!("{} ({} ago)", at.brief(), age(at))
}
