//! Three real servers on a real PostgreSQL, under seeded faults, with every client's history checked.
//!
//! ```text
//! FAULTS=500 FAULT_SEED=1 cargo test --test integration faults::the_promises_hold -- --nocapture
//! ```
//!
//! A seed fixes the faults, their targets and their times. How the processes interleave is up to the machine.

mod check;
mod clients;
mod cluster;
mod fillers;
mod history;
mod nemesis;
mod nodes;
mod planted_histories;
mod planted_races;
mod rollers;
mod routed_pods;
mod run;
mod runners;
mod visitors;
mod watchers;
mod witness;
mod writers;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_promises_hold_under_faults() {
    let count = setting("FAULTS", nemesis::DECK_SIZE);
    let seed = setting("FAULT_SEED", 1);
    // Kept to the end, so that a failure shows the servers' logs.
    let cluster = cluster::Cluster::start().await;
    let history = run::run(&cluster, seed, count).await;
    println!("seed {seed}\n{history}");

    let violations = check::all(&history);
    let first = violations.iter().take(20).cloned().collect::<Vec<_>>().join("\n");
    assert!(violations.is_empty(), "{} violations with seed {seed}:\n{first}", violations.len());
    assert_eq!(history.faults.values().sum::<u64>(), count);
}
