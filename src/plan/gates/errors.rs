//! The gate on errors.
//!
//! A verdict is asked for after every batch of requests, so a test that is right 99 times in 100 would soon be wrong.
//! These tests are likelihood ratios instead. If a hypothesis is true, the ratio against it passes 200 at most 1 time
//! in 200, however long one watches (Ville's inequality).
//!
//! - To pass, the limit must be 200 times as likely as five times the limit.
//! - To fail, some rate above the limit must be 200 times as likely as the limit. A version may go bad late, so each
//!   batch opens one more such test, with a share of the stake that keeps the sum at 1.
//! - It must also be worse than the old version. If both fail alike, the cause is elsewhere, and the test begins again.

use super::{SURE, Verdict, too_few};
use crate::model::{Comparison, ErrorEvidence, Gate, GateState, Number, Percent, Traffic};

/// The rates above the limit that are tested, as multiples of it.
const RATES_OVER: [f64; 4] = [1.5, 2.5, 5.0, 20.0];
const BAD: f64 = 5.0;
/// The same for the new version's rate, as multiples of the old one's.
const RATIOS_TO_OLD: [f64; 3] = [1.5, 4.0, 40.0];
/// With this much evidence in the latest requests, the versions are compared on those alone.
const BURST: f64 = 3.0;
/// Fewer errors of the old version than this could be chance.
const FEWEST_ERRORS_ALIKE: u64 = 3;
const BASELINE_REQUESTS: u64 = 2000;

/// What a rate over the limit turns out to mean.
enum Blame {
    New,
    Both(Comparison),
    Unclear,
}

fn limit_of(gate: &Gate) -> f64 {
    gate.max_errors.map_or(1.0, Percent::as_fraction)
}

/// How much likelier these requests are at `multiple` times the limit than at the limit, as a logarithm.
fn log_ratio(traffic: &Traffic, limit: f64, multiple: f64) -> f64 {
    let rate = (limit * multiple).min((1.0 + limit) / 2.0);
    let successes = traffic.requests.saturating_sub(traffic.errors);
    traffic.errors as f64 * (rate / limit).ln() + successes as f64 * ((1.0 - rate) / (1.0 - limit)).ln()
}

/// The logarithm of the sum of the numbers that these are logarithms of.
fn log_sum(logs: impl Iterator<Item = f64> + Clone) -> f64 {
    let largest = logs.clone().fold(f64::MIN, f64::max);
    largest + logs.map(|log| (log - largest).exp()).sum::<f64>().ln()
}

pub(super) fn add_to_baseline(evidence: &mut ErrorEvidence, old: &Traffic) {
    let baseline = &mut evidence.baseline;
    baseline.add(&old.without_latencies());
    if baseline.requests > BASELINE_REQUESTS {
        // A count that is scaled down weighs less against what comes next.
        baseline.errors = (baseline.error_rate() * (BASELINE_REQUESTS / 2) as f64).round() as u64;
        baseline.requests = BASELINE_REQUESTS / 2;
    }
}

pub(super) fn weigh(evidence: &mut ErrorEvidence, gate: &Gate, batch: &Comparison, old_serves: bool) {
    let batch = Comparison { new: batch.new.without_latencies(), old: batch.old.without_latencies() };
    let limit = limit_of(gate);
    add_to_baseline(evidence, &batch.old);
    if batch.new.requests == 0 && evidence.whole.new.requests == 0 {
        return;
    }
    evidence.whole.add(&batch);
    evidence.burst.add(&batch);
    if batch.new.requests > 0 {
        evidence.batches = evidence.batches.saturating_add(1);
        let stake = -(f64::from(evidence.batches) * (f64::from(evidence.batches) + 1.0)).ln();
        evidence.over_limit.resize(RATES_OVER.len(), Number::nearest(f64::MIN));
        for (score, multiple) in evidence.over_limit.iter_mut().zip(RATES_OVER) {
            *score = Number::nearest(
                log_sum([score.get(), stake].into_iter()) + log_ratio(&batch.new, limit, multiple),
            );
        }
        let against = log_ratio(&batch.new, limit, BAD);
        evidence.within_limit = Number::nearest(evidence.within_limit.get() - against);
        evidence.burst_score = Number::nearest((evidence.burst_score.get() + against).max(0.0));
    }
    if evidence.burst_score.get() == 0.0 {
        evidence.burst = Comparison::default();
    }
    if let Some(Blame::Both(alike)) = blame(evidence, limit, old_serves) {
        let ErrorEvidence { batches, restarts, baseline, .. } = std::mem::take(evidence);
        *evidence = ErrorEvidence {
            batches,
            restarts: restarts.saturating_add(1),
            baseline,
            failed_alike: Some(alike),
            ..ErrorEvidence::default()
        };
    }
}

/// The requests that show the new version to be over the limit.
fn suspect(evidence: &ErrorEvidence) -> &Comparison {
    if evidence.burst_score.get() >= BURST { &evidence.burst } else { &evidence.whole }
}

/// `None` unless the new version is surely over the limit.
fn blame(evidence: &ErrorEvidence, limit: f64, old_serves: bool) -> Option<Blame> {
    let over_limit =
        log_sum(evidence.over_limit.iter().map(|score| score.get())) - (RATES_OVER.len() as f64).ln();
    if over_limit < SURE {
        return None;
    }
    let Comparison { new, old } = suspect(evidence);
    let old = if old_serves { old } else { &evidence.baseline };
    let is_alike = old.errors >= FEWEST_ERRORS_ALIKE && old.error_rate() > limit.max(new.error_rate() / 2.0);
    Some(if is_alike {
        Blame::Both(Comparison { new: new.clone(), old: old.clone() })
    } else if !old_serves || is_worse(new, old) {
        Blame::New
    } else {
        Blame::Unclear
    })
}

/// If both had one rate, each error would be the new version's as often as a request is.
fn is_worse(new: &Traffic, old: &Traffic) -> bool {
    let share = new.requests as f64 / (new.requests as f64 + old.requests as f64);
    let errors = new.errors as f64 + old.errors as f64;
    let log_ratio = |ratio: f64| new.errors as f64 * ratio.ln() - errors * (share * ratio + 1.0 - share).ln();
    log_sum(RATIOS_TO_OLD.into_iter().map(log_ratio)) - (RATIOS_TO_OLD.len() as f64).ln() >= SURE
}

pub(super) fn judge(evidence: &ErrorEvidence, gate: &Gate, old_serves: bool) -> Verdict {
    let limit = gate.max_errors.unwrap_or(Percent::ALL);
    let blame = blame(evidence, limit.as_fraction(), old_serves);
    // Each new beginning is one more chance for a bad version to pass, so each asks for more.
    let needed = SURE + 2.0 * (1.0 + f64::from(evidence.restarts)).ln();
    let is_within = blame.is_none() && evidence.within_limit.get() >= needed;
    let too_few = too_few(gate, evidence.whole.new.requests);
    let is_decided = too_few.is_none() && (is_within || matches!(blame, Some(Blame::New)));
    if let Some(Comparison { new, old }) = evidence.failed_alike.as_ref().filter(|_| !is_decided) {
        let message =
            format!("{}, but the old version does no better, with {}", failed_of(new), percentage(old));
        return (GateState::Waiting, message);
    }
    if let Some(verdict) = too_few {
        return verdict;
    }
    let shown = if blame.is_some() { suspect(evidence) } else { &evidence.whole };
    let figures = format!("{}, and the limit is {limit}", failed_of(&shown.new));
    let old = if old_serves { &shown.old } else { &evidence.baseline };
    match blame {
        Some(Blame::New) if old.requests > 0 => {
            (GateState::Failed, format!("{figures}; the old version had {}", percentage(old)))
        }
        Some(Blame::New) => (GateState::Failed, figures),
        Some(Blame::Both(_) | Blame::Unclear) => {
            (GateState::Waiting, format!("{figures}, but the old version may do no better"))
        }
        None if is_within => (GateState::Passed, figures),
        None => {
            let per_success =
                -log_ratio(&Traffic { requests: 1, ..Traffic::default() }, limit.as_fraction(), BAD);
            let more = ((needed - evidence.within_limit.get()) / per_success).ceil();
            (GateState::Waiting, format!("{figures}; a verdict takes {more} more that succeed"))
        }
    }
}

fn failed_of(traffic: &Traffic) -> String {
    format!("{} of {} requests failed ({})", traffic.errors, traffic.requests, percentage(traffic))
}

fn percentage(traffic: &Traffic) -> String {
    format!("{}%", (traffic.error_rate() * 10_000.0).round() / 100.0)
}
