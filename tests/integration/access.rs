//! The token, the routes that need none, and the shape of errors.

use crate::support::*;

#[tokio::test]
async fn only_the_whole_token_opens_the_door() {
    let server = Server::start().await;
    let token = server.token();
    let almost = [
        "Bearer ".to_owned(),
        format!("Bearer {}", &token[..token.len() - 1]),
        format!("Bearer {token}x"),
        format!("Basic {token}"),
        token.to_owned(),
    ];
    for header in almost {
        server.get("/v1/info").header("authorization", header).await.problem(401, "unauthorized");
    }
    server.get("/v1/info").header("authorization", format!("bearer {token}")).await.expect(200);
}

#[tokio::test]
async fn health_and_the_documentation_need_no_token() {
    let server = Server::start().await;
    for path in ["/healthz", "/readyz", "/openapi.json", "/docs"] {
        server.get(path).without_header("authorization").await.expect(200);
    }
}

#[tokio::test]
async fn the_documentation_loads_nothing_from_another_host() {
    let server = Server::start().await;
    let page = server.get("/docs/").await.text;
    let links = ["src=\"", "href=\""].into_iter().flat_map(|start| page.split(start).skip(1));
    let links: Vec<&str> = links.filter_map(|rest| rest.split('"').next()).collect();
    assert!(links.iter().any(|link| link.ends_with(".js")), "{page}");

    let mut initializer = String::new();
    for link in links {
        assert!(!link.contains("//"), "{link} is on another host");
        let path = if link.starts_with('/') { link.to_owned() } else { format!("/docs/{link}") };
        let reply = server.get(&path).without_header("authorization").await;
        assert_eq!(reply.status, 200, "{path}");
        if link.contains("initializer") {
            initializer = reply.text;
        }
    }
    assert!(initializer.contains("/openapi.json"), "{initializer}");
    // Left at its default, the page sends the document's URL to an outside validator.
    assert!(initializer.replace(' ', "").contains(r#""validatorUrl":"none""#), "{initializer}");
}

#[tokio::test]
async fn an_unknown_route_method_or_object_gets_a_problem() {
    let server = Server::start().await;
    let absent = [
        "/v1/nothing",
        "/v1/nodes/absent",
        "/v1/nodes/not%20a%20name",
        "/v1/nodes/%ff",
        "/v1/pods/absent/web",
        "/v1/rcs/not-a-uuid",
        "/v1/rcs/3f2a9c1e-7b64-4d08-9a51-c2e6f0b8d417",
        "/v1/rcs/3f2a9c1e-7b64-4d08-9a51-c2e6f0b8d417/overlaps",
        "/v1/rolls/3f2a9c1e-7b64-4d08-9a51-c2e6f0b8d417/wait",
        "/v1/manifests/abc",
    ];
    for path in absent {
        server.get(path).await.problem(404, "not_found");
    }
    server.patch("/v1/nodes/absent", json!({})).await.problem(404, "not_found");
    server.delete("/v1/nodes/absent").await.problem(404, "not_found");
    server.delete("/v1/nodes").await.problem(405, "method_not_allowed");
    server.put("/v1/pods/n1/web", json!({})).await.problem(405, "method_not_allowed");
}

#[tokio::test]
async fn info_names_the_release_the_cluster_and_the_pace() {
    let server = Server::with(&["--node-timeout", "45s"]).await;
    let (sibling, stranger) = (Server::on(server.database(), &[]).await, Server::start().await);
    let info = server.read("/v1/info").await;

    assert_has(&info, json!({"version": env!("CARGO_PKG_VERSION"), "node_timeout": "45s"}));
    assert_eq!(sibling.read("/v1/info").await["cluster_id"], info["cluster_id"]);
    assert_ne!(stranger.read("/v1/info").await["cluster_id"], info["cluster_id"]);
}

#[tokio::test]
async fn json_logs_carry_the_request_id_of_the_reply_and_never_the_token() {
    let server = Server::with(&["--log-format", "json", "--log", "debug"]).await;
    let created = server.put("/v1/nodes/n1", json!({})).await;
    let refused = server.get("/v1/info").without_header("authorization").await;
    let id = created.header("x-request-id").unwrap();
    assert_ne!(refused.header("x-request-id").unwrap(), id);

    let log =
        eventually("the request is logged", async || Some(server.log()).filter(|log| log.contains(id))).await;
    for line in log.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
        let entry: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        assert!(entry["level"].is_string(), "{line}");
    }
    assert!(!log.contains(server.token()));
}

#[tokio::test]
async fn every_view_of_the_dashboard_is_one_page_under_a_strict_policy() {
    let server = Server::start().await;
    let get = |path: &str| server.get(path).without_header("authorization");
    let page = get("/").await;
    assert_eq!((page.status, page.header("cache-control")), (200, Some("no-store")));
    let policy = page.header("content-security-policy").unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    for path in ["/ui", "/ui/", "/ui/pods/web-1.example.com/web"] {
        let view = get(path).await;
        assert_eq!((&view.text, view.header("content-security-policy")), (&page.text, Some(policy)));
    }
    let terminal = get("/ui/terminal/n1/web").await;
    let with_own_styles = policy.replace("style-src 'self'", "style-src 'self' 'unsafe-inline'");
    assert_eq!(terminal.header("content-security-policy"), Some(with_own_styles.as_str()));

    let script = page.text.split('"').find(|part| part.ends_with(".js")).unwrap();
    let (plain, packed) = (get(script).await, get(script).header("accept-encoding", "br, gzip").await);
    assert_eq!([&plain, &packed].map(|reply| reply.header("content-encoding")), [None, Some("gzip")]);
    assert!(plain.header("cache-control").unwrap().contains("immutable"));
    get("/assets/..%2findex.html").await.problem(404, "not_found");
}
