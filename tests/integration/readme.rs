//! The README's walk-through, run as it is written.

use std::net::TcpListener;
use std::path::Path;

use crate::support::*;

/// The README's `bash` blocks, on another port so that a developer's own server is left alone.
fn walk_through(port: u16) -> String {
    let blocks = include_str!("../../README.md").split("```bash\n").skip(1);
    blocks
        .map(|block| block.split("```").next().unwrap())
        .collect::<String>()
        .replace("7640", &port.to_string())
}

#[tokio::test]
async fn the_walk_through_ends_in_a_third_good_release() {
    let sandbox = Sandbox::new();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let installed = Path::new(env!("CARGO_BIN_EXE_rollfarm")).parent().unwrap();
    let mut bash = sandbox.command("bash");
    bash.args(["-euo", "pipefail", "-c", &walk_through(port)])
        .env("PATH", format!("{}:{}", installed.display(), std::env::var("PATH").unwrap()))
        .env("ROLLFARM_LISTEN", format!("127.0.0.1:{port}"))
        .env("ROLLFARM_SERVER", format!("http://127.0.0.1:{port}"))
        .env("ROLLFARM_DATA_DIR", sandbox.path().join("server"));

    let mut shell = Process::spawn("walk-through", &mut bash, &sandbox);
    assert!(shell.wait().await.success());

    let replies: Vec<Value> =
        shell.stdout().lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let [.., web, pods] = replies.as_slice() else { panic!("too few replies: {replies:?}") };
    assert_has(&web["status"], json!({"release": 3, "phase": "succeeded"}));
    let pods = pods["items"].as_array().unwrap();
    assert_eq!(pods.len(), 3);
    for pod in pods {
        assert_has(
            pod,
            json!({"healthy": true, "owner": {"kind": "rc", "id": web["status"]["rc"], "name": "web"}}),
        );
    }
}
