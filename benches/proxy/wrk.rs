//! One run of wrk against a proxy.

use std::fmt;

use super::common::median;
use super::common::processes::cpu;
use super::peers::{Contestant, on_load_core};
use super::support::*;

/// wrk stalls for a tenth of a second over its first handshakes, which in a shorter run would be the p99.
const SECONDS: u32 = 15;
/// Its own summary rounds the figures, and gives them units.
const REPORT: &str = r#"done = function(summary, latency)
    local e = summary.errors
    print(string.format("figures %d %d %d %d", summary.requests, summary.duration, latency:percentile(99), e.connect + e.read + e.write + e.status + e.timeout))
end"#;

pub struct Figures {
    pub rate: f64,
    pub p99_ms: f64,
    /// The proxy's own, for each request.
    cpu_micros: f64,
}

pub async fn run(sandbox: &Sandbox, contestant: &Contestant, is_tls: bool, connections: u32) -> Figures {
    eventually("it listens", async || std::net::TcpStream::connect(&contestant.https).ok()).await;
    std::fs::write(sandbox.join("report.lua"), REPORT).unwrap();
    let (mut command, cpu_before) = (on_load_core(sandbox, "wrk"), cpu(contestant.pid));
    command.args([
        "-t1",
        &format!("-c{connections}"),
        &format!("-d{SECONDS}s"),
        "--timeout=10s",
        "-s",
        "report.lua",
    ]);
    let line =
        Process::spawn("wrk", command.arg(contestant.url(is_tls)), sandbox).line_after("figures ").await;
    let numbers: Vec<f64> = line.expect("wrk has run").split(' ').flat_map(str::parse).collect();
    let [requests, micros, p99_micros, errors] = numbers[..] else { panic!("wrk gave {numbers:?}") };
    assert_eq!(errors, 0.0, "requests through {} failed", contestant.name);
    let cpu_micros = (cpu(contestant.pid) - cpu_before) * 1e6 / requests;
    Figures { rate: requests * 1e6 / micros, p99_ms: p99_micros / 1000.0, cpu_micros }
}

impl Figures {
    pub fn median_of(runs: &[Self]) -> Self {
        let of = |figure: fn(&Self) -> f64| median(&Vec::from_iter(runs.iter().map(figure)));
        Self { rate: of(|run| run.rate), p99_ms: of(|run| run.p99_ms), cpu_micros: of(|run| run.cpu_micros) }
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:.0} a second, p99 {:.2} ms, {:.1} µs of CPU each",
            self.rate, self.p99_ms, self.cpu_micros
        )
    }
}
