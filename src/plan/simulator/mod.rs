//! A seeded simulation of the real planners against modelled agents, a modelled database and a
//! careless operator.
//!
//! A run has two parts. In the storm, wishes change and faults strike at any moment, planners work
//! from stale views and commit late, and reports arrive late and out of order. Then the faults stop,
//! and everything must settle or say why. `checks` judges every commit, by its own arithmetic.
//!
//! `SIM_RUNS` sets how many seeds are run, and `SIM_SEED` replays one and prints what happens.

mod agent;
mod checks;
mod operator;
mod release_checks;
mod releaser;
mod world;

use self::world::{Plant, World};

const DEFAULT_RUNS: u64 = 2000;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a whole number"))
}

#[test]
fn the_floor_and_the_surge_hold_and_everything_settles() {
    if let Some(seed) = setting("SIM_SEED") {
        return World::new(seed, None, true).run().map(drop).unwrap();
    }
    let runs = setting("SIM_RUNS").unwrap_or(DEFAULT_RUNS);
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let run_share = |thread: usize| {
        let mut seen = checks::Tally::default();
        for seed in (thread as u64..runs).step_by(threads) {
            let run = std::panic::catch_unwind(|| World::new(seed, None, false).run());
            match run.unwrap_or_else(|_| Err("a panic".to_owned())) {
                Ok(tally) => seen.add(tally),
                Err(violation) => {
                    panic!("{violation}\nreplay: SIM_SEED={seed} cargo test --lib simulator::the_floor")
                }
            }
        }
        seen
    };
    let mut seen = checks::Tally::default();
    std::thread::scope(|scope| {
        let shares: Vec<_> = (0..threads).map(|thread| scope.spawn(move || run_share(thread))).collect();
        shares.into_iter().for_each(|share| seen.add(share.join().unwrap()));
    });
    println!("{runs} runs: {seen:#?}");
    // A simulator that no longer gets anywhere would pass every check.
    for outcome in checks::Tally::EXPECTED {
        assert!(seen.count(outcome) > 0, "no run saw {outcome}");
    }
}

fn first_violation(plant: Plant) -> String {
    (0..20_000)
        .find_map(|seed| World::new(seed, Some(plant), false).run().err())
        .expect("the planted fault went unnoticed")
}

#[test]
fn a_floor_that_is_off_by_one_is_caught() {
    assert!(first_violation(Plant::FloorOffByOne).starts_with("floor:"));
}

#[test]
fn a_surge_that_is_off_by_one_is_caught() {
    assert!(first_violation(Plant::SurgeOffByOne).starts_with("surge:"));
}

#[test]
fn a_timer_that_never_fires_is_caught() {
    assert!(first_violation(Plant::NoTimers).starts_with("settling:"));
}

#[test]
fn success_before_the_old_processes_have_exited_is_caught() {
    assert!(first_violation(Plant::EarlyGoodbye).starts_with("success:"));
}
