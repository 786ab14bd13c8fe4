//! `rollfarm context` and `--context`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

const FILE: &str = "home/.config/rollfarm/contexts.json";
/// Only for commands that send nothing.
const PROD: &str = "https://a.prod.invalid,https://b.prod.invalid";

async fn add(shell: &Shell, name: &str, server: &str, token: &str) -> Ran {
    shell.write("token", format!("{token}\r\n"));
    let mut command = shell.command(&format!("context add {name} --server {server}"));
    command.stdin(fs::File::open(shell.sandbox.join("token")).unwrap());
    Ran::of(Process::spawn("context add", &mut command, &shell.sandbox)).await
}

fn exporting(shell: &Shell, variables: &[(&'static str, &str)]) -> Shell {
    Shell { sandbox: shell.sandbox.clone(), ..Shell::with(variables) }
}

#[tokio::test]
async fn commands_go_to_the_current_or_the_named_cluster_and_those_that_write_say_which() {
    let (staging, prod) = tokio::join!(Server::start(), Server::start());
    let shell = Shell::with(&[]);
    add(&shell, "staging", staging.url(), staging.token()).await.exits(0);
    exporting(&shell, &[("ROLLFARM_SERVER", prod.url()), ("ROLLFARM_TOKEN", prod.token())])
        .ok("context add prod")
        .await;
    shell.ok("context use staging").await;

    shell.write("freeze.yaml", "kind: freeze\nname: a");
    let ran = shell.run("apply -f freeze.yaml -o name").await.exits(0);
    assert_eq!(ran.stderr, format!("Using the context staging ({}).\n", staging.url()));
    assert_eq!(ran.stdout, "a\n");
    assert_has(&shell.run("freeze b --context prod").await.exits(0).stderr, &["context prod"]);
    let ran = shell.run("token create ci --role viewer --context prod").await.exits(0);
    assert_has(&ran.stderr, &["context prod"]);
    assert_eq!(shell.run("get freezes").await.exits(0).stderr, "");
    assert_eq!(texts(&staging.list("/v1/freezes").await, "name"), ["a"]);
    assert_eq!(texts(&prod.list("/v1/freezes").await, "name"), ["b"]);

    let script = exporting(&shell, &[("ROLLFARM_SERVER", prod.url()), ("ROLLFARM_TOKEN", prod.token())]);
    assert_eq!(script.run("unfreeze b").await.exits(0).stderr, "");
    assert_eq!(script.ok("get freezes -o name --context staging").await, "a");
}

/// `token` applies the same rules as every other command, and sends nothing.
#[tokio::test]
async fn options_and_variables_outrank_the_current_context_whose_token_goes_to_no_other_server() {
    let shell = Shell::with(&[]);
    add(&shell, "prod", PROD, "prod-secret").await.exits(0);
    add(&shell, "lab", "https://lab.invalid", "lab-secret").await.exits(0);
    shell.run("token").await.fails_with(1, "no token");
    shell.ok("context use prod").await;

    assert_eq!(shell.ok("token").await, "prod-secret");
    assert_eq!(shell.ok("token --server https://B.prod.invalid:443/").await, "prod-secret");
    assert_eq!(shell.ok("token --token mine").await, "mine");
    assert_eq!(exporting(&shell, &[("ROLLFARM_TOKEN", "mine")]).ok("token").await, "mine");
    assert_eq!(
        exporting(&shell, &[("ROLLFARM_TOKEN", "mine")]).ok("token --context lab").await,
        "lab-secret"
    );
    assert_eq!(exporting(&shell, &[("ROLLFARM_CONTEXT", "lab")]).ok("token").await, "lab-secret");
    for server in
        ["http://a.prod.invalid", "https://a.prod.invalid,https://lab.invalid", "http://127.0.0.1:1"]
    {
        shell.run(&format!("token --server {server}")).await.fails_with(1, "no token");
        exporting(&shell, &[("ROLLFARM_SERVER", server)]).run("token").await.fails_with(1, "no token");
        shell.run(&format!("token --context prod --server {server}")).await.fails_with(1, "names another");
    }
    shell.run("token --context pord").await.fails_with(1, "no context is named pord");
    shell.run("token --context=").await.fails_with(2, "--context");
    shell.run("agent --node n1 --data-dir agent").await.fails_with(2, "--server");
    shell.ok("context use --none").await;
    shell.run("token").await.fails_with(1, "no token");
}

#[tokio::test]
async fn contexts_are_private_listed_without_tokens_replaced_and_removed() {
    let shell = Shell::with(&[]);
    add(&shell, "prod", PROD, "old-secret").await.exits(0);
    shell.ok("context use prod").await;
    assert_has(&add(&shell, "prod", PROD, "new-secret").await.exits(0).stdout, &["Replaced"]);
    assert_eq!(fs::metadata(shell.sandbox.join(FILE)).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(
        squeezed(&shell.ok("context list").await),
        format!("NAME CURRENT SERVER AUTHORITY\nprod yes {PROD} -")
    );
    let listed = json!([{"name": "prod", "current": true, "server": PROD, "ca_cert": null}]);
    assert_eq!(shell.json("context list").await, listed);

    add(&shell, "prod", "prod.invalid", "secret").await.fails_with(1, "not a server's URL");
    add(&shell, "prod", PROD, "").await.fails_with(1, "no token");
    add(&shell, "prod", &format!("{PROD} --token secret"), "").await.fails_with(2, "--token");
    shell.run("context use lab").await.fails_with(1, "no context is named lab");
    assert_eq!(shell.ok("token").await, "new-secret");

    shell.ok("context remove prod").await;
    shell.run("token").await.fails_with(1, "no token");
    assert!(!fs::read_to_string(shell.sandbox.join(FILE)).unwrap().contains("secret"));
}

#[tokio::test]
async fn a_damaged_file_is_named_and_kept_and_stops_no_script_that_has_its_own_settings() {
    let shell = Shell::with(&[]);
    add(&shell, "prod", PROD, "secret").await.exits(0);
    let damaged = r#"{"contexts": {"prod": "hunter2"}}"#;
    shell.write(FILE, damaged);
    for ran in [shell.run("token").await, add(&shell, "lab", PROD, "secret").await] {
        assert!(!ran.stderr.contains("hunter2"), "{ran:?}");
        ran.fails_with(1, "contexts.json");
    }
    assert_eq!(fs::read_to_string(shell.sandbox.join(FILE)).unwrap(), damaged);
    assert_eq!(shell.ok(&format!("token --server {PROD} --token mine")).await, "mine");
}
