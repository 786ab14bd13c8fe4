//! Pods, with their intent, reality and health, and the manifests that they name.

use reqwest::Method;

use crate::support::*;

#[tokio::test]
async fn a_pod_is_healthy_only_while_reality_answers_the_intent_runs_and_passes() {
    let server = Server::start().await;
    let node = FakeNode::register(&server, "n1").await;
    let rc = server.create_rc(rc(&v1(), 1)).await;
    let pod = node.intent_for("web").await;
    assert_has(&pod, json!({"owner": {"kind": "rc", "id": rc["id"]}, "reality": null, "healthy": false}));
    assert_eq!(pod["intent"]["sha"], sha_of(&v1()));

    let good = FakeNode::answer(&pod, "running", "passing").with(json!({"port": 8080}));
    let flaws = [
        json!({"sha": sha_of(&v2())}),
        json!({"serial": pod["intent"]["serial"].as_u64().unwrap() + 1}),
        json!({"state": "installing"}),
        json!({"state": "restarting"}),
        json!({"state": "stopping"}),
        json!({"state": "failed"}),
        json!({"health": "warning"}),
        json!({"health": "critical"}),
        json!({"health": "unknown"}),
    ];
    for flaw in flaws {
        node.report_pods(std::slice::from_ref(&good)).await;
        let healthy = server.pod("n1", "web").await;
        assert_has(&healthy, json!({"healthy": true, "version": pod["version"], "status": {"reason": null}}));
        assert!(healthy["healthy_since"].is_string() && healthy["reality"]["port"] == 8080, "{healthy}");

        node.report_pods(&[good.clone().with(flaw.clone())]).await;
        let flawed = server.pod("n1", "web").await;
        assert_has(&flawed, json!({"healthy": false, "healthy_since": null}));
        assert_has(&flawed["reality"], flaw);
        assert!(flawed["status"]["reason"]["message"].is_string(), "{flawed}");
    }
}

#[tokio::test]
async fn a_wanted_pod_that_a_report_leaves_out_keeps_its_intent_and_loses_its_health() {
    let server = Server::start().await;
    let node = FakeNode::register(&server, "n1").await;
    server.create_rc(rc(&v1(), 1)).await;
    let pod = node.intent_for("web").await;
    node.report_pods(&[FakeNode::answer(&pod, "running", "passing")]).await;

    node.report_pods(&[]).await;
    assert_has(
        &server.pod("n1", "web").await,
        json!({"intent": pod["intent"], "reality": null, "healthy": false}),
    );
}

#[tokio::test]
async fn a_reported_pod_that_nobody_wants_shows_with_no_owner_until_it_is_left_out() {
    let server = Server::start().await;
    let node = FakeNode::register(&server, "n1").await;
    let stray =
        json!({"app": "stray", "sha": sha_of(&v1()), "serial": 1, "state": "running", "health": "passing"});

    node.report_pods(&[stray]).await;
    let pod = server.pod("n1", "stray").await;
    assert_has(&pod, json!({"owner": null, "intent": null, "healthy": false}));
    assert_eq!(pod["status"]["reason"]["code"], "unwanted");

    node.report_pods(&[]).await;
    server.get(&path_of(&pod)).await.problem(404, "not_found");
}

#[tokio::test]
async fn a_stopping_pods_slot_can_be_taken_again_under_a_new_serial() {
    let Rolling { server, fleet, old } = Rolling::with(1, 0).await;
    let first = server.pod("n1", "web").await;
    fleet.hold_exits(true).await;
    server.patch(&path_of(&old), json!({"replicas": 0})).await.expect(200);
    server.until(&path_of(&first), |pod| pod["reality"]["state"] == "stopping").await;

    server.patch(&path_of(&old), json!({"replicas": 1})).await.expect(200);
    let second = server.until(&path_of(&first), |pod| pod["healthy"] == true).await;
    assert_ne!(second["intent"]["serial"], first["intent"]["serial"]);
    assert!(second["version"].as_u64() > first["version"].as_u64());
}

#[tokio::test]
async fn only_the_labels_of_a_pod_are_writable() {
    let Rolling { server, fleet: _fleet, .. } = Rolling::with(1, 0).await;
    let pod = server.pod("n1", "web").await;

    let patch = json!({"labels": {"canary": "yes"}, "intent": null, "healthy": false});
    let patched = server.patch(&path_of(&pod), patch).await.expect(200);
    assert_has(&patched, json!({"labels": {"canary": "yes"}, "intent": pod["intent"], "healthy": true}));
    server.patch(&path_of(&pod), json!({"replicas": 2})).await.invalid("replicas");
    server.delete(&path_of(&pod)).await.problem(405, "method_not_allowed");
}

#[tokio::test]
async fn pods_are_listed_by_node_app_and_owner() {
    let Rolling { server, fleet: _fleet, old } = Rolling::with(2, 0).await;
    server.settled_rc(rc(&manifest("web2", "v1"), 2)).await;
    let listed = async |query: &str| {
        let pods = server.list(&format!("/v1/pods?{query}")).await;
        pods.iter().map(|pod| format!("{}/{}", text(&pod["node"]), text(&pod["app"]))).collect::<Vec<_>>()
    };

    assert_eq!(listed("node=n1").await, ["n1/web", "n1/web2"]);
    assert_eq!(listed("app=web").await, ["n1/web", "n2/web"]);
    assert_eq!(listed("app=web2&node=n2").await, ["n2/web2"]);
    assert_eq!(listed(&format!("owner={}", id_of(&old).to_uppercase())).await, ["n1/web", "n2/web"]);
    assert_eq!(listed("owner=nobody").await, [""; 0]);

    let first = server.read("/v1/pods?app=web&limit=1").await;
    let second = server.get("/v1/pods?app=web").query("after", text(&first["next"])).await.expect(200);
    assert_eq!(texts(second["items"].as_array().unwrap(), "node"), ["n2"]);
}

#[tokio::test]
async fn every_spelling_of_a_manifest_has_one_sha_by_which_it_is_served() {
    let server = Server::start().await;
    let yaml = "id: web\nconfig: {big: 9007199254740993, ratio: 0.1}\nstatus: {port: auto}\n";
    let object = json!({"status": {"port": "auto"}, "config": {"ratio": 0.1, "big": 9_007_199_254_740_993_u64}, "id": "web"});
    let nested = format!("node_selector: '*'\nmanifest:\n  {}", yaml.replace('\n', "\n  "));

    let from_object = server.create_rc(rc(&object, 0)).await;
    let from_string = server.create_rc(rc(&json!(yaml), 0)).await;
    let from_yaml = server.call(Method::POST, "/v1/rcs").body("application/yaml", nested).await.expect(201);
    let sha = &from_object["status"]["manifest_sha"];
    for other in [from_string, from_yaml] {
        assert_eq!((&other["status"]["manifest_sha"], &other["manifest"]), (sha, &from_object["manifest"]));
    }

    let served = server.read(&format!("/v1/manifests/{}", text(sha))).await;
    assert_eq!(served["config"], object["config"]);
    assert_eq!(sha_of(&served), *sha);
}

#[tokio::test]
async fn a_manifest_keeps_its_sha_through_the_database() {
    let mut server = Server::start().await;
    // Postgres' jsonb would rewrite each of these numbers.
    let manifest =
        json!({"id": "web", "config": {"a": 1e30, "b": 1.0, "c": -0.0, "d": 1.5e-10, "e": u64::MAX}});
    let rc = server.create_rc(rc(&manifest, 0)).await;
    server.restart().await;

    let sha = text(&rc["status"]["manifest_sha"]);
    assert_eq!(sha_of(&server.read(&format!("/v1/manifests/{sha}")).await), sha);
    assert_eq!(sha_of(&server.read(&path_of(&rc)).await["manifest"]), sha);
}

#[tokio::test]
async fn a_manifest_can_still_be_fetched_after_its_rc_has_gone() {
    let server = Server::start().await;
    let _fleet = FakeFleet::start(&server, 2).await;
    let old = server.settled_rc(rc(&v1(), 2)).await;
    let roll = server.until_phase(&server.create_roll(roll(&old, &v2())).await, "succeeded").await;
    server.delete(&format!("{}?force=true", rc_path(&roll["new_rc"]))).await.expect(204);

    assert!(server.list("/v1/rcs").await.is_empty());
    for sha in [sha_of(&v1()), sha_of(&v2())] {
        assert_eq!(sha_of(&server.read(&format!("/v1/manifests/{sha}")).await), sha);
    }
}
