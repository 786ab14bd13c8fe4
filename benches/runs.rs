//! The speed of runs and shells, and the cost of idle tasks and of floods: `cargo bench --bench runs`.

#[path = "common/mod.rs"]
mod common;
#[path = "../tests/integration/support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use common::processes::{cpu, peak_mib, pss_mib};
use common::{median, percentile, verdict};
use futures_util::{StreamExt, future, stream};
use support::*;

const STARTS: usize = 200;
const KEYSTROKES: usize = 300;
/// As a fast typist.
const BETWEEN_KEYS: Duration = Duration::from_millis(50);
const NODES: usize = 100;
const SHORT_RUNS: usize = 1000;
const ROUNDS: usize = 5;
const CONNECTIONS: usize = 32;
const IDLE_TASKS: usize = 10_000;
/// Every controller gets a pass in this time.
const IDLE_FOR: Duration = Duration::from_secs(70);
const FLOOD_FOR: Duration = Duration::from_secs(10);
const PATIENT: [&str; 2] = ["--node-timeout", "1h"];

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let mut postgres = Postgres::start().await;
    postgres.stop().await;
    postgres.start_with(&["fsync=on"]).await;
    let server = async || Server::on(&postgres.new_database().await, &PATIENT).await;

    let is_met = [
        on_a_real_agent(&server().await).await,
        short_runs(&server().await).await,
        idle_tasks(&server().await).await,
    ];
    if is_met.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn report(what: &str, millis: &[f64], target: f64) -> bool {
    let (middle, worst) = (median(millis), percentile(millis, 0.99));
    println!(
        "{what}: p50 {middle:.1} ms, p99 {worst:.1} ms; target {target} ms: {}",
        verdict(middle <= target)
    );
    middle <= target
}

async fn on_a_real_agent(server: &Server) -> bool {
    let agent = Agent::start(server, "n1").await;
    let artifacts = FileServer::of(&server.sandbox).await;
    let archive = tarball(&server.sandbox, "v1", &[("bin/launch", "exec sleep 3600")]);
    server.release_web(&hoist_pod(&artifacts.url(&archive)), json!({})).await.expect(200);
    let starts_in_time = report("from the request to a run's process", &starts(server).await, 50.0);

    let other = Server::on(server.database(), &PATIENT).await;
    let echoes_in_time = report("a keystroke's echo, across two servers", &echoes(&other).await, 20.0);
    floods(server, &other, &agent).await;
    starts_in_time && echoes_in_time
}

/// The process prints the time at which it runs.
async fn starts(server: &Server) -> Vec<f64> {
    let mut millis = Vec::new();
    for _ in 0..STARTS {
        let sent = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
        let run = server
            .post("/v1/runs", json!({"deployment": "web", "command": ["date", "+%s.%N"]}))
            .await
            .expect(201);
        let run = server.read(&format!("{}/wait", path_of(&run))).await;
        millis.push((text(&run["status"]["log_tail"]).parse::<f64>().unwrap() - sent) * 1000.0);
    }
    millis
}

/// From a key on the CLI's terminal to its echo by the pod's.
async fn echoes(server: &Server) -> Vec<f64> {
    let mut terminal =
        Terminal::run(server.cli_command(&["exec", "web", "--", "sh", "-c", "echo ready; cat"]));
    terminal.until_shown("ready").await;
    let mut millis = Vec::new();
    for _ in 0..KEYSTROKES {
        tokio::time::sleep(BETWEEN_KEYS).await;
        let pressed = Instant::now();
        terminal.press("x").await;
        terminal.until_shown("x").await;
        millis.push(pressed.elapsed().as_secs_f64() * 1000.0);
    }
    millis
}

/// `yes` as a run, and in a shell whose caller reads nothing.
async fn floods(server: &Server, other: &Server, agent: &Agent) {
    let processes = [
        ("the agent's server", &server.process),
        ("the caller's", &other.process),
        ("the agent", &agent.process),
    ];
    let before = processes.map(|(_, process)| pss_mib(process.pid()));
    let run = server.post("/v1/runs", json!({"deployment": "web", "command": ["yes"]})).await.expect(201);
    let _unread = Terminal::run(other.cli_command(&["exec", "web", "--", "yes"]));
    tokio::time::sleep(FLOOD_FOR).await;
    for ((name, process), before) in processes.into_iter().zip(before) {
        println!("under two floods, {name} grew by {:.1} MiB", pss_mib(process.pid()) - before);
    }
    println!(
        "the flooding run's supervisor peaked at {:.1} MiB RSS",
        peak_mib(agent.supervisors_of_run(&run)[0])
    );
}

/// It asks to start each of its runs, and reports a success at once.
async fn be_node(api: Api, mut runs: Watch, ended: tokio::sync::mpsc::Sender<()>) {
    while let Some(event) = runs.next_or_end().await {
        if event.object()["status"]["phase"] == "pending" {
            let (api, ended, run) = (api.clone(), ended.clone(), event.object().clone());
            tokio::spawn(async move {
                let ticket = json!({"ticket": run["id"]});
                api.post(&format!("{}/start", path_of(&run)), ticket.clone()).await.expect(204);
                let success = ticket.with(json!({"phase": "succeeded", "exit_code": 0}));
                api.post(&format!("{}/report", path_of(&run)), success).await.expect(204);
                ended.send(()).await.unwrap();
            });
        }
    }
}

async fn short_runs(server: &Server) -> bool {
    let (ended, mut endings) = tokio::sync::mpsc::channel(SHORT_RUNS);
    let mut nodes = tokio::task::JoinSet::new();
    for name in (0..NODES).map(|number| format!("n{number}")) {
        let api = server.grant(json!({"role": "node", "node": name})).await;
        let report = FakeNode::register(&api, &name).await.report(json!({"pods": []}));
        report.header("rollfarm-agent-version", env!("CARGO_PKG_VERSION")).await.expect(204);
        let runs = server.watch(&format!("/v1/runs?watch=true&node={name}")).await;
        nodes.spawn(be_node(api, runs, ended.clone()));
    }
    server
        .put("/v1/tasks/short", json!({"manifest": manifest("short", "v1"), "node_selector": "*"}))
        .await
        .expect(201);

    let mut millis = Vec::new();
    for _ in 0..ROUNDS {
        let began = Instant::now();
        let ask = async |_| _ = server.post("/v1/runs", json!({"task": "short"})).await.expect(201);
        stream::iter(0..SHORT_RUNS).for_each_concurrent(CONNECTIONS, ask).await;
        for _ in 0..SHORT_RUNS {
            in_time("a run ends", endings.recv()).await;
        }
        millis.push(began.elapsed().as_secs_f64() * 1000.0);
    }
    report(&format!("{SHORT_RUNS} short runs on {NODES} simulated nodes"), &millis, 2000.0)
}

async fn idle_tasks(server: &Server) -> bool {
    let create = |number| {
        let task = json!({"manifest": manifest(&format!("app{number}"), "v1"), "node_selector": "*", "schedule": "0 0 29 2 *"});
        server.put(&format!("/v1/tasks/t{number}"), task).into_future()
    };
    let created = stream::iter(0..IDLE_TASKS).map(create).buffer_unordered(CONNECTIONS);
    created.for_each(|reply| future::ready(_ = reply.expect(201))).await;

    let (pid, revision) = (server.process.pid(), server.revision().await);
    let cpu_before = cpu(pid);
    tokio::time::sleep(IDLE_FOR).await;
    let (writes, cores) =
        (server.revision().await - revision, (cpu(pid) - cpu_before) / IDLE_FOR.as_secs_f64());
    println!(
        "{IDLE_TASKS} idle tasks for {IDLE_FOR:?}: {writes} writes, {cores:.3} cores, {:.0} MiB; target no write: {}",
        pss_mib(pid),
        verdict(writes == 0)
    );
    writes == 0
}
