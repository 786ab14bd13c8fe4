//! Which signal asks a program to stop, and which of its processes get it.

use std::fs;

use super::{POD, one_node, reality, scale};
use crate::support::*;

/// A main process and a worker that it forks, as Celery has. Each notes the signals that it gets in a
/// file of its own. A signal ends the worker. The main process goes on until the file `may-exit` exists.
const POOL: &str = r#"
import os, signal, sys, time
role = "main" if os.fork() else "worker"
name = sys.argv[1] + "." + role
def note(number, frame):
    with open(name, "a") as file:
        print(signal.Signals(number).name, file=file)
    if role == "worker":
        os._exit(0)
for number in [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1]:
    signal.signal(number, note)
with open(name + ".pid", "w") as file:
    print(os.getpid(), file=file)
while not (role == "main" and os.path.exists("may-exit")):
    time.sleep(0.02)
"#;

fn pool(name: &str, settings: Value) -> Value {
    json!({"launchable_type": "exec", "command": ["python3", "-c", POOL, name]}).with(settings)
}

/// Returns the RC once both processes of each pool are listening for signals.
async fn start(server: &Api, agent: &Agent, launchables: Value) -> Value {
    let rc = server.settled_rc(rc(&json!({"id": "web", "launchables": launchables}), 1)).await;
    for name in launchables.as_object().unwrap().keys() {
        agent.written("web", &format!("{name}.main.pid")).await;
        agent.written("web", &format!("{name}.worker.pid")).await;
    }
    rc
}

async fn pid_of(agent: &Agent, process: &str) -> u32 {
    agent.written("web", &format!("{process}.pid")).await.parse().unwrap()
}

fn let_main_processes_exit(agent: &Agent) {
    fs::write(agent.pod_file("web", "may-exit"), "").unwrap();
}

#[tokio::test]
async fn each_launchable_gets_its_own_stop_signal_in_all_its_processes() {
    let (server, agent) = one_node().await;
    let launchables = json!({"a": pool("a", json!({"stop_signal": "sigint"})), "b": pool("b", json!({}))});
    let rc = start(&server, &agent, launchables).await;

    scale(&server, &rc, 0).await;
    agent.written("web", "a.main").await;
    agent.written("web", "b.main").await;
    let_main_processes_exit(&agent);
    server.until_gone(POD).await;
    for (process, signals) in
        [("a.main", "SIGINT"), ("a.worker", "SIGINT"), ("b.main", "SIGTERM"), ("b.worker", "SIGTERM")]
    {
        assert_eq!(agent.written("web", process).await, signals, "{process}");
    }
}

#[tokio::test]
async fn a_release_lets_a_job_finish_and_signals_the_workers_only_once_the_main_process_has_exited() {
    let (server, agent) = one_node().await;
    let settings = json!({"stop_signal": "INT", "stop_main_only": true});
    let old = start(&server, &agent, json!({"a": pool("a", settings)})).await;
    let worker = pid_of(&agent, "a.worker").await;

    let roll = server.create_roll(roll(&old, &manifest("web", "v2"))).await;
    assert_eq!(agent.written("web", "a.main").await, "SIGINT");
    // Another pod comes up meanwhile, by when the worker would long have acted on a signal.
    server.settled_rc(rc(&manifest("other", "v1"), 1)).await;
    assert!(is_running(worker) && !agent.pod_file("web", "a.worker").exists());

    let_main_processes_exit(&agent);
    server.until_phase(&roll, "succeeded").await;
    assert_eq!(agent.written("web", "a.worker").await, "SIGINT");
}

#[tokio::test]
async fn the_final_kill_takes_the_processes_that_were_spared_the_stop_signal() {
    let (server, agent) = one_node().await;
    let settings = json!({"stop_main_only": true, "restart_timeout": "300ms"});
    let rc = start(&server, &agent, json!({"a": pool("a", settings)})).await;

    scale(&server, &rc, 0).await;
    server.until_gone(POD).await;
    assert!(agent.pids("web").is_empty());
    assert!(!agent.pod_file("web", "a.worker").exists());
}

#[tokio::test]
async fn what_a_killed_supervisor_left_is_stopped_as_its_launchables_ask() {
    let (server, agent) = one_node().await;
    let launchables = json!({
        "a": pool("a", json!({"stop_signal": "USR1", "stop_main_only": true})),
        "b": pool("b", json!({})),
    });
    start(&server, &agent, launchables).await;
    let worker = pid_of(&agent, "a.worker").await;

    send_signal(agent.supervisors("web")[0], Signal::KILL);
    assert_eq!(agent.written("web", "a.main").await, "SIGUSR1");
    assert_eq!(agent.written("web", "b.worker").await, "SIGTERM");
    server.settled_rc(rc(&manifest("other", "v1"), 1)).await;
    assert!(is_running(worker));

    let_main_processes_exit(&agent);
    reality(&server, POD, |reality| reality["restarts"].as_u64() >= Some(1)).await;
    assert!(!is_running(worker));
    assert_eq!(agent.written("web", "a.main").await, "SIGUSR1");
    assert!(agent.written("web", "a.worker").await.starts_with("SIGUSR1"));
}

#[tokio::test]
async fn a_program_hears_a_stop_signal_that_its_agent_was_started_to_ignore() {
    let (server, sandbox) = (Server::start().await, Sandbox::new());
    let mut nohup = sandbox.command("sh");
    nohup.args(["-c", r#"trap '' HUP; exec "$@""#, "sh", env!("CARGO_BIN_EXE_rollfarm")]);
    let agent = Agent::run(Agent::command(nohup, &sandbox, &server, "n1"), &sandbox, "n1");
    // A shell cannot trap a signal that was ignored when it started.
    let main = script("trap 'echo > heard; exit' HUP; echo > ready; sleep 600 & wait");
    let launchables = json!({"main": main.with(json!({"stop_signal": "HUP"}))});
    let rc = server.settled_rc(rc(&json!({"id": "web", "launchables": launchables}), 1)).await;
    agent.written("web", "ready").await;

    scale(&server, &rc, 0).await;
    agent.written("web", "heard").await;
    server.until_gone(POD).await;
}
