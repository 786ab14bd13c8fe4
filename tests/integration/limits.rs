//! Limits on callers, and overload.

use futures_util::future::join_all;
use reqwest::Method;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

const REPORT: &str = "/v1/nodes/n1/report";

#[track_caller]
fn assert_sheds(reply: &Reply, status: u16, code: &str) {
    reply.problem(status, code);
    assert_eq!(reply.header("retry-after"), Some("1"));
}

/// On a connection of its own.
async fn heartbeat(api: &Api) -> Option<()> {
    let reply = Api::new(api.url(), api.token()).post(REPORT, json!({"pods": []})).try_send().await.ok()?;
    reply.expect(204);
    Some(())
}

#[tokio::test]
async fn a_token_over_its_rate_is_refused_while_its_heartbeats_and_other_tokens_go_on() {
    let server = Server::with(&["--rate-limit", "2"]).await;
    server.create_node("n1", json!({})).await;
    let (node, other) = (
        server.grant(json!({"role": "node", "node": "n1"})).await,
        server.grant(json!({"name": "v", "role": "viewer"})).await,
    );
    let flood = async || {
        join_all((0..20).map(|_| node.get("/v1/pods").into_future()))
            .await
            .into_iter()
            .find(|reply| reply.status != 200)
    };

    assert_sheds(&eventually("a request is refused", flood).await, 429, "too_many_requests");
    heartbeat(&node).await.unwrap();
    other.read("/v1/pods").await;
    node.until("/v1/pods", |_| true).await;
}

#[tokio::test]
async fn a_token_holds_only_so_many_watches_and_waits() {
    let server = Server::with(&["--max-watches", "2", "--node-timeout", "1s"]).await;
    server.put("/v1/deployments/web", rc(&v1(), 1)).await.expect(201);
    let viewer = server.grant(json!({"name": "v", "role": "viewer"})).await;
    let (_first, second) = (viewer.watch("/v1/watch").await, viewer.watch("/v1/events?watch=true").await);

    for path in ["/v1/pods?watch=true", "/v1/deployments/web/wait"] {
        assert_sheds(&viewer.get(path).await, 429, "too_many_requests");
    }
    viewer.read("/v1/pods").await;
    drop(second);
    eventually("there is room again", async || (viewer.get("/v1/watch").status().await == 200).then_some(()))
        .await;
}

#[tokio::test]
async fn a_server_with_no_turn_free_sheds_requests_but_takes_heartbeats() {
    let server = Server::with(&["--max-requests", "1", "--no-farms"]).await;
    server.create_node("n1", json!({})).await;
    // A slow search keeps its turn for 5 s. One that met a lock would give up just as a waiting request does.
    server.database().make_searches_slow().await;
    let api = server.api();
    let stuck = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            api.get("/v1/events?name=slow").await;
        }
    }));

    let refusal = eventually("a request is shed", async || {
        Some(server.get("/v1/nodes").await).filter(|reply| reply.status != 200)
    })
    .await;
    assert_sheds(&refusal, 503, "overloaded");
    heartbeat(&server).await.unwrap();
    server.get("/metrics").await.expect(200);
    drop(stuck);
    server.until("/v1/nodes", |_| true).await;
}

#[tokio::test]
async fn idle_connections_past_the_limit_keep_out_everything_but_heartbeats() {
    let server = Server::with(&["--max-connections", "4", "--no-farms"]).await;
    server.create_node("n1", json!({})).await;
    let mut idle = Vec::new();
    for _ in 0..600 {
        idle.push(TcpStream::connect(server.address()).await.unwrap());
    }
    let newcomer = || Api::new(server.url(), server.token());

    assert_sheds(&newcomer().get("/v1/nodes").await, 503, "overloaded");
    heartbeat(&server).await.unwrap();
    assert_eq!(in_time("the oldest past the limit is closed", idle[4].read(&mut [0])).await.unwrap(), 0);
    drop(idle);
    newcomer().until("/v1/nodes", |_| true).await;
}

#[tokio::test]
async fn a_client_that_stalls_in_its_headers_or_its_body_is_let_go() {
    let server = Server::with(&["--client-timeout", "300ms"]).await;
    let head = format!(
        "PUT /v1/nodes/n1 HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {}\r\ncontent-length: 9\r\n",
        server.token()
    );
    for (sent, answer) in [(String::new(), ""), (head.clone(), ""), (head + "\r\n{", "took too long")] {
        let (mut stream, mut reply) = (TcpStream::connect(server.address()).await.unwrap(), String::new());
        stream.write_all(sent.as_bytes()).await.unwrap();
        in_time("the server closes the connection", stream.read_to_string(&mut reply)).await.unwrap();
        assert!(reply.contains(answer), "{reply}");
    }
}

#[tokio::test]
async fn a_watcher_that_stops_reading_is_let_go() {
    let server = Server::with(&["--client-timeout", "1s", "--no-farms"]).await;
    let fresh = || Api::new(server.url(), server.token());
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    let mut stream = socket.connect(server.address().parse().unwrap()).await.unwrap();
    let request =
        format!("GET /v1/watch HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {}\r\n\r\n", server.token());
    stream.write_all(request.as_bytes()).await.unwrap();
    let holds = async |count: u8| {
        fresh()
            .get("/metrics")
            .await
            .text
            .contains(&format!("rollfarm_held_requests {count}\n"))
            .then_some(())
    };
    eventually("the watch is open", async || holds(1).await).await;

    fresh().create_rc(rc(&v1().with(json!({"config": {"padding": "x".repeat(200_000)}})), 0)).await;
    eventually("the watch is closed", async || holds(0).await).await;
}

#[tokio::test]
async fn each_stated_limit_on_a_value_is_a_clear_refusal() {
    let server = Server::with(&["--no-farms"]).await;
    let labels: serde_json::Map<_, _> = (0..257).map(|number| (format!("k{number}"), json!("v"))).collect();
    for (field, value, limit) in [
        ("labels", json!(labels), "256"),
        ("node_selector", json!(["a=b"; 5000].join(",")), "16"),
        ("replicas", json!(1_000_001), "1000000"),
        ("reschedule_after", json!("4000d"), "10 years"),
        ("manifest", v1().with(json!({"config": {"padding": "x".repeat(300_000)}})), "262144"),
    ] {
        let message = server.post("/v1/rcs", rc(&v1(), 0).with(json!({field: value}))).await.invalid(field);
        assert!(message.replace(',', "").contains(limit), "{message}");
    }
    let crowded = server.post("/v1/rcs", json!({"labels": vec![0; 250_001]})).await;
    assert!(text(&crowded.problem(400, "unreadable")["detail"]).contains("250000 values"));
}

/// Without the limits, these bodies would together take several times the cap.
#[tokio::test]
async fn a_flood_of_costly_bodies_is_refused_within_a_cap_on_memory() {
    const CAP_KIB: u64 = 768 * 1024;
    let (sandbox, database) = (Sandbox::new(), Database::new().await);
    let mut command = sandbox.command("sh");
    // The allocator reserves address space by the gigabyte unless it is told not to.
    command.args([
        "-c",
        &format!("ulimit -d {CAP_KIB} && exec \"$@\""),
        "sh",
        env!("CARGO_BIN_EXE_rollfarm"),
    ]);
    command
        .args(["serve", "--no-farms", "--database-url", &database.url()])
        .env("ROLLFARM_ADMIN_TOKEN", "capped");
    command.env("MIMALLOC_ARENA_RESERVE", "32MiB").env("TOKIO_WORKER_THREADS", "2");
    let server = Server::run(command, &sandbox, "capped").await;
    server.create_node("n1", json!({})).await;

    let laughs = (1..60)
        .fold("a0: &a0 [x, x]\n".to_owned(), |text, n| format!("{text}a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    let bodies = [
        ("application/yaml", laughs, 20),
        // These are within every limit of one request, and wait with all that they expand to.
        ("application/yaml", format!("a: &a {}\nb: [{}]", "x".repeat(50_000), ["*a"; 150].join(",")), 600),
        ("application/yaml", "[".repeat(1 << 20), 20),
        ("application/json", format!("[{}0]", "0,".repeat(500_000)), 10),
    ];
    let hold = CommitHold::begin(&database).await;
    let blocker = tokio::spawn(server.patch("/v1/nodes/n1", json!({"address": "a"})).into_future());
    hold.until_waiting(1).await;
    let mut calls = tokio::task::JoinSet::new();
    for (media_type, body, count) in &bodies {
        (0..*count).for_each(|_| {
            drop(calls.spawn(
                server.call(Method::PATCH, "/v1/nodes/n1").body(media_type, body.clone()).into_future(),
            ))
        });
    }
    let mut statuses = Vec::new();
    while statuses.len() < 500 {
        statuses.push(in_time("most are refused", calls.join_next()).await.unwrap().unwrap().status);
    }
    hold.release().await;
    statuses.extend(calls.join_all().await.iter().map(|reply| reply.status));
    blocker.await.unwrap();

    assert!(
        statuses.iter().all(|status| [400, 422, 503].contains(status)) && statuses.contains(&503),
        "{statuses:?}"
    );
    let endless = futures_util::stream::repeat(bytes::Bytes::from(vec![b' '; 1 << 16]));
    let endless = reqwest::Body::wrap_stream(futures_util::StreamExt::map(endless, Ok::<_, std::io::Error>));
    // The server may close before the client has read the refusal.
    if let Ok(reply) =
        server.call(Method::PUT, "/v1/nodes/n2").body("application/json", endless).try_send().await
    {
        reply.problem(413, "too_large");
    }
    heartbeat(&server).await.unwrap();
}
