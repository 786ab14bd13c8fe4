//! Numbers of bytes, written with units.

use std::fmt;
use std::str::FromStr;

use super::text::{ParseError, quoted};

const UNITS: [&str; 5] = ["", "K", "M", "G", "T"];

/// Such as `512MB` or `4G`, in powers of 1024.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Size(pub u64);

impl FromStr for Size {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let upper = text.trim().to_ascii_uppercase();
        let (number, unit) =
            upper.split_at(upper.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(upper.len()));
        let power = UNITS.iter().position(|known| *known == unit.trim_end_matches('B').trim_end_matches('I'));
        let number = number.trim().parse::<f64>().ok().filter(|number| (0.0..1e15).contains(number));
        let bytes = number.zip(power).map(|(number, power)| number * (1u64 << (10 * power)) as f64);
        (bytes.filter(|bytes| *bytes < 1e15).map(|bytes| Self(bytes as u64)))
            .ok_or_else(|| ParseError(format!("{} is not a size such as 512MB or 4G", quoted(text))))
    }
}

/// In the largest unit that divides it, so that `1024MB` and `1G` have one spelling.
impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.trailing_zeros() as usize / 10).min(UNITS.len() - 1);
        write!(f, "{}{}", self.0 >> (10 * power), UNITS[power])
    }
}
