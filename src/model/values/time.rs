//! Instants and durations, both kept to the microsecond, as Postgres keeps them.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Datelike, SecondsFormat, Utc};
use utoipa::openapi::{KnownFormat, SchemaFormat};

use super::text::{ParseError, quoted, text_type};

/// An instant, written as RFC 3339.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

/// A duration, written with units: `500ms`, `30s`, `1h30m`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(i64);

/// The time as a planner sees it. Every part is read from the database, so all servers agree.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Now {
    pub at: Time,
    /// The sum of all the spans in which no farm was running.
    pub away: Span,
    /// When the last of those spans ended.
    pub awake_since: Time,
}

text_type!(
    Time,
    "An instant, as RFC 3339.",
    "2026-03-01T12:00:00.000000Z",
    format = SchemaFormat::KnownFormat(KnownFormat::DateTime)
);
text_type!(
    Span,
    "A duration with units (`ms`, `s`, `m`, `h`, `d`), such as `500ms` or `1h30m`.",
    "30s",
    pattern = format!("^{}$", Span::PATTERN)
);

impl Time {
    pub const fn from_unix_micros(micros: i64) -> Self {
        Self(micros)
    }

    pub const fn unix_micros(self) -> i64 {
        self.0
    }

    pub(crate) fn minus(self, span: Span) -> Self {
        Self(self.0.saturating_sub(span.0))
    }

    /// Reads an instant, or a duration as that long before `now`.
    pub(crate) fn parse_or_ago(text: &str, now: Self) -> Result<Self, ParseError> {
        text.parse().or_else(|_| text.parse().map(|span| now.minus(span))).map_err(|_| {
            ParseError(format!(
                "{} is neither a duration such as 10m nor a time such as 2026-03-01T12:00:00Z",
                quoted(text)
            ))
        })
    }

    /// To the second, for a sentence that a person reads.
    pub(crate) fn brief(self) -> String {
        self.utc().to_rfc3339_opts(SecondsFormat::Secs, true)
    }

    fn utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_micros(self.0).unwrap_or(DateTime::<Utc>::MAX_UTC)
    }
}

impl Span {
    pub const ZERO: Self = Self(0);
    /// For the OpenAPI document. The parser also takes spaces and longer names of units.
    pub(in crate::model) const PATTERN: &str = r"([0-9]+(\.[0-9]+)?(us|ms|s|m|h|d))+";
    /// Far above any real use, and far below where sums of times overflow.
    const MAX: Self = Self::from_secs(10 * 365 * 86_400);
    const UNITS: [(&str, i64); 5] =
        [("h", 3_600_000_000), ("m", 60_000_000), ("s", 1_000_000), ("ms", 1_000), ("us", 1)];

    pub const fn from_secs(seconds: u32) -> Self {
        Self(seconds as i64 * 1_000_000)
    }

    pub const fn from_millis(millis: u32) -> Self {
        Self(millis as i64 * 1_000)
    }

    pub(crate) const fn from_micros(micros: i64) -> Self {
        Self(micros)
    }

    pub(crate) const fn micros(self) -> i64 {
        self.0
    }

    pub(crate) const fn half(self) -> Self {
        Self(self.0 / 2)
    }

    pub const fn duration(self) -> Duration {
        Duration::from_micros(self.0.unsigned_abs())
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self(DateTime::<Utc>::from(time).timestamp_micros())
    }
}

impl Add<Span> for Time {
    type Output = Time;

    fn add(self, span: Span) -> Time {
        Time(self.0.saturating_add(span.0))
    }
}

/// Zero when `earlier` is in fact later: a span is never negative.
impl Sub for Time {
    type Output = Span;

    fn sub(self, earlier: Time) -> Span {
        Span(self.0.saturating_sub(earlier.0).max(0))
    }
}

impl Add for Span {
    type Output = Span;

    fn add(self, other: Span) -> Span {
        Span(self.0.saturating_add(other.0))
    }
}

/// Zero when `other` is the longer one.
impl Sub for Span {
    type Output = Span;

    fn sub(self, other: Span) -> Span {
        Span((self.0 - other.0).max(0))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.utc().to_rfc3339_opts(SecondsFormat::Micros, true))
    }
}

impl FromStr for Time {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let time =
            DateTime::parse_from_rfc3339(text).map(|time| Self(time.timestamp_micros())).map_err(|_| {
                ParseError(format!("{} is not an RFC 3339 time such as 2026-03-01T12:00:00Z", quoted(text)))
            })?;
        // An offset can carry it into a year that RFC 3339 cannot write, and then its row could not be read.
        match time.utc().year() {
            0..=9999 => Ok(time),
            _ => Err(ParseError(format!("{} is outside the years 0000 to 9999 in UTC", quoted(text)))),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 {
            return f.write_str("0s");
        }
        let mut rest = self.0;
        for (unit, micros) in Self::UNITS {
            if rest >= micros {
                write!(f, "{}{unit}", rest / micros)?;
                rest %= micros;
            }
        }
        Ok(())
    }
}

impl FromStr for Span {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let refuse = |why: &str| ParseError(format!("{} is not a duration: {why}", quoted(text)));
        // The parser reads `5M` as five months, which nobody who types it here means.
        if text.contains('M') {
            return Err(refuse("write minutes with a lower-case m, as in 5m"));
        }
        let duration = humantime::parse_duration(text.trim())
            .map_err(|_| refuse("give a number and a unit, such as 500ms, 30s or 1h30m"))?;
        match i64::try_from(duration.as_micros()) {
            Ok(micros) if micros <= Self::MAX.0 => Ok(Self(micros)),
            _ => Err(refuse("the longest is 10 years")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_refused_if_it_could_not_be_read_back() {
        for typed in ["9999-12-31T23:59:59-01:00", "9999-12-31T23:59:60Z", "0000-01-01T00:00:00+01:00"] {
            assert!(typed.parse::<Time>().is_err(), "{typed}");
        }
        for typed in ["9999-12-31T23:59:59.999999Z", "0000-01-01T00:00:00.000000Z"] {
            assert_eq!(typed.parse::<Time>().unwrap().to_string(), typed);
        }
    }

    #[test]
    fn a_duration_has_one_spelling_on_the_way_out() {
        for (typed, shown) in
            [("90m", "1h30m"), ("1500ms", "1s500ms"), ("0s", "0s"), ("1d", "24h"), ("1.5s", "1s500ms")]
        {
            assert_eq!(typed.parse::<Span>().unwrap().to_string(), shown);
            assert_eq!(shown.parse::<Span>(), typed.parse());
        }
    }

    #[test]
    fn a_duration_without_a_clear_unit_is_refused() {
        for typed in ["30", "5M", "", "-1s", "soon", "99999999999999999999h", "11years"] {
            assert!(typed.parse::<Span>().is_err(), "{typed}");
        }
    }
}
