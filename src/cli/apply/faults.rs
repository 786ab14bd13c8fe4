//! All that is wrong with a set of files, so that one run shows it all.

use anyhow::bail;

use crate::cli::terminal::one_line;

#[derive(Default)]
pub(super) struct Faults(Vec<String>);

impl Faults {
    pub fn add(&mut self, fault: anyhow::Error) {
        self.0.push(one_line(&format!("{fault:#}")));
    }

    pub fn keep<T>(&mut self, result: anyhow::Result<T>) -> Option<T> {
        result.map_err(|fault| self.add(fault)).ok()
    }

    pub fn or_none(self) -> anyhow::Result<()> {
        if !self.0.is_empty() {
            bail!("{}\nNothing was changed.", self.0.join("\nerror: "));
        }
        Ok(())
    }
}
