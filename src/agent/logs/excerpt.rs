//! Answering a request for a pod's output.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::cursor::{Cursor, Place};
use super::stream::Stream;
use super::{OLDER_FILES, SCRIPTS};
use crate::agent::blocking;
use crate::agent::pod_dir::PodDir;
use crate::model::{LogRequest, Logs, ProgramLog};

/// For all programs together. The answer passes through the change log.
const MAX_BYTES: usize = 256 * 1024;
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// How long the output of a program that is no longer in the manifest is still shown.
const OTHER_PROGRAMS_FOR: Duration = Duration::from_secs(24 * 3600);

pub async fn answer(dir: PodDir, request: &LogRequest) -> Logs {
    let deadline = Instant::now() + request.wait.duration();
    let lines = request.lines as usize;
    loop {
        let dir = dir.clone();
        let cursor = request.after.as_deref().map(Cursor::parse);
        let logs = blocking(move || read(&dir, lines, cursor.as_ref())).await;
        let is_empty = logs.programs.iter().all(|program| program.lines.is_empty());
        if !is_empty || request.after.is_none() || Instant::now() >= deadline {
            return logs;
        }
        sleep(LOOK_EVERY).await;
    }
}

/// The logs of the present recipe, after those that other recipes wrote lately: a release that was rolled back
/// may have had programs of other names.
fn logs_to_show(dir: &PodDir) -> Vec<String> {
    let Ok(Some(recipe)) = dir.read_recipe() else { return dir.log_names() };
    let mut own: Vec<_> = recipe.programs.into_keys().collect();
    if !recipe.scripts.is_empty() {
        own.push(SCRIPTS.to_owned());
    }
    let is_recent = |name: &str| {
        let written = dir.log_file(name).metadata().and_then(|found| found.modified());
        written.is_ok_and(|at| at.elapsed().is_ok_and(|age| age < OTHER_PROGRAMS_FOR))
    };
    let is_own: BTreeSet<_> = own.iter().collect();
    let mut names = dir.log_names();
    names.retain(|name| !is_own.contains(name) && is_recent(name));
    names.extend(own);
    names
}

fn read(dir: &PodDir, lines: usize, cursor: Option<&Cursor>) -> Logs {
    let names = logs_to_show(dir);
    let budget = (MAX_BYTES / names.len().max(1)) as u64;
    let mut programs = Vec::new();
    let mut places = Vec::new();
    for name in names {
        let stream = Stream::open(&dir.log_file(&name), OLDER_FILES);
        let read = match cursor {
            Some(cursor) => stream.lines_after(cursor.position_in(&stream), budget),
            None => stream.last_lines(lines, budget),
        };
        places.extend(Place::after(&read, &stream));
        programs.push(ProgramLog { name, lines: read.lines });
    }
    Logs { programs, cursor: Cursor::text_of(places) }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::os::unix::fs::MetadataExt;
    use std::path::Path;
    use std::time::SystemTime;

    use super::super::Log;
    use super::super::stream::LINE_PATIENCE;
    use super::*;

    struct Follower {
        dir: PodDir,
        cursor: String,
        _folder: tempfile::TempDir,
    }

    impl Follower {
        fn new() -> (Self, Log) {
            let folder = tempfile::tempdir().unwrap();
            let dir = PodDir::new(folder.path().join("web"));
            dir.create().unwrap();
            let log = Log::new(dir.log_file("main"));
            (Self { dir, cursor: "0".to_owned(), _folder: folder }, log)
        }

        fn last(&mut self, count: usize) -> Vec<String> {
            self.take_in(read(&self.dir, count, None))
        }

        fn follow(&mut self) -> Vec<String> {
            self.take_in(read(&self.dir, 0, Some(&Cursor::parse(&self.cursor))))
        }

        fn take_in(&mut self, logs: Logs) -> Vec<String> {
            self.cursor = logs.cursor;
            logs.programs.into_iter().flat_map(|program| program.lines).collect()
        }
    }

    fn age(path: &Path, by: Duration) {
        File::open(path).unwrap().set_modified(SystemTime::now() - by).unwrap();
    }

    #[test]
    fn following_gives_each_line_once_across_rotations_and_half_written_lines() {
        let (mut follower, mut log) = Follower::new();
        log.append(b"one\ntwo\nthree\n");
        assert_eq!(follower.last(2), ["two", "three"]);

        log.append(b"four\nfi");
        // It must count as just written, however slowly this test runs.
        File::open(&log.path).unwrap().set_modified(SystemTime::now() + Duration::from_secs(3600)).unwrap();
        assert_eq!(follower.follow(), ["four"]);
        assert!(follower.follow().is_empty());
        log.rotate();
        log.append(b"ve\nsix\n");
        log.rotate();
        log.append(b"seven\n");
        assert_eq!(follower.follow(), ["five", "six", "seven"]);
    }

    #[test]
    fn a_line_with_no_end_is_shown_once_the_log_rests_and_its_end_makes_no_empty_line() {
        let (mut follower, mut log) = Follower::new();
        log.append(b"waiting...");
        age(&log.path, LINE_PATIENCE);
        assert_eq!(follower.follow(), ["waiting..."]);
        log.append(b"\n\nnext\r\n");
        assert_eq!(follower.follow(), ["", "next"]);
    }

    #[test]
    fn a_long_line_is_cut_with_a_mark_and_hides_no_other() {
        let (mut follower, mut log) = Follower::new();
        log.append(format!("before\n{}\nafter\n", "x".repeat(400_000)).as_bytes());
        let cut = format!("{} [cut: {} more bytes]", "x".repeat(65_536), 400_000 - 65_536);
        assert_eq!(follower.follow(), ["before", &cut, "after"]);
        assert_eq!(follower.last(100), ["before", &cut, "after"]);
    }

    #[test]
    fn more_than_fits_in_a_reply_comes_in_the_next_ones() {
        let (mut follower, mut log) = Follower::new();
        let lines: Vec<_> = (0..60_000).map(|number| format!("line {number}")).collect();
        log.append((lines.join("\n") + "\n").as_bytes());
        assert_eq!([follower.follow(), follower.follow(), follower.follow()].concat(), lines);
        let last = follower.last(usize::MAX);
        assert!(lines.ends_with(&last) && last.len() == MAX_BYTES / "line 59999\n".len());
    }

    #[test]
    fn after_anything_that_is_done_to_the_file_new_lines_are_followed_and_old_ones_not_repeated() {
        let deeds: [fn(&Path); 5] = [
            |path| fs::remove_file(path).unwrap(),
            |path| fs::write(path, "").unwrap(),
            |path| fs::rename(path, path.with_extension("saved")).unwrap(),
            |path| fs::remove_dir_all(path.parent().unwrap()).unwrap(),
            // As logrotate's `copytruncate` does.
            |path| fs::copy(path, path.with_extension("log.1")).and_then(|_| fs::write(path, "")).unwrap(),
        ];
        for (deed, new) in deeds.iter().flat_map(|deed| [(deed, "new"), (deed, "longer than the old")]) {
            let (mut follower, mut log) = Follower::new();
            log.append(b"oldest\n");
            age(&log.path, Duration::from_secs(60));
            log.rotate();
            log.append(b"old one\n");
            assert_eq!(follower.follow(), ["oldest", "old one"]);
            deed(&log.path);
            log.append(format!("{new}\n").as_bytes());
            assert_eq!(follower.follow(), [new]);
            assert!(follower.follow().is_empty());
        }
    }

    #[test]
    fn a_cursor_of_version_0_1_0_keeps_its_place() {
        let (mut follower, mut log) = Follower::new();
        log.append(b"one\ntwo\n");
        follower.cursor = format!("0.{:x}-4", log.path.metadata().unwrap().ino());
        assert_eq!(follower.follow(), ["two"]);
    }

    #[test]
    fn the_cursor_of_a_thousand_programs_fits_in_a_request_and_loses_no_line() {
        let (mut follower, _) = Follower::new();
        let mut logs: Vec<_> =
            (0..1000).map(|name| Log::new(follower.dir.log_file(&name.to_string()))).collect();
        for log in &mut logs {
            log.append(b"started\n");
            age(&log.path, Duration::from_secs(60));
        }
        assert_eq!(follower.last(1).len(), 1000);
        assert!(follower.cursor.len() <= 4096);
        assert!(follower.follow().is_empty());
        logs[0].append(b"later\n");
        assert_eq!(follower.follow().last().unwrap(), "later");
    }
}
