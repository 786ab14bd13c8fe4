//! The audit log.

use crate::support::*;

/// Each as `actor action kind`, oldest first.
fn briefly(events: &[Value]) -> Vec<String> {
    events
        .iter()
        .rev()
        .map(|event| ["actor", "action", "kind"].map(|field| text(&event[field])).join(" "))
        .collect()
}

#[tokio::test]
async fn it_tells_who_changed_what_and_what_the_farms_did_and_why() {
    let server = Server::start().await;
    let fleet = FakeFleet::start(&server, 2).await;
    let ci = server.grant(json!({"name": "ci", "role": "deployer", "apps": ["web"]})).await;
    ci.release_web(&v1(), json!({})).await.expect(200);
    fleet.set(&v2(), Conduct::Failed).await;
    ci.release_web(&v2(), json!({"labels": {"team": "shop"}})).await.problem(409, "roll_failed");

    let by_ci = server.list("/v1/events?actor=ci").await;
    assert_eq!(briefly(&by_ci), ["ci create deployment", "ci update deployment"]);
    assert_has(
        &by_ci[0],
        json!({"name": "web", "app": "web", "token": server.list("/v1/tokens").await[0]["id"]}),
    );
    let detail = format!(
        "labels.team: none -> shop; manifest.config.version changed; starts release 2 of {}",
        &sha_of(&v2())[..4]
    );
    assert!(text(&by_ci[0]["detail"]).starts_with(&detail), "{}", by_ci[0]);

    let of_rolls = server.list("/v1/events?app=web&kind=roll").await;
    let actions: Vec<_> =
        texts(of_rolls.iter().rev(), "action").into_iter().filter(|action| action != "move_pods").collect();
    assert_eq!(actions, ["succeeded", "rolling_back", "rolled_back"]);
    assert!(text(&of_rolls[0]["detail"]).contains(FakeFleet::FAILURE), "{}", of_rolls[0]);

    let node = server.list("/v1/pods").await[0]["node"].take();
    server.patch(&format!("/v1/nodes/{}", text(&node)), json!({"scheduling": "draining"})).await.expect(200);
    let removal = format!("Removed the pod on {}, as its node is draining", text(&node));
    server.until("/v1/events?kind=rc", |list| list.to_string().contains(&removal)).await;
}

#[tokio::test]
async fn a_change_and_its_event_commit_together_and_nothing_else_leaves_one() {
    let server = Server::with(&["--no-farms"]).await;
    let node = server.create_node("n1", json!({})).await;
    server.put("/v1/nodes/n1", node).await.expect(200);
    server.put("/v1/nodes/n2?dry_run=true", json!({})).await.expect(201);
    server.patch("/v1/nodes/n1", json!({"address": "a"})).header("if-match", "0").await.expect(412);
    server.post("/v1/nodes/n1/report", json!({"pods": []})).await.expect(204);
    assert_eq!(briefly(&server.list("/v1/events").await), ["admin create node"]);

    let refuse = "ALTER TABLE events ADD CHECK (kind <> 'freeze')";
    sqlx::raw_sql(refuse).execute(&mut server.database().connect().await).await.unwrap();
    server.put("/v1/freezes/all", json!({})).await.expect(500);
    server.get("/v1/freezes/all").await.expect(404);
}

#[tokio::test]
async fn a_nodes_loss_and_return_are_told() {
    let server = Server::with(&["--node-timeout", "1s"]).await;
    let node = FakeNode::register(&server, "n1").await;
    server.until("/v1/nodes/n1", |node| node["status"]["state"] == "lost").await;
    eventually("it is heard again", async || {
        (node.report(json!({"pods": []})).await.status == 204).then_some(())
    })
    .await;
    let told = briefly(&server.list("/v1/events?name=n1").await);
    assert_eq!(told[..3], ["admin create node", "farm lost node", "farm ready node"]);
}

#[tokio::test]
async fn events_are_paged_and_watched_and_those_of_tokens_are_for_admins() {
    let server = Server::with(&["--no-farms"]).await;
    let viewer = server.grant(json!({"name": "v", "role": "viewer"})).await;
    let sibling = Server::on(server.database(), &["--no-farms"]).await;
    for name in ["n1", "n2", "n3"] {
        server.create_node(name, json!({})).await;
    }
    let first = viewer.read("/v1/events?limit=2").await;
    let rest = viewer.get("/v1/events?limit=2").query("after", text(&first["next"])).await.expect(200);
    assert_eq!(
        [&first, &rest].map(|page| texts(page["items"].as_array().unwrap(), "name")),
        [vec!["n3", "n2"], vec!["n1"]]
    );
    assert!(rest["next"].is_null());
    assert_eq!(server.list("/v1/events?kind=token").await.len(), 1);
    viewer.get("/v1/events?kind=token").await.problem(403, "forbidden");

    let mut live = sibling.with_token(viewer.token()).watch("/v1/events?watch=true").await;
    assert_eq!(texts(live.until_synced().await.0.iter().map(Event::object), "name"), ["n1", "n2", "n3"]);
    server.grant(json!({"name": "hidden", "role": "viewer"})).await;
    server.delete("/v1/nodes/n2").await.expect(204);
    let deletion = live.next_change().await;
    assert_eq!(deletion.object(), &server.list("/v1/events").await[0]);
    for path in ["/v1/events?watch=true", "/v1/watch?kinds=event"] {
        assert_eq!(
            viewer.get(path).query("since", &first["revision"]).watch().await.next_change().await,
            deletion
        );
    }
    for (parameter, value) in [("kind", "nodes"), ("actor", "a\0b"), ("after", "x")] {
        viewer.get("/v1/events").query(parameter, value).await.invalid(parameter);
    }
}

#[tokio::test]
async fn an_event_outlives_the_change_log_until_its_own_retention_ends() {
    let server = Server::with(&["--no-farms", "--history", "100ms", "--event-history", "10d"]).await;
    server.create_node("old", json!({})).await;
    server.create_node("young", json!({})).await;
    let age =
        "UPDATE events SET at = at - interval '1 day' * CASE body ->> 'name' WHEN 'old' THEN 11 ELSE 9 END";
    sqlx::raw_sql(age).execute(&mut server.database().connect().await).await.unwrap();
    eventually("the log is empty", async || {
        (server.database().number("SELECT count(*) FROM changes").await == 0).then_some(())
    })
    .await;
    server.until("/v1/events", |list| texts(list["items"].as_array().unwrap(), "name") == ["young"]).await;
}

#[tokio::test]
async fn the_cli_shows_the_newest_then_follows_and_passes_on_no_escape_sequence() {
    let server = Server::with(&["--no-farms"]).await;
    server.create_node("n1", json!({})).await;
    server.put("/v1/freezes/all", json!({})).await.expect(201);
    let events = server.cli(&["events", "-n", "1", "-f"]);
    events.until_said("create  freeze  all").await;
    server.patch("/v1/freezes/all", json!({"message": "\u{1b}[2J\nnone"})).await.expect(200);
    events.until_said(r"message: none -> \u001b[2J none").await;
    assert_eq!(events.stdout().lines().count(), 2);
}

#[tokio::test]
async fn a_release_over_a_paused_one_ends_that_roll_and_leaves_its_alerts_until_it_has_succeeded() {
    let server = Server::with(&["--alert-after", "200ms"]).await;
    let (fleet, fix) = (FakeFleet::start(&server, 1).await, manifest("web", "v3"));
    server.release_web(&v1(), json!({})).await.expect(200);
    fleet.set(&v2(), Conduct::Failed).await;
    fleet.set(&fix, Conduct::Installing).await;
    server.release_web(&v2(), json!({"rollout": {"on_failure": "pause"}})).await.problem(409, "roll_failed");
    let firing =
        server.until("/v1/alerts", |list| list["items"].as_array().unwrap().len() == 2).await["items"].take();

    server
        .put("/v1/deployments/web", rc(&fix, 1).with(json!({"rollout": {"min_healthy_time": "0s"}})))
        .await
        .expect(200);
    assert_eq!(briefly(&server.list("/v1/events?actor=admin&kind=roll").await), ["admin superseded roll"]);
    // Its alert shows that the alerts have been looked at since.
    server.create_rc(rc(&manifest("other", "v1"), 1).with(json!({"node_selector": "no=such"}))).await;
    server.until("/v1/alerts/app_short_of_pods.other", |_| true).await;
    assert_eq!(json!(server.list("/v1/alerts?app=web").await), firing);

    fleet.set(&fix, Conduct::Healthy).await;
    server.until("/v1/alerts?app=web", |list| list["items"] == json!([])).await;
}

#[tokio::test]
async fn events_are_found_by_a_short_id_by_a_tokens_name_or_id_and_by_time() {
    let server = Server::start().await;
    let mut tokens = Vec::new();
    for _ in 0..2 {
        let token = server.post("/v1/tokens", json!({"name": "ci", "role": "admin"})).await.expect(201);
        let made = server.with_token(text(&token["secret"])).create_rc(rc(&v1(), 0)).await;
        tokens.push((token, made));
    }
    let (token, made) = &tokens[1];
    let names = async |query: String| texts(&server.list(&format!("/v1/events?{query}")).await, "name");

    assert_eq!(names(format!("name={}", &id_of(made)[..8])).await, [id_of(made)]);
    assert_eq!(names("name=ci".to_owned()).await, [id_of(token), id_of(&tokens[0].0)]);
    assert_eq!(names("name=c".to_owned()).await, [""; 0]);
    assert_eq!(names(format!("token_id={}", &id_of(token)[..8])).await, [id_of(made)]);
    let viewer = server.grant(json!({"name": "v", "role": "viewer"})).await;
    assert_eq!(viewer.list("/v1/events?name=ci").await, [Value::Null; 0]);

    let all = server.list("/v1/events").await;
    for (index, event) in all.iter().enumerate() {
        let at = text(&event["at"]);
        assert_eq!(names(format!("from={at}")).await, texts(&all[..=index], "name"));
        assert_eq!(names(format!("until={at}")).await, texts(&all[index + 1..], "name"));
    }
    assert_eq!(names("until=1h".to_owned()).await, [""; 0]);
    server.get("/v1/events?from=yesterday").await.invalid("from");
    server.get("/v1/events?token_id=ci-shop").await.invalid("token_id");
}

#[tokio::test]
async fn the_cli_takes_events_from_and_until_a_time() {
    let server = Server::start().await;
    server.put("/v1/freezes/sale", json!({})).await.expect(201);
    let shell = Shell::at(&server);
    assert!(shell.run("events --since 1h").await.exits(0).stdout.contains("sale"));
    assert!(!shell.run("events --until 1h").await.exits(0).stdout.contains("sale"));
}
