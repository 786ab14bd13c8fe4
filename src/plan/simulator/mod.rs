//! A seeded simulation of the real planners against modelled agents, a modelled database and a
//! careless operator.
//!
//! A run has two parts. In the storm, wishes change, versions change and faults strike at any moment, planners work
//! from stale views and commit late, and reports arrive late and out of order. Then the faults stop,
//! and everything must settle or say why. `checks` judges every commit, by its own arithmetic.
//!
//! `SIM_RUNS` sets how many seeds are run, and `SIM_SEED` replays one and prints what happens.

mod agent;
mod checks;
mod histories;
mod neighbour;
mod operator;
mod planted;
mod releaser;
mod rotator;
mod runner;
mod tally;
mod trace;
mod upgrades;
mod world;

use self::tally::Tally;
use self::world::World;

const DEFAULT_RUNS: u64 = 2000;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a whole number"))
}

#[test]
fn the_floor_and_the_surge_hold_and_everything_settles() {
    if let Some(seed) = setting("SIM_SEED") {
        World::new(seed, None, true).run().unwrap();
        return;
    }
    let runs = setting("SIM_RUNS").unwrap_or(DEFAULT_RUNS);
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let run_share = |thread: usize| {
        let mut seen = Tally::default();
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
    let mut seen = Tally::default();
    std::thread::scope(|scope| {
        let shares: Vec<_> = (0..threads).map(|thread| scope.spawn(move || run_share(thread))).collect();
        for share in shares {
            seen.add(share.join().unwrap());
        }
    });
    println!("{runs} runs: {seen:#?}");

    for outcome in Tally::EXPECTED {
        assert!(seen.count(outcome) > 0, "no run saw {outcome}");
    }
}
