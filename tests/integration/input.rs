//! How bodies and query parameters are read, and how bad ones are refused.

use reqwest::Method;

use crate::support::*;

const YAML: &str = "application/yaml";
const JSON: &str = "application/json";

fn put_node(server: &Server, content_type: &str, body: impl Into<reqwest::Body>) -> Call {
    server.call(Method::PUT, "/v1/nodes/n1").body(content_type, body)
}

#[tokio::test]
async fn a_body_may_be_yaml() {
    let server = Server::start().await;
    let node = put_node(&server, YAML, "# a comment\nlabels: {rack: 010, ssd: yes}\n").await.expect(201);
    assert_eq!(node["labels"], json!({"rack": "010", "ssd": "yes"}));

    let patched = server.call(Method::PATCH, "/v1/nodes/n1").body(YAML, "scheduling: cordoned").await;
    assert_has(&patched.expect(200), json!({"scheduling": "cordoned", "labels": node["labels"]}));
}

#[tokio::test]
async fn json_is_read_under_the_content_type_of_curl_or_under_none() {
    let server = Server::start().await;
    let as_curl = put_node(&server, "application/x-www-form-urlencoded", r#"{"labels": {"a": "1"}}"#).await;
    assert_eq!(as_curl.expect(201)["labels"], json!({"a": "1"}));

    let bare = server.put("/v1/nodes/n1", json!({"labels": {"a": "2"}})).without_header("content-type").await;
    assert_eq!(bare.expect(200)["labels"], json!({"a": "2"}));
}

#[tokio::test]
async fn what_a_get_returned_can_be_sent_back_and_writes_nothing() {
    let Rolling { server, fleet: _fleet, old } = Rolling::with(1, 0).await;
    let roll = server.until_phase(&server.create_roll(roll(&old, &v2())).await, "succeeded").await;
    let rc = server.settled(&server.read(&rc_path(&roll["new_rc"])).await).await;
    let (node, pod) = (server.read("/v1/nodes/n1").await, server.pod("n1", "web").await);

    assert_eq!(server.put(&path_of(&node), node.clone()).await.expect(200), node);
    for object in [&node, &pod, &rc, &roll] {
        let patched = server.patch(&path_of(object), object.clone()).await.expect(200);
        assert_eq!(patched["version"], object["version"], "{object}");
    }
    let copy = server.post("/v1/rcs", rc.clone()).await.expect(201);
    assert_ne!(copy["id"], rc["id"]);
    assert_eq!(copy["manifest"], rc["manifest"]);
}

#[tokio::test]
async fn the_servers_own_fields_are_ignored() {
    let server = Server::start().await;
    let claims =
        json!({"version": 999_999, "created_at": "2001-01-01T00:00:00Z", "status": {"state": "lost"}});
    let node = server.put("/v1/nodes/n1", claims.clone()).await.expect(201);
    assert_eq!(node["status"]["state"], "ready");
    assert_ne!(node["version"], claims["version"]);
    assert!(time(&node["created_at"]) > time(&claims["created_at"]));
}

#[tokio::test]
async fn an_unknown_field_is_refused_with_the_nearest_known_one_and_its_line() {
    let server = Server::start().await;
    let body = "node_selector: '*'\nmanifest: {id: web}\nreplica: 3\n";
    let message = server.call(Method::POST, "/v1/rcs").body(YAML, body).await.invalid("replica");
    assert!(message.contains("replicas") && message.contains("line 3"), "{message}");

    let nested = rc(&json!({"id": "web", "status": {"prot": 80}}), 0);
    assert!(server.post("/v1/rcs", nested).await.invalid("manifest.status.prot").contains("port"));

    server.create_node("n1", json!({})).await;
    assert!(server.patch("/v1/nodes/n1", json!({"lables": null})).await.invalid("lables").contains("labels"));
}

#[tokio::test]
async fn a_bad_value_is_refused_by_field_and_changes_nothing() {
    let server = Server::with(&["--no-farms"]).await;
    let node = server.create_node("n1", json!({"a": "1"})).await;
    let before = server.revision().await;

    let bad_for_an_rc = [
        ("replicas", json!(-1)),
        ("replicas", json!(1.5)),
        ("replicas", json!(10_000_000_000_u64)),
        ("node_selector", json!("")),
        ("node_selector", json!("a in (")),
        ("node_selector", json!(null)),
        ("disabled", json!("perhaps")),
        ("reschedule_after", json!("5")),
        ("spread_by", json!("not a key")),
        ("manifest", json!(["web"])),
    ];
    for (field, value) in bad_for_an_rc {
        server.post("/v1/rcs", rc(&v1(), 1).with(json!({field: value}))).await.invalid(field);
    }
    server.post("/v1/rcs", json!({"node_selector": "*"})).await.invalid("manifest");
    let with_nul = json!({"id": "web", "config": {"greeting": "a\0b"}});
    server.post("/v1/rcs", rc(&with_nul, 1)).await.invalid("manifest.config.greeting");

    for (field, value) in [("scheduling", "closed"), ("address", "10.0.0.1:80"), ("labels", "a=b")] {
        server.put("/v1/nodes/n1", json!({field: value})).await.invalid(field);
        server.patch("/v1/nodes/n1", json!({field: value})).await.invalid(field);
    }
    let bad_label = server.patch("/v1/nodes/n1", json!({"labels": {"rack": "no spaces"}})).await;
    assert!(bad_label.invalid("labels").contains("rack"));
    server.put("/v1/nodes/not%20a%20name", json!({})).await.problem(422, "invalid");

    assert_eq!(server.revision().await, before);
    assert_eq!(server.list("/v1/nodes").await, [node]);
}

#[tokio::test]
async fn a_key_given_twice_is_refused() {
    let server = Server::start().await;
    put_node(&server, JSON, r#"{"address": "a", "address": "b"}"#).await.invalid("address");
    let message = put_node(&server, YAML, "labels:\n  a: x\n  a: y\n").await.invalid("labels.a");
    assert!(message.contains("line 3"), "{message}");
    server.get("/v1/nodes/n1").await.problem(404, "not_found");
}

#[tokio::test]
async fn a_body_that_cannot_be_parsed_is_unreadable() {
    let server = Server::start().await;
    let laughs = (1..40).fold("a0: &a0 [x, x]\n".to_owned(), |text, n| {
        format!("{text}a{n}: &a{n} [*a{last}, *a{last}, *a{last}]\n", last = n - 1)
    });
    let bodies = [
        (JSON, b"{\"labels\": ".to_vec()),
        (JSON, b"{} {}".to_vec()),
        (JSON, vec![b'{', 0xc3, 0x28, b'}']),
        (JSON, "[".repeat(100_000).into_bytes()),
        (YAML, "[".repeat(100_000).into_bytes()),
        (YAML, b"labels: [unclosed".to_vec()),
        (YAML, b"address: a\n---\naddress: b\n".to_vec()),
        (YAML, laughs.into_bytes()),
    ];
    for (content_type, body) in bodies {
        put_node(&server, content_type, body).await.problem(400, "unreadable");
    }
    server.get("/v1/nodes/n1").await.problem(404, "not_found");
}

#[tokio::test]
async fn a_body_may_have_one_mebibyte_and_a_report_eight() {
    let server = Server::start().await;
    let padded = |json: &str, size: usize| json.to_owned() + &" ".repeat(size - json.len());
    put_node(&server, JSON, padded("{}", (1 << 20) + 1)).await.problem(413, "too_large");
    put_node(&server, JSON, padded("{}", 1 << 20)).await.expect(201);

    let report =
        |size| server.call(Method::POST, "/v1/nodes/n1/report").body(JSON, padded(r#"{"pods": []}"#, size));
    report(8 << 20).await.expect(204);
    report((8 << 20) + 1).await.problem(413, "too_large");
}

#[tokio::test]
async fn a_bad_or_unknown_query_parameter_is_refused_by_name() {
    let server = Server::start().await;
    let queries = [
        ("limit", "limit=0"),
        ("limit", "limit=5001"),
        ("limit", "limit=ten"),
        ("watch", "watch=perhaps"),
        ("since", "watch=true&since=-1"),
        ("selector", "selector=a%3D%3D%3Db"),
        ("selector", "selector=a&selector=b"),
    ];
    for (parameter, query) in queries {
        server.get(&format!("/v1/nodes?{query}")).await.invalid(parameter);
    }
    assert!(server.get("/v1/nodes?selecter=a").await.invalid("selecter").contains("selector"));

    // Were this ignored, a rehearsal would become the real thing.
    server.put("/v1/nodes/n1?dryrun=true", json!({})).await.invalid("dryrun");
    server.get("/v1/nodes/n1").await.problem(404, "not_found");
}

#[tokio::test]
async fn a_field_that_is_not_acted_on_comes_back_as_a_warning() {
    let server = Server::start().await;
    server.create_node("n1", json!({})).await;
    let reply = server.post("/v1/rcs", rc(&v1().with(json!({"readonly": true})), 0)).await;
    reply.expect(201);
    assert!(reply.headers.get_all("warning").iter().any(|text| text.to_str().unwrap().contains("readonly")));

    let plain = server.post("/v1/rcs", rc(&manifest("other", "v1"), 0)).await;
    assert_eq!(plain.header("warning"), None);
}
