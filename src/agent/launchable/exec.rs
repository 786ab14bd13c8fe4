//! `exec`: one command, run as a process of the host.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::{Capabilities, Driver, EntryPoint};

pub struct Exec<'a> {
    pub command: &'a [String],
}

impl Driver for Exec<'_> {
    fn capabilities(&self) -> Capabilities {
        Capabilities { lifecycle_scripts: false, limit_files: false, applies_own_limits: false }
    }

    /// The program is not looked for here: its name may contain variables, which the supervisor fills in.
    fn entry_points(&self, name: &str, _install: Option<&Path>) -> Result<Vec<EntryPoint>> {
        let only =
            EntryPoint { name: name.to_owned(), command: self.command.to_vec(), variables: BTreeMap::new() };
        Ok(vec![only])
    }
}
