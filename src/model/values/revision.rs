//! The numbers that come from the database's one counter.
//!
//! A writer cannot know which revision its write will get, so it leaves a version or a serial
//! `PENDING`, and whoever reads the committed row fills in the row's revision.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A position in the one ordered feed of all changes.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[schema(example = 812)]
pub struct Revision(pub u64);

/// An object's row version. It grows when a writable field changes, and never repeats for a name.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[schema(example = 790)]
pub struct Version(pub u64);

/// Tells one intent of a pod from the next, even when both have the same manifest.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[schema(example = 41)]
pub struct Serial(pub u64);

impl Version {
    pub(crate) const PENDING: Self = Self(0);

    pub(crate) fn stamp(&mut self, revision: Revision) {
        if *self == Self::PENDING {
            self.0 = revision.0;
        }
    }
}

impl Serial {
    pub(crate) const PENDING: Self = Self(0);

    pub(crate) fn stamp(&mut self, revision: Revision) {
        if *self == Self::PENDING {
            self.0 = revision.0;
        }
    }
}

impl std::fmt::Display for Revision {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::fmt::Display for Serial {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
