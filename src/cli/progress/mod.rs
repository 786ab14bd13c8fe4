//! Waiting for a release or a roll, and showing how it goes: live bars on a terminal, and a line for
//! each change elsewhere. All progress goes to standard error.

pub mod outage;
pub mod release;
mod release_bars;
pub mod roll;

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::output::terminal::{indented, note, one_line};
use super::output::words::failing_pods;
use crate::model::FailingPod;

const SPINNER_TICK: Duration = Duration::from_millis(100);
/// A starting pod changes the reason several times a second, which would flood a CI log. A reason that
/// lasts is printed at the latest with the watch's next `synced`.
const GAP_BETWEEN_REASONS: Duration = Duration::from_secs(3);

/// A bar that is hidden unless standard error is a terminal, and that leaves nothing behind.
fn new_bar(template: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
}

/// Progress where there is no terminal.
struct ProgressLog {
    last_state: String,
    last_reason: String,
    printed_at: Instant,
}

impl ProgressLog {
    fn new() -> Self {
        Self { last_state: String::new(), last_reason: String::new(), printed_at: Instant::now() }
    }

    /// Prints a line if the state has changed, or if the reason has and the last line is not too recent.
    fn show(&mut self, state: String, reason: String) {
        let is_reason_due = reason != self.last_reason && self.printed_at.elapsed() >= GAP_BETWEEN_REASONS;
        if state != self.last_state || is_reason_due {
            note(format!("{state}. {reason}").trim_end());
            *self = Self { last_state: state, last_reason: reason, printed_at: Instant::now() };
        }
    }
}

/// The heading of an outcome, with its causes below. The failure is left out if the reason repeats it.
fn with_causes(heading: String, failure: Option<&str>, reason: Option<&str>, pods: &[FailingPod]) -> String {
    let failure = failure.filter(|failure| reason.is_none_or(|reason| !reason.contains(failure)));
    let mut lines = vec![heading];
    lines.extend(failure.map(one_line));
    lines.extend(reason.map(one_line));
    if !pods.is_empty() {
        lines.push(indented(&failing_pods(pods), "  "));
    }
    lines.join("\n")
}
