//! A release on 20 real agents, beside a plain loop over the same processes: `cargo bench --bench release`.

#[path = "common/mod.rs"]
mod common;
#[path = "../tests/integration/support/mod.rs"]
mod support;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use common::{median, verdict};
use rustix::process::{Pid, kill_process};
use support::*;

const HOSTS: u16 = 20;
const ROUNDS: usize = 7;
const TARGET_MILLIS: f64 = 25.0;
/// Outside the range that agents pick from.
const FIRST_PORT: u16 = 18_100;
const PORT: &str = "${PORT}";
const SERVERS: [(&str, &[&str]); 2] = [
    ("Python's http.server", &["/usr/bin/python3", "-m", "http.server", "--bind", "127.0.0.1", PORT]),
    ("BusyBox httpd", &["busybox", "httpd", "-f", "-h", "/etc", "-p", PORT]),
];
/// A file that both serve.
const PATHS: [&str; 2] = ["/", "/os-release"];

/// A server of the plain loop. Dropping it stops it, and waits for that.
struct Plain(Child);

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    common::isolate();
    let mut postgres = Postgres::start().await;
    postgres.stop().await;
    postgres.start_with(&["fsync=on"]).await;
    let server = Server::on(&postgres.new_database().await, &[]).await;
    let _agents = Agent::fleet(&server, HOSTS.into()).await;

    let mut is_met = true;
    for ((name, command), path) in SERVERS.into_iter().zip(PATHS) {
        release(&server, command, path, 0).await;
        let ports = FIRST_PORT..FIRST_PORT + HOSTS;
        let mut plain: Vec<_> = ports.clone().map(|port| Plain::start(command, path, port)).collect();
        let (mut floors, mut releases) = (Vec::new(), Vec::new());
        for version in 1..=ROUNDS {
            let began = Instant::now();
            let replace = |(old, port)| {
                drop(old);
                Plain::start(command, path, port)
            };
            plain = plain.into_iter().zip(ports.clone()).map(replace).collect();
            floors.push(millis_a_step(began));

            let began = Instant::now();
            release(&server, command, path, version).await;
            releases.push(millis_a_step(began));
        }
        let (floor, step) = (median(&floors), median(&releases));
        let is_in_time = step - floor <= TARGET_MILLIS;
        println!(
            "{name}: {floor:.1} ms a step in a plain loop, {step:.1} ms in a release: {:.1} ms more; target {TARGET_MILLIS}: {}",
            step - floor,
            verdict(is_in_time)
        );
        is_met &= is_in_time;
    }
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn millis_a_step(began: Instant) -> f64 {
    began.elapsed().as_secs_f64() * 1000.0 / f64::from(HOSTS)
}

/// One host at a time, and a pod counts as soon as it passes its check.
async fn release(server: &Server, command: &[&str], path: &str, version: usize) {
    let launchable =
        json!({"launchable_type": "exec", "command": command, "env": {"VERSION": version.to_string()}});
    let status = json!({"port": "auto", "path": path, "http": true});
    let manifest = json!({"id": "web", "launchables": {"server": launchable}, "status": status});
    let rollout = json!({"minimum_replicas": HOSTS - 1, "min_healthy_time": "0s"});
    server.release_web(&manifest, json!({"replicas": HOSTS, "rollout": rollout})).await.expect(200);
}

impl Plain {
    /// Returns once it answers with 200.
    fn start(command: &[&str], path: &str, port: u16) -> Self {
        let mut server = Command::new(command[0]);
        server.args(command[1..].iter().map(|word| word.replace(PORT, &port.to_string())));
        let plain = Self(server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        let began = Instant::now();
        while !answer(port, path).is_ok_and(|answer| answer.split(' ').nth(1) == Some("200")) {
            assert!(began.elapsed() < PATIENCE, "{command:?} does not answer");
            std::thread::sleep(Duration::from_millis(1));
        }
        plain
    }
}

fn answer(port: u16, path: &str) -> std::io::Result<String> {
    let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port))?, String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    stream.read_to_string(&mut answer).map(|_| answer)
}

impl Drop for Plain {
    fn drop(&mut self) {
        kill_process(Pid::from_child(&self.0), Signal::TERM).ok();
        self.0.wait().ok();
    }
}
