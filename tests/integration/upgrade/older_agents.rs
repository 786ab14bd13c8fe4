//! A new field, on a fleet where half the agents are 0.1.0.

use super::*;

#[tokio::test]
async fn a_release_stops_nothing_that_it_cannot_replace_and_goes_on_as_agents_are_upgraded() {
    let server = Server::start().await;
    let mut agents = Vec::new();
    for (binary, node) in [(OLD, "old-1"), (NEW, "new-1"), (OLD, "old-2"), (NEW, "new-2")] {
        agents.push(agent(binary, &[&server], node, &[]).await);
    }
    let script = "trap 'echo INT >signal; exit' INT; while :; do sleep 0.1; done";
    server.release_web(&script_pod("web", "exec sleep 600"), json!({"replicas": 4})).await.expect(200);
    let old_pids = [agents[0].pids("web"), agents[2].pids("web")];
    let newer = with_stop_signal(script_pod("web", script));

    let plan = server.post(&format!("{WEB}/plan"), deployment(&newer, 4)).await.expect(200);
    assert_eq!(plan["blocked"]["code"], "agent_too_old", "{plan}");
    server.put(WEB, deployment(&newer, 4)).await.expect(200);
    let web = server
        .until(WEB, |web| web["status"]["reason"]["code"] == "agent_too_old" && web["status"]["healthy"] == 4)
        .await;
    let message = text(&web["status"]["reason"]["message"]);
    assert!(message.contains("old-1") && message.contains("old-2"), "{message}");
    server
        .until("/v1/pods?app=web", |pods| {
            let pods = pods["items"].as_array().unwrap();
            pods.iter().filter(|pod| pod["healthy"] == true && pod["intent"]["sha"] == sha_of(&newer)).count()
                == 2
        })
        .await;
    assert_eq!(server.nodes_wanting(&newer).await, ["new-1", "new-2"]);
    assert_eq!([agents[0].pids("web"), agents[2].pids("web")], old_pids);

    upgrade_agent(&mut agents[0]).await;
    upgrade_agent(&mut agents[2]).await;
    server.get(&format!("{WEB}/wait")).await.expect(200);
    server.patch(WEB, json!({"manifest": {"config": {"release": 3}}})).await.expect(200);
    for agent in &agents {
        assert_eq!(agent.written("web", "signal").await, "INT");
    }
}

#[tokio::test]
async fn an_agent_that_is_put_back_leaves_a_pod_with_files_running_and_never_starts_it_without_them() {
    let server = Server::start().await;
    let mut agent = agent(NEW, &[&server], "n1", &[]).await;
    let web = script_pod("web", "cat $FILES_DIR/note >> starts; exec sleep 600");
    server
        .release_web(&web.with(json!({"files": {"note": {"text": "given\n"}}})), json!({}))
        .await
        .expect(200);
    agent.written("web", "starts").await;
    let pids = agent.until_pids("web", 1).await;

    install(OLD, &agent.sandbox);
    agent.stop().await;
    agent.start_again();
    let refuses = |pod: &Value| pod["reality"]["message"].to_string().contains("from a later release");
    server.until("/v1/pods/n1/web", refuses).await;
    assert_eq!(agent.pids("web"), pids);

    agent.stop().await;
    send_signal(agent.supervisors("web")[0], Signal::TERM);
    eventually("the pod ends", async || agent.supervisors("web").is_empty().then_some(())).await;
    agent.start_again();
    agent.until_logged("from a later release").await;
    upgrade_agent(&mut agent).await;
    let has_restarted = async || (agent.written("web", "starts").await == "given\ngiven").then_some(());
    eventually("it starts with its files", has_restarted).await;
}

#[tokio::test]
async fn an_old_agent_gets_no_run_and_no_shell_and_still_gives_its_logs() {
    let server = Server::start().await;
    let mut agent = agent(OLD, &[&server], "n1", &[]).await;
    server.release_web(&script_pod("web", "echo hello; exec sleep 600"), json!({})).await.expect(200);
    let logs = "/v1/pods/n1/web/logs";
    server.until(logs, |logs| logs["programs"][0]["lines"] == json!(["hello"])).await;
    server.get(logs).query("since", "1h").await.problem(409, "agent_too_old");
    server.post("/v1/pods/n1/web/exec", json!({"command": ["true"]})).await.problem(409, "agent_too_old");

    let change = json!({"manifest": {"config": {"release": 2}}, "hooks": {"before": {"command": ["true"]}}});
    server.patch(WEB, change).await.expect(200);
    server
        .until(WEB, |web| web["status"]["reason"]["message"].to_string().contains("Upgrade an agent"))
        .await;
    let pids = agent.pids("web");
    server.patch("/v1/nodes/n1", json!({"scheduling": "cordoned"})).await.expect(200);

    // The pod keeps the supervisor of 0.1.0.
    upgrade_agent(&mut agent).await;
    server.until("/v1/nodes/n1", |node| node["status"]["agent_version"] == NEW_VERSION).await;
    assert!(server.cli(&["exec", "web", "--", "true"]).wait().await.success());
    assert_eq!(
        server.get(logs).query("since", "1h").await.expect(200)["programs"][0]["lines"],
        json!(["hello"])
    );
    assert_eq!(agent.pids("web"), pids);
    server.patch("/v1/nodes/n1", json!({"scheduling": "open"})).await.expect(200);
    server.get(&format!("{WEB}/wait")).await.expect(200);
}

#[tokio::test]
async fn an_old_agents_pod_is_routed_to_and_an_overlap_waits_for_its_upgrade_with_no_failed_request() {
    let server = Server::start().await;
    let mut old = agent(OLD, &[&server], "n1", &["--address", "127.0.0.1"]).await;
    server.release_web(&http_pod("web", "v1"), json!({})).await.expect(200);
    server
        .put("/v1/routes/web", json!({"deployment": "web", "hosts": [ProxyProcess::HOST]}))
        .await
        .expect(201);
    let proxy = ProxyProcess::start(&server).await;
    eventually("the proxy serves", async || (proxy.get("/").await.status == 200).then_some(())).await;
    let load = Load::on(&proxy, "/").await;

    let overlap = json!({"manifest": http_pod("web", "v2"), "rollout": {"strategy": "overlap"}});
    server.patch(WEB, overlap).await.expect(200);
    server.until(WEB, |web| web["status"]["reason"]["code"] == "agent_too_old").await;
    upgrade_agent(&mut old).await;
    server.get(&format!("{WEB}/wait")).await.expect(200);
    assert_eq!(load.take_answers().await, ["hello from v1", "hello from v2"]);
}
