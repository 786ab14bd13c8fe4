//! Counts of requests, as proxies keep them and gates weigh them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Each bucket ends about 9% after the one before.
const BUCKETS_PER_DOUBLING: f64 = 8.0;

/// Some requests to one version.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub(crate) struct Traffic {
    pub requests: u64,
    /// Those that ended in a 5xx, or were cut off by the pod.
    pub errors: u64,
    /// The others, by the time until their answer began. Bucket `n` ends at 2^(n/8) ms, and the last takes all that are slower.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub latencies: Vec<u64>,
}

impl Traffic {
    /// The last ends after a minute.
    pub const BUCKETS: usize = 129;

    pub fn bucket_of(time: Duration) -> usize {
        let doublings = (time.as_secs_f64() * 1000.0).log2();
        ((doublings * BUCKETS_PER_DOUBLING).ceil() as usize).min(Self::BUCKETS - 1)
    }

    /// In milliseconds.
    pub fn end_of_bucket(bucket: usize) -> f64 {
        (bucket as f64 / BUCKETS_PER_DOUBLING).exp2()
    }

    pub fn add(&mut self, other: &Self) {
        self.requests = self.requests.saturating_add(other.requests);
        self.errors = self.errors.saturating_add(other.errors);
        self.latencies.resize(self.latencies.len().max(other.latencies.len()), 0);
        self.latencies
            .iter_mut()
            .zip(&other.latencies)
            .for_each(|(own, more)| *own = own.saturating_add(*more));
    }

    /// What has been added since it was `earlier`. If it has shrunk, it has begun again from nothing.
    pub fn since(&self, earlier: &Self) -> Self {
        if self.requests < earlier.requests {
            return self.clone();
        }
        let earlier_latencies = earlier.latencies.iter().chain(std::iter::repeat(&0));
        let requests = self.requests - earlier.requests;
        Self {
            requests,
            errors: self.errors.saturating_sub(earlier.errors).min(requests),
            latencies: self
                .latencies
                .iter()
                .zip(earlier_latencies)
                .map(|(now, then)| now.saturating_sub(*then))
                .collect(),
        }
    }

    pub fn without_latencies(&self) -> Self {
        Self { latencies: Vec::new(), ..*self }
    }

    /// 0 if there are no requests.
    pub fn error_rate(&self) -> f64 {
        self.errors as f64 / self.requests.max(1) as f64
    }

    /// The requests that have a time.
    pub fn timed(&self) -> u64 {
        self.latencies.iter().fold(0, |sum, count| sum.saturating_add(*count))
    }

    /// The end of the bucket, in milliseconds, by which this share of the timed requests had been answered.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let (wanted, mut seen) = ((self.timed() as f64 * share).max(f64::MIN_POSITIVE), 0.0);
        let bucket = self.latencies.iter().position(|count| {
            seen += *count as f64;
            seen >= wanted
        });
        bucket.map(Self::end_of_bucket)
    }
}
