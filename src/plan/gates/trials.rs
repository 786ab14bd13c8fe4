//! Seeded trials of whole releases, with requests drawn at known rates and speeds.
//!
//! Each release has two timed holds and an end, at each of which it waits for its gate. It is turned back if the
//! gate fails, and also if one such wait passes the deadline.

use fastrand::Rng;

use super::{errors, speed};
use crate::model::{Comparison, ErrorEvidence, Gate, GateState, SpeedEvidence, Traffic};

const TRIALS: u64 = 2000;
/// The new version's share at each hold and at the end, when no old pod is left.
const SHARES: [f64; 3] = [0.25, 0.5, 1.0];
/// In batches, of which the servers weigh four a second.
const HOLD: u32 = 40;
const DEADLINE: u32 = 2400;

fn gate(fields: &str) -> Gate {
    serde_json::from_str(&format!(r#"{{"name": "g", {fields}}}"#)).unwrap()
}

/// `judge` draws one batch with this share for the new version, and gives the verdict.
fn is_released(mut judge: impl FnMut(f64) -> GateState) -> bool {
    SHARES.into_iter().all(|share| {
        let hold = if share < 1.0 { HOLD } else { 1 };
        let mut verdicts = (1..=hold + DEADLINE).map(|batch| (batch, judge(share)));
        let decisive = verdicts.find(|(batch, state)| {
            *state == GateState::Failed || (*batch >= hold && *state == GateState::Passed)
        });
        decisive.is_some_and(|(_, state)| state == GateState::Passed)
    })
}

/// `add` draws one request to the new version, or to the old.
fn batch(rng: &mut Rng, size: u32, share: f64, add: impl Fn(&mut Rng, &mut Traffic, bool)) -> Comparison {
    let mut batch = Comparison::default();
    for _ in 0..size {
        let is_new = rng.f64() < share;
        let traffic = if is_new { &mut batch.new } else { &mut batch.old };
        traffic.requests += 1;
        add(rng, traffic, is_new);
    }
    batch
}

fn failing(rng: &mut Rng, size: u32, share: f64, [new, old]: [f64; 2]) -> Comparison {
    batch(rng, size, share, |rng, traffic, is_new| {
        traffic.errors += u64::from(rng.f64() < if is_new { new } else { old })
    })
}

/// How many of the trials end in success. `rates` are the new version's and the old one's.
fn released_with_errors(limit: &str, size: u32, rates: [f64; 2]) -> u64 {
    let gate = gate(&format!(r#""max_errors": "{limit}""#));
    let trial = |seed: &u64| {
        let (mut rng, mut evidence) = (Rng::with_seed(*seed), ErrorEvidence::default());
        is_released(|share| {
            errors::weigh(&mut evidence, &gate, &failing(&mut rng, size, share, rates), share < 1.0);
            errors::judge(&evidence, &gate, share < 1.0).0
        })
    };
    (0..TRIALS).filter(trial).count() as u64
}

/// Times are log-normal around 40 ms, and the new version's are `factor` times the old one's.
fn released_with_slowdown(trials: u64, spread: f64, factor: f64) -> u64 {
    let gate = gate(r#""max_slowdown": "50%""#);
    let add = |rng: &mut Rng, traffic: &mut Traffic, is_new: bool| {
        let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos();
        let seconds = 0.04 * (spread * normal).exp() * if is_new { factor } else { 1.0 };
        let bucket = Traffic::bucket_of(std::time::Duration::from_secs_f64(seconds));
        traffic.latencies.resize(traffic.latencies.len().max(bucket + 1), 0);
        traffic.latencies[bucket] += 1;
    };
    let trial = |seed: &u64| {
        let (mut rng, mut evidence) = (Rng::with_seed(*seed), SpeedEvidence::default());
        is_released(|share| {
            speed::weigh(&mut evidence, &batch(&mut rng, 20, share, add));
            speed::judge(&evidence, &gate, share < 1.0).0
        })
    };
    (0..trials).filter(trial).count() as u64
}

#[test]
fn a_version_at_the_limit_of_errors_is_turned_back_less_than_once_in_a_hundred() {
    for (limit, rate, size) in [("1%", 0.01, 1), ("1%", 0.01, 25), ("10%", 0.1, 4), ("0.1%", 0.001, 50)] {
        let turned_back = TRIALS - released_with_errors(limit, size, [rate, 0.0]);
        println!("at a limit of {limit}, with batches of {size}: {turned_back} of {TRIALS} turned back");
        assert!(turned_back < TRIALS / 100);
    }
}

#[test]
fn a_version_at_five_times_the_limit_of_errors_passes_less_than_once_in_a_hundred() {
    for (limit, rate, size) in [("1%", 0.05, 1), ("1%", 0.05, 25), ("10%", 0.5, 4), ("0.1%", 0.005, 50)] {
        let released = released_with_errors(limit, size, [rate, 0.0]);
        println!("at five times a limit of {limit}, with batches of {size}: {released} of {TRIALS} released");
        assert!(released < TRIALS / 100);
    }
}

#[test]
fn speed_is_judged_as_soundly_whether_times_vary_little_or_much() {
    const TRIALS: u64 = 400;
    for spread in [0.2, 1.0] {
        let turned_back = TRIALS - released_with_slowdown(TRIALS, spread, 1.5);
        let released = released_with_slowdown(TRIALS, spread, 3.5);
        println!(
            "with a spread of {spread}: {turned_back} of {TRIALS} turned back at the limit, {released} released at five times it"
        );
        assert!(turned_back < TRIALS / 100 && released < TRIALS / 100);
    }
}

#[test]
fn one_error_among_the_first_three_requests_is_no_verdict_yet() {
    let (gate, mut evidence) = (gate(r#""max_errors": "1%""#), ErrorEvidence::default());
    let new = Traffic { requests: 3, errors: 1, ..Traffic::default() };
    errors::weigh(
        &mut evidence,
        &gate,
        &Comparison { new, old: Traffic { requests: 100, ..Traffic::default() } },
        true,
    );
    let (state, message) = errors::judge(&evidence, &gate, true);
    assert_eq!(state, GateState::Waiting);
    assert_eq!(
        message,
        "1 of 3 requests failed (33.33%), and the limit is 1%; a verdict takes 166 more that succeed"
    );
}

#[test]
fn an_outage_of_both_versions_is_waited_out_and_forgotten() {
    let gate = gate(r#""max_errors": "1%""#);
    let blames_new_version = |seed: &u64| {
        let (mut rng, mut evidence) = (Rng::with_seed(*seed), ErrorEvidence::default());
        let (size, share, rate) =
            (rng.u32(1..50), [0.05, 0.25, 0.5, 0.9][rng.usize(..4)], [0.3, 1.0][rng.usize(..2)]);
        let mut after = |requests: u32, rate: f64| {
            let verdicts = (0..requests / size).map(|_| {
                errors::weigh(&mut evidence, &gate, &failing(&mut rng, size, share, [rate; 2]), true);
                errors::judge(&evidence, &gate, true)
            });
            verdicts
                .reduce(|earlier, later| if earlier.0 == GateState::Failed { earlier } else { later })
                .unwrap()
        };
        let [_, during, afterwards] = [after(1000, 0.0), after(2000, rate), after(20_000, 0.0)];
        if during.0 != GateState::Failed && afterwards.0 != GateState::Failed {
            assert!(during.0 == GateState::Waiting && during.1.contains("no better"), "{during:?}");
            assert_eq!(afterwards.0, GateState::Passed, "{afterwards:?}");
        }
        during.0 == GateState::Failed || afterwards.0 == GateState::Failed
    };
    let blamed = (0..300).filter(blames_new_version).count();
    println!("{blamed} of 300 outages were blamed on the new version");
    assert!(blamed < 3);
}

#[test]
fn a_version_that_goes_bad_after_a_million_good_requests_fails_within_a_few_hundred() {
    let (gate, mut evidence, mut rng) =
        (gate(r#""max_errors": "1%""#), ErrorEvidence::default(), Rng::with_seed(1));
    let good = Traffic { requests: 1000, ..Traffic::default() };
    (0..1000).for_each(|_| {
        errors::weigh(&mut evidence, &gate, &Comparison { new: good.clone(), old: good.clone() }, true)
    });
    assert_eq!(errors::judge(&evidence, &gate, true).0, GateState::Passed);
    errors::weigh(&mut evidence, &gate, &failing(&mut rng, 400, 0.5, [0.2, 0.0]), true);
    assert_eq!(errors::judge(&evidence, &gate, true).0, GateState::Failed);
}
