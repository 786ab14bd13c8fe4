//! `apply --prune`, `delete -f` and `wait`.

use super::*;

const PRUNE: &str = "--prune -l team=shop";

fn deployment(name: &str, version: &str, team: &str) -> Value {
    json!({
        "kind": "deployment", "name": name, "labels": {"team": team}, "manifest": manifest(name, version),
        "node_selector": "*", "replicas": 1, "rollout": {"min_healthy_time": "0s"},
    })
}

/// The team `shop` has `web`, `old` and a few more objects, and another team has `blog`.
/// `v1.json` and `v2.json` hold `web` alone.
async fn cluster() -> (Server, FakeFleet, Shell) {
    let server = Server::start().await;
    let fleet = FakeFleet::start(&server, 2).await;
    let shell = Shell::at(&server);
    let labels = json!({"team": "shop"});
    let old = json!([
        deployment("old", "v1", "shop"),
        {"kind": "pod_cluster", "name": "web", "app": "old", "labels": labels},
        {"kind": "node", "name": "n1", "labels": labels},
    ]);
    shell.write("old.json", old);
    shell.write("blog.json", deployment("blog", "v1", "press"));
    for version in ["v1", "v2"] {
        shell.write(&format!("{version}.json"), deployment("web", version, "shop"));
    }
    shell.ok("apply -f v1.json old.json blog.json").await;
    (server, fleet, shell)
}

async fn names(shell: &Shell, kind: &str) -> String {
    shell.ok(&format!("get {kind} -o name")).await.replace('\n', " ")
}

#[tokio::test]
async fn what_matches_and_has_left_the_files_is_planned_and_then_deleted_but_for_nodes() {
    let (_server, _fleet, shell) = cluster().await;
    let plan = shell.ok(&format!("plan -f v1.json {PRUNE} -o json")).await;
    let plan: Vec<Value> =
        serde_json::Deserializer::from_str(&plan).into_iter().map(Result::unwrap).collect();
    assert_eq!(plan[0]["effect"], "none");
    let deleted = |kind, name| json!({"kind": kind, "name": name, "effect": "delete"});
    assert_eq!(plan[1..], [deleted("pod_cluster", "web"), deleted("deployment", "old")]);
    for command in ["plan", "apply --dry-run"] {
        assert_has(
            &shell.ok(&format!("{command} -f v1.json {PRUNE}")).await,
            &["Would delete deployment old"],
        );
    }
    assert_eq!(names(&shell, "deployments").await, "blog old web");

    let said = shell.ok(&format!("apply -f v2.json {PRUNE}")).await;
    assert_has(
        said.split_once("succeeded").unwrap().1,
        &["Deleted pod cluster web", "Deleted deployment old"],
    );
    assert_eq!(names(&shell, "deployments").await, "blog web");
    assert_eq!(names(&shell, "pod-clusters").await, "");
    assert_eq!(names(&shell, "nodes -l team=shop").await, "n1");
}

#[tokio::test]
async fn a_secret_is_never_pruned_and_is_deleted_with_its_file_after_its_user() {
    let sandbox = Sandbox::new();
    let server = Server::private(&sandbox, &sandbox.join("data")).await;
    let shell = Shell::at(&server);
    let mut web = deployment("web", "v1", "shop");
    web["replicas"] = json!(0);
    shell.write("web.json", &web);
    shell.write("db.yaml", "kind: secret\nname: db\napps: [web]\nlabels: {team: shop}\nvalues: {url: x}");
    shell.ok("apply -f db.yaml").await;
    shell.ok(&format!("apply -f web.json {PRUNE}")).await;
    assert_eq!(names(&shell, "secrets").await, "db");

    web["manifest"]["files"] = json!({"url": {"secret": "db/url"}});
    shell.write("web.json", &web);
    shell.ok("apply -f web.json").await;
    assert_eq!(shell.ok("delete -f web.json db.yaml").await, "Deleted deployment web.\nDeleted secret db.");
}

#[tokio::test]
async fn nothing_is_pruned_unless_every_release_succeeds() {
    let (_server, fleet, shell) = cluster().await;
    fleet.set(&manifest("web", "v2"), Conduct::Installing).await;
    shell.run(&format!("apply -f v2.json {PRUNE} --timeout 100ms")).await.exits(5);
    fleet.set(&manifest("web", "v2"), Conduct::Failed).await;
    assert_has(
        &shell.run(&format!("apply -f v2.json {PRUNE}")).await.exits(3).stderr,
        &["Nothing was pruned"],
    );
    assert_eq!(names(&shell, "deployments").await, "blog old web");
}

#[tokio::test]
async fn what_is_changed_or_made_during_the_wait_is_not_pruned() {
    let (_server, fleet, shell) = cluster().await;
    fleet.set(&manifest("web", "v2"), Conduct::Installing).await;
    let apply = shell.spawn(&format!("apply -f v2.json {PRUNE}"));
    apply.until_said("Changed deployment web").await;
    shell.ok("label deployment old team=press").await;
    shell.ok("label deployment blog team=shop").await;
    fleet.set(&manifest("web", "v2"), Conduct::Healthy).await;
    assert_has(&Ran::of(apply).await.exits(1).stderr, &["pruning stopped at deployment old"]);
    assert_eq!(names(&shell, "deployments").await, "blog old web");
}

#[tokio::test]
async fn a_selector_that_may_be_a_slip_is_refused() {
    let (server, _fleet, shell) = cluster().await;
    for (options, code, fault) in [
        ("--prune", 2, "--selector"),
        ("-l team=shop", 2, "--prune"),
        ("--prune --selector=", 2, "it is empty"),
        ("--prune -l *", 2, "no labels"),
        ("--prune -l team!=press", 2, "no labels"),
        ("--prune -l team=", 2, "shell variable"),
        ("--prune -l team=shop,env!=", 2, "shell variable"),
        ("--prune -l team=shop,", 2, "comma"),
        ("--prune -l team=shop --no-wait", 2, "--no-wait"),
        ("--prune -l team=press", 1, "no document has `labels` that match team=press"),
    ] {
        shell.run(&format!("apply -f v2.json {options}")).await.fails_with(code, fault);
    }
    assert_eq!(names(&shell, "deployments").await, "blog old web");
    assert_eq!(server.read("/v1/deployments/web").await["status"]["release"], 1);
}

#[tokio::test]
async fn a_deployer_prunes_its_own_apps_and_changes_nothing_if_another_matches() {
    let (server, _fleet, shell) = cluster().await;
    let apply_as = async |name: &str, apps: &[&str]| {
        let deployer = server.grant(json!({"name": name, "role": "deployer", "apps": apps})).await;
        shell.run(&format!("apply -f v2.json {PRUNE} --token {}", deployer.token())).await
    };
    apply_as("narrow", &["web"]).await.fails_with(1, "cannot delete deployment old");
    assert_eq!(server.read("/v1/deployments/web").await["status"]["release"], 1);
    apply_as("wide", &["web", "old"]).await.exits(0);
    assert_eq!(names(&shell, "deployments").await, "blog web");
}

#[tokio::test]
async fn delete_takes_files_deletes_all_or_nothing_and_can_be_repeated() {
    let (_server, _fleet, shell) = cluster().await;
    shell.write("web.yaml", "kind: pod_cluster\nname: web\napp: old");
    let delete = "delete -f v1.json web.yaml";
    shell.run(delete).await.fails_with(1, "--force");
    assert_has(&shell.ok(&format!("{delete} --force --dry-run")).await, &["Dry run"]);
    assert_eq!(names(&shell, "pod-clusters").await, "web");

    let deleted = shell.json(&format!("{delete} --force")).await;
    assert_eq!([&deleted[0]["kind"], &deleted[1]["kind"]], ["pod_cluster", "deployment"]);
    assert_eq!(names(&shell, "deployments").await, "blog old");
    assert_has(&shell.run(delete).await.exits(0).stderr, &["there is no deployment web to delete"]);
    for line in ["delete", "delete deployment", "delete deployment old -f v1.json", "delete node a --var a=b"]
    {
        shell.run(line).await.exits(2);
    }
}

#[tokio::test]
async fn forcing_the_deletion_of_files_drops_no_node_that_has_pods() {
    let (server, _fleet, shell) = cluster().await;
    let node = server.list("/v1/pods?app=blog").await[0]["node"].clone();
    shell.write("node.json", json!({"kind": "node", "name": node}));
    let delete = "delete -f node.json v1.json --force";
    assert_has(&shell.run(&format!("{delete} --dry-run")).await.exits(0).stderr, &["is in use"]);
    assert_has(&shell.run(delete).await.exits(1).stderr, &["still in use"]);
    assert_eq!(names(&shell, "deployments").await, "blog old");
    assert_eq!(server.pod(text(&node), "blog").await["healthy"], true);
}

#[tokio::test]
async fn wait_has_the_progress_and_the_exit_codes_of_apply() {
    let (_server, fleet, shell) = cluster().await;
    assert_has(&shell.ok("wait web").await, &["Release 1 of deployment web succeeded"]);
    assert_eq!(shell.json("wait deployment/web").await["status"]["phase"], "succeeded");
    shell.run("wait nobody").await.fails_with(1, "no deployment or daemon set is named nobody");

    fleet.set(&manifest("web", "v2"), Conduct::Installing).await;
    shell.ok("apply -f v2.json --no-wait").await;
    shell.run("wait web --timeout 100ms").await.exits(5);
    let waiting = shell.spawn("wait web");
    waiting.until_said("release 2, running").await;
    shell.ok("apply -f v1.json").await;
    Ran::of(waiting).await.exits(4);

    fleet.set(&manifest("web", "v2"), Conduct::Failed).await;
    shell.ok("apply -f v2.json --no-wait").await;
    assert_has(&shell.run("wait web").await.exits(3).stdout, &["was rolled back", FakeFleet::LOG_TAIL]);
}
