//! The signal that asks a program to stop.

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use crate::model::values::text::display_as_on_the_wire;

/// The signal that asks a program to stop. Input may also be in lower case, or start with `SIG`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, ToSchema)]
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
    /// A value from a later version.
    #[serde(rename = "unrecognized")]
    Unrecognized,
}

display_as_on_the_wire!(StopSignal);

impl StopSignal {
    pub(crate) const KNOWN: [Self; 7] =
        [Self::Term, Self::Int, Self::Quit, Self::Hup, Self::Usr1, Self::Usr2, Self::Winch];
}

/// Any other name is read as `Unrecognized`, which a client accepts and the check of a manifest refuses.
impl<'de> Deserialize<'de> for StopSignal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let typed = String::deserialize(deserializer)?.to_ascii_uppercase();
        let name = typed.strip_prefix("SIG").unwrap_or(&typed);
        Ok(Self::KNOWN.into_iter().find(|signal| signal.to_string() == name).unwrap_or(Self::Unrecognized))
    }
}
