//! An agent whose data folder is on a small disk that runs out of room or of inodes.

use std::fs;
use std::path::PathBuf;

use super::{POD, reality, scale};
use crate::support::*;

/// An agent that has its data folder and its own log on a tmpfs, which only it and its pods have mounted.
struct SmallHost {
    agent: Agent,
    /// The data folder, as this process can reach it.
    disk: PathBuf,
}

impl SmallHost {
    async fn start(server: &Api) -> Self {
        let sandbox = Sandbox::new();
        let folder = sandbox.join("agent");
        fs::create_dir(&folder).unwrap();
        let mut unshare = sandbox.command("unshare");
        unshare.args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
        let mount = r#"mount -t tmpfs -o size=1m,nr_inodes=100 small "$0" && mkdir "$0/pods" && exec "$@" 2> "$0/log""#;
        fs::create_dir(sandbox.join("agent/pods")).unwrap();
        unshare.args(["--mount", "sh", "-c", mount, &folder, env!("CARGO_BIN_EXE_rollfarm")]);
        let agent = Agent::run(Agent::command(unshare, &sandbox, server, "n1"), &sandbox, "n1");
        server.until("/v1/nodes", |nodes| nodes["items"] != json!([])).await;
        let disk = format!("/proc/{}/root{folder}", agent.process.pid()).into();
        Self { agent, disk }
    }

    /// The log goes first, so that its last block has no room either.
    fn fill(&self) {
        let log = fs::File::options().append(true).open(self.disk.join("log")).unwrap();
        log.set_len(0).unwrap();
        let full = fs::write(self.disk.join("filler"), vec![1; 2 << 20]).unwrap_err();
        assert_eq!(full.kind(), std::io::ErrorKind::StorageFull);
    }

    fn use_up_inodes(&self) {
        let full = (0..100).find_map(|name| fs::write(self.disk.join(name.to_string()), "").err());
        assert_eq!(full.unwrap().kind(), std::io::ErrorKind::StorageFull);
    }
}

#[tokio::test]
async fn pods_are_stopped_when_no_file_can_be_made_even_one_whose_supervisor_has_died() {
    let server = Server::start().await;
    let host = SmallHost::start(&server).await;
    let web = server.settled_rc(rc(&manifest("web", "v1"), 1)).await;
    let slow = script("trap '' TERM; exec sleep 600").with(json!({"restart_timeout": "2s"}));
    let orphan = server.settled_rc(rc(&json!({"id": "orphan", "launchables": {"main": slow}}), 1)).await;
    let supervisor = host.agent.supervisors("orphan")[0];
    host.use_up_inodes();

    send_signal(supervisor, Signal::KILL);
    scale(&server, &web, 0).await;
    scale(&server, &orphan, 0).await;
    server.until("/v1/pods", |pods| pods["items"] == json!([])).await;
    for app in ["web", "orphan"] {
        assert_eq!((host.agent.pids(app), host.agent.supervisors(app)), (vec![], vec![]), "{app}");
    }
}

#[tokio::test]
async fn a_release_that_fails_on_a_full_disk_names_it_and_is_rolled_back_to_the_same_process() {
    let server = Server::start().await;
    let host = SmallHost::start(&server).await;
    server.release_web(&http_pod("web", "v1"), json!({})).await.expect(200);
    let pids = host.agent.pids("web");
    host.fill();

    let problem = server.release_web(&http_pod("web", "v2"), json!({})).await.problem(409, "roll_failed");
    assert!(text(&problem["failing_pods"][0]["message"]).contains("data folder is full"), "{problem}");
    server.until("/v1/deployments/web", |web| web["status"]["phase"] == "rolled_back").await;
    let back = reality(&server, POD, |reality| reality["health"] == "passing").await;
    assert_eq!(host.agent.pids("web"), pids);

    fs::remove_file(host.disk.join("filler")).unwrap();
    let is_saved = async || {
        let run: Value = serde_json::from_slice(&fs::read(host.disk.join("pods/web/run.json")).ok()?).ok()?;
        (run["intent"]["serial"] == back["serial"]).then_some(())
    };
    eventually("the new intent is on disk", is_saved).await;
}

#[tokio::test]
async fn a_program_that_restarts_on_a_full_disk_is_healthy_again() {
    let server = Server::start().await;
    let host = SmallHost::start(&server).await;
    server.settled_rc(rc(&http_pod("web", "v1"), 1)).await;
    host.fill();

    send_signal(host.agent.pids("web")[0], Signal::KILL);
    reality(&server, POD, |reality| reality["restarts"] == 1 && reality["health"] == "passing").await;
}
