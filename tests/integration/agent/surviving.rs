//! The death of an agent, a supervisor or the servers.

use std::fs;

use super::{POD, one_node, reality, scale};
use crate::support::*;

/// Returns once a report has arrived from the agent as it is now.
async fn until_heard(server: &Api, app: &str) {
    server.settled_rc(rc(&manifest(app, "v1"), 1)).await;
}

#[tokio::test]
async fn ending_the_agent_in_any_way_changes_no_pid_and_no_health() {
    let (server, mut agent) = one_node().await;
    server.settled_rc(rc(&http_pod("web", "v1"), 1)).await;
    let (before, pids) = (server.read(POD).await, agent.pids("web"));

    assert!(agent.stop().await.success());
    agent.start_again();
    until_heard(&server, "after-term").await;
    agent.kill().await;
    agent.start_again();
    until_heard(&server, "after-kill").await;
    agent.process.ctrl_c();
    assert!(agent.process.wait().await.success());
    agent.start_again();
    until_heard(&server, "after-ctrl-c").await;

    // With `healthy_since`, which the shortest dip would have moved.
    assert_eq!(server.read(POD).await, before);
    assert_eq!(agent.pids("web"), pids);
}

#[tokio::test]
async fn output_is_captured_while_the_agent_is_away() {
    let (server, mut agent) = one_node().await;
    let speaks_on_cue = "until [ -e cue ]; do sleep 0.05; done; echo heard; exec sleep 600";
    server.settled_rc(rc(&script_pod("web", speaks_on_cue), 1)).await;
    agent.kill().await;
    fs::write(agent.pod_file("web", "cue"), "").unwrap();
    assert_eq!(agent.written("web", "../logs/main.log").await, "heard");
}

#[tokio::test]
async fn an_agent_whose_binary_is_replaced_still_starts_pods_and_its_successor_takes_them_up() {
    let (server, sandbox) = (Server::start().await, Sandbox::new());
    // Beside the real one, so that a link will do for a copy.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let binary = folder.path().join("rollfarm");
    fs::hard_link(env!("CARGO_BIN_EXE_rollfarm"), &binary).unwrap();
    let mut agent =
        Agent::run(Agent::command(sandbox.command(&binary), &sandbox, &server, "n1"), &sandbox, "n1");
    agent.until_logged("joined").await;

    fs::remove_file(&binary).unwrap();
    server.settled_rc(rc(&http_pod("web", "v1"), 1)).await;
    let (before, pids) = (server.read(POD).await, agent.pids("web"));
    agent.stop().await;
    fs::hard_link(env!("CARGO_BIN_EXE_rollfarm"), &binary).unwrap();
    agent.start_again();
    until_heard(&server, "other").await;
    assert_eq!((server.read(POD).await, agent.pids("web")), (before, pids));
}

#[tokio::test]
async fn a_killed_supervisor_leaves_no_stray_and_no_double() {
    let (server, agent) = one_node().await;
    // Each start notes whether the child of the start before it is still there.
    let forks = "[ -e child ] && grep -qs . /proc/$(cat child)/cmdline && echo > doubled
        (trap '' TERM; exec sleep 600) & echo $! > child; wait";
    let main = script(forks).with(json!({"restart_timeout": "300ms"}));
    let launchables = json!({"main": main, "server": http_service("v1")});
    server.settled_rc(rc(&http_pod("web", "v1").with(json!({"launchables": launchables})), 1)).await;
    agent.written("web", "child").await;
    let before = agent.until_pids("web", 3).await;
    let port = server.read(POD).await["reality"]["port"].take();

    send_signal(agent.supervisors("web")[0], Signal::KILL);
    let after =
        reality(&server, POD, |reality| reality["restarts"] == 1 && reality["health"] == "passing").await;
    assert!(!before.into_iter().any(is_running));
    assert_eq!(after["port"], port);
    agent.until_pids("web", 3).await;
    assert_eq!(agent.supervisors("web").len(), 1);
    assert!(!agent.pod_file("web", "doubled").exists());
}

#[tokio::test]
async fn with_the_server_away_pods_keep_running_and_lost_ones_are_started_again() {
    let (mut server, mut agent) = one_node().await;
    let web = server.settled_rc(rc(&http_pod("web", "v1"), 1)).await;
    server.settled_rc(rc(&manifest("lost", "v1"), 1)).await;
    let (pids, lost) = (agent.pids("web"), agent.until_pids("lost", 1).await);

    server.kill().await;
    agent.until_logged("cannot watch").await;
    agent.kill().await;
    send_signal(agent.supervisors("lost")[0], Signal::KILL);
    send_signal(lost[0], Signal::KILL);
    agent.start_again();
    let is_new = async || agent.pids("lost").into_iter().find(|pid| *pid != lost[0]);
    eventually("the lost pod runs again", is_new).await;

    server.start_again().await;
    reality(&server, "/v1/pods/n1/lost", |reality| reality["restarts"] == 1).await;
    assert_eq!(agent.pids("web"), pids);
    scale(&server, &web, 0).await;
    server.until_gone(POD).await;
}

#[tokio::test]
async fn a_server_that_falls_silent_is_left_for_the_next() {
    let server = Server::with(&["--node-timeout", "3s"]).await;
    let proxy = Proxy::tcp(server.address().parse().unwrap()).await;
    let servers = format!("{},{}", proxy.url(), server.url());
    let agent = Agent::with(&server, "n1", &["--server", &servers]).await;
    server.settled_rc(rc(&manifest("web", "v1"), 1)).await;
    let pids = agent.until_pids("web", 1).await;

    proxy.go_silent();
    until_heard(&server, "other").await;
    assert_eq!(agent.pids("web"), pids);
}
