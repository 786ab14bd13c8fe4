//! The proxy beside nginx and HAProxy: `cargo bench --bench proxy`.
//!
//! Each has one worker on a core of its own. wrk and the upstream share another.

#[path = "../common/mod.rs"]
mod common;
mod peers;
#[path = "../../tests/integration/support/mod.rs"]
mod support;
mod wrk;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use common::processes::pss_mib;
use common::{median, percentile, verdict};
use peers::{Contestant, UPSTREAM_PORT};
use support::*;

const ROUNDS: usize = 3;
const CONNECTIONS: u32 = 64;
const MANY_CONNECTIONS: u32 = 1000;
const MEMBER_CHANGES: usize = 200;
/// For a route with TLS. wrk checks no certificate, and names the address that it connects to.
const TLS_HOST: &str = "localhost";

fn main() -> ExitCode {
    common::isolate_with_more_ports();
    if common::drive(measure()).contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

async fn measure() -> Vec<bool> {
    let (mut postgres, sandbox) = (Postgres::start().await, Sandbox::new());
    postgres.stop().await;
    postgres.start_with(&["fsync=on"]).await;
    let args = ["--node-timeout", "1h", "--secret-key-file", &key_file(&sandbox, "key", "a")];
    let server = Server::on(&postgres.new_database().await, &args).await;
    let certificate = rcgen::generate_simple_self_signed([TLS_HOST.to_owned()]).unwrap();
    let pem = [certificate.cert.pem(), certificate.signing_key.serialize_pem()];
    let member = Member::behind_routes(&server, &pem).await;
    let _upstream = peers::upstream(&sandbox);

    let mut command = peers::on_own_core(&sandbox, env!("CARGO_BIN_EXE_rollfarm"));
    command = ProxyProcess::command(command, &sandbox, &server).await;
    command.args(["--access-log", "off"]);
    let ours = ProxyProcess::run(command, &sandbox).await;
    ours.until_answer(peers::ANSWER).await;
    let (nginx, haproxy) = (peers::nginx(&sandbox, &pem), peers::haproxy(&sandbox, &pem));
    let contestants = [Contestant::of(&ours), nginx.contestant.clone(), haproxy.contestant.clone()];
    let mut is_met = Vec::new();
    for is_tls in [false, true] {
        is_met.extend(compare(&sandbox, &contestants, is_tls).await);
        is_met.push(memory(&server, is_tls).await);
    }
    is_met.push(member_changes(&member, &ours).await);
    is_met
}

/// The one pod of the routes, which the upstream stands in for.
struct Member {
    node: FakeNode,
    pod: Value,
}

impl Member {
    async fn behind_routes(server: &Server, [certificate, key]: &[String; 2]) -> Self {
        let node = FakeNode::register(server, "n1").await;
        server.patch("/v1/nodes/n1", json!({"address": "127.0.0.1"})).await.expect(200);
        node.report_pods(&[]).await;
        for (path, body) in [
            ("deployments/web", rc(&v1(), 1)),
            ("secrets/tls", json!({"apps": ["web"], "values": {"certificate": certificate, "key": key}})),
            ("routes/plain", json!({"deployment": "web", "hosts": [ProxyProcess::HOST, "127.0.0.1"]})),
            ("routes/tls", json!({"deployment": "web", "hosts": [TLS_HOST], "tls": {"secret": "tls"}})),
        ] {
            server.put(&format!("/v1/{path}"), body).await.expect(201);
        }
        let member = Self { pod: node.intent_for("web").await, node };
        member.report("passing").await;
        server.get("/v1/deployments/web/wait").await.expect(200);
        member
    }

    async fn report(&self, health: &str) {
        let entry = FakeNode::answer(&self.pod, "running", health).with(json!({"port": UPSTREAM_PORT}));
        self.node.report_pods(&[entry]).await;
    }
}

/// They take turns, so that a slow minute of the machine falls on all.
async fn compare(sandbox: &Sandbox, contestants: &[Contestant; 3], is_tls: bool) -> [bool; 2] {
    let mut runs = [(); 3].map(|()| Vec::new());
    for _ in 0..ROUNDS {
        for (contestant, runs) in contestants.iter().zip(&mut runs) {
            runs.push(wrk::run(sandbox, contestant, is_tls, CONNECTIONS).await);
        }
    }
    let medians = runs.map(|runs| wrk::Figures::median_of(&runs));
    println!("{}, {CONNECTIONS} connections:", if is_tls { "TLS" } else { "plain" });
    for (contestant, figures) in contestants.iter().zip(&medians) {
        println!("  {:9}{figures}", contestant.name);
    }
    let [ours, nginx, haproxy] = medians;
    let (rate, p99) =
        (ours.rate / nginx.rate.max(haproxy.rate), ours.p99_ms / nginx.p99_ms.min(haproxy.p99_ms));
    println!("  {rate:.2} times the best rate; target 0.9: {}", verdict(rate >= 0.9));
    println!("  {p99:.2} times the best p99; target 1.2: {}", verdict(p99 <= 1.2));
    [rate >= 0.9, p99 <= 1.2]
}

/// Of a new proxy with its default threads, and with its access log on.
async fn memory(server: &Server, is_tls: bool) -> bool {
    let proxy = ProxyProcess::with(server, &["--access-log", "/dev/null"]).await;
    proxy.until_answer(peers::ANSWER).await;
    let (contestant, mut peak) = (Contestant::of(&proxy), 0.0_f64);
    let keep_measuring = async {
        loop {
            peak = peak.max(pss_mib(proxy.process.pid()));
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::select! { _ = wrk::run(&proxy.sandbox, &contestant, is_tls, MANY_CONNECTIONS) => {}, () = keep_measuring => {} }
    println!(
        "  with {MANY_CONNECTIONS} busy connections it peaks at {peak:.1} MiB (PSS); target 50: {}",
        verdict(peak < 50.0)
    );
    peak < 50.0
}

/// From sending a node's report until the proxy answers accordingly.
async fn member_changes(member: &Member, proxy: &ProxyProcess) -> bool {
    let mut millis = Vec::new();
    for (health, status) in [("critical", 503), ("passing", 200)].into_iter().cycle().take(MEMBER_CHANGES) {
        tokio::time::sleep(Duration::from_millis(20)).await;
        let sent = Instant::now();
        member.report(health).await;
        in_time("the proxy follows", async { while proxy.get("/").await.status != status {} }).await;
        millis.push(sent.elapsed().as_secs_f64() * 1000.0);
    }
    let (middle, worst) = (median(&millis), percentile(&millis, 0.99));
    println!(
        "a change of members: p50 {middle:.1} ms, p99 {worst:.1} ms; target 20 ms: {}",
        verdict(middle <= 20.0)
    );
    middle <= 20.0
}
