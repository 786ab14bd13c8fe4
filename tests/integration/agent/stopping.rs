//! No process outlives its pod, and no pod is gone before its processes.

use std::fs;

use super::{POD, one_node, reality, scale};
use crate::support::*;

/// On TERM, it waits for the test's cue before it exits.
const SLOW_TO_EXIT: &str = "trap 'echo > termed; until [ -e may-exit ]; do sleep 0.05; done; exit' TERM
    echo $$ > pid; sleep 600 & wait";

#[tokio::test]
async fn the_whole_tree_dies_before_the_pod_is_gone_also_what_ignores_term_or_detached() {
    let (server, agent) = one_node().await;
    let tree = script(
        "(trap '' TERM; echo > deaf; exec sleep 600) &
        (setsid sh -c \"trap '' TERM; echo > detached; exec sleep 600\" &)
        wait",
    );
    let tree = tree.with(json!({"restart_timeout": "300ms"}));
    let launchables = json!({"main": tree, "other": script("exec sleep 600")});
    let rc = server.settled_rc(rc(&json!({"id": "web", "launchables": launchables}), 1)).await;
    agent.written("web", "deaf").await;
    agent.written("web", "detached").await;
    agent.until_pids("web", 4).await;

    scale(&server, &rc, 0).await;
    server.until_gone(POD).await;
    assert_eq!((agent.pids("web"), agent.supervisors("web")), (vec![], vec![]));
    assert!(!agent.data_dir().join("pods/web/config.yaml").exists());
}

#[tokio::test]
async fn a_new_serial_starts_afresh_but_only_after_the_old_process_has_exited() {
    let (server, agent) = one_node().await;
    let rc = server.settled_rc(rc(&script_pod("web", SLOW_TO_EXIT), 1)).await;
    let old_pid = agent.written("web", "pid").await;
    let old_serial = server.read(POD).await["intent"]["serial"].take();

    scale(&server, &rc, 0).await;
    agent.written("web", "termed").await;
    scale(&server, &rc, 1).await;
    let pod =
        server.until(POD, |pod| pod["intent"].is_object() && pod["reality"]["state"] == "stopping").await;
    assert_ne!(pod["intent"]["serial"], old_serial);
    // Another pod comes up meanwhile, by when the agent has long seen the new serial.
    server.settled_rc(crate::support::rc(&manifest("other", "v1"), 1)).await;
    assert_eq!(server.read(POD).await["reality"]["serial"], old_serial);
    assert_eq!(agent.written("web", "pid").await, old_pid);

    fs::write(agent.pod_file("web", "may-exit"), "").unwrap();
    let new = reality(&server, POD, |reality| reality["state"] == "running").await;
    assert!(!is_running(old_pid.parse().unwrap()));
    assert_eq!(new["restarts"], 0);
}

#[tokio::test]
async fn a_stop_goes_on_when_the_agent_is_killed_in_the_middle_of_it() {
    let (server, mut agent) = one_node().await;
    let rc = server.settled_rc(rc(&script_pod("web", SLOW_TO_EXIT), 1)).await;
    agent.written("web", "pid").await;
    scale(&server, &rc, 0).await;
    agent.written("web", "termed").await;

    agent.kill().await;
    agent.start_again();
    server.settled_rc(crate::support::rc(&manifest("other", "v1"), 1)).await;
    assert_eq!(server.read(POD).await["reality"]["state"], "stopping");
    fs::write(agent.pod_file("web", "may-exit"), "").unwrap();
    server.until_gone(POD).await;
    assert!(agent.pids("web").is_empty());
}

#[tokio::test]
async fn what_changed_while_the_agent_was_away_is_caught_up_on() {
    let (server, mut agent) = one_node().await;
    let running = server.settled_rc(rc(&manifest("web", "v1"), 1)).await;
    agent.stop().await;
    let never_seen = server.create_rc(rc(&manifest("brief", "v1"), 1)).await;
    server.until("/v1/pods/n1/brief", |pod| pod["intent"].is_object()).await;
    scale(&server, &running, 0).await;
    scale(&server, &never_seen, 0).await;
    server.until("/v1/pods/n1/brief", |pod| pod["intent"].is_null()).await;

    agent.start_again();
    server.until("/v1/pods", |pods| pods["items"] == json!([])).await;
    assert!(agent.pids("web").is_empty());
    assert!(!agent.data_dir().join("pods/brief").exists());
}

#[tokio::test]
async fn stop_pods_refuses_beside_an_agent_and_otherwise_ends_everything_gracefully() {
    let (server, mut agent) = one_node().await;
    let polite = script_pod("web", "trap 'echo > termed; exit' TERM; echo > ready; sleep 600 & wait");
    server.settled_rc(rc(&polite, 1)).await;
    server.settled_rc(rc(&manifest("orphan", "v1"), 1)).await;
    agent.written("web", "ready").await;

    let mut refused = Process::spawn("stop-pods", &mut agent.stop_pods(), &agent.sandbox);
    assert_eq!(refused.wait().await.code(), Some(1));
    assert!(refused.stderr().contains("an agent is running"), "{}", refused.stderr());
    assert!(!agent.pod_file("web", "termed").exists());

    agent.stop().await;
    send_signal(agent.supervisors("orphan")[0], Signal::KILL);
    assert!(Process::spawn("stop-pods", &mut agent.stop_pods(), &agent.sandbox).wait().await.success());
    for app in ["web", "orphan"] {
        assert_eq!((agent.pids(app), agent.supervisors(app)), (vec![], vec![]), "{app}");
    }
    assert!(agent.pod_file("web", "termed").exists());

    agent.start_again();
    agent.until_pids("orphan", 1).await;
}
