//! Node tokens, and joining.

use futures_util::future::join_all;

use crate::support::*;

fn for_node(name: &str) -> Value {
    json!({"role": "node", "node": name})
}

#[tokio::test]
async fn a_node_reads_and_reports_its_own_pods_alone() {
    let server = Server::start().await;
    let _fleet = FakeFleet::start(&server, 2).await;
    let (own, other) = (manifest("web", "v1"), manifest("db", "v1"));
    for (manifest, selector) in [(&own, "node=n1"), (&other, "node=n2")] {
        server.settled_rc(rc(manifest, 1).with(json!({"node_selector": selector}))).await;
    }
    let n1 = server.grant(for_node("n1")).await;

    assert_eq!(texts(&n1.list("/v1/pods").await, "node"), ["n1"]);
    assert_eq!(texts(&n1.list("/v1/nodes").await, "name"), ["n1"]);
    let (opening, _) = n1.watch("/v1/watch").await.until_synced().await;
    assert_eq!(
        opening.iter().map(|event| path_of(event.object())).collect::<Vec<_>>(),
        ["/v1/nodes/n1", "/v1/pods/n1/web"]
    );
    assert_eq!(n1.read(&format!("/v1/manifests/{}", sha_of(&own))).await["config"], own["config"]);

    let claim =
        json!({"app": "db", "sha": sha_of(&other), "serial": 1, "state": "running", "health": "passing"});
    n1.post("/v1/nodes/n1/report", json!({"pods": [claim]})).await.expect(204);
    for refused in [
        n1.get(&format!("/v1/manifests/{}", sha_of(&other))),
        n1.get("/v1/pods?node=n2"),
        n1.get("/v1/pods/n2/db"),
        n1.get("/v1/nodes/n10"),
        n1.get("/v1/watch?kinds=rc"),
        n1.get("/v1/watch?kinds=pod&node=n2"),
        n1.post("/v1/nodes/n2/report", json!({"pods": []})),
        n1.put("/v1/nodes/n3", json!({})),
    ] {
        refused.await.problem(403, "forbidden");
    }
}

#[tokio::test]
async fn a_node_claims_only_its_tokens_labels_and_cannot_undo_an_operators_work() {
    let server = Server::start().await;
    let n1 = server.grant(for_node("n1").with(json!({"node_labels": {"role": "web"}}))).await;
    n1.put("/v1/nodes/n1", json!({"labels": {"role": "db"}})).await.problem(403, "forbidden");
    n1.create_node("n1", json!({"role": "web"})).await;
    server
        .patch("/v1/nodes/n1", json!({"labels": {"untrusted": "yes"}, "scheduling": "cordoned"}))
        .await
        .expect(200);

    n1.patch("/v1/nodes/n1", json!({"address": "192.0.2.1", "labels": {"role": "web"}})).await.expect(200);
    for patch in [
        json!({"labels": {"zone": "a"}}),
        json!({"labels": {"untrusted": null}}),
        json!({"scheduling": "open"}),
    ] {
        n1.patch("/v1/nodes/n1", patch).await.problem(403, "forbidden");
    }
}

#[tokio::test]
async fn a_join_token_gets_one_token_for_a_free_name_with_no_more_than_its_own_labels() {
    let server = Server::start().await;
    let sibling = Server::on(server.database(), &[]).await;
    let join =
        server.grant(json!({"name": "web-hosts", "role": "join", "node_labels": {"role": "web"}})).await;
    server.create_node("db-1", json!({"role": "db"})).await;
    server.grant(for_node("taken")).await;

    let racers = [&join, &sibling.with_token(join.token())]
        .repeat(4)
        .into_iter()
        .map(|api| api.post("/v1/tokens", for_node("N1").with(json!({"name": "admin"}))).into_future())
        .collect::<Vec<_>>();
    let (won, lost): (Vec<_>, Vec<_>) =
        join_all(racers).await.into_iter().partition(|reply| reply.status == 201);
    assert_eq!(won.len(), 1);
    assert_has(
        &won[0].body,
        json!({"name": "node/n1", "node_labels": {"role": "web"}, "created_by": "web-hosts"}),
    );
    lost.iter().for_each(|reply| drop(reply.problem(409, "node_has_token")));

    join.post("/v1/tokens", for_node("taken")).await.problem(409, "node_has_token");
    for wanted in [
        json!({"name": "x", "role": "admin"}),
        json!({"name": "x", "role": "join"}),
        for_node("db-1"),
        for_node("n2").with(json!({"node_labels": {"role": "db"}})),
    ] {
        join.post("/v1/tokens", wanted).await.problem(403, "forbidden");
    }
    server.delete(&path_of(&won[0].body)).await.expect(204);
    join.grant(for_node("n1")).await.read("/v1/info").await;
    server.with_token(text(&won[0].body["secret"])).get("/v1/info").await.problem(401, "unauthorized");
}

#[tokio::test]
async fn one_command_joins_a_host_and_still_starts_it_after_the_join_token_is_gone() {
    let server = Server::start().await;
    let mut create = server.cli(&[
        "token",
        "create",
        "hosts",
        "--role",
        "join",
        "--node-label",
        "role=web",
        "--for",
        "1h",
    ]);
    assert!(create.wait().await.success());
    assert!(create.stderr().contains("rollfarm agent --server"), "{}", create.stderr());
    let mut agent =
        Agent::with(&server.with_token(create.stdout().trim()), "n1", &["--label", "role=web"]).await;
    server
        .release_web(&script_pod("web", "echo hello; exec sleep 600"), json!({"node_selector": "role=web"}))
        .await
        .expect(200);
    server.until("/v1/pods/n1/web/logs", |logs| logs["programs"][0]["lines"][0] == "hello").await;
    let pids = agent.pids("web");

    assert!(server.cli(&["token", "revoke", "hosts"]).wait().await.success());
    agent.stop().await;
    agent.start_again();
    agent.until_logged("joined").await;

    assert!(server.cli(&["token", "revoke", "n1"]).wait().await.success());
    agent.until_logged("restart the agent with a new token").await;
    agent.stop().await;
    agent.point_at(&server.grant(json!({"name": "again", "role": "join"})).await);
    agent.start_again();
    agent.until_logged("joined").await;
    assert_eq!(agent.pids("web"), pids);
    assert!(!agent.process.stderr().contains("rf_"));
}

#[tokio::test]
async fn a_node_sees_starts_and_reports_only_its_own_runs() {
    let server = Server::start().await;
    let fleet = FakeFleet::start(&server, 2).await;
    fleet.set_agent_version(&["n1"], Some(env!("CARGO_PKG_VERSION"))).await;
    server.put("/v1/tasks/t", json!({"manifest": v1(), "node_selector": "*"})).await.expect(201);
    let run = server.post("/v1/runs", json!({"task": "t"})).await.expect(201);
    let (path, ticket) = (path_of(&run), json!({"ticket": run["id"]}));
    let manifest = format!("/v1/manifests/{}", text(&run["manifest_sha"]));

    for (node, is_its_own) in [("n2", false), ("n1", true)] {
        let api = server.grant(json!({"role": "node", "node": node})).await;
        for call in [
            api.get(&path),
            api.get("/v1/runs?node=n1"),
            api.get(&manifest),
            api.get(&format!("{path}/secrets")),
            api.post(&format!("{path}/start"), ticket.clone()),
            api.post(&format!("{path}/report"), ticket.clone().with(json!({"phase": "succeeded"}))),
        ] {
            let reply = call.await;
            assert!(if is_its_own { reply.status < 300 } else { reply.status == 403 }, "{reply:?}");
        }
    }
}
