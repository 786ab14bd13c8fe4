//! The address of a manifest.

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, Mutex, PoisonError};

use sha2::{Digest, Sha256};

use super::text::{ParseError, quoted, text_type};

/// The SHA-256 that addresses a manifest.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sha(Arc<[u8; 64]>);

text_type!(
    Sha,
    "The address of a manifest: 64 hexadecimal digits.",
    "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
    pattern = "^[0-9A-Fa-f]{64}$"
);

impl Sha {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let mut digits = [0; 64];
        hex::encode_to_slice(Sha256::digest(bytes), &mut digits).expect("32 bytes make 64 digits");
        Self::shared(digits)
    }

    /// Each pod names its sha twice, and a million pods have a few thousand between them. So a sha shares
    /// the memory of the last one in its place of a table, if that is equal.
    fn shared(digits: [u8; 64]) -> Self {
        static RECENT: [Mutex<Option<Sha>>; 1 << 15] = [const { Mutex::new(None) }; _];
        let place =
            digits[..8].iter().fold(0, |sum, digit| sum * 31 + u64::from(*digit)) % RECENT.len() as u64;
        let mut recent = RECENT[place as usize].lock().unwrap_or_else(PoisonError::into_inner);
        recent.take_if(|sha| *sha.0 != digits);
        recent.get_or_insert_with(|| Self(Arc::new(digits))).clone()
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&*self.0).expect("it holds only digits")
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
            Some(digits) => Ok(Self::shared(digits.map(|digit| digit.to_ascii_lowercase()))),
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
