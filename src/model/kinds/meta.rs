//! What the server keeps on every object.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Revision, Time, Version};

/// The fields that the server keeps on every object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Meta {
    pub version: Version,
    pub created_at: Time,
    /// When `version` last grew.
    pub updated_at: Time,
    /// The row's last write of any sort, status included. This is what a write is guarded by.
    #[serde(skip)]
    pub(crate) revision: Revision,
}

impl Meta {
    pub(crate) fn new(now: Time) -> Self {
        Self { version: Version::PENDING, created_at: now, updated_at: now, revision: Revision(0) }
    }

    /// Marks a change to a writable field: the write will give the object a new version.
    pub(crate) fn touch(&mut self, now: Time) {
        self.version = Version::PENDING;
        self.updated_at = now;
    }

    pub(super) fn stamp(&mut self, revision: Revision) {
        self.revision = revision;
        self.version.stamp(revision);
    }
}
