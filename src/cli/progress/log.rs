//! Progress where there is no terminal, as in a CI log: a short line for each change, and a reason where it is news.

use std::time::{Duration, Instant};

use crate::cli::output::terminal::{indented, note, one_line};
use crate::model::{Reason, ReasonCode};

const WIDTH: usize = 96;
/// A failing pod changes the reason several times a second, which would flood the log. A reason that
/// lasts is printed at the latest with the watch's next `synced`.
const GAP_BETWEEN_REASONS: Duration = Duration::from_secs(3);
/// Pods start and stop in every release. That is worth a word only once nothing has changed for this long.
const PATIENCE_WITH_ROUTINE: Duration = Duration::from_secs(15);

pub(super) struct ProgressLog {
    last_state: String,
    last_reason: String,
    printed_at: Instant,
}

impl ProgressLog {
    pub fn new() -> Self {
        Self { last_state: String::new(), last_reason: String::new(), printed_at: Instant::now() }
    }

    pub fn show(&mut self, state: String, reason: Option<&Reason>) {
        self.news(state, reason, Instant::now()).into_iter().for_each(note);
    }

    fn news(&mut self, state: String, reason: Option<&Reason>, now: Instant) -> Vec<String> {
        let mut lines = Vec::new();
        let is_new_state = state != self.last_state;
        if is_new_state {
            lines.push(state.clone());
            self.last_state = state;
            self.printed_at = now;
        }
        let Some(reason) = reason.filter(|reason| reason.message != self.last_reason) else { return lines };
        let quiet_for = now - self.printed_at;
        let is_due = match reason.code {
            ReasonCode::Pending | ReasonCode::PodStarting | ReasonCode::PodStopping => {
                quiet_for >= PATIENCE_WITH_ROUTINE
            }
            _ => is_new_state || quiet_for >= GAP_BETWEEN_REASONS,
        };
        if is_due {
            lines.push(indented(&short_lines(&reason.message), "  "));
            self.last_reason.clone_from(&reason.message);
            self.printed_at = now;
        }
        lines
    }
}

/// Breaks a long text between sentences, and within one only if it is too long by itself.
pub fn short_lines(text: &str) -> String {
    let text = one_line(text);
    let mut lines = Vec::new();
    let mut line = String::new();
    for sentence in text.split_inclusive(". ") {
        let mut needed = sentence.trim_end().chars().count();
        for word in sentence.split_inclusive(' ') {
            needed = needed.max(word.trim_end().chars().count());
            if !line.is_empty() && line.chars().count() + needed > WIDTH {
                lines.push(std::mem::take(&mut line));
            }
            line += word;
            needed = 0;
        }
    }
    lines.push(line);
    lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trouble_is_told_at_once_and_routine_only_when_it_drags_on() {
        let mut log = ProgressLog::new();
        let began = Instant::now();
        let mut news = |second, state: &str, code, message| {
            log.news(state.to_owned(), Some(&Reason::new(code, message)), began + Duration::from_secs(second))
        };
        assert_eq!(news(0, "0 of 2", ReasonCode::PodStarting, "It starts."), ["0 of 2"]);
        assert_eq!(news(14, "0 of 2", ReasonCode::PodStarting, "It starts."), [""; 0]);
        assert_eq!(news(15, "0 of 2", ReasonCode::PodStarting, "It starts."), ["  It starts."]);
        assert_eq!(news(40, "0 of 2", ReasonCode::PodStarting, "It starts."), [""; 0]);
        assert_eq!(news(41, "1 of 2", ReasonCode::PodFailed, "It failed."), ["1 of 2", "  It failed."]);
        assert_eq!(news(42, "1 of 2", ReasonCode::PodFailed, "It failed again."), [""; 0]);
    }

    #[test]
    fn a_long_text_is_broken_between_sentences_where_that_is_enough_and_loses_no_word() {
        let sentence = format!("{}end.", "word ".repeat(12));
        assert_eq!(
            short_lines(&format!("Short. {sentence} {sentence}")),
            format!("Short. {sentence}\n{sentence}")
        );
        let endless = "wörd ".repeat(100) + "end";
        assert!(short_lines(&endless).lines().all(|line| line.chars().count() <= WIDTH));
        assert_eq!(short_lines(&endless).replace('\n', " "), endless);
    }
}
