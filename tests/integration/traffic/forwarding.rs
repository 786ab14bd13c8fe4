//! What a proxy passes on, what it refuses, and what it records.

use reqwest::Method;
use sha2::{Digest, Sha256};

use super::*;

fn status_of(reply: &str) -> &str {
    reply.split(' ').nth(1).unwrap_or(reply)
}

#[tokio::test]
async fn the_longest_path_wins_on_whole_segments_and_can_be_stripped() {
    let site = Site::on_hosts(1).await;
    for (name, fields) in [
        ("api", json!({"hosts": [HOST], "path": "/api", "strip_path": true})),
        ("old-api", json!({"hosts": [HOST], "path": "/api/v1/"})),
        ("any", json!({"hosts": ["*.shops.test"], "path": "/in", "strip_path": true})),
    ] {
        site.server
            .put(&format!("/v1/routes/{name}"), fields.with(json!({"deployment": "web"})))
            .await
            .expect(201);
    }
    site.until_proxy_has_caught_up().await;
    for (host, asked, passed_on) in [
        (HOST, "/api/echo?a=%2F&b", "/echo?a=%2F&b"),
        (HOST, "/apiary/echo", "/apiary/echo"),
        (HOST, "/api/v1/echo", "/api/v1/echo"),
        ("WEB.test.:8080", "/api/v10/echo", "/v10/echo"),
        ("a.shops.test", "/in/echo", "/echo"),
    ] {
        assert_eq!(site.proxy.get(asked).header("host", host).await.expect(200)["path"], passed_on);
    }
    assert_eq!(site.proxy.get("/api/echo").await.body["headers"]["x-forwarded-prefix"], "/api");
    for (host, path) in [("other.test", "/"), ("a.b.shops.test", "/in"), ("a.shops.test", "/out")] {
        assert_eq!(site.proxy.get(path).header("host", host).await.status, 404, "{host}{path}");
    }
}

#[tokio::test]
async fn no_spelling_of_a_path_leads_outside_its_route() {
    let site = Site::on_hosts(1).await;
    site.change_route(json!({"path": "/a"})).await;
    let ask =
        async |path: &str| site.proxy.exchange(&format!("GET {path} HTTP/1.0\r\nHost: {HOST}\r\n\r\n")).await;
    for path in ["/a/../b", "/a/%2e%2e/b", "/a/..%2fb", "/a/..;/b", "/b/../a", "http://web.test/a/../b"] {
        assert_eq!(status_of(&ask(path).await), "400", "{path}");
    }
    assert_eq!([status_of(&ask("/b").await), status_of(&ask("/a/b..c").await)], ["404", "200"]);
}

#[tokio::test]
async fn a_request_whose_length_or_host_is_in_doubt_gets_400() {
    let site = Site::on_hosts(1).await;
    let ask = async |headers: &str| {
        let head = format!("POST /echo HTTP/1.1\r\nHost: {HOST}\r\nConnection: close\r\n{headers}\r\n\r\n");
        site.proxy.exchange(&(head + "0\r\n\r\n")).await
    };
    for headers in [
        "Content-Length: 5\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: chunked\r\nContent-Length: 5",
        "Content-Length: 5\r\nContent-Length: 4",
        "Transfer-Encoding: gzip, chunked",
        "Content-Length: 5\r\nHost: other.test",
    ] {
        assert_eq!(status_of(&ask(headers).await), "400", "{headers}");
    }
    for headers in ["Content-Length: 5", "Transfer-Encoding: chunked"] {
        assert_eq!(status_of(&ask(headers).await), "200", "{headers}");
    }
}

#[tokio::test]
async fn only_a_trusted_balancer_can_say_who_the_client_is() {
    let site = Site::on_hosts(1).await;
    let behind_balancer = ProxyProcess::with(&site.server, &["--trust", "127.0.0.0/8"]).await;
    behind_balancer.until_answer("v1").await;
    let seen_through = async |proxy: &ProxyProcess| {
        let claims = [
            ("x-forwarded-for", "192.0.2.1"),
            ("x_forwarded_for", "192.0.2.2"),
            ("x-forwarded-proto", "https"),
            ("x-forwarded-host", "forged.test"),
            ("forwarded", "for=192.0.2.3"),
            ("x-real-ip", "192.0.2.4"),
            ("connection", "x-forwarded-for, x-this-hop"),
            ("x-this-hop", "only"),
        ];
        let call =
            claims.into_iter().fold(proxy.get("/echo"), |call, (name, value)| call.header(name, value));
        call.await.expect(200)["headers"].take()
    };
    assert_eq!(
        seen_through(&site.proxy).await,
        json!({"accept": "*/*", "host": HOST, "x-forwarded-for": "127.0.0.1", "x-forwarded-host": HOST, "x-forwarded-proto": "http"})
    );
    assert_has(
        &seen_through(&behind_balancer).await,
        json!({"x-forwarded-for": "192.0.2.1, 127.0.0.1", "x-forwarded-host": "forged.test", "x-forwarded-proto": "https"}),
    );
}

#[tokio::test]
async fn a_body_arrives_whole_with_or_without_a_length() {
    let site = Site::on_hosts(1).await;
    let body: Vec<u8> = (0..3_000_000_u32).map(|number| (number % 251) as u8).collect();
    let parts = body.chunks(70_001).map(|part| std::io::Result::Ok(part.to_vec())).collect::<Vec<_>>();
    for sent in [body.clone().into(), reqwest::Body::wrap_stream(futures_util::stream::iter(parts))] {
        let reply = site.proxy.call(Method::POST, "/echo").body("application/octet-stream", sent).await;
        assert_eq!(reply.expect(200)["sha256"], hex::encode(Sha256::digest(&body)));
    }
}

#[tokio::test]
async fn a_refused_connection_is_tried_on_another_member() {
    let mut site = Site::with(2, &["--node-timeout", "1h"], &[]).await;
    // With its agent gone, nobody says that the pod is too.
    site.agents[0].kill().await;
    assert!(site.agents[0].stop_pods().output().unwrap().status.success());
    for _ in 0..10 {
        site.proxy.call(Method::POST, "/echo").body("text/plain", "an order").await.expect(200);
    }
    assert_eq!(site.proxy.metric("members").await, 2.0);
}

#[tokio::test]
async fn a_request_that_may_have_been_acted_on_is_never_repeated() {
    let site = Site::on_hosts(2).await;
    for method in [Method::GET, Method::POST] {
        site.proxy.get("/echo").await.expect(200);
        assert_eq!(site.proxy.call(method, "/break").await.status, 502);
    }
    let seen =
        |agent: &Agent| std::fs::read_to_string(agent.pod_file("web", "broken-off")).unwrap_or_default();
    assert_eq!(site.agents.iter().map(seen).collect::<String>().lines().count(), 2);
}

#[tokio::test]
async fn a_pod_that_does_not_begin_its_answer_in_time_gives_504() {
    let site = Site::on_hosts(1).await;
    site.change_route(json!({"response_timeout": "200ms"})).await;
    assert_eq!(site.proxy.get("/hang").await.status, 504);
}

#[tokio::test]
async fn each_request_is_logged_without_its_query_and_counted_by_route_and_release() {
    let site = Site::on_hosts(1).await;
    site.release(&app_with("v2", json!({"FAIL_ONE_IN": "2"})), json!({})).await.expect(200);
    for _ in 0..4 {
        site.proxy.get("/a%0A%22b?password=hunter2").await;
    }
    let lines = async || {
        let log = site.proxy.process.stdout();
        let lines = log.lines().filter(|line| line.contains("/a%0A")).flat_map(serde_json::from_str);
        Some(lines.collect::<Vec<Value>>()).filter(|lines| lines.len() == 4)
    };
    assert_has(
        &eventually("the requests are logged", lines).await[1],
        json!({"client": "127.0.0.1", "method": "GET", "host": HOST, "path": "/a%0A%22b", "status": 500, "bytes": 2,
               "route": "web", "release": "2", "node": "n1"}),
    );
    assert!(!site.proxy.process.stdout().contains("hunter2"));
    for class in ["2xx", "5xx"] {
        let series = format!(r#"requests_total{{route="web",app="web",release="2",status="{class}"}}"#);
        assert_eq!(site.proxy.metric(&series).await, 2.0);
    }
}
