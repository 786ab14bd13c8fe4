//! `apply`, `plan` and `export`.

use super::*;

const WEB: &str = "/v1/deployments/web";

fn deployment(name: &str, version: &str) -> Value {
    json!({
        "kind": "deployment", "name": name, "manifest": manifest(name, version),
        "node_selector": "*", "replicas": 3, "rollout": {"min_healthy_time": "0s"},
    })
}

/// Three nodes, and `v1.json`, `v2.json` and `v3.json` for the deployment `web`.
async fn cluster() -> (Server, FakeFleet, Shell) {
    let server = Server::start().await;
    let fleet = FakeFleet::start(&server, 3).await;
    let shell = Shell::at(&server);
    for version in ["v1", "v2", "v3"] {
        shell.write(&format!("{version}.json"), deployment("web", version));
    }
    (server, fleet, shell)
}

async fn running_v1(v2_conduct: Conduct) -> (Server, FakeFleet, Shell) {
    let (server, fleet, shell) = cluster().await;
    assert_has(&shell.ok("apply -f v1.json").await, &["Created deployment web.", "3 of 3 pods are healthy"]);
    fleet.set(&manifest("web", "v2"), v2_conduct).await;
    (server, fleet, shell)
}

#[tokio::test]
async fn a_release_is_followed_to_its_end_and_a_second_apply_changes_nothing() {
    let (server, fleet, shell) = running_v1(Conduct::Installing).await;
    let apply = shell.spawn("apply -f v2.json");
    let shows_both = |line: &str| line.contains(" on release 2, ") && line.ends_with(" on release 1");
    eventually("a line shows both versions", async || apply.stderr().lines().any(shows_both).then_some(()))
        .await;
    fleet.set(&manifest("web", "v2"), Conduct::Healthy).await;
    let ran = Ran::of(apply).await.exits(0);
    assert_has(&ran.stdout, &["Changed deployment web.", "Release 2 of deployment web succeeded"]);
    assert!(!ran.stderr.contains('\x1b'), "{ran:?}");
    assert_eq!(server.nodes_wanting(&manifest("web", "v2")).await.len(), 3);

    let version = server.read(WEB).await["version"].clone();
    assert_has(&shell.ok("apply -f v2.json").await, &["No change to deployment web."]);
    assert_eq!(shell.json("apply -f v2.json").await["version"], version);
}

#[tokio::test]
async fn a_release_that_is_rolled_back_exits_with_3_also_when_it_is_applied_again() {
    let (server, _fleet, shell) = running_v1(Conduct::Failed).await;
    let last_words = ["was rolled back", FakeFleet::FAILURE, FakeFleet::LOG_TAIL];
    assert_has(&shell.run("apply -f v2.json").await.exits(3).stdout, &last_words);
    assert_has(&shell.run("apply -f v2.json").await.exits(3).stdout, &["No change", "was rolled back"]);
    shell.run_into_closed_pipe("apply -f v2.json").await.exits(3);
    assert_eq!(server.read(WEB).await["status"]["release"], 2);
}

#[tokio::test]
async fn a_wait_exits_with_5_when_its_time_is_up_and_with_4_when_it_is_superseded() {
    let (_server, _fleet, shell) = running_v1(Conduct::Installing).await;
    assert_eq!(shell.ok("apply -f v2.json --no-wait -o name").await, "web");
    assert_has(&shell.run("apply -f v2.json --timeout 100ms").await.exits(5).stdout, &["time to wait is up"]);
    let mut waiting = shell.spawn("apply -f v2.json");
    waiting.line_after("No change").await.unwrap();
    shell.ok("apply -f v3.json").await;
    assert_has(&Ran::of(waiting).await.exits(4).stdout, &["was superseded"]);
}

#[tokio::test]
async fn an_apply_survives_the_death_of_the_server() {
    let (mut server, fleet, shell) = running_v1(Conduct::Installing).await;
    let apply = shell.spawn("apply -f v2.json");
    let has_said =
        async |words| eventually(words, async || apply.stderr().contains(words).then_some(())).await;
    has_said("release 2, running").await;
    server.kill().await;
    has_said("still waiting").await;
    server.start_again().await;
    fleet.set(&manifest("web", "v2"), Conduct::Healthy).await;
    assert_has(&Ran::of(apply).await.exits(0).stdout, &["succeeded"]);
}

#[tokio::test]
async fn a_folder_is_applied_whole_with_nodes_first_and_the_freeze_last() {
    let (server, _fleet, shell) = running_v1(Conduct::Healthy).await;
    std::fs::create_dir_all(shell.sandbox.path().join("site/apps")).unwrap();
    shell.write("site/a.yaml", "kind: freeze\nname: night\n---\nkind: node\nname: n1\nlabels: {disk: ssd}\n");
    let logs = json!({
        "kind": "daemon_set", "name": "logs", "manifest": manifest("logs", "v1"),
        "node_selector": "disk=ssd", "rollout": {"min_healthy_time": "0s"},
    });
    shell.write("site/apps/all.JSON", format!("{logs}\n{}", deployment("web", "v2")));
    shell.write("site/notes.txt", "not for apply");
    shell.write("site/.#a.yaml", "an editor's");

    let output = shell.ok("apply -f site").await;
    assert!(output.starts_with("Changed node n1.") && output.ends_with("Created freeze night."), "{output}");
    assert_eq!(server.nodes_wanting(&manifest("logs", "v1")).await, ["n1"]);
    assert_eq!(server.nodes_wanting(&manifest("web", "v2")).await.len(), 3);
    shell.ok("apply -f site").await;
    shell.run("apply -f v3.json").await.fails_with(1, "The freeze night");
}

#[tokio::test]
async fn standard_input_is_read() {
    let (server, _fleet, shell) = cluster().await;
    let mut command = tokio::process::Command::from(shell.command("apply -f - --no-wait"));
    command.stdin(std::fs::File::open(shell.sandbox.path().join("v1.json")).unwrap());
    assert!(in_time("it exits", command.kill_on_drop(true).output()).await.unwrap().status.success());
    assert_eq!(server.read(WEB).await["manifest"], manifest("web", "v1"));
}

#[tokio::test]
async fn one_bad_document_stops_them_all_and_is_named_with_its_file_and_line() {
    let (server, _fleet, shell) = cluster().await;
    let api =
        |rest| format!("kind: deployment\nname: api\nnode_selector: '*'\nmanifest: {{id: api}}\n{rest}");
    let faults = [
        (api("replica: 1"), "bad.yaml:5: deployment api: replica: unknown field; did you mean replicas?\n"),
        (
            api("replicas: 1\nstatus: {port: 80}"),
            "bad.yaml:6: deployment api: status: a health check belongs",
        ),
        (api("replicas: 2000000"), "bad.yaml:5: deployment api: replicas: "),
        (api(""), "bad.yaml:1: deployment api: replicas: "),
        (api("name: other"), "bad.yaml: name: the key \"name\" is given twice (line 5)"),
        (
            "kind: node\nname: a\n---\nkind: Deployment".to_owned(),
            "bad.yaml:4: kind: \"Deployment\" is not one",
        ),
        ("kind: node\nname: ../a".to_owned(), "bad.yaml:2: name: "),
        ("kind: node\nname: a\n\"\\e[2J\": 1".to_owned(), "bad.yaml:3: node a: \\u001b[2J: unknown field"),
        (manifest("api", "v1").to_string(), "bad.yaml:1: this is a bare manifest"),
        ("# nothing".to_owned(), "bad.yaml holds no document"),
        (
            deployment("web", "v2").to_string(),
            "bad.yaml:1: deployment web is given twice; it is also at v1.json:1",
        ),
    ];
    for (content, complaint) in faults {
        shell.write("bad.yaml", content);
        shell.run("apply -f v1.json bad.yaml").await.fails_with(1, complaint);
    }
    let ran = shell.run("apply -f v1.json -f gone.yaml -f lost.yaml").await.exits(1);
    assert_has(&ran.stderr, &["cannot read gone.yaml", "cannot read lost.yaml"]);
    assert_has(&shell.ok("apply -f v1.json --dry-run").await, &["Would create deployment web."]);
    assert_eq!((server.list("/v1/deployments").await.len(), server.list("/v1/nodes").await.len()), (0, 3));
}

const TRICKY: &str = r#"
kind: deployment
name: web
replicas: 0
node_selector: "*"
rollout: {stages: [{replicas: 25%, hold: 10m}], domain: zone}
manifest:
  id: web
  launchables:
    main:
      launchable_type: exec
      command: [sleep, 010]
      env: {A: 1.10, B: 0755, C: yes, D: True, E: 1e3, F: "null"}
  config: {count: 3, quoted: "3", rate: 0.5, on: true, none: ~, "<<": [{}], text: "a\n b\n\n"}
"#;

#[tokio::test]
async fn env_values_arrive_as_typed_and_config_keeps_its_types() {
    let (server, _fleet, shell) = cluster().await;
    shell.write("web.yaml", TRICKY);
    shell.ok("apply -f web.yaml").await;
    let manifest = &server.read(WEB).await["manifest"];
    let main = &manifest["launchables"]["main"];
    assert_eq!(main["command"], json!(["sleep", "010"]));
    assert_eq!(
        main["env"],
        json!({"A": "1.10", "B": "0755", "C": "yes", "D": "True", "E": "1e3", "F": "null"})
    );
    assert_eq!(
        manifest["config"],
        json!({"count": 3, "quoted": "3", "rate": 0.5, "on": true, "none": null, "<<": [{}], "text": "a\n b\n\n"})
    );
}

#[tokio::test]
async fn what_is_exported_is_taken_back_with_no_change() {
    let (_server, _fleet, shell) = cluster().await;
    let others = "---\nkind: daemon_set\nname: logs\nnode_selector: a=b\nmanifest: {id: logs}\n\
                  ---\nkind: freeze\nname: night\nuntil: 2999-01-01T00:00:00Z\nmessage: \"a\\u202eb\"\n";
    shell.write("all.yaml", format!("{TRICKY}{others}"));
    shell.ok("apply -f all.yaml --no-wait").await;

    let exported = shell.ok("export").await;
    assert!(!exported.contains("created_at") && !exported.contains('\u{202e}'), "{exported}");
    shell.write("exported.yaml", exported);
    let output = shell.ok("apply -f exported.yaml --no-wait").await;
    assert_eq!(output.lines().filter(|line| line.starts_with("No change")).count(), 6, "{output}");

    let one = shell.ok("export nodes n2").await;
    assert!(one.starts_with("kind: node\nname: n2\n") && !one.contains("---"), "{one}");
    shell.run("export deployment web gone").await.fails_with(1, "gone");
}

#[tokio::test]
async fn a_plan_shows_the_diff_the_waves_and_who_is_left_out_and_changes_nothing() {
    let (server, fleet, shell) = running_v1(Conduct::Healthy).await;
    fleet.add("spare", json!({})).await;
    server.patch("/v1/nodes/spare", json!({"scheduling": "cordoned"})).await.expect(200);
    let rollout = json!({"min_healthy_time": "0s", "stages": [{"replicas": 1}]});
    shell.write("v2.json", deployment("web", "v2").with(json!({"rollout": rollout})));
    let before = server.read(WEB).await["version"].clone();

    let shown = [
        "Would change deployment web.",
        r#"~ manifest.config.version: "v1" -> "v2""#,
        "It starts release 2.",
        "then hold until promoted",
        "Wave 3: replace n",
        "(spare)",
    ];
    assert_has(&shell.ok("plan -f v2.json --show-values").await, &shown);
    let plan = shell.json("plan -f v2.json").await;
    assert_eq!(
        (&plan["name"], &plan["effect"], &plan["release"]),
        (&json!("web"), &json!("change"), &json!(2))
    );
    assert_eq!(plan["waves"].as_array().unwrap().len(), 3);
    assert_has(&shell.ok("plan -f v2.json -o yaml").await, &["---\nkind: deployment\n", "release: 2"]);
    assert_has(&shell.ok("plan -f v1.json").await, &["No change to deployment web."]);
    shell.write("none.json", deployment("api", "v1").with(json!({"node_selector": "role=none"})));
    assert_has(&shell.ok("plan -f none.json").await, &["Would create deployment api.", "Warning: "]);
    assert_eq!(server.read(WEB).await["version"], before);
    assert_eq!(server.list("/v1/deployments").await.len(), 1);
}

#[tokio::test]
async fn a_plan_in_a_log_names_a_changed_password_and_shows_neither_value() {
    let (_server, _fleet, shell) = cluster().await;
    for password in ["old-password", "new-password"] {
        let mut web = deployment("web", "v1");
        web["manifest"]["launchables"]["main"]["env"] = json!({"PASSWORD": password});
        shell.write(&format!("{password}.json"), web);
    }
    shell.ok("apply -f old-password.json").await;

    let ran = shell.run("plan -f new-password.json").await.exits(0);

    assert_has(&ran.stdout, &["~ manifest.launchables.main.env.PASSWORD\n", "--show-values"]);
    assert!(!format!("{ran:?}").contains("-password"), "{ran:?}");
}

#[tokio::test]
async fn after_a_failed_release_plan_restart_and_rollback_say_what_they_start_from() {
    let (_server, _fleet, shell) = running_v1(Conduct::Failed).await;
    shell.ok("apply -f v3.json").await;
    shell.run("apply -f v2.json").await.exits(3);
    let mut next = deployment("web", "v2");
    next["manifest"]["config"]["other"] = json!(1);
    shell.write("next.json", next);
    let against_good =
        "Against release 2, the last good one:\n    + manifest.config.other\n    ~ manifest.config.version";
    assert_has(&shell.ok("plan -f next.json").await, &[against_good, "release 3 failed"]);

    assert_has(&shell.run("restart web").await.exits(0).stderr, &["every pod gets that of release 2"]);
    assert_has(
        &shell.run("apply -f v2.json").await.exits(3).stdout,
        &["No change", "Release 3 of deployment web was rolled back", "Release 3 does not run"],
    );

    for (number, version) in [(4, "v3"), (1, "v1")] {
        let sha = &sha_of(&manifest("web", version))[..8];
        let named = format!("Going back to release {number} of deployment web: {sha}");
        assert_has(&shell.run("rollback web").await.exits(0).stderr, &[&named]);
    }
    shell.run("rollback web").await.fails_with(1, "No earlier");
}

#[tokio::test]
async fn one_pod_is_restarted_by_its_node_and_the_exit_code_says_how_that_went() {
    let (server, fleet, shell) = running_v1(Conduct::Healthy).await;
    let mut history = PodHistory::from_now(&server).await;

    assert_has(&shell.run("restart web --node n2").await.exits(0).stderr, &["n2/web is healthy again"]);
    assert_eq!(history.catch_up().await.touched_nodes(), ["n2"]);
    shell.run("restart web --node n9").await.fails_with(1, "web has no pod on n9");

    fleet.set_on("n1", &manifest("web", "v1"), Conduct::Failed).await;
    let ran = shell.run("restart web --node n1").await.exits(3);
    assert_has(&ran.stderr, &["The restart of n1/web failed", FakeFleet::LOG_TAIL]);
    shell.run("restart web --node n2").await.fails_with(1, "the floor is 2");
}
