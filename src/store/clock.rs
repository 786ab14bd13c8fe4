//! The database's time, carried forward on this machine's monotonic clock.
//!
//! Deadlines are stored and any server may take them over, so all servers must tell the same time
//! whatever their hosts' clocks say.

use std::time::Instant;

use parking_lot::Mutex;

use crate::model::{Now, Span, Time};

pub(crate) struct Clock(Mutex<Anchor>);

/// What the time was at one instant.
struct Anchor {
    instant: Instant,
    now: Now,
}

impl Default for Clock {
    fn default() -> Self {
        Self(Mutex::new(Anchor { instant: Instant::now(), now: Now::default() }))
    }
}

impl Anchor {
    fn time_at(&self, instant: Instant) -> Time {
        let elapsed = instant.saturating_duration_since(self.instant);
        self.now.at + Span::from_micros(i64::try_from(elapsed.as_micros()).unwrap_or(i64::MAX))
    }
}

impl Clock {
    pub fn now(&self) -> Now {
        let anchor = self.0.lock();
        Now { at: anchor.time_at(Instant::now()), ..anchor.now }
    }

    /// Takes in a reading that the database made at some moment since `asked`. Our clock is
    /// corrected only if the reading lies outside the time that the query took, so a slow reply changes nothing.
    pub(super) fn observe(&self, asked: Instant, reading: Now) {
        let mut anchor = self.0.lock();
        let answered = Instant::now();
        if reading.at > anchor.time_at(answered) {
            anchor.instant = answered;
            anchor.now.at = reading.at;
        } else if asked >= anchor.instant && reading.at < anchor.time_at(asked) {
            anchor.instant = asked;
            anchor.now.at = reading.at;
        }
        // Replies on different connections can overtake each other.
        if reading.awake_since >= anchor.now.awake_since || reading.at < anchor.now.awake_since {
            anchor.now.away = reading.away;
            anchor.now.awake_since = reading.awake_since;
        }
    }
}

/// Reads the columns `now`, `away_micros` and `awake_since`, all in microseconds.
pub(super) fn reading(row: &sqlx::postgres::PgRow) -> sqlx::Result<Now> {
    use sqlx::Row;
    Ok(Now {
        at: Time::from_unix_micros(row.try_get("now")?),
        away: Span::from_micros(row.try_get("away_micros")?),
        awake_since: Time::from_unix_micros(row.try_get("awake_since")?),
    })
}
