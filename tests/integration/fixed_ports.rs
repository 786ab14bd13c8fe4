//! Two apps with one fixed port never share a node.

use crate::support::*;

fn on_port_80(app: &str) -> Value {
    manifest(app, "v1").with(json!({"status": {"port": 80}}))
}

#[tokio::test]
async fn apps_that_are_made_at_once_share_out_the_nodes_and_one_takes_the_port_that_another_gives_up() {
    let server = Server::start().await;
    let _fleet = FakeFleet::start(&server, 2).await;
    let create = async |app| server.create_rc(rc(&on_port_80(app), 1)).await;
    let (api, web) = tokio::join!(create("api"), create("web"));
    tokio::join!(server.settled(&api), server.settled(&web));
    assert_eq!(texts(&server.list("/v1/pods").await, "node"), ["n1", "n2"]);

    let reply = server.post("/v1/rcs", rc(&on_port_80("late"), 1)).await;
    assert!(reply.header("warning").unwrap().contains("port 80 is taken on n1, n2"), "{reply:?}");
    let late = server.until_reason(&reply.expect(201), "no_nodes").await;
    let reason = text(&late["status"]["reason"]["message"]);
    assert!(reason.contains("1 has port 80 taken by api, 1 has port 80 taken by web"), "{reason}");

    let freed = server.nodes_wanting(&on_port_80("api")).await;
    server.patch(&path_of(&api), json!({"replicas": 0})).await.expect(200);
    server.settled(&late).await;
    assert_eq!(server.nodes_wanting(&on_port_80("late")).await, freed);
}
