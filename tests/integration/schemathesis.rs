//! Schemathesis against a real server: no 5xx, and no reply that the OpenAPI document does not describe.
//!
//! Generated input must reach nothing beyond the server. So the nodes are fakes, which run no manifest,
//! and webhooks, metric sources and identity providers are tried on a server without farms or logins, which sends nothing.
//!
//! For a longer search, set `SCHEMATHESIS_SEED` and `SCHEMATHESIS_EXAMPLES`.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use tokio_util::task::AbortOnDropHandle;

use crate::support::*;

const SETTINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/schemathesis");
const WITH_URLS: &str = "^/v1/(webhooks|metric-sources|identity-providers)";
/// For each operation, besides the document's examples and the boundary values of each field.
const EXAMPLES: u32 = 5;
/// A request for logs is answered before Schemathesis could learn its id, and no fake node has a shell or measures its pods.
/// Signing out would end the token of the whole run.
const OUT_OF_REACH: [&str; 5] =
    ["log_out", "answer_log_request", "exec_in_pod", "read_exec_input", "get_node_usage"];

fn setting(name: &str, default: u32) -> u32 {
    std::env::var(name).map_or(default, |text| text.parse().expect("it is a number"))
}

/// `objects` and `bodies` are for `hooks.py`.
async fn passes(server: &Server, filter: [&str; 2], objects: Value, bodies: Value) {
    let (sandbox, examples) = (Sandbox::new(), setting("SCHEMATHESIS_EXAMPLES", EXAMPLES));
    let mut command = python_tool(&sandbox, "schemathesis");
    command.args(["--no-color", "--config-file", &format!("{SETTINGS}/schemathesis.toml")]);
    command.args(["run", &format!("{}/openapi.json", server.url())]).args(filter);
    command
        .arg(format!("--seed={}", setting("SCHEMATHESIS_SEED", 7)))
        .arg(format!("--max-examples={examples}"));
    command.env("SCHEMATHESIS_HOOKS", format!("{SETTINGS}/hooks.py")).env("ROLLFARM_TOKEN", server.token());
    let node =
        server.post("/v1/tokens", json!({"name": "n2", "role": "node", "node": "n2"})).await.expect(201);
    command.env("TOKEN_OF_N2", text(&node["secret"]));
    command.env("TOKEN_OF_PROXY", server.grant(json!({"name": "edge", "role": "proxy"})).await.token());
    command.env("OBJECTS", objects.to_string()).env("BODIES", bodies.to_string());

    let mut process = Process::spawn("Schemathesis", &mut command, &sandbox);
    let deadline = Instant::now() + PATIENCE * (10 + examples);
    while process.exit_status().is_none() {
        assert!(Instant::now() < deadline, "Schemathesis does not end");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    println!("{}", process.stdout());
    let replies = std::fs::read_to_string(sandbox.join("replies")).unwrap_or_default();
    assert!(process.wait().await.success(), "Schemathesis has found the faults above");
    let log = server.log();
    let faults: Vec<_> =
        log.lines().filter(|line| line.contains("ERROR") || line.contains("panicked")).collect();
    assert_eq!(faults, [""; 0]);

    // Refusals alone would pass every check.
    let replies = || replies.lines().filter_map(|line| line.split_once(' '));
    let mut untested: BTreeSet<_> = replies().map(|(operation, _)| operation).collect();
    assert!(!untested.is_empty(), "the hooks saw no reply");
    for (operation, _) in replies().filter(|(_, status)| status.starts_with('2')) {
        untested.remove(operation);
    }
    untested.retain(|operation| !OUT_OF_REACH.contains(operation));
    let refusals: BTreeSet<_> = replies().filter(|(operation, _)| untested.contains(operation)).collect();
    assert!(refusals.is_empty(), "these never succeeded, so give them an object or a body: {refusals:?}");
}

/// As an agent would. Otherwise each request for logs would take ten seconds.
async fn answer_requests_for_logs(api: Api) -> AbortOnDropHandle<()> {
    let mut requests = api.watch("/v1/watch?kinds=log_request").await;
    AbortOnDropHandle::new(tokio::spawn(async move {
        let logs = json!({"programs": [{"name": "main", "lines": ["hello"]}], "cursor": "1"});
        loop {
            let event = requests.next().await;
            if event.is("put") {
                api.post(&format!("/v1/log-requests/{}/answer", id_of(event.object())), logs.clone()).await;
            }
        }
    }))
}

/// With two releases, so that there is one to go back to.
async fn release_twice(server: &Server, path: &str, app: &str, fields: Value) -> Value {
    let body = |version| {
        json!({"manifest": manifest(app, version), "node_selector": "*", "rollout": {"min_healthy_time": "0s"}})
            .with(fields.clone())
    };
    for (version, status) in [("v1", 201), ("v2", 200)] {
        server.put(path, body(version)).await.expect(status);
        server.get(&format!("{path}/wait")).await.expect(200);
    }
    body("v2")
}

/// The ids of one that has succeeded, and of two that are pending on `n2`. Each one's ticket is its id.
async fn three_runs(server: &Server, fleet: &FakeFleet) -> [Value; 3] {
    let version = Some(env!("CARGO_PKG_VERSION"));
    fleet.set_agent_version(&["n3"], version).await;
    let create = async || server.post("/v1/runs", json!({"task": "cleanup"})).await.expect(201);
    let ended = create().await;
    let (path, ticket) = (path_of(&ended), json!({"ticket": ended["id"]}));
    server.post(&format!("{path}/start"), ticket.clone()).await.expect(204);
    server.post(&format!("{path}/report"), ticket.with(json!({"phase": "succeeded"}))).await.expect(204);
    // An agent of 0.1.0 is not asked for a run's output, so nobody waits for an answer.
    fleet.set_agent_version(&["n3"], None).await;
    fleet.set_agent_version(&["n2"], version).await;
    [ended, create().await, create().await].map(|mut run| run["id"].take())
}

#[tokio::test]
async fn generated_requests_get_only_the_replies_that_the_document_describes() {
    let (server, _keys) =
        server_with_key(&["--node-timeout", "1h", "--alert-after", "100ms", "--login-rate-limit", "100000"])
            .await;
    let issuer = Issuer::for_people().await;
    let provider = json!({"issuer": issuer.url, "client_id": "rollfarm", "rules": [{"claims": {"sub": "job"}, "role": "viewer"}]});
    server.put("/v1/identity-providers/company", provider).await.expect(201);
    let fleet = FakeFleet::start(&server, 3).await;
    let _answering = answer_requests_for_logs(server.api()).await;
    server.create_node("spare", json!({})).await;
    server.patch("/v1/nodes/spare", json!({"scheduling": "cordoned"})).await.expect(200);

    let nodes = json!({"node_selector": "node!=spare"});
    let deployment =
        release_twice(&server, "/v1/deployments/web", "web", nodes.clone().with(json!({"replicas": 3})))
            .await;
    let daemon_set = release_twice(&server, "/v1/daemon-sets/logs", "logs", nodes.clone()).await;
    // No example changes these two, so a wait for them succeeds at once.
    release_twice(&server, "/v1/deployments/calm", "calm", nodes.clone().with(json!({"replicas": 1}))).await;
    release_twice(&server, "/v1/daemon-sets/still", "still", nodes).await;
    let succeeded = server.list("/v1/rolls?app=calm").await.remove(0);
    server.put("/v1/pod-clusters/web", json!({"app": "web", "pod_selector": "*"})).await.expect(201);
    server.put("/v1/freezes/shop", json!({"apps": ["shop"]})).await.expect(201);
    server
        .put("/v1/routes/web", json!({"deployment": "web", "hosts": ["www.example.com"]}))
        .await
        .expect(201);
    server
        .put("/v1/secrets/db", json!({"apps": ["*"], "values": {"url": "postgres://db"}}))
        .await
        .expect(201);
    let serial = server.pod("n2", "still").await["intent"]["serial"].take();
    let token = server.post("/v1/tokens", json!({"name": "eyes", "role": "viewer"})).await.expect(201);

    let old = server.settled_rc(rc(&manifest("api", "v1"), 2)).await;
    let stages = json!({"stages": [{"replicas": 1, "hold": "manual"}]});
    let held = server.create_roll(roll(&old, &manifest("api", "v2")).with(stages)).await;
    server.until_phase(&held, "holding").await;
    let idle = server.create_rc(rc(&manifest("idle", "v1"), 0)).await;
    // Of the app that the document's examples name.
    let next = server.create_rc(rc(&manifest("web", "v3"), 0)).await;
    server.create_rc(rc(&manifest("short", "v1"), 2).with(json!({"node_selector": "nowhere"}))).await;
    let alerts = server.until("/v1/alerts", |alerts| alerts["items"][0].is_object()).await;

    let task = json!({"deployment": "calm", "command": ["true"]});
    server.put("/v1/tasks/cleanup", task.clone()).await.expect(201);
    let [ended, started, pending] = three_runs(&server, &fleet).await;
    let calm_node = server.list("/v1/pods?app=calm").await[0]["node"].take();
    let objects = json!({
        "alerts": {"name": alerts["items"][0]["name"]},
        "daemon-sets": {"name": "logs"},
        "deployments": {"name": "web"},
        "freezes": {"name": "shop"},
        "manifests": {"sha": sha_of(&manifest("web", "v2"))},
        "nodes": {"name": "spare"},
        "pod-clusters": {"name": "web"},
        "pods": {"node": "n1", "app": "still"},
        "rcs": {"id": idle["id"]},
        "rolls": {"id": held["id"]},
        "routes": {"name": "web"},
        "proxies": {"id": ended},
        "runs": {"id": ended},
        "secrets": {"name": "db"},
        "tasks": {"name": "cleanup"},
        "/v1/nodes/{name}/answers/{id}": {"name": "n1", "id": ended},
        "/v1/pods/{node}/{app}/exec/{id}/input": {"node": "n1", "app": "still", "id": ended},
        "/v1/pods/{node}/{app}/exec/{id}/output": {"node": "n1", "app": "still", "id": ended},
        "/v1/runs/{id}/cancel": {"id": pending},
        "/v1/nodes/{name}/usage/{id}": {"name": "n1", "id": ended},
        "/v1/deployments/{name}/rebalance": {"name": "calm"},
        "/v1/pods/{node}/{app}/evict": {"node": calm_node, "app": "calm"},
        "/v1/pods/{node}/{app}/images": {"node": "n2", "app": "still"},
        "/v1/runs/{id}/images": {"id": pending},
        "/v1/runs/{id}/secrets": {"id": pending},
        "/v1/runs/{id}/start": {"id": started},
        "tokens": {"id": token["id"]},
        "/v1/daemon-sets/{name}/wait": {"name": "still"},
        "/v1/deployments/{name}/wait": {"name": "calm"},
        "/v1/pods/{node}/{app}/secrets": {"node": "n2", "app": "still", "serial": serial},
        "/v1/rolls/{id}/wait": {"id": succeeded["id"]},
    });
    let bodies = json!({
        "create_roll": roll(&next, &manifest("web", "v4")),
        "create_run": {"task": "cleanup"},
        "put_task": task,
        "create_login": {"provider": "company", "id_token": issuer.id_token(json!({}))},
        "plan_drain": {"nodes": ["n1"]},
        "resolve_pod_images": {"serial": serial},
        "send_exec_input": {"seq": 1},
        "send_exec_output": {"seq": 1},
        "start_run": {"ticket": started},
        "plan_daemon_set": daemon_set,
        "plan_deployment": deployment,
        "put_daemon_set": daemon_set,
        "put_deployment": deployment,
    });
    passes(&server, ["--exclude-path-regex", WITH_URLS], objects, bodies).await;
}

#[tokio::test]
async fn generated_requests_with_urls_get_only_the_replies_that_the_document_describes() {
    let server = Server::with(&["--no-farms"]).await;
    server.put("/v1/webhooks/chat", json!({"url": format!("{}/healthz", server.url())})).await.expect(201);
    server.put("/v1/metric-sources/prom", json!({"url": server.url()})).await.expect(201);
    server
        .put("/v1/identity-providers/ci", json!({"issuer": server.url(), "audience": "rollfarm"}))
        .await
        .expect(201);
    let objects = json!({"webhooks": {"name": "chat"}, "identity-providers": {"name": "ci"}, "metric-sources": {"name": "prom"}});
    passes(&server, ["--include-path-regex", WITH_URLS], objects, json!({})).await;
}
