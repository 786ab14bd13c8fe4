//! What an operator or a pod may do to a supervisor or to a pod's files.

use std::fs;
use std::path::Path;

use rustix::fs::{CWD, Mode, mkfifoat};

use super::{POD, one_node, reality, scale};
use crate::support::*;

const POLITE: &str = "trap 'echo > \"$TRACE\"; exit' TERM; sleep 600 & wait";

/// A pod of two processes, which writes the file `APP.termed` in the sandbox when it gets TERM.
async fn polite_pod(server: &Api, agent: &Agent, app: &str) -> (Value, Vec<u32>) {
    let main = script(POLITE).with(json!({"env": {"TRACE": agent.sandbox.join(&format!("{app}.termed"))}}));
    let rc = server.settled_rc(rc(&json!({"id": app, "launchables": {"main": main}}), 1)).await;
    let mut pids = agent.until_pids(app, 2).await;
    pids.extend(agent.supervisors(app));
    (rc, pids)
}

fn assert_ended_politely(agent: &Agent, app: &str, pids: &[u32]) {
    assert!(!pids.iter().copied().any(is_running), "{app}");
    assert!(agent.sandbox.path().join(format!("{app}.termed")).exists(), "{app}");
}

fn remove_folder(agent: &Agent, path: &str) {
    // One step, so that the agent cannot write in it meanwhile.
    fs::rename(agent.data_dir().join(path), agent.sandbox.join("removed")).unwrap();
    fs::remove_dir_all(agent.sandbox.join("removed")).unwrap();
}

async fn stop_pods(agent: &Agent) {
    assert!(Process::spawn("stop-pods", &mut agent.stop_pods(), &agent.sandbox).wait().await.success());
}

#[tokio::test]
async fn a_stopped_supervisor_is_woken_to_restart_its_program_and_to_end_it() {
    let (server, mut agent) = one_node().await;
    let (_, pids) = polite_pod(&server, &agent, "other").await;
    server.settled_rc(rc(&manifest("web", "v1"), 1)).await;
    send_signal(agent.supervisors("web")[0], Signal::STOP);
    send_signal(agent.until_pids("web", 1).await[0], Signal::KILL);
    reality(&server, POD, |reality| reality["restarts"] == 1 && reality["health"] == "passing").await;

    agent.stop().await;
    send_signal(agent.supervisors("other")[0], Signal::STOP);
    stop_pods(&agent).await;
    assert_ended_politely(&agent, "other", &pids);
}

#[tokio::test]
async fn a_supervisor_that_hangs_is_killed_once_its_stop_is_overdue() {
    let (server, agent) = one_node().await;
    let main = script("exec sleep 600").with(json!({"restart_timeout": "100ms"}));
    let rc = server.settled_rc(rc(&json!({"id": "web", "launchables": {"main": main}}), 1)).await;
    let supervisor = agent.supervisors("web")[0];
    // CONT does not wake a process that a debugger holds. The numbers are PTRACE_SEIZE and PTRACE_INTERRUPT.
    let hold = format!(
        "import ctypes, os; c = ctypes.CDLL(None)
print('held', [c.ptrace(request, {supervisor}, None, None) for request in (0x4206, 0x4207)], flush=True)
while os.WIFSTOPPED(os.waitpid({supervisor}, 0x40000000)[1]): pass"
    );
    let mut python = agent.sandbox.command("python3");
    let mut debugger = Process::spawn("a debugger", python.args(["-c", &hold]), &agent.sandbox);
    // Where only root may trace a stranger, the supervisor just stops as it should.
    let is_held = debugger.line_after("held ").await.unwrap() == "[0, 0]";
    assert!(is_held || !rustix::process::geteuid().is_root());

    scale(&server, &rc, 0).await;
    server.until_gone(POD).await;
    assert_eq!((agent.pids("web"), is_running(supervisor)), (vec![], false));
}

#[tokio::test]
async fn a_pod_whose_folder_is_removed_is_ended_and_then_installed_afresh() {
    let (server, mut agent) = one_node().await;
    let (rc, mut pids) = polite_pod(&server, &agent, "web").await;
    for is_agent_away in [false, true] {
        if is_agent_away {
            agent.stop().await;
        }
        remove_folder(&agent, "pods/web");
        if is_agent_away {
            agent.start_again();
        }
        let is_new = async || agent.pids("web").into_iter().find(|pid| !pids.contains(pid));
        eventually("the pod runs again", is_new).await;
        assert_ended_politely(&agent, "web", &pids);
        fs::remove_file(agent.sandbox.join("web.termed")).unwrap();
        server.settled(&rc).await;
        pids = [agent.until_pids("web", 2).await, agent.supervisors("web")].concat();
    }
    scale(&server, &rc, 0).await;
    server.until_gone(POD).await;
    assert_ended_politely(&agent, "web", &pids);
}

#[tokio::test]
async fn stop_pods_ends_pods_that_have_no_folder_with_or_without_a_supervisor_and_no_other_agents() {
    let (server, mut agent) = one_node().await;
    let (_, web) = polite_pod(&server, &agent, "web").await;
    let (_, orphan) = polite_pod(&server, &agent, "orphan").await;
    let neighbour = Agent::start(&server, "n2").await;
    server.settled_rc(rc(&manifest("web", "v1"), 1)).await;
    let spared = neighbour.until_pids("web", 1).await;

    agent.stop().await;
    send_signal(agent.supervisors("orphan")[0], Signal::KILL);
    eventually("the supervisor is dead", async || agent.supervisors("orphan").is_empty().then_some(())).await;
    remove_folder(&agent, "pods");
    stop_pods(&agent).await;
    assert_ended_politely(&agent, "web", &web);
    assert_ended_politely(&agent, "orphan", &orphan);
    assert_eq!(neighbour.pids("web"), spared);
}

#[tokio::test]
async fn a_program_starts_again_after_its_home_and_its_unpacked_artifact_were_removed() {
    let (server, agent) = one_node().await;
    let location =
        tarball(&agent.sandbox, "v1", &[("bin/launch", "echo $$ > $POD_HOME/pid; exec sleep 600")]);
    server
        .settled_rc(rc(
            &json!({"id": "web", "launchables": {"app": {"launchable_type": "hoist", "location": location}}}),
            1,
        ))
        .await;
    for folder in ["pods/web/home", "pods/web/installs"] {
        let pid = agent.written("web", "pid").await;
        fs::remove_file(agent.pod_file("web", "pid")).unwrap();
        remove_folder(&agent, folder);
        send_signal(pid.parse().unwrap(), Signal::KILL);
        assert_ne!(agent.written("web", "pid").await, pid, "{folder}");
    }
}

#[tokio::test]
async fn whatever_stands_in_for_a_pods_files_the_agent_starts_and_can_stop_the_pod() {
    let (server, mut agent) = one_node().await;
    let pipe = |path: &Path| mkfifoat(CWD, path, Mode::RWXU).unwrap();
    let huge = |path: &Path| fs::File::create(path).unwrap().set_len(1 << 40).unwrap();
    let endless = |path: &Path| std::os::unix::fs::symlink("/dev/zero", path).unwrap();
    let folder = |path: &Path| fs::create_dir(path).unwrap();
    let nonsense = |path: &Path| fs::write(path, r#"{"format": 1}"#).unwrap();
    let stand_ins: [fn(&Path); 5] = [pipe, huge, endless, folder, nonsense];
    let mut pods = Vec::new();
    for number in 0..stand_ins.len() {
        let app = format!("app{number}");
        pods.push((polite_pod(&server, &agent, &app).await, app));
    }
    agent.stop().await;
    for (stand_in, (_, app)) in stand_ins.iter().zip(&pods) {
        for file in ["run.json", "status.json", "health.json", "supervisor.log", "bell", "logs/main.log"] {
            let path = agent.data_dir().join("pods").join(app).join(file);
            fs::remove_file(&path).ok();
            stand_in(&path);
        }
    }

    agent.start_again();
    server.settled_rc(rc(&manifest("other", "v1"), 1)).await;
    for ((rc, pids), app) in &pods {
        let path = format!("/v1/pods/n1/{app}");
        let failed = reality(&server, &path, |reality| reality["state"] == "failed").await;
        assert!(text(&failed["message"]).contains(".json"), "{failed}");
        server.get(&format!("{path}/logs")).await.expect(200);
        assert!(pids.iter().copied().all(is_running), "{app}");
        scale(&server, rc, 0).await;
        server.until_gone(&path).await;
        assert_ended_politely(&agent, app, pids);
    }
}

#[tokio::test]
async fn removing_a_damaged_run_starts_its_pod_afresh_and_keeps_its_home() {
    let (server, mut agent) = one_node().await;
    let (_, pids) = polite_pod(&server, &agent, "web").await;
    fs::write(agent.pod_file("web", "kept"), "").unwrap();
    let run = agent.data_dir().join("pods/web/run.json");
    agent.stop().await;
    fs::write(&run, "{").unwrap();
    agent.start_again();
    reality(&server, POD, |reality| reality["state"] == "failed").await;

    fs::remove_file(run).unwrap();
    reality(&server, POD, |reality| reality["health"] == "passing").await;
    assert_ended_politely(&agent, "web", &pids);
    assert!(agent.pod_file("web", "kept").exists());
}

#[tokio::test]
async fn stop_pods_on_a_copy_of_the_data_folder_leaves_the_originals_pods_alone() {
    let (server, agent) = one_node().await;
    let (_, pids) = polite_pod(&server, &agent, "web").await;
    let copy = agent.sandbox.join("copy");
    agent.copy_data_dir_to(&copy);

    let mut command = agent.sandbox.rollfarm();
    let mut stopping =
        Process::spawn("stop-pods", command.args(["stop-pods", "--data-dir", &copy]), &agent.sandbox);

    assert!(stopping.wait().await.success());
    assert!(pids.into_iter().all(is_running));
}

#[tokio::test]
async fn a_pod_whose_status_was_removed_while_no_agent_ran_is_started_afresh() {
    let (server, mut agent) = one_node().await;
    let (_, pids) = polite_pod(&server, &agent, "web").await;
    agent.stop().await;
    fs::remove_file(agent.data_dir().join("pods/web/status.json")).unwrap();

    agent.start_again();

    eventually("the old processes end", async || (!pids.iter().copied().any(is_running)).then_some(())).await;
    reality(&server, POD, |reality| reality["health"] == "passing").await;
    agent.until_pids("web", 2).await;
}
