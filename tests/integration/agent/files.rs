//! A manifest's `files`.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use super::secrets::{binary, one_node_with, rotate, server_with};
use super::{POD, one_node, reality, until_message};
use crate::support::*;

fn pod_with(files: Value, text: &str) -> Value {
    script_pod("web", &format!("{text}; exec sleep 600")).with(json!({"files": files}))
}

fn folder(agent: &Agent) -> PathBuf {
    agent.data_dir().join("pods/web/files")
}

#[tokio::test]
async fn files_are_written_as_given_or_filled_in_and_go_with_their_version() {
    let key = b"\0\xff binary ${PORT}\n";
    let (server, agent) = one_node_with(json!({"word": binary(key)})).await;
    let files = json!({
        "plain": {"text": "${PORT}"},
        "conf/filled": {"text": "${PORT} ${FILES_DIR} ${LAUNCHABLE_ID} $PORT ${OTHER} ${WORD}", "fill_in": true},
        "tls/deep/key": {"secret": "shop/word"},
    });
    let web = pod_with(files, "echo $FILES_DIR > where")
        .with(json!({"status": {"port": "auto", "command": ["true"]}}));
    server.release_web(&web, json!({})).await.expect(200);
    let (port, folder) = (server.read(POD).await["reality"]["port"].take(), folder(&agent));
    let read = |name: &str| fs::read(folder.join(name)).unwrap();
    assert_eq!(agent.written("web", "where").await, folder.to_str().unwrap());
    assert_eq!(read("plain"), b"${PORT}");
    assert_eq!(
        read("conf/filled"),
        format!("{port} {} main $PORT ${{OTHER}} ${{WORD}}", folder.display()).as_bytes()
    );
    assert_eq!(read("tls/deep/key"), key);
    let mode = |name: &str| folder.join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(["", "tls", "tls/deep/key", "plain"].map(mode), [0o700, 0o700, 0o600, 0o600]);

    rotate(&server, json!("another")).await.expect(200);
    assert_eq!(read("tls/deep/key"), b"another");
    server
        .release_web(&script_pod("web", r#"echo "[$FILES_DIR]" > none; exec sleep 600"#), json!({}))
        .await
        .expect(200);
    assert_eq!(agent.written("web", "none").await, "[]");
    assert!(!folder.exists());
    let run = fs::read(agent.data_dir().join("pods/web/run.json")).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&run).unwrap()["format"], 1);
}

#[tokio::test]
async fn a_version_has_its_own_files_to_its_end_and_one_whose_files_are_too_large_stops_nothing() {
    let (server, agent) = one_node().await;
    let reads_as_it_ends =
        "trap 'cat $FILES_DIR/note > last; exit' TERM; echo > up; while :; do sleep 0.05; done";
    server
        .release_web(&pod_with(json!({"note": {"text": "old\n"}}), reads_as_it_ends), json!({}))
        .await
        .expect(200);
    agent.written("web", "up").await;

    let mut large = pod_with(json!({"note": {"text": "${A}".repeat(5000), "fill_in": true}}), "true");
    large["launchables"]["main"]["env"] = json!({"A": "x".repeat(1000)});
    server.release_web(&large, json!({"rollout": {"on_failure": "pause"}})).await.problem(409, "roll_failed");
    until_message(&server, POD, "its files take over 4 MiB").await;
    assert!(!agent.pod_file("web", "last").exists());

    server.release_web(&pod_with(json!({"note": {"text": "new\n"}}), "true"), json!({})).await.expect(200);
    assert_eq!(agent.written("web", "last").await, "old");
    assert_eq!(agent.written("web", "../files/note").await, "new");
}

#[tokio::test]
async fn the_pods_user_owns_its_files_and_its_links_lead_the_agent_nowhere() {
    let (server, agent) = one_node().await;
    let outside = agent.sandbox.path().join("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("a"), "whole").unwrap();
    let plants_links = format!(
        "cd $FILES_DIR; cat a sub/a >> $POD_HOME/read; rm -r a sub; ln -s {0} sub; ln -s {0}/a a; chmod 500 .
        echo > $POD_HOME/planted",
        outside.display()
    );
    let mut web = pod_with(json!({"a": {"text": "1"}, "sub/a": {"text": "2\n"}}), &plants_links);
    if rustix::process::geteuid().is_root() {
        web["run_as"] = json!("nobody");
    }
    server.settled_rc(rc(&web, 1)).await;
    agent.written("web", "planted").await;
    assert_eq!(
        folder(&agent).metadata().unwrap().uid(),
        agent.pod_file("web", "read").metadata().unwrap().uid()
    );

    send_signal(agent.supervisors("web")[0], Signal::KILL);
    let has_read_again = async || (agent.written("web", "read").await == "12\n12").then_some(());
    eventually("the files are written afresh", has_read_again).await;
    assert_eq!(fs::read_to_string(outside.join("a")).unwrap(), "whole");
    assert_eq!(outside.join("a").metadata().unwrap().uid(), rustix::process::geteuid().as_raw());
}

#[tokio::test]
async fn files_follow_a_new_address_and_come_back_if_they_are_removed() {
    let server = server_with(json!({"word": "word\n"})).await;
    let mut agent = Agent::with(&server, "n1", &["--address", "127.0.0.2"]).await;
    let files = json!({"at": {"text": "${NODE_ADDRESS} ", "fill_in": true}, "key": {"secret": "shop/word"}});
    server.settled_rc(rc(&pod_with(files, "cat $FILES_DIR/at $FILES_DIR/key >> read"), 1)).await;
    assert_eq!(agent.written("web", "read").await, "127.0.0.2 word");

    agent.stop().await;
    let mut moved = Agent::command(agent.sandbox.rollfarm(), &agent.sandbox, &server, "n1");
    agent.process = Process::spawn("the agent", moved.args(["--address", "127.0.0.3"]), &agent.sandbox);
    let until_read = async |wanted: &str| {
        eventually(wanted, async || (agent.written("web", "read").await == wanted).then_some(())).await;
    };
    until_read("127.0.0.2 word\n127.0.0.3 word").await;

    reality(&server, POD, |reality| reality["health"] == "passing").await;
    fs::remove_dir_all(folder(&agent)).unwrap();
    send_signal(agent.until_pids("web", 1).await[0], Signal::KILL);
    until_read("127.0.0.2 word\n127.0.0.3 word\n127.0.0.3 word").await;
}
