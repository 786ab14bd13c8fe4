//! A line of JSON for each request.
//!
//! Workers only add to a buffer, and a thread of its own writes. If that cannot keep up, lines are dropped and
//! counted, so that a full disk or a stalled reader never holds up a request.

use std::fs::File;
use std::io::{self, Write};
use std::net::IpAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::Serialize;

use crate::model::{Name, NodeName, Time};

pub(super) const FLUSH_EVERY: Duration = Duration::from_millis(100);
/// For each worker.
const MOST_BUFFERED_BYTES: usize = 2 * 1024 * 1024;
const TIME_FOR_LAST_FLUSH: Duration = Duration::from_secs(1);

pub(super) struct AccessLog {
    /// `None` is standard output.
    file: Option<PathBuf>,
    buffers: Box<[Mutex<Vec<u8>>]>,
    /// Held while writing, so that lines stay whole. It changes places with each buffer, so none has to grow again.
    spare: Mutex<Vec<u8>>,
    pub dropped: AtomicU64,
}

/// It has no query, since that often holds a credential.
#[derive(Serialize)]
pub(super) struct Line<'a> {
    pub time: Time,
    pub client: IpAddr,
    pub method: &'a str,
    pub host: &'a str,
    pub path: &'a str,
    pub status: u16,
    pub bytes: u64,
    pub ms: f64,
    pub route: Option<&'a Name>,
    pub release: Option<&'a str>,
    pub node: Option<&'a NodeName>,
}

impl AccessLog {
    /// `None` if it is `off`.
    pub fn open(given: &Path, workers: usize) -> Result<Option<Self>> {
        if given == "off" {
            return Ok(None);
        }
        let file = (given != "-").then(|| given.to_owned());
        let log = Self {
            file,
            buffers: (0..workers).map(|_| Mutex::default()).collect(),
            spare: Mutex::default(),
            dropped: 0.into(),
        };
        log.write(&[]).with_context(|| format!("cannot write {}", given.display()))?;
        Ok(Some(log))
    }

    pub fn add(&self, worker: usize, line: &Line<'_>) {
        let mut buffer = self.buffers[worker].lock();
        if buffer.len() < MOST_BUFFERED_BYTES && serde_json::to_writer(&mut *buffer, line).is_ok() {
            buffer.push(b'\n');
        } else {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub fn flush(&self) {
        let Some(mut lines) = self.spare.try_lock_for(TIME_FOR_LAST_FLUSH) else { return };
        for buffer in &self.buffers {
            lines.clear();
            std::mem::swap(&mut *lines, &mut *buffer.lock());
            if !lines.is_empty() && self.write(&lines).is_err() {
                self.dropped
                    .fetch_add(lines.iter().filter(|byte| **byte == b'\n').count() as u64, Ordering::Relaxed);
            }
        }
    }

    /// The file is opened each time, so it can be rotated with no signal.
    fn write(&self, lines: &[u8]) -> io::Result<()> {
        match &self.file {
            Some(file) => File::options().create(true).append(true).mode(0o640).open(file)?.write_all(lines),
            None => io::stdout().write_all(lines),
        }
    }
}
