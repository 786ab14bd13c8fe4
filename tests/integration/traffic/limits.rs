//! Each of a proxy's limits, under a cap on its memory that any buffering would pass.

use futures_util::future::join_all;
use reqwest::Method;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;

const CAP_KIB: u64 = 160 * 1024;
/// 512 MiB, in the app's blocks.
const HUGE: usize = 8192;

async fn capped(args: &[&str]) -> Site {
    let mut site = Site::on_hosts(1).await;
    let sandbox = Sandbox::new();
    let mut shell = sandbox.command("sh");
    shell.args(["-c", &format!("ulimit -d {CAP_KIB} && exec \"$@\""), "sh", env!("CARGO_BIN_EXE_rollfarm")]);
    let mut command = ProxyProcess::command(shell, &sandbox, &site.server).await;
    // The allocator reserves address space by the gigabyte unless it is told not to.
    command.args(["--threads", "2"]).args(args).env("MIMALLOC_ARENA_RESERVE", "32MiB");
    site.proxy = ProxyProcess::run(command, &sandbox).await;
    site.proxy.until_answer("v1").await;
    site
}

async fn sending(proxy: &ProxyProcess, bytes: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&proxy.http).await.unwrap();
    stream.write_all(bytes.as_bytes()).await.unwrap();
    stream
}

async fn until_connections(proxy: &ProxyProcess, is_wanted: impl Fn(f64) -> bool) {
    let counted = async || is_wanted(proxy.metric("connections").await).then_some(());
    eventually("the proxy has that many connections", counted).await;
}

#[tokio::test]
async fn bodies_far_larger_than_its_memory_pass_both_ways() {
    let site = capped(&[]).await;
    let mut download = site.proxy.get(&format!("/download?blocks={HUGE}")).try_open().await.unwrap();
    let mut received = 0;
    while let Some(part) = download.chunk().await.unwrap() {
        received += part.len();
    }
    assert_eq!(received, HUGE * 65_536);
    let blocks = std::iter::repeat_n(bytes::Bytes::from(vec![0; 65_536]), HUGE).map(std::io::Result::Ok);
    let upload = reqwest::Body::wrap_stream(futures_util::stream::iter(blocks));
    site.proxy.call(Method::POST, "/echo").body("application/octet-stream", upload).await.expect(200);
}

#[tokio::test]
async fn headers_past_the_limits_get_431() {
    let site = capped(&[]).await;
    let ask = async |headers: String| {
        site.proxy.exchange(&format!("GET / HTTP/1.0\r\nHost: {HOST}\r\n{headers}\r\n")).await
    };
    let long = |bytes: usize| format!("Cookie: {}\r\n", "x".repeat(bytes));
    assert!(ask(long(30_000)).await.contains(" 200 "));
    assert!(ask(long(70_000)).await.contains(" 431 "));
    assert!(ask("A: b\r\n".repeat(101)).await.contains(" 431 "));
    // Each is cut off long before its end, so it may see a reset in place of the answer.
    for reply in join_all((0..40).map(|_| ask(long(8_000_000)))).await {
        assert!(reply.is_empty() || reply.contains(" 431 "), "{reply}");
    }
    site.proxy.until_answer("v1").await;
}

#[tokio::test]
async fn clients_that_send_or_read_slowly_are_dropped_while_others_are_served() {
    let site = capped(&["--client-timeout", "3s"]).await;
    let requests = [
        String::new(),
        format!("GET / HTTP/1.1\r\nCookie: {}", "x".repeat(30_000)),
        format!("POST /echo HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: 1000000000\r\n\r\nonly this"),
        format!("GET /download?blocks={HUGE} HTTP/1.1\r\nHost: {HOST}\r\n\r\n"),
    ];
    let mut slow =
        join_all(requests.iter().cycle().take(200).map(|request| sending(&site.proxy, request))).await;
    assert_eq!(site.proxy.get("/").header("connection", "close").await.text, "v1");
    until_connections(&site.proxy, |count| count == 0.0).await;
    let mut status_line = [0; 12];
    slow[2].read_exact(&mut status_line).await.unwrap();
    assert_eq!(&status_line, b"HTTP/1.1 408");
    assert_eq!(
        site.proxy.metric(r#"requests_total{route="web",app="web",release="1",status="5xx"}"#).await,
        0.0
    );
}

#[tokio::test]
async fn a_client_that_drips_its_headers_gets_no_more_time_for_it() {
    let site = capped(&["--client-timeout", "1s"]).await;
    let mut stream = sending(&site.proxy, "GET / HTTP/1.1\r\nCookie: ").await;
    eventually("the proxy hangs up", async || stream.write_all(b"x").await.err()).await;
}

#[tokio::test]
async fn at_its_limit_on_connections_idle_ones_make_room_and_busy_ones_stay() {
    let site = capped(&["--max-connections", "50", "--client-timeout", "1h"]).await;
    let busy = site.proxy.get("/wait").try_open().await.unwrap();
    let _idle = join_all((0..200).map(|_| sending(&site.proxy, "GET / HT"))).await;
    until_connections(&site.proxy, |count| count >= 50.0).await;
    assert!(site.proxy.metric("connections").await <= 50.0);
    assert!(site.proxy.exchange(&format!("GET / HTTP/1.0\r\nHost: {HOST}\r\n\r\n")).await.ends_with("v1"));
    site.touch("go-on");
    assert_eq!(busy.text().await.unwrap(), "begunended");
}
