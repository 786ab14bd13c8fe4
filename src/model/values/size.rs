//! Numbers of bytes, written with units.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::text::{ParseError, number_or_text, number_or_text_schema, quoted};

const UNITS: [&str; 5] = ["", "K", "M", "G", "T"];

/// A number of bytes, written as `512MB` or `4G`, in powers of 1024.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl Size {
    pub(crate) const MIB: u64 = 1 << 20;

    /// For people, such as `7.8G`. It rounds up, so that a lack never reads as none.
    pub(crate) fn rounded(self) -> String {
        match self.0.div_ceil(Self::MIB) {
            0 => "0".to_owned(),
            mebibytes @ ..1024 => format!("{mebibytes}M"),
            mebibytes => format!("{}G", (mebibytes * 10).div_ceil(1024) as f64 / 10.0),
        }
    }
}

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
        let power =
            if self.0 == 0 { 0 } else { (self.0.trailing_zeros() as usize / 10).min(UNITS.len() - 1) };
        write!(f, "{}{}", self.0 >> (10 * power), UNITS[power])
    }
}

impl Serialize for Size {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        number_or_text(deserializer, "a size such as 512M or 4G")
    }
}

impl utoipa::PartialSchema for Size {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        number_or_text_schema(
            "Bytes, such as `512M` or `4G`, in powers of 1024.",
            "^[0-9]+([.][0-9]+)?([KMGT]i?B?)?$",
        )
    }
}

impl utoipa::ToSchema for Size {}
