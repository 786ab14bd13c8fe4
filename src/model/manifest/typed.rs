//! A launchable as one variant for each type.
//!
//! On the wire a launchable is one struct, whose fields serve all the types. Validation and the agent
//! both read it through this view, so what a type needs is said once, and neither can meet a mix of
//! two types, or a type that this version does not know.

use super::{Launchable, LaunchableType};
use crate::model::FieldError;

/// Each variant has what only its type uses. `env`, `location` and the like stay on the [`Launchable`].
pub(crate) enum TypedLaunchable<'a> {
    Exec { command: &'a [String] },
    Hoist { entry_points: Vec<&'a str> },
    Container,
}

impl Launchable {
    /// Refuses fields that do not fit the type.
    pub(crate) fn typed(&self) -> Result<TypedLaunchable<'_>, FieldError> {
        match self.launchable_type {
            LaunchableType::Exec => self.refuse_fields_of_containers().and_then(|()| self.as_exec()),
            LaunchableType::Hoist => self.refuse_fields_of_containers().and_then(|()| self.as_hoist()),
            LaunchableType::Container => self.check_container().map(|()| TypedLaunchable::Container),
            LaunchableType::Unrecognized => Err(FieldError::new(
                "launchable_type",
                concat!("rollfarm ", env!("CARGO_PKG_VERSION"), " does not know this type"),
            )),
        }
    }

    fn as_exec(&self) -> Result<TypedLaunchable<'_>, FieldError> {
        if self.command.first().is_none_or(String::is_empty) {
            return Err(FieldError::new(
                "command",
                "an exec launchable needs a program and its arguments, such as [python3, -m, http.server]",
            ));
        }
        if !self.entry_points.is_empty() {
            return Err(FieldError::new(
                "entry_points",
                "an exec launchable runs its command: use type hoist for these",
            ));
        }
        Ok(TypedLaunchable::Exec { command: &self.command })
    }

    fn as_hoist(&self) -> Result<TypedLaunchable<'_>, FieldError> {
        if !self.command.is_empty() {
            return Err(FieldError::new(
                "command",
                "a hoist launchable runs its entry_points: use type exec for a command",
            ));
        }
        if self.location.is_some() == self.version.is_some() {
            return Err(FieldError::new(
                "location",
                "a hoist launchable needs either a location or a version",
            ));
        }
        let mut entry_points: Vec<_> = self.entry_points.iter().map(String::as_str).collect();
        if entry_points.is_empty() {
            entry_points.push(Self::DEFAULT_ENTRY_POINT);
        }
        Ok(TypedLaunchable::Hoist { entry_points })
    }
}
