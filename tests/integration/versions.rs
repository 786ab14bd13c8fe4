//! What servers and agents say of their own versions.

use crate::support::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const HEADER: &str = "Rollfarm-Agent-Version";

fn report(server: &Api, node: &str) -> Call {
    server.post(&format!("/v1/nodes/{node}/report"), json!({"pods": []}))
}

#[tokio::test]
async fn every_live_server_is_listed_and_the_agents_are_counted() {
    let server = Server::with(&["--name", "a"]).await;
    let mut api_only = Server::on(server.database(), &["--name", "b", "--no-farms"]).await;
    for node in ["silent", "old", "new-1", "new-2", "later"] {
        api_only.create_node(node, json!({})).await;
    }
    report(&server, "silent").header("user-agent", format!("rollfarm/{VERSION}")).await.expect(204);
    report(&server, "old").header("user-agent", "rollfarm/0.1.0").await.expect(204);
    for (node, version) in [("new-1", VERSION), ("new-2", VERSION), ("later", "0.10.1")] {
        report(&server, node).header(HEADER, version).await.expect(204);
    }

    let versions = api_only.read("/v1/versions").await;
    assert_eq!(
        versions["servers"],
        json!([{"name": "a", "version": VERSION}, {"name": "b", "version": VERSION}])
    );
    let agents = [(Value::Null, 1), (json!("0.1.0"), 1), (json!(VERSION), 2), (json!("0.10.1"), 1)];
    assert_eq!(
        versions["agents"],
        json!(agents.map(|(version, nodes)| json!({"version": version, "nodes": nodes})))
    );
    assert_eq!(versions["cluster_version"], "0.2.0");
    assert_eq!(texts(&server.list("/v1/farms").await, "version"), [VERSION]);
    assert_eq!(server.read("/v1/nodes/later").await["status"]["agent_version"], "0.10.1");

    api_only.kill().await;
    server.until("/v1/versions", |versions| versions["servers"].as_array().unwrap().len() == 1).await;
}

#[tokio::test]
async fn an_agents_version_is_written_only_when_it_changes() {
    let server = Server::start().await;
    server.create_node("n1", json!({})).await;
    report(&server, "n1").header(HEADER, VERSION).await.expect(204);
    let revision = server.revision().await;
    report(&server, "n1").header(HEADER, VERSION).await.expect(204);
    assert_eq!(server.revision().await, revision);

    assert!(report(&server, "n1").header(HEADER, "latest").await.invalid(HEADER).contains("not a version"));
    report(&server, "n1").await.expect(204);
    assert_eq!(server.read("/v1/nodes/n1").await["status"].get("agent_version"), None);
}

#[tokio::test]
async fn a_report_may_carry_fields_from_a_later_version() {
    let server = Server::start().await;
    server.create_node("n1", json!({})).await;
    let pod =
        json!({"app": "web", "sha": sha_of(&v1()), "serial": 1, "state": "running", "health": "passing"});
    let later =
        json!({"pods": [pod.clone().with(json!({"usage": {"cpu": [0.5]}}))], "capacity": {"cpus": 8}});
    server.post("/v1/nodes/n1/report", later).await.expect(204);
    assert_eq!(server.pod("n1", "web").await["reality"]["state"], "running");

    let misspelt = json!({"pods": [pod.with(json!({"health": "fine"}))]});
    server.post("/v1/nodes/n1/report", misspelt.clone()).await.invalid("pods[0].health");

    // From a later agent it is no slip, and must not cost the node its heartbeat.
    server.post("/v1/nodes/n1/report", misspelt.clone()).header(HEADER, "99.0.0").await.expect(204);
    assert_eq!(server.pod("n1", "web").await["reality"]["health"], "unknown");
    let revision = server.revision().await;
    server.post("/v1/nodes/n1/report", misspelt).header(HEADER, "99.0.0").await.expect(204);
    assert_eq!(server.revision().await, revision);
}
