//! A program's output, in a bounded set of files: no program can fill the disk by printing.

mod excerpt;

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::excerpt::answer;

/// The log of the lifecycle scripts. No launchable's name starts with an underscore.
pub const SCRIPTS: &str = "_scripts";

const MAX_FILE_BYTES: u64 = 4 * 1024 * 1024;
const OLDER_FILES: u32 = 3;
/// Enough for a stack trace's last frames, and for two programs within the 4 KiB that a report keeps.
const TAIL_BYTES: u64 = 2000;
const TAIL_LINES: usize = 20;

pub struct Log {
    path: PathBuf,
    /// The open file, and its size.
    current: Option<(File, u64)>,
}

impl Log {
    fn new(path: PathBuf) -> Self {
        Self { path, current: None }
    }

    /// A new intent starts a new file, so that another version's output is never quoted in its report.
    pub fn of_run(path: PathBuf, is_new_intent: bool) -> Arc<Mutex<Self>> {
        let mut log = Self::new(path);
        if is_new_intent {
            log.rotate();
        }
        Arc::new(Mutex::new(log))
    }

    /// Output that cannot be written is dropped: a full disk must not stall the workload.
    pub fn append(&mut self, bytes: &[u8]) {
        if self.try_append(bytes).is_err() {
            self.current = None;
        }
    }

    fn rotate(&mut self) {
        self.current = None;
        if !self.path.exists() {
            return;
        }
        for age in (0..OLDER_FILES).rev() {
            // The older ones do not exist at first.
            let _ = fs::rename(numbered(&self.path, age), numbered(&self.path, age + 1));
        }
    }

    fn try_append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let added = bytes.len() as u64;
        let (_, size_before) = *self.open()?;
        if size_before + added > MAX_FILE_BYTES {
            self.rotate();
        }
        let (file, size) = self.open()?;
        if *size + added > MAX_FILE_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        *size += added;
        file.write_all(bytes)
    }

    fn open(&mut self) -> io::Result<&mut (File, u64)> {
        let current = match self.current.take() {
            Some(current) => current,
            None => {
                let file = File::options().create(true).append(true).open(&self.path)?;
                let size = file.metadata()?.len();
                (file, size)
            }
        };
        Ok(self.current.insert(current))
    }
}

fn numbered(path: &Path, age: u32) -> PathBuf {
    match age {
        0 => path.to_owned(),
        _ => path.with_added_extension(age.to_string()),
    }
}

/// The last lines of a log, if it has any.
pub fn tail(path: &Path) -> Option<String> {
    let mut file = File::open(path).ok()?;
    let start = file.metadata().ok()?.len().saturating_sub(TAIL_BYTES);
    file.seek(SeekFrom::Start(start)).ok()?;
    let mut bytes = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<&str> = text.trim_end().lines().collect();
    let first = first_line_to_show(lines.len(), TAIL_LINES, start > 0);
    Some(lines[first..].join("\n")).filter(|tail| !tail.is_empty())
}

/// Text from the middle of a file begins with part of a line, which is shown only if it is all there is.
fn first_line_to_show(lines_read: usize, lines_wanted: usize, began_mid_file: bool) -> usize {
    let partial_lines = usize::from(began_mid_file && lines_read > 1);
    lines_read.saturating_sub(lines_wanted).max(partial_lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_output_takes_bounded_room_and_keeps_its_end() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("server.log");
        let mut log = Log::new(path.clone());
        let chunk = "a line of output\n".repeat(4096);
        for _ in 0..400 {
            log.append(chunk.as_bytes());
        }
        log.append(b"the end\n");

        let files = fs::read_dir(&folder).unwrap();
        let sizes: Vec<u64> = files.map(|file| file.unwrap().metadata().unwrap().len()).collect();
        assert_eq!(sizes.len(), 4);
        assert!(sizes.iter().all(|size| *size <= MAX_FILE_BYTES), "{sizes:?}");
        assert_eq!(tail(&path).unwrap(), "a line of output\n".repeat(TAIL_LINES - 1) + "the end");
    }
}
