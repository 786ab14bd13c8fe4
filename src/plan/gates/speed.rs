//! The gate on speed.
//!
//! Each version's 95th percentile is known only to within a range, which narrows as requests come. The ranges
//! widen a little with each doubling of the requests, to make up for their being looked at again and again.
//!
//! The new version gets more of the traffic as a release goes on, so a slow minute at the end would count
//! mostly against it. While both serve, each moment therefore gives equal numbers of requests of each.

use super::{SURE, Verdict, too_few};
use crate::model::{Comparison, Gate, GateState, Percent, SpeedEvidence, Traffic};

pub(super) const PERCENTILE: f64 = 0.95;
/// A difference of this many milliseconds is noise, whatever share of the old time it is.
const NOISE: f64 = 5.0;
/// To pass, a slowdown of this many times the limit must be ruled out.
const BAD: f64 = 5.0;
/// Paired requests are counted in this many parts.
const PARTS: u64 = 1000;
/// With this many of its own in the release, the old version needs no earlier ones.
const ENOUGH_HISTORY: u64 = 1000;

/// What is known of a 95th percentile, in milliseconds.
struct Estimate {
    likeliest: f64,
    at_least: f64,
    /// Infinite below about a hundred requests.
    at_most: f64,
}

impl Estimate {
    fn of(traffic: &Traffic, parts: u64) -> Option<Self> {
        let count = traffic.timed() as f64 / parts as f64;
        let allowed = (SURE + (1.0 + (count / 100.0).max(1.0).ln()).ln()) / count;
        let surprise = |share: f64| {
            let term =
                |seen: f64, expected: f64| if seen > 0.0 { seen * (seen / expected).ln() } else { 0.0 };
            term(share, PERCENTILE) + term(1.0 - share, 1.0 - PERCENTILE)
        };
        // The share of the requests, toward `end`, that would be too surprising to lie below the true percentile.
        let bound = |end: f64| {
            let (mut near, mut far) = (PERCENTILE, end);
            for _ in 0..30 {
                let middle = (near + far) / 2.0;
                *(if surprise(middle) < allowed { &mut near } else { &mut far }) = middle;
            }
            traffic.quantile(far).filter(|_| surprise(end) >= allowed)
        };
        Some(Self {
            likeliest: traffic.quantile(PERCENTILE)?,
            at_least: bound(0.0).unwrap_or(0.0),
            at_most: bound(1.0).unwrap_or(f64::INFINITY),
        })
    }
}

/// `traffic`, as if it had `timed` requests.
fn scaled(traffic: &Traffic, timed: u64) -> Traffic {
    let factor = timed as f64 / traffic.timed().max(1) as f64;
    Traffic {
        latencies: traffic.latencies.iter().map(|count| (*count as f64 * factor).round() as u64).collect(),
        ..Traffic::default()
    }
}

pub(super) fn add_history(evidence: &mut SpeedEvidence, old: &Traffic) {
    if evidence.whole.old.timed() < ENOUGH_HISTORY {
        evidence.whole.old.add(old);
    }
}

pub(super) fn weigh(evidence: &mut SpeedEvidence, batch: &Comparison) {
    evidence.whole.add(batch);
    // What the old version did before the new one had any requests is not of the same time.
    if evidence.whole.new.requests == 0 {
        return;
    }
    evidence.unpaired.add(batch);
    let Comparison { new, old } = &evidence.unpaired;
    let pairs = new.timed().min(old.timed()).saturating_mul(PARTS);
    if pairs > 0 {
        evidence.paired.add(&Comparison { new: scaled(new, pairs), old: scaled(old, pairs) });
        evidence.unpaired = Comparison::default();
    }
}

pub(super) fn judge(evidence: &SpeedEvidence, gate: &Gate, old_serves: bool) -> Verdict {
    if let Some(verdict) = too_few(gate, evidence.whole.new.requests) {
        return verdict;
    }
    let limit = gate.max_slowdown.unwrap_or(Percent::ALL);
    let (compared, parts) = if old_serves { (&evidence.paired, PARTS) } else { (&evidence.whole, 1) };
    let (Some(new), Some(old)) = (Estimate::of(&compared.new, parts), Estimate::of(&compared.old, parts))
    else {
        let lacking = if evidence.whole.new.timed() == 0 { "new" } else { "old" };
        return (GateState::Waiting, format!("the {lacking} version has answered no request to compare"));
    };
    // A time is known only to within its bucket, and both are taken at their buckets' ends.
    let allowed = |old: f64, times: f64| {
        (old * (1.0 + times * limit.as_fraction())).max(old + NOISE) * Traffic::end_of_bucket(1)
    };
    let figures = format!(
        "its 95th percentile is {:.0} ms against the old version's {:.0} ms, and the limit is {limit} more",
        new.likeliest, old.likeliest
    );
    if new.at_least > allowed(old.at_most, 1.0) {
        (GateState::Failed, figures)
    } else if new.at_least <= allowed(old.likeliest, 1.0)
        && new.at_most * Traffic::end_of_bucket(2) < allowed(old.at_least, BAD)
    {
        (GateState::Passed, figures)
    } else {
        let [new, old] = [&compared.new, &compared.old].map(|traffic| traffic.timed() / parts);
        (GateState::Waiting, format!("{figures}; {} requests of each are too few to be sure", new.min(old)))
    }
}
