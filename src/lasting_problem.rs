//! Logs a lasting problem once for each cause, and not at every try.

use std::fmt::Display;

/// Enough for each of a few servers to fail in a way of its own.
const REMEMBERED_CAUSES: usize = 8;

pub struct LastingProblem {
    title: &'static str,
    /// Newest first. Empty while all is well.
    causes: Vec<String>,
}

impl LastingProblem {
    pub fn new(title: &'static str) -> Self {
        Self { title, causes: Vec::new() }
    }

    pub fn warn(&mut self, cause: impl Display) {
        let cause = cause.to_string();
        if !self.causes.contains(&cause) {
            tracing::warn!("{}: {cause}", self.title);
            self.causes.insert(0, cause);
            self.causes.truncate(REMEMBERED_CAUSES);
        }
    }

    /// Returns whether there was a problem to resolve.
    pub fn resolve(&mut self) -> bool {
        if self.causes.is_empty() {
            return false;
        }
        self.causes.clear();
        tracing::info!("resolved: {}", self.title);
        true
    }
}
