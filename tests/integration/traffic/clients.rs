//! Programs that we did not write, through a proxy: curl, wrk, a WebSocket client and promtool.

use super::certificates::certificate_for;
use super::*;

const SOCKETS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/traffic/sockets.py");

fn start(site: &Site, program: &str, args: &[&str]) -> Process {
    Process::spawn(program, site.server.sandbox.command(program).args(args), &site.server.sandbox)
}

fn socket_app(version: &str) -> Value {
    let mut manifest = app(version);
    manifest["launchables"]["main"]["command"] = json!(["/usr/bin/python3", SOCKETS]);
    manifest
}

fn port_of(address: &str) -> &str {
    address.rsplit(':').next().unwrap()
}

#[tokio::test]
async fn curl_speaks_both_versions_of_http_and_http2_keeps_to_the_same_rules() {
    let (site, values) = (Site::on_hosts(1).await, certificate_for(HOST));
    site.use_certificate(&values).await;
    std::fs::write(site.server.sandbox.join("root.pem"), text(&values["certificate"])).unwrap();
    let (target, long) = (format!("::{}", site.proxy.https), format!("Cookie: {}", "x".repeat(50_000)));
    let curl = async |args: &[&str]| {
        let common =
            ["-s", "--cacert", "root.pem", "--connect-to", &target, "-w", " %{http_version} %{http_code}"];
        Ran::of(start(&site, "curl", &[&common, args].concat())).await.stdout
    };
    for (option, version) in [("--http1.1", "1.1"), ("--http2", "2")] {
        assert_eq!(curl(&[option, "https://web.test/"]).await, format!("v1 {version} 200"));
        let echo = curl(&[
            option,
            "-T",
            "root.pem",
            "-X",
            "POST",
            "-H",
            "Expect: 100-continue",
            "https://web.test/echo",
        ])
        .await;
        let sent = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(text(&values["certificate"])));
        assert!(echo.contains(&sent), "{echo}");
        assert!(curl(&[option, "--path-as-is", "https://web.test/a/../b"]).await.ends_with(" 400"));
    }
    assert!(
        curl(&["-H", "Cookie: a=1", "-H", "Cookie: b=2", "https://web.test/echo"]).await.contains("a=1; b=2")
    );
    assert!(!curl(&["-H", &long, "https://web.test/"]).await.ends_with(" 200"));
}

#[tokio::test]
async fn wrk_sees_no_error_across_releases_and_a_takeover() {
    let mut site = Site::with(1, &[], &["--access-log", "off"]).await;
    site.release(&http_pod("web", "v2"), json!({})).await.expect(200);
    let url = format!("http://{}/", site.proxy.http);
    let mut wrk =
        start(&site, "wrk", &["-t1", "-c8", "-d5m", "--timeout", "1m", "-H", &format!("Host: {HOST}"), &url]);
    site.release(&http_pod("web", "v3"), json!({})).await.expect(200);
    assert!(site.proxy.start_again().await.wait().await.success());
    site.release(&broken(), json!({})).await.problem(409, "roll_failed");
    site.release(&http_pod("web", "v5"), json!({})).await.expect(200);
    assert!(site.proxy.metric("requests_total").await > 100.0);
    wrk.end_with(Signal::INT).await;
    let summary = wrk.stdout();
    assert!(
        summary.contains("Requests/sec") && !summary.contains("errors") && !summary.contains("Non-2xx"),
        "{summary}"
    );
}

#[tokio::test]
async fn a_websocket_goes_on_across_a_release_and_is_closed_cleanly_at_the_drain_timeout() {
    let site = Site::on_hosts(1).await;
    site.change_route(json!({"drain_timeout": "2s"})).await;
    site.release(&socket_app("v2"), json!({})).await.expect(200);
    let talk = || start(&site, "/usr/bin/python3", &[SOCKETS, "ws://web.test/", port_of(&site.proxy.http)]);
    let old = talk();
    old.until_said("v2").await;
    site.release(&socket_app("v3"), json!({})).await.expect(200);
    let heard = Ran::of(old).await.exits(0).stdout;
    assert!(heard.ends_with("v2\nclosed with 1001\n") && !heard.contains("v3"), "{heard}");
    talk().until_said("v3").await;
}

#[tokio::test]
async fn promtool_finds_no_fault_in_a_proxys_metrics() {
    let site = Site::on_hosts(1).await;
    let script = format!(
        "curl -sf http://{}/metrics | tee metrics | promtool check metrics && cat metrics",
        site.proxy.metrics
    );
    Ran::of(start(&site, "sh", &["-c", &script]))
        .await
        .exits(0)
        .says("rollfarm_proxy_response_seconds_bucket");
}
