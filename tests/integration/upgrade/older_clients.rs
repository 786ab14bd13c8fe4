//! The 0.1.0 CLI, and so the Rust client under it, against this server.

use super::*;

fn old_cli(server: &Server, args: &[&str]) -> Process {
    let mut command = server.sandbox.command(install(OLD, &server.sandbox));
    command.args(args).env("ROLLFARM_SERVER", server.url()).env("ROLLFARM_TOKEN", server.token());
    Process::spawn("the old CLI", &mut command, &server.sandbox)
}

async fn output_of(server: &Server, args: &[&str]) -> String {
    let mut process = old_cli(server, args);
    assert!(process.wait().await.success(), "{args:?}");
    process.stdout()
}

/// Its deployment `web` has a new field and a new reason, and its node a new status.
async fn cluster_with_newer_objects() -> (Server, Agent) {
    let server = Server::start().await;
    let agent = agent(NEW, &[&server], "n1", &[]).await;
    server.release_web(&with_stop_signal(v1()), json!({})).await.expect(200);
    server.create_node("silent", json!({})).await;
    server.patch(WEB, json!({"replicas": 2})).await.expect(200);
    server.until(WEB, |web| web["status"]["reason"]["code"] == "agent_too_old").await;
    (server, agent)
}

#[tokio::test]
async fn it_lists_watches_and_steers_objects_that_hold_newer_fields() {
    let (server, _agent) = cluster_with_newer_objects().await;
    let watch = old_cli(&server, &["watch", "deployment,rc,node"]);
    for args in [
        &["get", "deployments"][..],
        &["get", "rcs"],
        &["get", "pods"],
        &["describe", "deployment", "web"],
        &["describe", "node", "n1"],
        &["events"],
    ] {
        assert!(output_of(&server, args).await.contains("web"), "{args:?}");
    }
    assert!(output_of(&server, &["history", "web"]).await.contains("succeeded"));
    watch.until_said("silent").await;
    watch.until_said("web").await;

    output_of(&server, &["scale", "web", "1"]).await;
    output_of(&server, &["restart", "web"]).await;
    let web = server.read(WEB).await;
    assert_eq!((&web["manifest"], &web["status"]["release"]), (&with_stop_signal(v1()), &json!(2)));
}

#[tokio::test]
async fn applying_its_export_is_refused_where_that_would_drop_a_field_of_the_manifest() {
    let (server, _agent) = cluster_with_newer_objects().await;
    let before = server.read(WEB).await["version"].take();
    let exported = output_of(&server, &["export", "deployment"]).await;
    assert!(!exported.contains("stop_signal"), "{exported}");
    std::fs::write(server.sandbox.join("web.yaml"), exported).unwrap();

    for command in ["plan", "apply"] {
        let mut process = old_cli(&server, &[command, "-f", "web.yaml"]);
        assert!(!process.wait().await.success());
        let said = process.stderr();
        assert!(said.contains("manifest.launchables.main.stop_signal") && said.contains("too old"), "{said}");
    }
    assert_eq!(server.read(WEB).await["version"], before);

    // Its other files apply as ever, and a client that knows the field may take it out.
    std::fs::write(server.sandbox.join("nodes.yaml"), output_of(&server, &["export", "node"]).await).unwrap();
    output_of(&server, &["apply", "-f", "nodes.yaml"]).await;
    assert_eq!(server.read("/v1/nodes/n1").await["status"]["agent_version"], NEW_VERSION);
    server
        .put(WEB, deployment(&v1(), 1))
        .header("user-agent", format!("rollfarm/{NEW_VERSION}"))
        .await
        .expect(200);
}
