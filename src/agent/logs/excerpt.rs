//! Answering a request for a pod's output.
//!
//! A cursor has an inode and an offset for each program, so it keeps its place when files are rotated.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{OLDER_FILES, SCRIPTS, first_line_to_show, numbered};
use crate::agent::blocking;
use crate::agent::pod_dir::PodDir;
use crate::model::{LogRequest, Logs, ProgramLog};

/// For all programs together. The answer passes through the change log.
const MAX_BYTES: usize = 256 * 1024;
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// How long the output of a program that is no longer in the manifest is still shown.
const OTHER_PROGRAMS_FOR: Duration = Duration::from_secs(24 * 3600);

/// Offsets by inode.
type Cursor = BTreeMap<u64, u64>;

/// One log's files as one text, oldest first.
struct Stream(Vec<Part>);

struct Part {
    file: File,
    inode: u64,
    start: u64,
    end: u64,
}

pub async fn answer(dir: PodDir, request: &LogRequest) -> Logs {
    let deadline = Instant::now() + request.wait.duration();
    let lines = request.lines as usize;
    loop {
        let dir = dir.clone();
        let cursor = request.after.as_deref().map(parse_cursor);
        let logs = blocking(move || read(&dir, lines, cursor.as_ref())).await;
        let is_empty = logs.programs.iter().all(|program| program.lines.is_empty());
        if !is_empty || request.after.is_none() || Instant::now() >= deadline {
            return logs;
        }
        sleep(LOOK_EVERY).await;
    }
}

/// The logs of the present run, after those that other runs wrote lately: a release that was rolled back
/// may have had programs of other names.
fn logs_to_show(dir: &PodDir) -> Vec<String> {
    let Ok(Some(run)) = dir.read_run() else { return dir.log_names() };
    let mut own: Vec<_> = run.programs.into_keys().collect();
    if !run.scripts.is_empty() {
        own.push(SCRIPTS.to_owned());
    }
    let is_recent = |name: &str| {
        let written = dir.log_file(name).metadata().and_then(|found| found.modified());
        written.is_ok_and(|at| at.elapsed().is_ok_and(|age| age < OTHER_PROGRAMS_FOR))
    };
    let mut names = dir.log_names();
    names.retain(|name| !own.contains(name) && is_recent(name));
    names.extend(own);
    names
}

fn read(dir: &PodDir, lines: usize, cursor: Option<&Cursor>) -> Logs {
    let names = logs_to_show(dir);
    let budget = (MAX_BYTES / names.len().max(1)) as u64;
    let mut programs = Vec::new();
    let mut places = Vec::new();
    for name in names {
        let stream = Stream::open(&dir.log_file(&name));
        let (lines, reached) = match cursor {
            Some(cursor) => stream.lines_after(cursor, budget),
            None => (stream.last_lines(lines, budget), stream.len()),
        };
        places.extend(stream.place_of(reached));
        programs.push(ProgramLog { name, lines });
    }
    // The leading 0 keeps it from being blank, since it travels as a query parameter.
    let cursor =
        places.iter().fold("0".to_owned(), |text, (inode, offset)| format!("{text}.{inode:x}-{offset:x}"));
    Logs { programs, cursor }
}

fn parse_cursor(text: &str) -> Cursor {
    let number = |digits| u64::from_str_radix(digits, 16).ok();
    let places = text.split('.').filter_map(|place| place.split_once('-'));
    places.filter_map(|(inode, offset)| number(inode).zip(number(offset))).collect()
}

impl Stream {
    fn open(path: &Path) -> Self {
        let mut newest_first: Vec<(File, Metadata)> = Vec::new();
        // A rotation moves files to older names. Going the same way may meet a file twice, but misses none.
        for age in 0..=OLDER_FILES {
            let Ok(file) = File::open(numbered(path, age)) else { continue };
            let Ok(found) = file.metadata() else { continue };
            if newest_first.iter().all(|(_, seen)| seen.ino() != found.ino()) {
                newest_first.push((file, found));
            }
        }
        let mut stream = Self(Vec::new());
        for (file, found) in newest_first.into_iter().rev() {
            let start = stream.len();
            stream.0.push(Part { file, inode: found.ino(), start, end: start + found.len() });
        }
        stream
    }

    fn len(&self) -> u64 {
        self.0.last().map_or(0, |part| part.end)
    }

    /// The inode and the offset in it of a position in the stream.
    fn place_of(&self, position: u64) -> Option<(u64, u64)> {
        let part = self.0.iter().rfind(|part| part.start <= position)?;
        Some((part.inode, position - part.start))
    }

    fn bytes(&self, start: u64, end: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        for part in self.0.iter().filter(|part| part.start < end && start < part.end) {
            let (from, to) = (start.max(part.start), end.min(part.end));
            let mut piece = vec![0; (to - from) as usize];
            if part.file.read_exact_at(&mut piece, from - part.start).is_ok() {
                bytes.extend(piece);
            }
        }
        bytes
    }

    fn last_lines(&self, count: usize, budget: u64) -> Vec<String> {
        let start = self.len().saturating_sub(budget);
        let mut lines = split(&self.bytes(start, self.len()));
        lines.split_off(first_line_to_show(lines.len(), count, start > 0))
    }

    /// Whole lines, and the position after them. A log that the cursor does not know is read from its oldest file.
    fn lines_after(&self, cursor: &Cursor, budget: u64) -> (Vec<String>, u64) {
        let known = |part: &Part| Some(part.start.saturating_add(*cursor.get(&part.inode)?).min(part.end));
        let start = self.0.iter().find_map(known).unwrap_or(0);
        let mut bytes = self.bytes(start, self.len().min(start + budget));
        match bytes.iter().rposition(|byte| *byte == b'\n') {
            Some(last) => bytes.truncate(last + 1),
            // A line that is longer than the budget is given in pieces.
            None if bytes.len() as u64 >= budget => {}
            None => bytes.clear(),
        }
        (split(&bytes), start + bytes.len() as u64)
    }
}

fn split(bytes: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(bytes).lines().map(|line| line.replace('\0', "\u{fffd}")).collect()
}

#[cfg(test)]
mod tests {
    use super::super::Log;
    use super::*;

    #[test]
    fn following_gives_each_line_once_across_rotations_and_half_written_lines() {
        let folder = tempfile::tempdir().unwrap();
        let dir = PodDir::new(folder.path().join("web"));
        dir.create().unwrap();
        let mut log = Log::new(dir.log_file("main"));
        log.append(b"one\ntwo\nthree\n");
        let mut logs = read(&dir, 2, None);
        assert_eq!(logs.programs[0].lines, ["two", "three"]);
        let mut follow = || {
            logs = read(&dir, 2, Some(&parse_cursor(&logs.cursor)));
            logs.programs[0].lines.clone()
        };

        log.append(b"four\nfi");
        assert_eq!(follow(), ["four"]);
        assert!(follow().is_empty());
        log.rotate();
        log.append(b"ve\nsix\n");
        log.rotate();
        log.append(b"seven\n");
        assert_eq!(follow(), ["five", "six", "seven"]);

        log.append(&vec![b'x'; MAX_BYTES + 1]);
        log.append(b"\n");
        assert_eq!([follow(), follow()].map(|lines| lines[0].len()), [MAX_BYTES, 1]);
    }
}
