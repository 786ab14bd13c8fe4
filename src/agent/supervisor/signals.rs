//! The signals that a supervisor gets. It has no async runtime, and sleeps on a socket that they write to.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use signal_hook::consts::{SIGCHLD, SIGINT, SIGTERM};

pub struct Signals {
    arrivals: UnixStream,
    stop: Arc<AtomicBool>,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let (arrivals, sender) = UnixStream::pair()?;
        let stop = Arc::new(AtomicBool::new(false));
        for signal in [SIGTERM, SIGINT] {
            signal_hook::flag::register(signal, Arc::clone(&stop))?;
        }
        for signal in [SIGTERM, SIGINT, SIGCHLD] {
            signal_hook::low_level::pipe::register(signal, sender.try_clone()?)?;
        }
        Ok(Self { arrivals, stop })
    }

    pub fn is_asked_to_stop(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Returns at a signal or at the deadline; the caller looks at everything either way.
    pub fn wait_until(&self, deadline: Option<Instant>) {
        let timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        // A timeout of zero is refused, and then there is no need to wait.
        if self.arrivals.set_read_timeout(timeout).is_ok() {
            let _ = (&self.arrivals).read(&mut [0; 64]);
        }
    }
}
