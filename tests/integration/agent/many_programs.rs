//! A pod of many programs costs in proportion to their number.

use std::fs;

use super::{POD, one_node, scale};
use crate::support::*;

const PROGRAMS: usize = 300;

fn reads_by(pid: u32) -> usize {
    let counts = fs::read_to_string(format!("/proc/{pid}/io")).unwrap();
    counts.lines().find_map(|line| line.strip_prefix("syscr: ")?.parse().ok()).unwrap()
}

/// A supervisor's count of reads takes in those of the children that it has reaped, and is read while one
/// last program holds out. A scan of `/proc` for each program would take over 90,000.
#[tokio::test]
async fn stopping_300_programs_takes_a_few_looks_at_each() {
    let (server, agent) = one_node().await;
    let sleeper = json!({"launchable_type": "exec", "command": ["sleep", "600"]});
    let mut launchables: Value =
        (0..PROGRAMS).map(|number| (format!("p{number}"), sleeper.clone())).collect();
    launchables["last"] = script("trap '' TERM; echo $$ > last; exec sleep 600");
    let rc = server.settled_rc(rc(&json!({"id": "web", "launchables": launchables}), 1)).await;
    let last = agent.written("web", "last").await.parse().unwrap();
    agent.until_pids("web", PROGRAMS + 1).await;
    let cursor = server.read(&format!("{POD}/logs")).await["cursor"].take();
    server.get(&format!("{POD}/logs")).query("after", text(&cursor)).await.expect(200);
    let supervisor = agent.supervisors("web")[0];
    let reads_before = reads_by(supervisor);
    let on_host = fs::read_dir("/proc").unwrap().count();

    scale(&server, &rc, 0).await;
    agent.until_pids("web", 1).await;
    let reads = reads_by(supervisor) - reads_before;
    assert!(reads < 100 * on_host, "{reads} reads, with {on_host} processes on the host");
    send_signal(last, Signal::KILL);
    server.until_gone(POD).await;
}
