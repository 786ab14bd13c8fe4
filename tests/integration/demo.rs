//! `rollfarm demo`, from its first line to its clean-up.

use std::fs;

use crate::support::*;

/// The user's own settings are hostile here: the demo must not follow them.
fn start(sandbox: &Sandbox, args: &[&str]) -> Process {
    let mut command = sandbox.rollfarm();
    command.args(["demo", "--listen", "127.0.0.1:0"]).args(args);
    command.env("DATABASE_URL", "not a URL").env("ROLLFARM_NODE_TIMEOUT", "never");
    Process::spawn("the demo", &mut command, sandbox)
}

/// Each node's line in the last listing of answers in `output`.
fn last_answers(output: &str) -> Vec<&str> {
    let answers: Vec<&str> = output.lines().filter(|line| line.contains(", pid ")).collect();
    answers[answers.len() - 5..].to_vec()
}

#[track_caller]
fn assert_nothing_is_left(sandbox: &Sandbox) {
    // Every process of the demo has its folder in an argument, a variable or its working directory.
    let folder = sandbox.join("rollfarm-demo-");
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path());
    for process in processes {
        let read =
            |file| String::from_utf8_lossy(&fs::read(process.join(file)).unwrap_or_default()).into_owned();
        let cwd = fs::read_link(process.join("cwd")).unwrap_or_default();
        let traces = [read("cmdline"), read("environ"), cwd.display().to_string()];
        assert!(!traces.iter().any(|trace| trace.contains(&folder)), "{:?} is still running", traces[0]);
    }
    let mut files = fs::read_dir(sandbox.path()).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(files.find(|path| path.to_string_lossy().starts_with(&folder)), None);
    assert!(!sandbox.home().join(".config/rollfarm").exists(), "it saved a token");
}

#[tokio::test]
async fn the_demo_rolls_back_a_broken_release_and_a_lying_one_and_stays_up_until_ctrl_c() {
    let sandbox = Sandbox::new();
    let mut demo = start(&sandbox, &[]);
    demo.line_after("3. Rolling").await.unwrap();
    demo.line_after("4. Rolling").await.unwrap();
    demo.line_after("Press Ctrl-C").await.unwrap();
    let link_token = demo.line_after("/#token=").await.unwrap();
    let curl = demo.line_after("curl -H 'Authorization: Bearer ").await.unwrap();
    assert!(curl.starts_with(&format!("{link_token}'")), "{link_token}");

    let output = demo.stdout();
    // `assert_nothing_is_left` looks for this path, and would find nothing if the demo worked elsewhere.
    assert!(output.contains(&sandbox.join("rollfarm-demo-")), "{output}");
    let (before_v3, after_v3) = output.split_once("3. Rolling").unwrap();
    assert!(before_v3.contains("kind: deployment") && before_v3.contains("$ rollfarm apply -f"), "{output}");
    assert!(before_v3.contains("Hello from v1") && before_v3.contains("succeeded"), "{output}");
    assert!(after_v3.contains("rolled back") && after_v3.contains("GREETING is not set"), "{output}");
    let (of_v3, of_v4) = after_v3.split_once("4. Rolling").unwrap();
    assert_eq!(last_answers(of_v3), last_answers(before_v3), "{output}");
    assert!(last_answers(of_v4).iter().all(|answer| answer.contains("Bonjour from v2")), "{output}");
    assert!(of_v4.contains("rolled back") && of_v4.contains("failed the gate errors"), "{output}");
    let counts: Vec<_> = output.lines().filter(|line| line.contains("Requests through the proxy")).collect();
    let versions_and_success =
        counts.iter().map(|line| (line.matches("answered by").count(), line.ends_with(", 0 failed")));
    assert_eq!(Vec::from_iter(versions_and_success), [(2, true), (1, true), (2, false)], "{output}");

    let (token, url) = curl.split_once("' ").unwrap();
    let pods = Api::new(url, token).list("").await;
    assert_eq!(pods.iter().filter(|pod| pod["healthy"] == true).count(), 5);

    let (_, suggestions) = output.split_once("  export ").unwrap();
    let (suggestions, _) = suggestions.split_once("\n\n").unwrap();
    let mut shell = sandbox.command("sh");
    shell.args(["-ec", &format!("export {suggestions}")]);
    assert!(Process::spawn("the suggested commands", &mut shell, &sandbox).wait().await.success());

    demo.ctrl_c();
    assert!(demo.wait().await.success());
    assert_nothing_is_left(&sandbox);
}

#[tokio::test]
async fn with_exit_the_demo_ends_by_itself() {
    let sandbox = Sandbox::new();
    let mut demo = start(&sandbox, &["--exit"]);
    demo.line_after("3. Rolling").await.unwrap();
    demo.line_after("4. Rolling").await.unwrap();
    assert!(demo.wait().await.success());
    assert!(demo.stdout().contains("rolled back"));
    assert_nothing_is_left(&sandbox);
}

#[tokio::test]
async fn a_demo_that_is_interrupted_at_any_stage_leaves_nothing_behind() {
    for stage in ["Starting", "1. Deploying", "2. Rolling"] {
        let sandbox = Sandbox::new();
        let mut demo = start(&sandbox, &["--exit"]);
        demo.line_after(stage).await.unwrap();
        demo.ctrl_c();
        assert_eq!(demo.wait().await.code(), Some(1));
        assert!(demo.stderr().contains("interrupted"));
        assert_nothing_is_left(&sandbox);
    }
}
