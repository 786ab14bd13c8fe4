//! The harness keeps its own promise to leave nothing behind.

use std::path::Path;

use crate::support::*;

/// Set for the copy of the test binary that gets killed.
const VICTIM: &str = "ROLLFARM_TEST_VICTIM";

/// Starts a process that leaves its parent, as a pod's supervisor does.
async fn start_detached(sandbox: &Sandbox) -> u32 {
    let mut shell =
        Process::spawn("sh", sandbox.command("sh").args(["-c", "sleep 300 & echo pid $!"]), sandbox);
    shell.line_after("pid ").await.unwrap().parse().unwrap()
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "detached processes are found through /proc")]
async fn a_sandbox_takes_its_detached_processes_with_it_and_no_others() {
    let (sandbox, other) = (Sandbox::new(), Sandbox::new());
    let (pid, other_pid) = (start_detached(&sandbox).await, start_detached(&other).await);
    let path = sandbox.path().to_owned();
    assert!(is_running(pid));

    drop(sandbox);

    eventually("the process is gone", async || (!is_running(pid)).then_some(())).await;
    assert!(!path.exists());
    assert!(is_running(other_pid));
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "detached processes are found through /proc")]
async fn a_killed_test_binary_leaves_no_process_and_no_folder() {
    let sandbox = Sandbox::new();
    if std::env::var_os(VICTIM).is_some() {
        let postgres = Postgres::start().await;
        let pid_file = std::fs::read_to_string(postgres.data().join("postmaster.pid")).unwrap();
        let pids = [pid_file.lines().next().unwrap().parse().unwrap(), start_detached(&sandbox).await];
        println!("started {}", json!({"pids": pids, "folder": sandbox.path().parent()}));
        return tokio::time::sleep(PATIENCE).await;
    }
    let mut command = sandbox.command(std::env::current_exe().unwrap());
    command.args(["--nocapture", "a_killed_test_binary_leaves_no_process_and_no_folder"]).env(VICTIM, "1");
    command.env("ROLLFARM_POSTGRES_BIN", programs().await.path_of(""));
    let mut victim = Process::spawn("the test binary", &mut command, &sandbox);
    let started: Value = serde_json::from_str(&victim.line_after("started ").await.unwrap()).unwrap();
    let pids: Vec<u32> = serde_json::from_value(started["pids"].clone()).unwrap();
    let folder = Path::new(text(&started["folder"]));
    assert!(folder.exists() && pids.iter().all(|pid| is_running(*pid)));

    victim.end_with(Signal::KILL).await;

    let is_clean = || !folder.exists() && !pids.iter().any(|pid| is_running(*pid));
    eventually("nothing is left", async || is_clean().then_some(())).await;
}

#[tokio::test]
async fn each_test_has_a_database_of_its_own() {
    let (first, second) = (Database::new().await, Database::new().await);
    sqlx::query("CREATE TABLE mine ()").execute(&mut first.connect().await).await.unwrap();
    let count = "SELECT count(*) FROM pg_tables WHERE tablename = 'mine'";
    assert_eq!((first.number(count).await, second.number(count).await), (1, 0));
}
