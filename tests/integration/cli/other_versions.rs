//! The CLI in a cluster that has other versions of Rollfarm. A scripted server plays such a version,
//! mostly with a real server's objects to which the test has added what a later one might.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::{HeaderMap, Method, StatusCode, Uri};
use parking_lot::Mutex;

use super::*;

const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");

struct ScriptedServer {
    shell: Shell,
    /// The body of each request that had one.
    bodies: Arc<Mutex<Vec<String>>>,
}

impl ScriptedServer {
    /// Answers each "METHOD PATH" with its JSON, and anything else with 404.
    async fn start(replies: &[(&str, &Value)]) -> Self {
        let replies: BTreeMap<String, String> =
            replies.iter().map(|(request, reply)| ((*request).to_owned(), reply.to_string())).collect();
        let bodies = Arc::new(Mutex::new(Vec::new()));
        let received = Arc::clone(&bodies);
        let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            assert_eq!(headers["user-agent"], format!("rollfarm/{OWN_VERSION}"));
            if !body.is_empty() {
                received.lock().push(body);
            }
            replies.get(&format!("{method} {}", uri.path())).cloned().ok_or(StatusCode::NOT_FOUND)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        Self { shell: Shell::with(&[("ROLLFARM_SERVER", &url), ("ROLLFARM_TOKEN", "token")]), bodies }
    }

    fn only_body(&self) -> Value {
        let [body] = &self.bodies.lock()[..] else { panic!("there was not exactly one write") };
        serde_json::from_str(body).unwrap()
    }
}

fn list_of(items: &[&Value]) -> Value {
    json!({"items": items, "revision": 1, "next": null})
}

/// A real deployment, with a new field at each depth and a new value of an enum.
async fn later_deployment(server: &Server) -> Value {
    let body = json!({"manifest": manifest("web", "v1"), "node_selector": "*", "replicas": 0});
    let mut deployment = server.put("/v1/deployments/web", body).await.expect(201);
    deployment["priority"] = json!(7);
    deployment["manifest"]["volumes"] = json!(["data"]);
    deployment["rollout"]["on_failure"] = json!("page_someone");
    deployment
}

#[tokio::test]
async fn export_and_get_keep_what_a_later_server_added_and_apply_refuses_to_drop_it() {
    let deployment = later_deployment(&Server::start().await).await;
    let later = ScriptedServer::start(&[
        ("GET /v1/deployments", &list_of(&[&deployment])),
        ("GET /v1/deployments/web", &deployment),
    ])
    .await;
    let shell = &later.shell;
    assert_eq!(shell.json("get deployment web").await, deployment);
    let additions = ["\npriority: 7\n", "  volumes:\n", "- data\n", "on_failure: page_someone\n"];
    assert_has(&shell.ok("get deployment web -o yaml").await, &additions);

    let exported = shell.ok("export deployments").await + "\n";
    assert_has(&exported, &additions);
    assert!(!exported.contains("\nstatus:") && !exported.contains("\nversion:"), "{exported}");
    assert_eq!(shell.ok("export deployment web").await + "\n", exported);

    shell.write("web.yaml", exported);
    shell.run("apply -f web.yaml").await.fails_with(1, "unknown field");
    assert!(later.bodies.lock().is_empty());
}

#[tokio::test]
async fn a_roll_to_a_file_keeps_the_later_settings_of_the_old_rc() {
    let server = Server::start().await;
    let mut old = server.create_rc(rc(&manifest("web", "v1"), 1)).await;
    let real_shell = Shell::at(&server);
    real_shell.write("v2.yaml", manifest("web", "v2"));
    let start = format!("roll start {} -f v2.yaml --no-wait", id_of(&old));
    let roll = real_shell.json(&start).await;
    old["priority"] = json!(7);
    let later =
        ScriptedServer::start(&[(&format!("GET {}", path_of(&old)), &old), ("POST /v1/rolls", &roll)]).await;
    later.shell.write("v2.yaml", manifest("web", "v2"));

    later.shell.ok(&start).await;

    let mut new_rc = later.only_body()["new_rc"].take();
    assert_eq!(new_rc.as_object_mut().unwrap().remove("priority"), Some(json!(7)));
    // Nothing else of the old RC, such as its id, has come along: a real server takes the rest.
    assert_eq!(server.create_rc(new_rc).await["manifest"], manifest("web", "v2"));
}

#[tokio::test]
async fn a_freeze_that_is_replaced_keeps_its_later_settings() {
    let server = Server::start().await;
    let mut freeze = server.put("/v1/freezes/sale", json!({"message": "old"})).await.expect(201);
    freeze["except"] = json!(["hotfix"]);
    let later =
        ScriptedServer::start(&[("GET /v1/freezes/sale", &freeze), ("PUT /v1/freezes/sale", &freeze)]).await;

    later.shell.ok("freeze sale --app web").await;

    let expected =
        json!({"apps": ["web"], "until": null, "message": null, "labels": {}, "except": ["hotfix"]});
    assert_eq!(later.only_body(), expected);
}

#[tokio::test]
async fn a_restart_names_the_servers_sha_of_a_manifest_with_later_fields() {
    let mut deployment = later_deployment(&Server::start().await).await;
    deployment["status"]["manifest_sha"] = json!("ab".repeat(32));
    let later = ScriptedServer::start(&[
        ("GET /v1/deployments/web", &deployment),
        ("POST /v1/deployments/web/restart", &deployment),
    ])
    .await;
    assert_has(&later.shell.ok("restart web --no-wait").await, &["a restart of abababab."]);
}

#[tokio::test]
async fn a_node_is_shown_with_its_agents_version() {
    let mut node = Server::start().await.create_node("n1", json!({})).await;
    let silent = node.clone().with(json!({"name": "n2"}));
    node["status"]["agent_version"] = json!("0.9.1");
    let later = ScriptedServer::start(&[
        ("GET /v1/nodes", &list_of(&[&node])),
        ("GET /v1/nodes/n1", &node),
        ("GET /v1/nodes/n2", &silent),
        ("GET /v1/pods", &list_of(&[])),
    ])
    .await;
    assert_has(&later.shell.ok("get nodes").await, &["AGENT", "0.9.1"]);
    assert_has(&squeezed(&later.shell.ok("describe node n1").await), &["Agent: 0.9.1\n"]);
    assert_has(&squeezed(&later.shell.ok("describe node n2").await), &["Agent: not reported"]);
}

#[tokio::test]
async fn version_counts_real_agents_and_has_no_advice_once_none_is_older() {
    let server = Server::start().await;
    let _agent = Agent::start(&server, "n1").await;
    FakeNode::register(&server, "third-party").await;
    server.until("/v1/nodes/n1", |node| node["status"]["agent_version"] == OWN_VERSION).await;
    let shell = Shell::at(&server);
    let counts = format!("not reported 1\n{OWN_VERSION} 1\n");
    assert_has(&squeezed(&shell.ok("version").await), &[&counts, "it has not reached 1 agent."]);

    server.delete("/v1/nodes/third-party").await.expect(204);
    let shown = squeezed(&shell.ok("version").await);
    assert!(shown.ends_with(&format!("VERSION NODES\n{OWN_VERSION} 1")), "{shown}");
}

#[tokio::test]
async fn version_says_what_is_left_of_an_upgrade() {
    let versions = json!({
        "cluster_version": "0.98.0",
        "servers": [{"name": "a", "version": "0.98.0"}, {"name": "b", "version": "0.99.0", "zone": "x"}],
        "agents": [{"version": null, "nodes": 3}, {"version": "0.98.0", "nodes": 40}],
    });
    let later = ScriptedServer::start(&[("GET /v1/versions", &versions)]).await;
    let advice = ["The upgrade to 0.99.0 is unfinished", "older servers", "This CLI is older"];

    let shown = squeezed(&later.shell.ok("version").await);
    assert_has(
        &shown,
        &[&format!("CLI: {OWN_VERSION}\n"), "0.98.0 a\n0.99.0 b", "not reported 3\n0.98.0 40"],
    );
    assert_has(&shown, &advice);

    let ran = later.shell.run("version -o json").await.exits(0);
    let printed: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(printed, versions.with(json!({"cli_version": OWN_VERSION})));
    assert_has(&ran.stderr, &advice);
}

#[tokio::test]
async fn version_makes_do_with_a_server_that_has_no_route_for_it() {
    let server = Server::start().await;
    let info = server.read("/v1/info").await.with(json!({"version": "0.1.0"}));
    let node = server.create_node("n1", json!({})).await;
    let farm = json!({
        "kind": "farm", "name": "old:7640", "selector": "*", "shards": [], "liveness": true,
        "joined_at": node["created_at"],
    });
    let first = ScriptedServer::start(&[
        ("GET /v1/info", &info),
        ("GET /v1/farms", &list_of(&[&farm])),
        ("GET /v1/nodes", &list_of(&[&node])),
    ])
    .await;
    let shown = ["Cluster: 0.1.0", "0.1.0 old:7640", "not reported 1", "upgrade the servers one at a time"];
    assert_has(&squeezed(&first.shell.ok("version").await), &shown);
}

#[tokio::test]
async fn version_prints_the_clis_own_with_no_server_or_no_token_and_then_fails() {
    let mut server = Server::start().await;
    server.stop().await;
    let no_token = Shell::with(&[("ROLLFARM_SERVER", server.url())]);
    for (shell, complaint) in [(Shell::at(&server), "cannot reach"), (no_token, "no token")] {
        let ran = shell.run("version").await.exits(1);
        assert_eq!(ran.stdout, format!("CLI:  {OWN_VERSION}\n"));
        assert_has(&ran.stderr, &[complaint]);
        let printed = shell.run("version -o json").await.exits(1).stdout;
        assert_eq!(serde_json::from_str::<Value>(&printed).unwrap(), json!({"cli_version": OWN_VERSION}));
    }
}
