//! One operator's reads and writes, made while something else goes on.

use std::time::{Duration, Instant};

use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::common::bodies;
use crate::common::http::{Connection, Pool};
use crate::common::percentile;

/// In milliseconds.
#[derive(Default)]
pub struct Latencies {
    pub reads: Vec<f64>,
    pub writes: Vec<f64>,
}

impl Latencies {
    pub fn p99s(&self) -> [f64; 2] {
        [percentile(&self.reads, 0.99), percentile(&self.writes, 0.99)]
    }
}

/// Reads and relabels one RC in turn, with short pauses, until `work` is done. It has a thread of its
/// own, or it would measure the queue of the simulated agents.
pub async fn during(api: &Pool, work: impl Future<Output = ()>) -> Latencies {
    let rc = api.json("POST", "/v1/rcs", &bodies::rc("probe", "*")).await;
    let path = format!("/v1/rcs/{}", rc["id"].as_str().unwrap());
    let (connection, stop) = (Connection::to(&api.endpoint), CancellationToken::new());
    let probing = probe(connection, path, stop.clone());
    let thread = std::thread::spawn(|| crate::common::drive(probing));
    work.await;
    stop.cancel();
    tokio::task::spawn_blocking(|| thread.join().unwrap()).await.unwrap()
}

async fn probe(mut connection: Connection, path: String, stop: CancellationToken) -> Latencies {
    let mut latencies = Latencies::default();
    while !stop.is_cancelled() {
        let patch = json!({"labels": {"round": latencies.writes.len().to_string()}}).to_string();
        for (method, body, times) in
            [("GET", String::new(), &mut latencies.reads), ("PATCH", patch, &mut latencies.writes)]
        {
            let began = Instant::now();
            connection.send(method, &path, body).await.unwrap();
            times.push(began.elapsed().as_secs_f64() * 1000.0);
            tokio::time::sleep(Duration::from_millis(4)).await;
        }
    }
    latencies
}
