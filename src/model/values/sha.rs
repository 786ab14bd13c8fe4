//! The address of a manifest.

use std::fmt;
use std::str::FromStr;

use arcstr::ArcStr;
use sha2::{Digest, Sha256};

use super::shared_text::shared;
use super::text::{ParseError, quoted, text_type};

/// The SHA-256 that addresses a manifest.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sha(ArcStr);

text_type!(
    Sha,
    "The address of a manifest: 64 hexadecimal digits.",
    "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
    pattern = "^[0-9A-Fa-f]{64}$"
);

impl Sha {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self(shared(&hex::encode(Sha256::digest(bytes))))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The first eight digits, which is how messages and tables refer to it.
    pub(crate) fn short(&self) -> &str {
        &self.as_str()[..8]
    }
}

impl FromStr for Sha {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        // It has no early exit, because the CPU would mispredict a branch on each random digit.
        let is_hex =
            |digits: &[u8; 64]| digits.iter().fold(true, |so_far, digit| so_far & digit.is_ascii_hexdigit());
        match text.as_bytes().try_into().ok().filter(is_hex) {
            Some(_) => Ok(Self(shared(&text.to_ascii_lowercase()))),
            None => Err(ParseError(format!("{} is not a sha: give 64 hexadecimal digits", quoted(text)))),
        }
    }
}

impl fmt::Display for Sha {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Sha {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sha({self})")
    }
}
