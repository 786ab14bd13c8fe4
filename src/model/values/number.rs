//! A measured value.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A finite number.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "f64")]
pub struct Number(f64);

// It is never NaN.
impl Eq for Number {}

impl Number {
    pub fn get(self) -> f64 {
        self.0
    }

    /// The nearest that is finite, and 0 for NaN.
    pub(crate) fn nearest(value: f64) -> Self {
        Self(if value.is_nan() { 0.0 } else { value.clamp(f64::MIN, f64::MAX) })
    }
}

impl TryFrom<f64> for Number {
    type Error = &'static str;

    fn try_from(value: f64) -> Result<Self, &'static str> {
        value.is_finite().then_some(Self(value)).ok_or("expected a finite number")
    }
}

impl std::fmt::Display for Number {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
