//! Every route of the OpenAPI document, with every role and with no token.

use std::collections::BTreeMap;

use reqwest::Method;

use crate::support::*;

const CALLERS: [(char, &str); 12] = [
    ('a', "admin"),
    ('d', "the app's deployer"),
    ('o', "another app's deployer"),
    ('v', "viewer"),
    ('n', "node"),
    ('j', "join"),
    ('p', "proxy"),
    ('r', "the app's releaser"),
    ('s', "another app's releaser"),
    ('x', "the app's deployer, confined to other nodes"),
    ('y', "the app's deployer, confined to another user"),
    ('z', "the app's deployer, confined to containers"),
];
/// Stands for the routes that need no token.
const ANYONE: &str = "adovnjprsxyz-";

/// Who may call what. A route that is in no row fails the test.
const RIGHTS: [(&str, &str); 16] = [
    (
        ANYONE,
        "check_health check_readiness create_login list_login_providers begin_browser_login begin_device_login",
    ),
    ("adovnjprsxyz", "get_info"),
    ("adovnrsxyz", "list_nodes get_node list_pods get_pod list_runs get_run get_manifest watch"),
    (
        "adovrsxyz",
        "list_deployments get_deployment list_deployment_releases plan_deployment wait_for_deployment \
         list_daemon_sets get_daemon_set list_daemon_set_releases plan_daemon_set wait_for_daemon_set \
         list_secrets get_secret wait_for_secret list_freezes get_freeze list_pod_clusters get_pod_cluster list_members list_rcs get_rc list_rc_overlaps \
         list_rolls get_roll get_roll_timeline wait_for_roll wait_for_pod list_farms get_versions list_events list_alerts get_alert get_metrics \
         list_tasks get_task wait_for_run plan_drain get_node_usage list_routes get_route list_proxies log_out get_overview",
    ),
    (
        "adr",
        "deploy_deployment rollback_deployment retry_deployment deploy_daemon_set rollback_daemon_set retry_daemon_set \
         pause_roll resume_roll promote_roll rollback_roll",
    ),
    (
        "ad",
        "put_deployment patch_deployment delete_deployment restart_deployment rebalance_deployment \
         put_daemon_set patch_daemon_set delete_daemon_set restart_daemon_set \
         put_secret patch_secret release_secret delete_secret put_pod_cluster patch_pod_cluster delete_pod_cluster \
         patch_pod restart_pod exec_in_pod evict_pod cancel_eviction create_rc patch_rc delete_rc \
         create_roll patch_roll delete_roll cancel_roll put_task patch_task delete_task create_run cancel_run delete_run \
         put_route patch_route delete_route",
    ),
    // Only the token that started a shell reaches it.
    ("adxyz", "get_pod_logs get_run_logs send_exec_input"),
    (
        "a",
        "list_identity_providers get_identity_provider put_identity_provider patch_identity_provider delete_identity_provider",
    ),
    (
        "an",
        "put_node patch_node claim_node report_node report_node_changes answer_log_request answer_call start_run report_run \
         read_exec_input send_exec_output answer_usage_call resolve_pod_images resolve_run_images",
    ),
    ("n", "get_pod_secrets get_run_secrets"),
    ("aj", "create_token"),
    (
        "a",
        "delete_node rekey_secret put_freeze patch_freeze delete_freeze list_tokens get_token delete_token",
    ),
    ("a", "list_webhooks get_webhook put_webhook patch_webhook delete_webhook"),
    ("a", "list_metric_sources get_metric_source put_metric_source patch_metric_source delete_metric_source"),
    ("ap", "report_proxy"),
    ("p", "watch_proxy_work"),
];

/// One object of each kind, all of the app `web`.
struct World {
    _fleet: FakeFleet,
    server: Server,
    _keys: Sandbox,
    /// What stands in a path's parameters, by collection.
    keys: BTreeMap<&'static str, String>,
}

impl World {
    async fn start() -> Self {
        let (server, key_folder) = server_with_key(&["--login-rate-limit", "1000"]).await;
        let fleet = FakeFleet::start(&server, 1).await;
        let status = server.release_web(&v1(), json!({})).await.expect(200)["status"].take();
        for (path, body) in [
            ("daemon-sets/web", json!({"manifest": v1(), "node_selector": "no=such"})),
            ("pod-clusters/web", json!({"app": "web"})),
            ("tasks/web", json!({"deployment": "web", "command": ["true"]})),
            ("secrets/web", json!({"apps": ["web"], "values": {"key": "1"}})),
            (
                "tasks/uses-secret",
                json!({"manifest": v1().with(json!({"files": {"key": {"secret": "web/key"}}})), "node_selector": "*"}),
            ),
            ("identity-providers/web", json!({"issuer": server.url(), "audience": "web"})),
            ("freezes/web", json!({"apps": ["other"]})),
            ("routes/web", json!({"deployment": "web", "hosts": ["web.test"]})),
            ("metric-sources/web", json!({"url": server.url()})),
            ("webhooks/web", json!({"url": format!("{}/healthz", server.url())})),
        ] {
            server.put(&format!("/v1/{path}"), body).await.expect(201);
        }
        let token = server.post("/v1/tokens", json!({"name": "spare", "role": "viewer"})).await.expect(201);
        fleet.set_agent_version(&["n1"], Some(env!("CARGO_PKG_VERSION"))).await;
        let run = server.post("/v1/runs", json!({"task": "web"})).await.expect(201);
        // It stays on its node, where nothing can change it any more.
        server.act_on(&run, "cancel").await.expect(200);
        fleet.set_agent_version(&["n1"], None).await;
        let keys = [
            ("runs", id_of(&run)),
            ("pods", id_of(&run)),
            ("nodes", "n1"),
            ("rcs", text(&status["rc"])),
            ("rolls", text(&status["roll"])),
            ("manifests", text(&status["manifest_sha"])),
            ("tokens", id_of(&token)),
            ("log-requests", id_of(&token)),
            ("proxies", id_of(&token)),
        ];
        Self {
            _fleet: fleet,
            server,
            _keys: key_folder,
            keys: keys.map(|(collection, key)| (collection, key.to_owned())).into(),
        }
    }

    /// A request that is well-formed enough to be judged by its caller's rights, and that changes nothing.
    fn call(&self, api: &Api, method: &str, template: &str, operation: &Value) -> Call {
        let id = text(&operation["operationId"]);
        let key = template
            .split('/')
            .nth(2)
            .and_then(|collection| self.keys.get(collection))
            .map_or("web", String::as_str);
        // A fake node would never answer it.
        let node = if id == "get_pod_logs" { "absent" } else { "n1" };
        let path = ["{name}", "{id}", "{sha}"]
            .iter()
            .fold(template.to_owned(), |path, part| path.replace(part, key));
        let mut call = api.call(
            Method::from_bytes(method.to_uppercase().as_bytes()).unwrap(),
            &path.replace("{node}", node).replace("{app}", "web"),
        );
        for (name, value) in [("dry_run", "true"), ("timeout", "1ms")] {
            if operation["parameters"].as_array().into_iter().flatten().any(|param| param["name"] == name) {
                call = call.query(name, value);
            }
        }
        let body = match id {
            "create_rc" => rc(&v1(), 0),
            "create_roll" => json!({"old_rc": self.keys["rcs"], "new_rc": rc(&v2(), 0)}),
            "create_run" => json!({"task": "web"}),
            "plan_drain" => json!({"nodes": ["n1"]}),
            "put_pod_cluster" => json!({"app": "web"}),
            "put_task" => json!({"deployment": "web", "command": ["true"]}),
            "exec_in_pod" => json!({"command": ["true"]}),
            "start_run" => json!({"ticket": self.keys["runs"]}),
            "report_run" => json!({"phase": "failed"}),
            "put_secret" => json!({"apps": ["web"]}),
            "create_token" => json!({"role": "node", "node": "new"}),
            "plan_deployment" | "plan_daemon_set" => json!({"manifest": v2(), "node_selector": "*"}),
            _ => json!({}),
        };
        if operation["requestBody"].is_null() {
            call
        } else {
            call.body("application/json", body.to_string())
        }
    }
}

#[tokio::test]
async fn each_route_lets_in_exactly_the_roles_that_it_should() {
    let world = World::start().await;
    let server = &world.server;
    let callers = [
        server.grant(json!({"name": "a", "role": "admin"})).await,
        server.grant(json!({"name": "d", "role": "deployer", "apps": ["w?b", "db-*"]})).await,
        server.grant(json!({"name": "o", "role": "deployer", "apps": ["web-*"]})).await,
        server.grant(json!({"name": "v", "role": "viewer"})).await,
        server.grant(json!({"role": "node", "node": "n1"})).await,
        server.grant(json!({"name": "j", "role": "join"})).await,
        server.grant(json!({"name": "p", "role": "proxy"})).await,
        server.grant(json!({"name": "r", "role": "releaser", "apps": ["web"], "sources": ["/srv"]})).await,
        server.grant(json!({"name": "s", "role": "releaser", "apps": ["db"], "sources": ["/srv"]})).await,
        server
            .grant(json!({"name": "x", "role": "deployer", "apps": ["web"], "node_selector": "team=a"}))
            .await,
        server.grant(json!({"name": "y", "role": "deployer", "apps": ["web"], "users": ["www"]})).await,
        server
            .grant(
                json!({"name": "z", "role": "deployer", "apps": ["web"], "launchable_types": ["container"]}),
            )
            .await,
    ];
    let mut rights: BTreeMap<&str, &str> =
        RIGHTS.iter().flat_map(|(roles, ids)| ids.split_whitespace().map(move |id| (id, *roles))).collect();
    let (document, mut wrong) = (server.read("/openapi.json").await, Vec::new());
    let changes =
        async || server.list("/v1/events").await.into_iter().filter(|event| event["actor"] != "farm").count();
    let before = changes().await;

    for (template, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let id = text(&operation["operationId"]);
            let allowed = rights.remove(id).unwrap_or_else(|| panic!("add {id} to RIGHTS"));
            let call = |api| world.call(api, method, template, operation);
            for ((letter, who), api) in CALLERS.into_iter().zip(&callers) {
                let status = call(api).status().await;
                if status == 401 || status >= 500 || (status == 403) == allowed.contains(letter) {
                    wrong.push(format!("{id} gave {status} to {who}"));
                }
            }
            let strangers = [
                call(server).without_header("authorization"),
                call(server).header("authorization", "Bearer wrong"),
            ];
            for stranger in strangers {
                let reply = stranger.await;
                if allowed == ANYONE {
                    assert!([200, 422].contains(&reply.status), "{reply:?}");
                } else {
                    reply.problem(401, "unauthorized");
                    assert_eq!(reply.header("www-authenticate"), Some("Bearer"));
                }
            }
        }
    }
    assert_eq!((wrong, rights), (Vec::new(), BTreeMap::new()));
    assert_eq!(changes().await, before);
    server.get("/v1/no-such-route").without_header("authorization").await.problem(401, "unauthorized");
}
