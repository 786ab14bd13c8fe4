//! Checking a manifest, and bringing its many spellings to one.

use super::launchable::Cgroup;
use super::{Launchable, LaunchableType, Manifest, Port, StatusCheck, is_default};
use crate::model::FieldError;
use crate::model::names::check_word;
use crate::model::text::quoted;

/// A launchable's name becomes a folder and a log file on each host.
const MAX_LAUNCHABLE_NAME: usize = 63;
const MAX_USER_NAME: usize = 64;
/// A manifest is part of its RC's row, which is written again at every change of status.
const MAX_MANIFEST_BYTES: usize = 256 * 1024;

impl Manifest {
    /// The same manifest in its canonical spelling, or the first thing that is wrong with it.
    pub(crate) fn checked(mut self) -> Result<Self, FieldError> {
        // P2 writes port 0 and an empty string for "not set".
        let is_set = |port: &Port| *port != Port::Fixed(0);
        self.status.port = self.status_port.take().filter(is_set).or(self.status.port.filter(is_set));
        self.status.http |= std::mem::take(&mut self.status_http);
        self.status.check().map_err(|error| error.under("status"))?;
        self.resource_limits.cgroup.check().map_err(|error| error.under("resource_limits.cgroup"))?;

        self.run_as.take_if(|user| user.is_empty());
        if let Some(user) = &self.run_as {
            let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            if user.len() > MAX_USER_NAME || user.starts_with('-') || !user.chars().all(allowed) {
                return Err(FieldError::new("run_as", format!("{} is not a user name", quoted(user))));
            }
        }
        for (name, launchable) in &mut self.launchables {
            check_word(name, "launchable name", MAX_LAUNCHABLE_NAME)
                .map_err(|error| FieldError::new("launchables", error))?;
            launchable.check().map_err(|error| error.under(&format!("launchables.{name}")))?;
        }
        match serde_json::json!(self).to_string().len() {
            0..=MAX_MANIFEST_BYTES => Ok(self),
            bytes => Err(FieldError::new(
                "",
                format!("a manifest is at most {MAX_MANIFEST_BYTES} bytes; this is {bytes}"),
            )),
        }
    }

    /// One sentence for each thing that is accepted but will not do what its writer may expect.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut idle: Vec<String> = [
            ("resource_limits", !is_default(&self.resource_limits)),
            ("readonly", self.readonly),
            ("artifact_registry", self.artifact_registry.is_some()),
            ("node_requirements", !self.node_requirements.is_empty()),
            ("min_health_percentage", self.min_health_percentage > 0),
            ("termination_grace_period", self.termination_grace_period > 0),
        ]
        .into_iter()
        .filter(|&(_, set)| set)
        .map(|(field, _)| field.to_owned())
        .collect();
        let mut warnings = Vec::new();
        for (name, launchable) in &self.launchables {
            let fields = [
                ("cgroup", !is_default(&launchable.cgroup)),
                ("no_halt_on_update", launchable.no_halt_on_update),
                ("location", launchable.location.is_some()),
                ("version", launchable.version.is_some()),
                ("entry_points", !launchable.entry_points.is_empty()),
            ];
            idle.extend(
                fields.iter().filter(|(_, set)| *set).map(|(field, _)| format!("launchables.{name}.{field}")),
            );
            if launchable.launchable_type == LaunchableType::Hoist {
                warnings.push(format!("launchable {name} is of type hoist, which agents cannot run yet"));
            }
        }
        if !idle.is_empty() {
            warnings.push(format!("these manifest fields are kept but not acted on: {}", idle.join(", ")));
        }
        warnings
    }
}

impl StatusCheck {
    fn check(&mut self) -> Result<(), FieldError> {
        let path = self.path.take().filter(|path| !path.is_empty());
        self.path = path
            .map(|path| if path.starts_with('/') { path } else { format!("/{path}") })
            .filter(|path| path != Self::DEFAULT_PATH);
        match &self.path {
            Some(path) if !path.chars().all(|c| c.is_ascii_graphic()) => Err(FieldError::new(
                "path",
                format!(
                    "{} is not a URL path: percent-encode spaces and other such characters",
                    quoted(path)
                ),
            )),
            _ => Ok(()),
        }
    }
}

impl Launchable {
    fn check(&mut self) -> Result<(), FieldError> {
        self.launchable_id = None;
        self.restart_timeout.take_if(|timeout| *timeout == Self::DEFAULT_RESTART_TIMEOUT);
        if self.entry_points == ["bin/launch"] {
            self.entry_points.clear();
        }
        for text in [&mut self.location, &mut self.digest_location, &mut self.digest_signature_location] {
            text.take_if(|text| text.is_empty());
        }
        self.cgroup.check().map_err(|error| error.under("cgroup"))?;

        const UNVERIFIED: &str =
            "Rollfarm does not verify signed digests, and will not run as if it had: remove the field";
        const NO_DOCKER: &str = "this belongs to docker launchables, which Rollfarm does not run";
        let refused = [
            ("digest_location", self.digest_location.is_some(), UNVERIFIED),
            ("digest_signature_location", self.digest_signature_location.is_some(), UNVERIFIED),
            ("image", self.image.is_some(), NO_DOCKER),
            ("entrypoint", self.entrypoint.is_some(), NO_DOCKER),
            ("postStart", self.post_start.is_some(), NO_DOCKER),
            ("preStop", self.pre_stop.is_some(), NO_DOCKER),
        ];
        if let Some((field, _, why)) = refused.into_iter().find(|(_, set, _)| *set) {
            return Err(FieldError::new(field, why));
        }
        if let Some(name) = self.env.keys().find(|name| name.is_empty() || name.contains('=')) {
            return Err(FieldError::new("env", format!("{} cannot be the name of a variable", quoted(name))));
        }
        match self.launchable_type {
            LaunchableType::Exec if self.command.first().is_none_or(String::is_empty) => {
                Err(FieldError::new(
                    "command",
                    "an exec launchable needs a program and its arguments, such as [python3, -m, http.server]",
                ))
            }
            LaunchableType::Hoist if !self.command.is_empty() => Err(FieldError::new(
                "command",
                "a hoist launchable runs its entry_points: use type exec for a command",
            )),
            LaunchableType::Hoist if self.location.is_some() == self.version.is_some() => {
                Err(FieldError::new("location", "a hoist launchable needs either a location or a version"))
            }
            LaunchableType::Exec | LaunchableType::Hoist | LaunchableType::Unrecognized => Ok(()),
        }
    }
}

impl Cgroup {
    /// Rewrites `memory` in the largest unit that divides it, so `1024MB` and `1G` are one manifest.
    fn check(&mut self) -> Result<(), FieldError> {
        const UNITS: [&str; 5] = ["", "K", "M", "G", "T"];
        let Some(text) = self.memory.take() else { return Ok(()) };
        let upper = text.trim().to_ascii_uppercase();
        let (number, unit) =
            upper.split_at(upper.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(upper.len()));
        let power = UNITS.iter().position(|known| *known == unit.trim_end_matches('B').trim_end_matches('I'));
        let number = number.trim().parse::<f64>().ok().filter(|number| (0.0..1e15).contains(number));
        let (Some(number), Some(power)) = (number, power) else {
            return Err(FieldError::new(
                "memory",
                format!("{} is not a size such as 512MB or 4G", quoted(&text)),
            ));
        };
        let bytes = (number * (1u64 << (10 * power)) as f64) as u64;
        let power = (bytes.trailing_zeros() as usize / 10).min(UNITS.len() - 1);
        self.memory = (bytes > 0).then(|| format!("{}{}", bytes >> (10 * power), UNITS[power]));
        Ok(())
    }
}
