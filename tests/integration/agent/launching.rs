//! What a program is started with, and what is said when it does not stay up.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;

use super::{POD, failure_of, one_node, reality};
use crate::support::*;

fn environment_of(pid: u32) -> BTreeMap<String, String> {
    let environ = fs::read_to_string(format!("/proc/{pid}/environ")).unwrap();
    let pairs = environ.split('\0').filter_map(|entry| entry.split_once('='));
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

#[tokio::test]
async fn a_program_gets_the_pods_variables_its_env_as_typed_and_nothing_of_the_agents() {
    let (server, agent) = one_node().await;
    let manifest = format!(
        "id: web
launchables:
  server:
    launchable_type: exec
    command: [{}, demo-service]
    restart_timeout: 7s
    env: {{RELEASE: 1.10, GREETING: hello, A: yes, B: 0755, LISTEN: '${{NODE_ADDRESS}}:${{PORT}}'}}
config: {{answer: 'no', pool: {{size: 4}}}}
status: {{port: auto, path: /, http: true}}",
        env!("CARGO_BIN_EXE_rollfarm")
    );
    server.settled_rc(rc(&manifest.into(), 1)).await;
    let port = server.read(POD).await["reality"]["port"].take();

    let mut env = environment_of(ask(&port).await.unwrap().pid);
    let config = env.remove("CONFIG_PATH").unwrap();
    for name in ["PATH", "HOME", "USER", "LANG", "POD_INSTANCE", "POD_PROGRAM"] {
        assert!(env.remove(name).is_some(), "{name}");
    }
    let home = agent.data_dir().join("pods/web/home");
    let expected = json!({
        "POD_ID": "web", "LAUNCHABLE_ID": "server", "POD_HOME": home, "LAUNCHABLE_ROOT": home,
        "RESTART_TIMEOUT": "7", "PORT": port.to_string(), "NODE_ADDRESS": "127.0.0.1",
        "RELEASE": "1.10", "GREETING": "hello", "A": "yes", "B": "0755", "LISTEN": format!("127.0.0.1:{port}"),
    });
    assert_eq!(json!(env), expected);

    assert_eq!(fs::metadata(&config).unwrap().mode() & 0o777, 0o600);
    let config: Value = serde_saphyr::from_str(&fs::read_to_string(config).unwrap()).unwrap();
    assert_eq!(config, json!({"answer": "no", "pool": {"size": 4}}));
    let supervisor = environment_of(agent.supervisors("web")[0]);
    assert!(!supervisor.keys().any(|name| name.starts_with("ROLLFARM_")), "{supervisor:?}");
}

#[tokio::test]
async fn arguments_are_filled_in_and_never_meet_a_shell() {
    let (server, agent) = one_node().await;
    let command =
        ["sh", "-c", "echo \"$#:$1|$2\" > arguments; exec sleep 600", "sh", "${WORDS}", "$(id) ${NO} *"];
    let launchable = json!({"launchable_type": "exec", "command": command, "env": {"WORDS": "a b; c"}});
    server.settled_rc(rc(&json!({"id": "web", "launchables": {"main": launchable}}), 1)).await;
    assert_eq!(agent.written("web", "arguments").await, "2:a b; c|$(id) ${NO} *");
}

#[tokio::test]
async fn agents_on_one_machine_give_each_pod_a_port_of_its_own() {
    let server = Server::start().await;
    let _agents = Agent::fleet(&server, 5).await;
    let rcs = [
        server.create_rc(rc(&http_pod("web", "web"), 5)).await,
        server.create_rc(rc(&http_pod("api", "api"), 5)).await,
    ];
    for rc in &rcs {
        server.settled(rc).await;
    }
    let mut pids = BTreeSet::new();
    for pod in server.list("/v1/pods").await {
        let answer = ask(&pod["reality"]["port"]).await.unwrap();
        assert_eq!(pod["app"], answer.release);
        pids.insert(answer.pid);
    }
    assert_eq!(pids.len(), 10);
}

#[tokio::test]
async fn one_launchable_restarts_without_the_others_and_takes_its_children_along() {
    let (server, agent) = one_node().await;
    let worker = script("sleep 600 & echo $! > child; echo $$ > worker; wait");
    let task = script("echo ran >> task").with(json!({"restart_policy": "never"}));
    let launchables = json!({"server": http_service("v1"), "worker": worker, "task": task});
    server.settled_rc(rc(&http_pod("web", "v1").with(json!({"launchables": launchables})), 1)).await;
    let port = server.read(POD).await["reality"]["port"].take();
    let before = ask(&port).await.unwrap();
    let worker: u32 = agent.written("web", "worker").await.parse().unwrap();
    let child: u32 = agent.written("web", "child").await.parse().unwrap();

    send_signal(worker, Signal::KILL);
    reality(&server, POD, |reality| reality["restarts"] == 1 && reality["health"] == "passing").await;
    assert!(!is_running(child));
    assert_eq!(ask(&port).await, Some(before));
    assert_eq!(agent.written("web", "task").await, "ran");
}

#[tokio::test]
async fn a_crash_loop_fails_with_its_exit_code_and_last_words_and_mends_by_itself() {
    let (server, agent) = one_node().await;
    let crasher = script_pod("web", "[ -e mended ] && exec sleep 600; echo no database >&2; exit 3");
    let failed = failure_of(&server, &crasher).await;
    assert!(text(&failed["message"]).starts_with("main exited with code 3"), "{failed}");
    let has_next_try =
        |reality: &Value| reality["message"].as_str().is_some_and(|said| said.contains("(next try at 20"));
    reality(&server, POD, has_next_try).await;
    assert!(text(&failed["log_tail"]).ends_with("no database"), "{failed}");

    fs::write(agent.pod_file("web", "mended"), "").unwrap();
    let mended = reality(&server, POD, |reality| reality["health"] == "passing").await;
    assert!(mended["restarts"].as_u64() >= Some(3), "{mended}");
    assert_eq!((&mended["message"], &mended["log_tail"]), (&Value::Null, &Value::Null));
}

#[tokio::test]
async fn a_failed_release_keeps_the_cause_of_a_crash_loop_and_not_the_time_of_its_next_try() {
    let (server, _agent) = one_node().await;
    let paused = json!({"rollout": {"on_failure": "pause", "min_healthy_time": "1m"}});
    server.release_web(&script_pod("web", "exit 3"), paused).await.problem(409, "roll_failed");
    let status = server.list("/v1/rolls").await[0]["status"].take();
    assert_eq!(status["failure"]["message"], "The new version failed on n1: main exited with code 3.");
    assert_eq!(status["failing_pods"][0]["message"], "main exited with code 3");
}

#[tokio::test]
async fn a_program_that_passes_and_then_exits_again_and_again_shows_as_restarts() {
    let (server, _agent) = one_node().await;
    let mut history = PodHistory::from_now(&server).await;
    server.create_rc(rc(&script_pod("web", "sleep 1.2; exit 1"), 1)).await;
    reality(&server, POD, |reality| reality["restarts"].as_u64() >= Some(3)).await;
    let history = history.catch_up().await;
    assert_eq!(history.most(|pod| pod["reality"]["state"] == "failed"), 0);
    assert_eq!(history.most(|pod| pod["reality"]["message"] == "main exited with code 1"), 1);
}

#[tokio::test]
async fn a_program_that_is_never_restarted_has_failed_for_good() {
    let (server, _agent) = one_node().await;
    let once = script("exit 4").with(json!({"restart_policy": "never"}));
    let failed = failure_of(&server, &json!({"id": "web", "launchables": {"main": once}})).await;
    assert_eq!((&failed["message"], &failed["restarts"]), (&json!("main exited with code 4"), &json!(0)));
}

#[tokio::test]
async fn a_program_that_cannot_start_fails_with_the_cause() {
    let (server, agent) = one_node().await;
    let missing = agent.sandbox.join("missing");
    let launchable = json!({"launchable_type": "exec", "command": [missing]});
    let failed = failure_of(&server, &json!({"id": "web", "launchables": {"main": launchable}})).await;
    let expected = format!("main cannot start: {missing}: No such file or directory");
    assert!(text(&failed["message"]).starts_with(&expected), "{failed}");
}

#[tokio::test]
async fn a_user_who_is_missing_or_not_allowed_is_refused() {
    let server = Server::start().await;
    let agent = Agent::with(&server, "n1", &["--allow-user", "nobody"]).await;
    for (app, run_as, cause) in [
        ("missing", json!("no-such-user"), "whom this host does not have"),
        ("root", json!("root"), "would run as root, and its agent allows only nobody"),
        ("unsaid", Value::Null, "its agent allows only nobody"),
    ] {
        let failed = failure_of(&server, &manifest(app, "v1").with(json!({"run_as": run_as}))).await;
        assert!(text(&failed["message"]).contains(cause), "{failed}");
        assert!(agent.pids(app).is_empty());
    }
}

#[tokio::test]
async fn run_as_switches_the_user_under_root_and_is_refused_otherwise() {
    let (server, agent) = one_node().await;
    let pod = script_pod("web", "echo $(id -un) $USER $(id -G) $(cat $CONFIG_PATH) > who; exec sleep 600")
        .with(json!({"run_as": "nobody", "config": {"k": "v"}}));
    if rustix::process::geteuid().is_root() {
        server.settled_rc(rc(&pod, 1)).await;
        let groups = agent.sandbox.command("id").args(["-G", "nobody"]).output().unwrap().stdout;
        let expected = format!("nobody nobody {} k: v", String::from_utf8(groups).unwrap().trim());
        assert_eq!(agent.written("web", "who").await, expected);
    } else {
        let failed = failure_of(&server, &pod).await;
        assert_eq!(failed["message"], "it cannot run as nobody, because its agent does not run as root");
    }
}

#[tokio::test]
async fn a_flood_of_output_is_kept_within_bounds() {
    let (server, agent) = one_node().await;
    let flood = "yes a line | head -c 30000000; echo the end >&2; exec sleep 600";
    server.create_rc(rc(&script_pod("web", flood), 1)).await;
    let logs = agent.data_dir().join("pods/web/logs");
    let has_ended = async || fs::read(logs.join("main.log")).ok().filter(|log| log.ends_with(b"the end\n"));
    eventually("the last line is in the log", has_ended).await;
    let bytes: u64 = fs::read_dir(&logs).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!((11 << 20..=16 << 20).contains(&bytes), "{bytes}");
}

#[tokio::test]
async fn a_program_of_any_user_can_open_its_output_by_name() {
    let (server, _agent) = one_node().await;
    let run_as = rustix::process::geteuid().is_root().then_some("nobody");
    let pod = script_pod("web", "echo out > /dev/stdout; echo err > /dev/stderr; exec sleep 600");
    server.settled_rc(rc(&pod.with(json!({"run_as": run_as})), 1)).await;
    server.until(&format!("{POD}/logs"), |logs| logs["programs"][0]["lines"] == json!(["out", "err"])).await;
}

#[tokio::test]
async fn a_program_that_daemonises_is_told_to_stay_in_the_foreground() {
    let (server, agent) = one_node().await;
    let failed = failure_of(&server, &script_pod("web", "setsid -f sleep 600")).await;
    let said = "main exited with code 0 and left processes running: it must stay in the foreground";
    assert!(text(&failed["message"]).starts_with(said), "{failed}");
    let failed = failure_of(&server, &script_pod("plain", "true")).await;
    assert!(!text(&failed["message"]).contains("foreground"), "{failed}");

    // As nginx does, it wipes its environment, and then finds its port taken.
    let wipes = "[ -e up ] && exit 1; env -i HOME=$POD_HOME setsid -f sh -c 'echo $$ > up; exec sleep 600'
        until [ -s up ]; do sleep 0.02; done";
    let launchables = json!({"proxy": script(wipes), "other": script("exec sleep 600")});
    let failed = failure_of(&server, &json!({"id": "two", "launchables": launchables})).await;
    assert!(
        text(&failed["message"]).starts_with("proxy exited with code 1, and seems to have left"),
        "{failed}"
    );
    assert!(is_running(agent.written("two", "up").await.parse().unwrap()));
}
