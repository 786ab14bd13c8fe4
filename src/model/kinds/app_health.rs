//! Whether an app serves, which is a matter apart from how its last release went.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::values::text::display_as_on_the_wire;
use crate::model::{Counts, ReasonCode, ReleaseStatus};

/// How the pods of a deployment or a daemon set are, whatever their versions. Later versions may add values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AppHealth {
    /// It has as many healthy pods as it wants, and none keeps restarting.
    Healthy,
    Degraded,
    /// It wants or has pods, and none is healthy.
    Down,
    /// It wants no pods, and has none.
    Idle,
    /// No live server runs it, so its counts may be old.
    Unknown,
    /// A value from a later version.
    #[serde(other)]
    Unrecognized,
}

display_as_on_the_wire!(AppHealth);

impl AppHealth {
    pub(crate) fn of(counts: &Counts) -> Self {
        match *counts {
            Counts { desired: 0, current: 0, .. } => Self::Idle,
            Counts { healthy: 0, .. } => Self::Down,
            Counts { healthy, desired, restarting: 0, .. } if healthy >= desired => Self::Healthy,
            _ => Self::Degraded,
        }
    }
}

impl ReleaseStatus {
    /// Also where the server is too old to give it.
    pub(crate) fn app_health(&self) -> AppHealth {
        let has_no_farm = self.reason.as_ref().is_some_and(|reason| reason.code == ReasonCode::NoFarm);
        if has_no_farm { AppHealth::Unknown } else { AppHealth::of(&self.counts) }
    }
}
