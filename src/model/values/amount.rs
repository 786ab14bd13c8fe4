//! A count given as a number or as a percentage.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::text::{ParseError, number_or_text, number_or_text_schema, quoted};

/// A node holds one pod of an app, so this is far more than any fleet can place.
pub(in crate::model) const MAX_REPLICAS: u32 = 1_000_000;

/// A number of pods: `3`, or `"25%"` of a roll's size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Amount {
    Count(u32),
    Percent(u8),
}

impl Amount {
    pub(crate) fn rounded_up(self, size: u32) -> u32 {
        self.of(size, 99)
    }

    pub(crate) fn rounded_down(self, size: u32) -> u32 {
        self.of(size, 0)
    }

    pub(crate) fn is_zero(self) -> bool {
        matches!(self, Self::Count(0) | Self::Percent(0))
    }

    fn of(self, size: u32, rounding: u64) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => {
                u32::try_from((u64::from(size) * u64::from(percent) + rounding) / 100).unwrap_or(u32::MAX)
            }
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl FromStr for Amount {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let amount = match text.trim().strip_suffix('%') {
            Some(percent) => {
                percent.trim_end().parse().ok().filter(|&percent| percent <= 100).map(Self::Percent)
            }
            None => text.trim().parse().ok().filter(|&count| count <= MAX_REPLICAS).map(Self::Count),
        };
        amount.ok_or_else(|| {
            ParseError(format!(
                "{} is neither a count from 0 to {} nor a whole percentage from 0% to 100%",
                quoted(text),
                MAX_REPLICAS
            ))
        })
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Count(count) => serializer.serialize_u32(*count),
            Self::Percent(_) => serializer.collect_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        number_or_text(deserializer, "a count such as 3 or a percentage such as \"25%\"")
    }
}

impl utoipa::PartialSchema for Amount {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        number_or_text_schema("A number of pods: `3`, or `\"25%\"` of the roll's size.", "^[0-9]+%?$")
    }
}

impl utoipa::ToSchema for Amount {}
