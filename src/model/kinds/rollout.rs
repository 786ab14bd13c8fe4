//! How fast and how carefully a roll moves.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::values::text::{ParseError, display_as_on_the_wire, text_type};
use crate::model::{Amount, FieldError, LabelKey, Span};

/// They are stored in the roll's row, which is written at every step.
const MAX_STAGES: usize = 50;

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
    /// Points at which the roll holds, such as a canary. Their counts must not fall.
    pub stages: Vec<Stage>,
    /// A node label, such as `zone`: the roll finishes one value of it before it touches the next.
    pub domain: Option<LabelKey>,
}

/// A point at which a roll holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Stage {
    /// The new pods at this stage. A percentage rounds up.
    pub replicas: Amount,
    #[serde(default)]
    pub hold: Hold,
}

/// How a stage's hold ends.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hold {
    /// When someone promotes the roll.
    #[default]
    Manual,
    For(Span),
}

text_type!(
    Hold,
    "`manual` (the default), which waits to be promoted, or a duration.",
    "10m",
    pattern = format!("^(manual|{})$", Span::PATTERN)
);

impl std::fmt::Display for Hold {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Manual => f.write_str("manual"),
            Self::For(span) => span.fmt(f),
        }
    }
}

impl std::str::FromStr for Hold {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text {
            "manual" => Ok(Self::Manual),
            _ => text.parse().map(Self::For).map_err(|error| ParseError(format!("{error}; or write manual"))),
        }
    }
}

/// What a roll does when it fails.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnFailure {
    #[default]
    Rollback,
    Pause,
    /// A value from a later version.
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
            stages: Vec::new(),
            domain: None,
        }
    }
}

impl Rollout {
    pub(crate) fn surge(&self, size: u32) -> u32 {
        self.max_surge.rounded_up(size)
    }

    pub(crate) fn floor(&self, size: u32) -> u32 {
        match self.minimum_replicas {
            // Scaling to nothing lowers every floor.
            Amount::Count(_) if size == 0 => 0,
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

    /// Refuses limits under which a roll could never finish. A roll `needs_room` between its floor and
    /// its size, unless it shrinks or has nothing to replace.
    pub(crate) fn check(&self, size: u32, needs_room: bool) -> Result<(), FieldError> {
        let highest = if needs_room { self.highest_floor(size) } else { size };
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
        if self.stages.len() > MAX_STAGES {
            return Err(FieldError::new("stages", format!("a roll has at most {MAX_STAGES} stages")));
        }
        // A count and a percentage can swap places as the size changes, so they are not compared with each other.
        let falls = |pair: &[Stage]| match (pair[0].replicas, pair[1].replicas) {
            (Amount::Count(earlier), Amount::Count(later)) => later < earlier,
            (Amount::Percent(earlier), Amount::Percent(later)) => later < earlier,
            (Amount::Count(_), Amount::Percent(_)) | (Amount::Percent(_), Amount::Count(_)) => false,
        };
        if let Some(index) = self.stages.windows(2).position(falls) {
            let message = "is lower than the stage before: give each stage's total of new pods, not the number that it adds";
            return Err(FieldError::new(format!("stages[{}].replicas", index + 1), message));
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
