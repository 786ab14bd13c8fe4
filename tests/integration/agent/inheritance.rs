//! A pod inherits nothing from the way that its agent was started.

use std::fs;

use rustix::process::{Pid, getpriority_process};

use crate::support::*;

/// Starts the agent with a lock on descriptor 9, a strict umask, signals ignored and blocked, and if it may,
/// a raised priority.
const CARELESS_START: &str = r#"
import contextlib, fcntl, os, signal, sys
os.dup2(os.open("script.lock", os.O_CREAT), 9)
fcntl.flock(9, fcntl.LOCK_EX)
os.umask(0o077)
with contextlib.suppress(OSError): os.nice(-5)
with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file: file.write("-500")
for number in [signal.SIGHUP, signal.SIGQUIT, signal.SIGCHLD, signal.SIGRTMIN]:
    signal.signal(number, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGUSR1])
os.execv(sys.argv[1], sys.argv[1:])
"#;

/// Notes what it was started with in the file that its argument names. Python itself ignores PIPE and XFSZ.
const NOTE: &str = r#"
import os, signal, sys, time
ignored = [n for n in signal.valid_signals() if signal.getsignal(n) == signal.SIG_IGN]
ignored = sorted(set(ignored) - {signal.SIGPIPE, signal.SIGXFSZ})
blocked = sorted(signal.pthread_sigmask(signal.SIG_BLOCK, []))
descriptors = [n for n in range(100) if os.path.exists(f"/proc/self/fd/{n}")]
with open(sys.argv[1], "w") as file:
    print(ignored, blocked, descriptors, oct(os.umask(0)), file=file)
time.sleep(int(sys.argv[2]))
"#;

fn is_program(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/environ")).is_ok_and(|found| found.contains("POD_PROGRAM=main"))
}

#[tokio::test]
async fn programs_and_checks_get_no_descriptor_signal_setting_or_umask_from_the_agents_start() {
    let (server, sandbox) = (Server::start().await, Sandbox::new());
    let mut start = sandbox.command("python3");
    start.args(["-c", CARELESS_START, env!("CARGO_BIN_EXE_rollfarm")]);
    let mut agent = Agent::run(Agent::command(start, &sandbox, &server, "n1"), &sandbox, "n1");
    let main = json!({"launchable_type": "exec", "command": ["python3", "-c", NOTE, "program", "600"]});
    let status = json!({"command": ["python3", "-c", NOTE, "check", "0"], "timeout": "30s"});
    server.settled_rc(rc(&json!({"id": "web", "launchables": {"main": main}, "status": status}), 1)).await;
    for file in ["program", "check"] {
        assert_eq!(agent.written("web", file).await, "[] [] [0, 1, 2] 0o22", "{file}");
    }

    let program = agent.pids("web").into_iter().find(|pid| is_program(*pid)).unwrap();
    assert!(getpriority_process(Pid::from_raw(program.try_into().unwrap())).unwrap() >= 0);
    assert!(!fs::read_to_string(format!("/proc/{program}/oom_score_adj")).unwrap().starts_with('-'));

    // It still ignores HUP itself, as `nohup` asks.
    agent.process.signal(Signal::HUP);
    let lock = fs::File::open(sandbox.join("script.lock")).unwrap();
    assert!(lock.try_lock().is_err());
    assert!(agent.stop().await.success());
    eventually("the lock is free", async || lock.try_lock().ok()).await;
    assert!(!agent.pids("web").is_empty());
}
