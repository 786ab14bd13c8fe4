//! The signal that asks a program to stop.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The signal that asks a program to stop.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum StopSignal {
    #[default]
    Term,
    Int,
    Quit,
    Hup,
    Usr1,
    Usr2,
    Winch,
    /// A value from a later release.
    #[serde(other, rename = "unrecognized")]
    Unrecognized,
}
