//! The running totals of one version's requests on one route, for metrics and for gates.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::model::{App, Name, ServedRoute, Target, Traffic};

pub(super) struct Tally {
    pub route: Name,
    pub app: App,
    /// Its number, or for a bare RC the start of its id. Empty for the requests that count for no version.
    pub release: String,
    /// By the first digit of their status, from 1 to 5.
    by_class: [AtomicU64; 5],
    latencies: [AtomicU64; Traffic::BUCKETS],
    micros: AtomicU64,
    /// Of a TCP route.
    pub connections: AtomicU64,
}

impl Tally {
    pub fn new(route: &ServedRoute, target: Option<&Target>) -> Self {
        let release = target
            .map(|target| target.release.map_or_else(|| target.rc.short(), |number| number.to_string()));
        Self {
            route: route.name.clone(),
            app: route.app.clone(),
            release: release.unwrap_or_default(),
            by_class: Default::default(),
            latencies: std::array::from_fn(|_| AtomicU64::default()),
            micros: AtomicU64::default(),
            connections: AtomicU64::default(),
        }
    }

    /// An error has no time, or a version that fails quickly would look fast.
    pub fn count(&self, status: u16, time: Duration) {
        let class = usize::from(status / 100).clamp(1, 5);
        self.by_class[class - 1].fetch_add(1, Relaxed);
        if class < 5 {
            self.latencies[Traffic::bucket_of(time)].fetch_add(1, Relaxed);
            self.micros.fetch_add(time.as_micros() as u64, Relaxed);
        }
    }

    pub fn by_class(&self) -> [u64; 5] {
        self.by_class.each_ref().map(|count| count.load(Relaxed))
    }

    pub fn seconds(&self) -> f64 {
        self.micros.load(Relaxed) as f64 / 1e6
    }

    pub fn traffic(&self) -> Traffic {
        let by_class = self.by_class();
        let mut latencies = Vec::from_iter(self.latencies.iter().map(|count| count.load(Relaxed)));
        latencies.truncate(latencies.iter().rposition(|count| *count > 0).map_or(0, |last| last + 1));
        Traffic { requests: by_class.iter().sum(), errors: by_class[4], latencies }
    }
}
