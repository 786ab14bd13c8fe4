//! Stopping the work of a blocking thread when the future that waits for it is dropped.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Default)]
pub struct CancelOnDrop(pub Cancelled);

#[derive(Clone, Default)]
pub struct Cancelled(Arc<AtomicBool>);

struct Guarded<'a, R> {
    source: R,
    cancelled: &'a Cancelled,
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.0.store(true, Ordering::Relaxed);
    }
}

impl Cancelled {
    pub fn check(&self) -> io::Result<()> {
        if self.0.load(Ordering::Relaxed) { Err(io::Error::other("it is no longer wanted")) } else { Ok(()) }
    }

    /// A reader that fails once the work is cancelled.
    pub fn guard(&self, source: impl Read) -> impl Read {
        Guarded { source, cancelled: self }
    }
}

impl<R: Read> Read for Guarded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.cancelled.check()?;
        self.source.read(buffer)
    }
}
