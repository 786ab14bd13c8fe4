//! How long an app goes without a farm when its server fails: `cargo bench --bench takeover`.
//!
//! Two real servers share a real PostgreSQL. Each round fails the one that holds the app's shard,
//! scales the app through the other, and stops the clock when the other's watch shows the new pod.

#[path = "../tests/integration/support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use support::*;

/// Each fault, its name, its target and its rounds. The slow ones get fewer, to end within two minutes.
const CASES: [(Fault, &str, Duration, u32); 4] = [
    (Fault::Stop, "graceful stop", Duration::from_secs(1), 11),
    (Fault::Kill, "kill -9", Duration::from_secs(1), 11),
    (Fault::Freeze, "SIGSTOP", Duration::from_secs(6), 5),
    (Fault::Cut, "cut link to Postgres", Duration::from_secs(6), 5),
];

#[tokio::main]
async fn main() -> ExitCode {
    // `cargo bench` passes this. Under `cargo test`, one round shows that it still works.
    let is_measuring = std::env::args().any(|argument| argument == "--bench");
    let mut has_missed = false;
    println!("{:<22}{:>7}{:>10}{:>10}{:>8}", "fault", "rounds", "median", "worst", "target");
    for (fault, name, target, rounds) in CASES {
        let mut times = measure(fault, if is_measuring { rounds } else { 1 }).await;
        times.sort();
        let (rounds, median, worst) = (times.len(), times[times.len() / 2], times[times.len() - 1]);
        let verdict = if worst <= target { "met" } else { "MISSED" };
        let [median_s, worst_s, target_s] = [median, worst, target].map(|time| time.as_secs_f64());
        println!("{name:<22}{rounds:>7}{median_s:>8.2} s{worst_s:>8.2} s{target_s:>6} s  {verdict}");
        has_missed |= worst > target;
    }
    if has_missed && is_measuring { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

async fn measure(fault: Fault, rounds: u32) -> Vec<Duration> {
    let mut pair = FarmPair::on(&Database::new().await).await;
    let mut api = pair.servers[0].api();
    for number in 1..=rounds {
        api.create_node(&format!("n{number}"), json!({})).await;
    }
    let web = api.create_rc(rc(&v1(), 0)).await;

    let mut times = Vec::new();
    for replicas in 1..=rounds {
        let holder = pair.holder_of(&web, &api).await;
        api = pair.servers[1 - holder].api();
        let mut pods = api.watch("/v1/pods?watch=true").await;
        pods.until_synced().await;
        // Otherwise every fault would fall at the same point between two of the servers' pings.
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..400))).await;

        let began = Instant::now();
        pair.inflict(fault, holder);
        if fault == Fault::Stop {
            // Until it has seen the signal, it would place the pod itself.
            let has_seen = async || pair.servers[holder].log().contains("stopping").then_some(());
            eventually("the server is stopping", has_seen).await;
        }
        api.patch(&path_of(&web), json!({"replicas": replicas})).await.expect(200);
        let placed = pods.next_change().await;
        times.push(began.elapsed());

        assert!(placed.is("put") && !placed.object()["intent"].is_null(), "{placed:?}");
        let status = api.read(&path_of(&web)).await["status"].take();
        assert_has(&status, json!({"current": replicas, "farm": (1 - holder).to_string()}));
        pair.mend(fault, holder).await;
    }
    times
}
