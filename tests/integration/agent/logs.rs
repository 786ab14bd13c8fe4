//! Reading a pod's output through the API and the CLI.

use std::fs;

use super::{POD, one_node, reality};
use crate::support::*;

const LOGS: &str = "/v1/pods/n1/web/logs";
const SPEAKS_ON_CUE: &str = r"seq 5; printf 'a\0b \033[2J\377\n' >&2; echo > spoke; until [ -e cue ]; do sleep 0.05; done; echo later; exec sleep 600";

async fn until_printed(server: &Api, path: &str) {
    server
        .until(path, |logs| logs["programs"][0]["lines"].as_array().is_some_and(|lines| lines.len() == 6))
        .await;
}

#[tokio::test]
async fn any_server_gives_the_last_lines_and_then_what_follows_its_cursor() {
    let (server, agent) = one_node().await;
    let other = Server::on(server.database(), &[]).await;
    server.settled_rc(rc(&script_pod("web", SPEAKS_ON_CUE), 1)).await;
    until_printed(&other, LOGS).await;
    let last = other.get(LOGS).query("lines", 2).await.expect(200);
    assert_has(&last["programs"][0], json!({"name": "main", "lines": ["5", "a\u{fffd}b \x1b[2J\u{fffd}"]}));

    let next = tokio::spawn(
        other.get(LOGS).query("after", text(&last["cursor"])).query("wait", "30s").into_future(),
    );
    fs::write(agent.pod_file("web", "cue"), "").unwrap();
    assert_eq!(next.await.unwrap().expect(200)["programs"][0]["lines"], json!(["later"]));
    assert_eq!(server.database().number("SELECT count(*) FROM objects WHERE kind = 'log_request'").await, 0);

    other.get("/v1/pods/n1/none/logs").await.problem(404, "not_found");
    other.get(LOGS).query("lines", 10_001).await.invalid("lines");
}

#[tokio::test]
async fn an_agent_that_does_not_answer_is_named_and_no_request_is_left() {
    let (server, mut agent) = one_node().await;
    server.settled_rc(rc(&manifest("web", "v1"), 1)).await;
    agent.stop().await;
    let problem = server.get(LOGS).await.problem(409, "agent_silent");
    assert!(text(&problem["detail"]).contains("n1"), "{problem}");
    assert_eq!(server.database().number("SELECT count(*) FROM objects WHERE kind = 'log_request'").await, 0);
}

#[tokio::test]
async fn the_cli_prints_every_pod_and_follows_those_that_come_later_across_a_restart_of_the_server() {
    let mut server = Server::start().await;
    let agents = Agent::fleet(&server, 2).await;
    let web = server.settled_rc(rc(&script_pod("web", SPEAKS_ON_CUE), 1)).await;
    until_printed(&server, LOGS).await;
    let mut one = server.cli(&["logs", "web", "--node", "n1", "-n", "2"]);
    assert!(one.wait().await.success());
    assert_eq!(one.stdout(), "5\na\u{fffd}b \\u001b[2J\u{fffd}\n");
    let mut none = server.cli(&["logs", "wbe"]);
    assert!(none.wait().await.code() == Some(1) && none.stderr().contains("wbe has no pod"));

    let follower = server.cli(&["logs", "web", "-f"]);
    follower.until_said("n1 | 5\n").await;
    super::scale(&server, &web, 2).await;
    follower.until_said("n2 | 5\n").await;
    server.restart().await;
    fs::write(agents[0].pod_file("web", "cue"), "").unwrap();
    follower.until_said("n1 | later\n").await;
    assert_eq!(follower.stdout().matches("n1 | ").count(), 7, "{}", follower.stdout());
}

/// Prints the text of each file `say` that appears, as it is.
const SAYS_WHAT_IT_IS_GIVEN: &str = "while sleep 0.02; do [ -e say ] && mv say said && cat said; done";

async fn make_it_say(agent: &Agent, words: &str) {
    fs::write(agent.pod_file("web", "draft"), words).unwrap();
    fs::rename(agent.pod_file("web", "draft"), agent.pod_file("web", "say")).unwrap();
    eventually("the pod takes its words", async || (!agent.pod_file("web", "say").exists()).then_some(()))
        .await;
}

#[tokio::test]
async fn output_is_followed_whatever_is_done_to_its_file_and_whatever_its_lines_are_like() {
    let (server, agent) = one_node().await;
    server.settled_rc(rc(&script_pod("web", SAYS_WHAT_IT_IS_GIVEN), 1)).await;
    let follower = server.cli(&["logs", "web", "-f", "--node", "n1"]);
    let say = async |words: &str| {
        make_it_say(&agent, words).await;
        follower.until_said(words).await;
    };
    let log = agent.data_dir().join("pods/web/logs/main.log");
    say("first\n").await;
    fs::remove_file(&log).unwrap();
    say("after removal\n").await;
    fs::write(&log, "").unwrap();
    say("after it was truncated\n").await;
    fs::rename(&log, log.with_extension("old")).unwrap();
    say("renamed\n").await;
    fs::remove_dir_all(log.parent().unwrap()).unwrap();
    say("no folder\n").await;
    say("no line end").await;
    let expected = "first\nafter removal\nafter it was truncated\nrenamed\nno folder\nno line end\n";
    follower.until_said(expected).await;

    make_it_say(&agent, &format!("\n{}\nlast\n", "x".repeat(400_000))).await;
    follower.until_said("x [cut: 334464 more bytes]\nlast\n").await;
    let lines = server.read(LOGS).await["programs"][0]["lines"].take();
    assert_eq!([&lines[0], &lines[1], &lines[3]], ["no folder", "no line end", "last"]);
}

/// On cue, it logs an error that another has caused, each 60 calls deep.
const LOGS_A_TRACEBACK: &str = r#"
import os, time, traceback
print("started", flush=True)
while not os.path.exists("cue"): time.sleep(0.02)
def ping(depth, then): pong(depth - 1, then) if depth else then()
def pong(depth, then): ping(depth, then)
def connect(): raise OSError("the database refuses the password")
def handle():
    try: ping(60, connect)
    except OSError as cause: raise RuntimeError("cannot answer") from cause
try: ping(60, handle)
except RuntimeError: traceback.print_exc()
time.sleep(600)
"#;

#[tokio::test]
async fn a_failing_pods_tail_has_what_was_logged_after_the_first_failed_check_down_to_its_cause() {
    let (server, agent) = one_node().await;
    let main = json!({"launchable_type": "exec", "command": ["python3", "-c", LOGS_A_TRACEBACK]});
    let manifest = json!({"id": "web", "launchables": {"main": main}, "status": {"command": ["false"]}});
    server.create_rc(rc(&manifest, 1)).await;
    reality(&server, POD, |reality| reality["log_tail"] == "started").await;

    fs::write(agent.pod_file("web", "cue"), "").unwrap();
    let has_error =
        |reality: &Value| reality["log_tail"].as_str().is_some_and(|tail| tail.ends_with("cannot answer"));
    let failing = reality(&server, POD, has_error).await;
    assert!(
        text(&failing["log_tail"]).contains("\nOSError: the database refuses the password\n"),
        "{failing}"
    );
}
