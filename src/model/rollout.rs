//! How fast and how carefully a roll moves.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::text::display_as_on_the_wire;
use super::{Amount, FieldError, Span};

/// The pace and the safety limits of a roll.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Rollout {
    /// The floor of available pods. A percentage rounds up, but leaves room for one pod when there is no surge.
    pub minimum_replicas: Amount,
    /// Extra pods on spare nodes. A percentage rounds up.
    pub max_surge: Amount,
    /// New pods that may be not yet available at one time. Null means size − floor + surge, and at least 1.
    pub max_in_flight: Option<Amount>,
    /// How long a pod must be healthy without a break to count as available.
    pub min_healthy_time: Span,
    /// The least time between two steps.
    pub roll_delay: Span,
    /// How long a new pod may take to become available, and the roll to make progress.
    pub progress_deadline: Span,
    /// New pods that may fail without failing the roll. A percentage rounds down.
    pub max_failures: Amount,
    pub on_failure: OnFailure,
}

/// What a roll does when it fails.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnFailure {
    #[default]
    Rollback,
    Pause,
    /// A value from a later release.
    #[serde(other)]
    Unrecognized,
}

display_as_on_the_wire!(OnFailure);

impl Default for Rollout {
    fn default() -> Self {
        Self {
            minimum_replicas: Amount::Percent(75),
            max_surge: Amount::Count(0),
            max_in_flight: None,
            min_healthy_time: Span::from_secs(5),
            roll_delay: Span::ZERO,
            progress_deadline: Span::from_secs(600),
            max_failures: Amount::Count(0),
            on_failure: OnFailure::Rollback,
        }
    }
}

impl Rollout {
    pub(crate) fn surge(&self, size: u32) -> u32 {
        self.max_surge.rounded_up(size)
    }

    pub(crate) fn floor(&self, size: u32) -> u32 {
        match self.minimum_replicas {
            Amount::Count(count) => count,
            percent @ Amount::Percent(_) => percent.rounded_up(size).min(self.highest_floor(size)),
        }
    }

    /// Above this, no pod of a full set could ever be replaced.
    pub(crate) fn highest_floor(&self, size: u32) -> u32 {
        if self.surge(size) == 0 { size.saturating_sub(1) } else { size }
    }

    pub(crate) fn in_flight_limit(&self, size: u32, floor: u32) -> u32 {
        let default = || size.saturating_sub(floor) + self.surge(size);
        self.max_in_flight.map_or_else(default, |limit| limit.rounded_up(size)).max(1)
    }

    /// Refuses limits under which a roll could never finish. One that shrinks, or has nothing to
    /// replace, does not `need_room` below its size.
    pub(crate) fn check(&self, size: u32, need_room: bool) -> Result<(), FieldError> {
        let highest = if need_room { self.highest_floor(size) } else { size };
        if self.floor(size) > highest {
            let way_out = if self.floor(size) > size { "raise replicas" } else { "set max_surge" };
            return Err(FieldError::new(
                "minimum_replicas",
                format!(
                    "a floor of {} lets no step be taken in a roll of {size} pods: lower it to {highest}, or {way_out}",
                    self.floor(size)
                ),
            ));
        }
        if self.max_in_flight.is_some_and(Amount::is_zero) {
            return Err(FieldError::new("max_in_flight", "must be at least 1, or no step can be taken"));
        }
        if self.progress_deadline <= self.min_healthy_time {
            return Err(FieldError::new(
                "progress_deadline",
                format!(
                    "must be longer than min_healthy_time ({}), or every new pod fails",
                    self.min_healthy_time
                ),
            ));
        }
        Ok(())
    }
}
