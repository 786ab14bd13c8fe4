//! Health comes first in what the commands print, and progress is short.

use super::*;

fn deployment(app: &str, version: &str) -> Value {
    let fields = json!({"kind": "deployment", "name": app, "rollout": {"min_healthy_time": "200ms"}});
    rc(&manifest(app, version), 3).with(fields)
}

#[tokio::test]
async fn an_app_that_is_down_is_listed_first_and_as_down_though_its_release_succeeded() {
    let server = Server::start().await;
    let fleet = FakeFleet::start(&server, 3).await;
    let shell = Shell::at(&server);
    shell.write("all.json", format!("{}\n{}", deployment("api", "v1"), deployment("web", "v1")));
    shell.ok("apply -f all.json").await;
    fleet.set(&manifest("api", "v2"), Conduct::Failed).await;
    shell.write("api.json", deployment("api", "v2"));
    shell.run("apply -f api.json").await.exits(3);
    fleet.set(&v1(), Conduct::Sick).await;
    server.until("/v1/deployments/web", |web| web["status"]["health"] == "down").await;

    assert_eq!(shell.ok("status -o name").await, "deployment/web\ndeployment/api");
    for command in ["status", "get deployments"] {
        assert_has(
            &squeezed(&shell.ok(command).await),
            &["web down 0/3 1 succeeded", "api healthy 3/3 2 rolled_back"],
        );
    }
    for command in ["status web", "describe deployment web"] {
        assert_has(
            &squeezed(&shell.ok(command).await),
            &["Deployment: web\nHealth: down: 0 of 3 pods healthy\n"],
        );
    }
}

#[tokio::test]
async fn progress_off_a_terminal_is_short_lines_in_a_users_words() {
    let server = Server::start().await;
    let fleet = FakeFleet::start(&server, 3).await;
    let shell = Shell::at(&server);
    fleet.set(&manifest("web", "v3"), Conduct::Failed).await;
    let mut log = String::new();
    for (version, code) in [("v1", 0), ("v2", 0), ("v3", 3)] {
        shell.write("web.json", deployment("web", version));
        let ran = shell.run("apply -f web.json").await.exits(code);
        log += &(ran.stderr + &ran.stdout);
    }
    assert_has(&log, &["pods healthy, ", " on release 1", "(release 2, running)", FakeFleet::FAILURE]);
    assert!(log.lines().all(|line| line.chars().count() <= 100), "{log}");
    assert!(
        !["min_healthy_time", "farm", "intent", "reported"].iter().any(|word| log.contains(word)),
        "{log}"
    );
}

#[tokio::test]
async fn nothing_of_a_lost_node_is_shown_as_known() {
    let server = Server::with(&["--node-timeout", "2s"]).await;
    let fleet = FakeFleet::start(&server, 1).await;
    let shell = Shell::at(&server);
    server.release_web(&v1(), json!({})).await.expect(200);
    fleet.silence(&["n1"]).await;
    server.until("/v1/alerts/node_lost.n1", |_| true).await;

    assert_has(&shell.ok("status").await, &["Needs attention:", "node/n1", "No report has come from n1."]);
    assert_has(&shell.ok("describe pod n1/web").await, &["passing, before its node was lost"]);
    assert_has(&shell.run("drain n1").await.exits(0).stderr, &["n1 is lost, so its pods may still run"]);
}
