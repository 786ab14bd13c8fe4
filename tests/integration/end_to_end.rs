//! The main job: a real HTTP service, rolled over real agents, and judged by its own answers.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::support::*;

const NODES: u32 = 5;
const FLOOR: usize = 4;

type Answers = BTreeMap<String, Answer>;

/// Five agents that serve v1.
async fn serving_fleet() -> (Server, Vec<Agent>, Value) {
    let server = Server::start().await;
    let agents = Agent::fleet(&server, NODES as usize).await;
    let rc = server.settled_rc(rc(&http_pod("web", "v1"), NODES)).await;
    (server, agents, rc)
}

/// Who answers, by node. The ports come from the processes too, so nothing rests on Rollfarm's word.
async fn answers(agents: &[Agent]) -> Answers {
    let mut answers = Answers::new();
    for agent in agents {
        for pid in agent.pids("web") {
            let environ = std::fs::read_to_string(format!("/proc/{pid}/environ")).unwrap_or_default();
            let port = environ.split('\0').find_map(|entry| entry.strip_prefix("PORT=")?.parse::<u16>().ok());
            let answer = ask(&json!(port)).await.filter(|answer| answer.pid == pid);
            answers.extend(answer.map(|answer| (agent.node.clone(), answer)));
        }
    }
    answers
}

/// Runs a roll to its end while asking every node over and over. Returns the finished roll and
/// the fewest that answered.
async fn watched_roll(server: &Api, agents: &[Agent], body: Value) -> (Value, usize) {
    let roll = server.create_roll(body).await;
    let mut fewest = usize::MAX;
    let asking = async {
        loop {
            fewest = fewest.min(answering_at_once(agents).await);
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    };
    let path = path_of(&roll);
    let roll = tokio::select! {
        roll = server.until(&path, |roll| !roll["status"]["finished_at"].is_null()) => roll,
        () = asking => unreachable!(),
    };
    (roll, fewest)
}

/// A round of asking takes time, and on a busy machine can meet one pod down early and another
/// down late. So a low count stands only if two rounds in a row miss the same nodes.
async fn answering_at_once(agents: &[Agent]) -> usize {
    let mut answered = answers(agents).await;
    if answered.len() < agents.len() {
        answered.extend(answers(agents).await);
    }
    answered.len()
}

/// A version that takes a while to listen, so that a roll which did not wait for it would show.
fn slow_starter(release: &str) -> Value {
    let mut pod = http_pod("web", release);
    let command = pod["launchables"]["server"]["command"].as_array_mut().unwrap();
    command.splice(0..0, [json!("sh"), json!("-c"), json!("sleep 0.6; exec \"$@\""), json!("sh")]);
    pod
}

fn releases(answers: &Answers) -> Vec<&str> {
    answers.values().map(|answer| answer.release.as_str()).collect()
}

#[tokio::test]
async fn the_floor_answers_all_through_a_roll() {
    let (server, agents, old) = serving_fleet().await;
    let before = answers(&agents).await;
    assert_eq!(releases(&before), ["v1"; 5]);

    let body = roll(&old, &slow_starter("v2")).with(json!({"minimum_replicas": FLOOR}));
    let (roll, fewest) = watched_roll(&server, &agents, body).await;
    assert_eq!(roll["status"]["phase"], "succeeded");
    assert!(fewest >= FLOOR, "only {fewest} answered");
    assert_eq!(releases(&answers(&agents).await), ["v2"; 5]);
    assert!(!before.values().any(|old| is_running(old.pid)));
}

/// The control for the test above: the same asking does see an outage when there is one.
#[tokio::test]
async fn a_roll_without_a_floor_is_seen_to_go_dark() {
    let (server, agents, old) = serving_fleet().await;
    let body = roll(&old, &slow_starter("v2")).with(json!({"minimum_replicas": 0}));
    let (roll, fewest) = watched_roll(&server, &agents, body).await;
    assert_eq!(roll["status"]["phase"], "succeeded");
    assert!(fewest < FLOOR, "never fewer than {fewest} answered");
}

#[tokio::test]
async fn a_broken_version_is_rolled_back_and_the_untouched_processes_never_notice() {
    let (server, agents, old) = serving_fleet().await;
    let before = answers(&agents).await;
    let mut broken = http_pod("web", "v2");
    broken["launchables"]["server"]["env"] = json!({"RELEASE": "v2"});

    let body = roll(&old, &broken).with(json!({"minimum_replicas": FLOOR}));
    let (roll, fewest) = watched_roll(&server, &agents, body).await;
    assert_eq!(roll["status"]["phase"], "rolled_back");
    assert!(fewest >= FLOOR, "only {fewest} answered");
    let failing = &roll["status"]["failing_pods"][0];
    assert_eq!(failing["message"], "server exited with code 1");
    assert!(text(&failing["log_tail"]).contains("GREETING is not set"), "{failing}");

    let after = answers(&agents).await;
    assert_eq!(releases(&after), ["v1"; 5]);
    let restarted: Vec<&String> = after.keys().filter(|node| after[*node] != before[*node]).collect();
    assert_eq!(restarted, [text(&failing["node"])]);
}
