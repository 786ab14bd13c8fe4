//! Restoring a backup under agents that have taken a release since.

use std::io::Read;

use super::*;

/// Each start and each stop adds a line to one file, so that their order is known without the server.
fn logging_pod(log: &str, version: &str) -> Value {
    let script = format!(
        "trap 'echo down {version} >> {log}; exit' TERM; echo up {version} >> {log}; sleep 600 & wait"
    );
    script_pod("web", &script)
}

#[tokio::test]
async fn a_release_since_the_backup_is_undone_one_pod_at_a_time() {
    let sandbox = Sandbox::new();
    let log = sandbox.join("starts-and-stops");
    let mut server = Server::private(&sandbox, &sandbox.join("data")).await;
    let _agents = Agent::fleet(&server, 4).await;
    let fields = json!({"replicas": 4, "rollout": {"min_healthy_time": "200ms"}});
    let run = async |line: &str| {
        let mut process = Process::spawn(line, sandbox.rollfarm().args(line.split(' ')), &sandbox);
        assert!(process.wait().await.success(), "{}", process.stderr());
    };
    server.release_web(&logging_pod(&log, "one"), fields.clone()).await.expect(200);
    run("backup saved --data-dir data").await;
    server.release_web(&logging_pod(&log, "two"), fields).await.expect(200);
    let mut file = std::fs::File::open(&log).unwrap();
    file.read_to_string(&mut String::new()).unwrap();

    server.stop().await;
    run("restore saved --data-dir data --replace").await;
    server.start_again().await;

    let mut since = String::new();
    let is_undone = async || {
        file.read_to_string(&mut since).unwrap();
        (since.matches("up one").count() == 4).then_some(())
    };
    eventually("every pod runs the backup's version", is_undone).await;
    assert_eq!(since, "down two\nup one\n".repeat(4));
    server.until("/v1/deployments/web", |web| web["status"]["reason"].is_null()).await;
}
