//! HTTP/2: one connection for an agent, and the limits that such a connection has.

use http_body_util::{BodyExt, Empty};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;

use crate::metrics::value;
use crate::support::*;

/// One connection without TLS.
struct Connection {
    api: Api,
    sender: SendRequest<Empty<Bytes>>,
    closed: JoinHandle<hyper::Result<()>>,
}

impl Connection {
    async fn to(server: &Server) -> Self {
        let stream = TokioIo::new(TcpStream::connect(server.address()).await.unwrap());
        // A small window, so that a reply which is not read soon stalls.
        let (sender, connection) = Builder::new(TokioExecutor::new())
            .initial_stream_window_size(4096)
            .handshake(stream)
            .await
            .unwrap();
        Self { api: server.api(), sender, closed: tokio::spawn(connection) }
    }

    async fn get(&mut self, path: &str) -> Response<Incoming> {
        let request = Request::get(format!("{}{path}", self.api.url()));
        let request = request.header("authorization", format!("Bearer {}", self.api.token()));
        in_time("an answer", self.sender.send_request(request.body(Empty::new()).unwrap())).await.unwrap()
    }

    async fn until_closed(self) {
        in_time("the server closes the connection", self.closed).await.unwrap().ok();
    }
}

fn large_rc() -> Value {
    rc(&v1().with(json!({"config": {"padding": "x".repeat(200_000)}})), 0)
}

#[tokio::test]
async fn an_agent_keeps_one_connection_or_behind_a_balancer_without_http2_two() {
    let server = Server::start().await;
    let connections_of = |agent: &Agent| {
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", agent.process.pid())).unwrap().flatten();
        let targets: Vec<_> = descriptors.flat_map(|descriptor| descriptor.path().read_link()).collect();
        let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
        let sockets = table.lines().filter_map(|row| row.split_whitespace().nth(9));
        sockets.filter(|inode| targets.contains(&format!("socket:[{inode}]").into())).count()
    };
    let balancer = Proxy::http1(server.address().parse().unwrap()).await;
    let direct = Agent::start(&server, "n1").await;
    let behind = Agent::start(&Api::new(&balancer.url(), server.token()), "n2").await;

    server.release_web(&script_pod("web", "exec sleep 600"), json!({"replicas": 2})).await.expect(200);
    // A table that changes while it is read can leave a row out, or show it twice.
    let counts = async || (connections_of(&direct) == 1 && connections_of(&behind) >= 2).then_some(());
    eventually("each agent has the connections that it needs", counts).await;
}

#[tokio::test]
async fn an_agent_whose_one_connection_goes_silent_opens_another() {
    let server = Server::with(&["--node-timeout", "4s"]).await;
    let link = Proxy::tcp(server.address().parse().unwrap()).await;
    let _agent = Agent::start(&Api::new(&link.url(), server.token()), "n1").await;
    server.release_web(&http_pod("web", "v1"), json!({})).await.expect(200);

    link.go_silent();
    link.restore();
    server.release_web(&http_pod("web", "v2"), json!({})).await.expect(200);
}

#[tokio::test]
async fn watches_and_large_replies_share_a_connection_and_one_that_is_not_read_holds_up_no_other() {
    let server = Server::with(&["--no-farms"]).await;
    let path = path_of(&server.create_rc(large_rc()).await);
    let mut connection = Connection::to(&server).await;
    let mut unread = Vec::new();
    for _ in 0..20 {
        unread.push(connection.get("/v1/watch").await);
    }

    let (head, body) = connection.get(&path).await.into_parts();
    let body = in_time("the body", body.collect()).await.unwrap().to_bytes();
    assert_eq!(body, server.get(&path).await.text);
    assert_eq!(head.headers["content-length"], body.len().to_string());
    assert!(head.headers.contains_key("date") && head.headers.contains_key("x-request-id"));
}

#[tokio::test]
async fn a_connection_that_is_idle_or_reads_nothing_is_let_go_and_one_that_waits_is_kept() {
    let server = Server::with(&["--client-timeout", "500ms", "--no-farms"]).await;
    let fresh = || Api::new(server.url(), server.token());
    fresh().create_rc(large_rc()).await;
    let mut waiting = Connection::to(&server).await;
    let _watch = waiting.get("/v1/nodes?watch=true").await;

    Connection::to(&server).await.until_closed().await;
    let mut half_open = TcpStream::connect(server.address()).await.unwrap();
    half_open.write_all(b"PRI * HTTP/2.0\r\n").await.unwrap();
    in_time("half a greeting is given up on", half_open.read_to_end(&mut Vec::new())).await.unwrap();
    for path in ["/v1/rcs", "/v1/rcs?watch=true"] {
        let mut stalled = Connection::to(&server).await;
        let _unread = [stalled.get(path).await, stalled.get("/v1/nodes?watch=true").await];
        stalled.until_closed().await;
    }
    assert_eq!(waiting.get("/healthz").await.status(), 200);
    let holds_one = async || (value(&fresh(), "held_requests").await == 1.0).then_some(());
    eventually("the stalled watch has ended", holds_one).await;
}

#[tokio::test]
async fn large_replies_that_are_not_read_are_bounded_and_keep_out_no_small_one() {
    let server = Server::with(&["--no-farms"]).await;
    let path = path_of(&server.create_rc(large_rc()).await);
    let mut connection = Connection::to(&server).await;
    let mut unread = Vec::new();
    for _ in 0..50 {
        unread.push(connection.get(&path).await);
    }

    // 42 of these pass 8 MiB.
    let statuses = Vec::from_iter(unread.iter().map(|reply| reply.status().as_u16()));
    assert_eq!(statuses, [[200; 42].as_slice(), &[503; 8]].concat());
    assert_eq!(connection.get("/v1/nodes").await.status(), 200);
    in_time("one is read", unread.remove(0).into_body().collect()).await.unwrap();
    assert_eq!(connection.get(&path).await.status(), 200);
}

#[tokio::test]
async fn a_connection_past_the_limit_gets_one_request() {
    let server = Server::with(&["--max-connections", "1", "--no-farms"]).await;
    let _idle = TcpStream::connect(server.address()).await.unwrap();

    for (path, status) in [("/v1/nodes", 503), ("/healthz", 200)] {
        let mut connection = Connection::to(&server).await;
        assert_eq!(connection.get(path).await.status(), status);
        connection.until_closed().await;
    }
}

#[tokio::test]
async fn a_stop_ends_a_watch_in_good_order() {
    let mut server = Server::with(&["--no-farms"]).await;
    let mut connection = Connection::to(&server).await;
    let watch = connection.get("/v1/watch").await.into_body();

    assert!(server.stop().await.success());
    in_time("the watch ends", watch.collect()).await.unwrap();
    connection.until_closed().await;
}
