//! The last output of a pod in trouble, as its report carries it.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::stream::Stream;

/// What a server keeps.
const MOST_BYTES: usize = 4096;
pub const MOST_LINES: usize = 100;
/// With more, each would be too short to explain anything.
const MOST_LOGS: usize = 4;
/// A chain of exceptions is read whole, and then shortened.
const LINES_READ: usize = 1000;
const BYTES_READ: u64 = 128 * 1024;
const LONGEST_LINE: usize = 500;
/// Of a stack trace's frames. Java puts the innermost first, and Python last.
const FIRST_INDENTED_LINES: usize = 2;
const LAST_INDENTED_LINES: usize = 5;

const QUICKEST_PACE: Duration = Duration::from_secs(1);
const SLOWEST_PACE: Duration = Duration::from_secs(60);
/// The pause before a newer tail is this part of the time for which the trouble has lasted.
const PAUSES_PER_AGE: u32 = 8;

/// When to report a newer tail. Each is a write, and a failing program may log every failed check.
pub struct TailPace {
    trouble_began: Instant,
    reported_at: Instant,
}

impl TailPace {
    pub fn starting_at(now: Instant) -> Self {
        Self { trouble_began: now, reported_at: now }
    }

    pub fn is_due(&self, now: Instant) -> bool {
        let age = self.reported_at - self.trouble_began;
        now - self.reported_at >= (age / PAUSES_PER_AGE).clamp(QUICKEST_PACE, SLOWEST_PACE)
    }

    pub fn note_report(&mut self, now: Instant) {
        self.reported_at = now;
    }
}

/// The last lines of the logs that were written most lately, if there are any. The newest come last.
pub fn tail(paths: &[PathBuf]) -> Option<String> {
    let written = |path: &PathBuf| path.metadata().ok().filter(|found| found.len() > 0)?.modified().ok();
    let mut logs: Vec<_> = paths.iter().filter_map(|path| Some((written(path)?, path))).collect();
    logs.sort_by_key(|(written, _)| Reverse(*written));
    logs.truncate(MOST_LOGS);
    let tails = logs.iter().rev().flat_map(|(_, path)| {
        // An older file may be another version's.
        let lines = Stream::open(path, 0).last_lines(LINES_READ, BYTES_READ).lines;
        fit(lines, MOST_LINES / logs.len(), MOST_BYTES / logs.len())
    });
    Some(tails.collect::<Vec<_>>().join("\n").trim_end().to_owned()).filter(|tail| !tail.is_empty())
}

/// If the lines are too many, the middle of each stack trace goes first, so that the causes above it stay.
fn fit(mut lines: Vec<String>, most_lines: usize, most_bytes: usize) -> Vec<String> {
    let count_fitting = |lines: &[String]| {
        let mut bytes = 0;
        let fitting = lines.iter().rev().take(most_lines).take_while(|line| {
            bytes += line.len() + 1;
            bytes <= most_bytes
        });
        fitting.count()
    };
    if count_fitting(&lines) < lines.len() {
        lines = without_middle_frames(&lines);
        for line in lines.iter_mut().filter(|line| line.len() > LONGEST_LINE) {
            *line = format!("{} [cut]", &line[..line.floor_char_boundary(LONGEST_LINE)]);
        }
    }
    lines.split_off(lines.len() - count_fitting(&lines))
}

fn without_middle_frames(lines: &[String]) -> Vec<String> {
    let is_indented = |line: &String| line.starts_with([' ', '\t']);
    let mut kept = Vec::new();
    for block in lines.chunk_by(|line, next| is_indented(line) && is_indented(next)) {
        match block.len().saturating_sub(FIRST_INDENTED_LINES + LAST_INDENTED_LINES) {
            0 | 1 => kept.extend_from_slice(block),
            left_out => {
                kept.extend_from_slice(&block[..FIRST_INDENTED_LINES]);
                kept.push(format!("  [{left_out} lines left out]"));
                kept.extend_from_slice(&block[FIRST_INDENTED_LINES + left_out..]);
            }
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tail_of(logs: &[String]) -> String {
        let folder = tempfile::tempdir().unwrap();
        let paths: Vec<_> = (0..logs.len()).map(|number| folder.path().join(number.to_string())).collect();
        paths.iter().zip(logs).for_each(|(path, text)| std::fs::write(path, text).unwrap());
        tail(&paths).unwrap()
    }

    #[test]
    fn a_trace_that_fits_is_whole_and_a_longer_one_loses_only_frames_from_its_middle() {
        let trace = |frames| format!("Traceback:\n{}Error", "  a frame\n".repeat(frames));
        assert_eq!(tail_of(&[trace(90)]), trace(90));
        let shortened =
            format!("{}  [193 lines left out]\n{}", "  a frame\n".repeat(2), "  a frame\n".repeat(5));
        assert_eq!(tail_of(&[trace(200)]), format!("Traceback:\n{shortened}Error"));
    }

    #[test]
    fn no_line_hides_the_others_and_no_number_of_logs_makes_it_larger() {
        let log = format!("before\n{}\nafter\n", "\0".repeat(400_000));
        let one = tail_of(std::slice::from_ref(&log));
        assert!(one.starts_with("before\n\u{fffd}") && one.ends_with("\u{fffd} [cut]\nafter"), "{one}");
        let many = tail_of(&vec!["a line of some length, as they come\n".repeat(200); 50]);
        assert!((MOST_BYTES / 2..=MOST_BYTES).contains(&many.len()), "{}", many.len());
    }

    #[test]
    fn a_log_that_never_rests_is_reported_each_second_at_first_and_each_minute_in_the_end() {
        let start = Instant::now();
        let mut pace = TailPace::starting_at(start);
        let reports = (0..3600).filter(|second| {
            let now = start + Duration::from_secs(*second);
            pace.is_due(now).then(|| pace.note_report(now)).is_some()
        });
        let reports: Vec<_> = reports.collect();
        assert_eq!(reports[..8], [1, 2, 3, 4, 5, 6, 7, 8]);
        assert_eq!(reports.iter().filter(|second| **second >= 3000).count(), 10);
    }
}
