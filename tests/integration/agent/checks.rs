//! Health checks, against a listener in the test that stands in for the pod's own.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::{POD, one_node, reality, until_message};
use crate::support::*;

const HANG: u16 = 0;
const CLOSE: u16 = 1;

/// Answers `GET /_status` with the status that it is set to.
struct Endpoint {
    port: u16,
    status: Arc<AtomicU16>,
}

impl Endpoint {
    fn start(status: u16, tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = Self { port: listener.local_addr().unwrap().port(), status: Arc::new(status.into()) };
        let status = Arc::clone(&endpoint.status);
        std::thread::spawn(move || {
            let mut hanging = Vec::new();
            for stream in listener.incoming().flatten() {
                match (status.load(Ordering::Relaxed), tls.clone()) {
                    (CLOSE, _) => return,
                    (HANG, _) => hanging.push(stream),
                    (status, None) => answer(stream, status),
                    (status, Some(tls)) => {
                        answer(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream), status);
                    }
                }
            }
        });
        endpoint
    }

    fn set(&self, status: u16) {
        self.status.store(status, Ordering::Relaxed);
    }

    fn checked_pod(&self, app: &str, http: bool) -> Value {
        let status = json!({"port": self.port, "http": http});
        script_pod(app, "echo still here; echo > started; exec sleep 600").with(json!({"status": status}))
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.set(CLOSE);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn answer(stream: impl Read + Write, status: u16) {
    let mut reader = BufReader::new(stream);
    let is_get = reader.fill_buf().is_ok_and(|start| start.starts_with(b"GET /_status "));
    if is_get {
        (&mut reader).lines().map_while(Result::ok).find(String::is_empty);
    }
    let status = if is_get { status } else { 400 };
    let _ = write!(reader.get_mut(), "HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n");
}

/// The check does not verify a certificate, so a key is all that this needs.
fn tls() -> Arc<ServerConfig> {
    const ED25519_PKCS8_PREFIX: &str = "302e020100300506032b657004220420";
    let key = hex::decode(ED25519_PKCS8_PREFIX.to_owned() + &"07".repeat(32)).unwrap();
    let provider = Arc::clone(rustls::crypto::CryptoProvider::get_default().unwrap());
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.unwrap().with_no_client_auth();
    let key = builder.crypto_provider().key_provider.load_private_key(PrivateKeyDer::Pkcs8(key.into()));
    let certified = CertifiedKey::new(vec![CertificateDer::from(b"unsigned".to_vec())], key.unwrap());
    Arc::new(builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(certified))))
}

#[tokio::test]
async fn health_follows_the_check_and_says_what_it_saw() {
    let (server, agent) = one_node().await;
    let endpoint = Endpoint::start(204, None);
    let port = endpoint.port;
    let says = |words: &str| {
        let message = format!("the check of /_status on port {port} {words}");
        reality(&server, POD, move |reality| reality["message"] == message)
    };
    server.settled_rc(rc(&endpoint.checked_pod("web", true), 1)).await;
    agent.written("web", "started").await;

    endpoint.set(500);
    let sick = says("answered 500").await;
    assert_eq!((&sick["state"], &sick["health"]), (&json!("running"), &json!("critical")));
    assert_eq!(sick["log_tail"], "still here");
    endpoint.set(200);
    server.until(POD, |pod| pod["healthy"] == true).await;
    drop(endpoint);
    assert_eq!(says("found nothing listening").await["restarts"], 0);
}

#[tokio::test]
async fn the_check_is_https_unless_the_manifest_says_otherwise() {
    let (server, _agent) = one_node().await;
    let (secure, plain) = (Endpoint::start(200, Some(tls())), Endpoint::start(200, None));
    server.settled_rc(rc(&secure.checked_pod("secure", false), 1)).await;

    server.create_rc(rc(&plain.checked_pod("web", false), 1)).await;
    let sick = reality(&server, POD, |reality| reality["health"] == "critical").await;
    assert!(text(&sick["message"]).contains("set status.http to true"), "{sick}");
}

#[tokio::test]
async fn a_check_that_hangs_delays_no_other_pod_and_fails_at_its_timeout() {
    let (server, _agent) = one_node().await;
    let [first, second] = [HANG; 2].map(|status| Endpoint::start(status, None));
    let with_timeout = |endpoint: &Endpoint, app, timeout: &str| {
        let mut pod = endpoint.checked_pod(app, true);
        pod["status"]["timeout"] = json!(timeout);
        rc(&pod, 1)
    };
    server.create_rc(with_timeout(&first, "stuck", "1h")).await;
    reality(&server, "/v1/pods/n1/stuck", |reality| reality["state"] == "running").await;
    server.settled_rc(rc(&http_pod("other", "v1"), 1)).await;

    server.create_rc(with_timeout(&second, "web", "300ms")).await;
    let sick = reality(&server, POD, |reality| reality["health"] == "critical").await;
    assert!(text(&sick["message"]).ends_with("got no answer within 300ms"), "{sick}");
}

#[tokio::test]
async fn the_old_versions_pass_never_counts_for_the_new_one() {
    let (server, _agent) = one_node().await;
    let old = server.settled_rc(rc(&http_pod("web", "v1"), 1)).await;
    let mut history = PodHistory::from_now(&server).await;

    let deaf = http_pod("web", "v2").with(json!({"launchables": {"server": script("exec sleep 600")}}));
    server.create_roll(roll(&old, &deaf)).await;
    let sha = sha_of(&deaf);
    reality(&server, POD, |reality| reality["sha"] == sha && reality["state"] == "running").await;
    let passes = |pod: &Value| pod["reality"]["sha"] == sha && pod["reality"]["health"] == "passing";
    assert_eq!(history.catch_up().await.most(passes), 0);
}

#[tokio::test]
async fn a_tcp_check_needs_only_a_connection() {
    let (server, _agent) = one_node().await;
    let endpoint = Endpoint::start(500, None);
    server
        .settled_rc(rc(
            &manifest("web", "v1").with(json!({"status": {"port": endpoint.port, "tcp": true}})),
            1,
        ))
        .await;
    drop(endpoint);
    let sick = reality(&server, POD, |reality| reality["health"] == "critical").await;
    assert!(text(&sick["message"]).ends_with("found nothing listening"), "{sick}");
}

#[tokio::test]
async fn a_command_check_runs_as_the_pod_and_fails_only_at_its_threshold() {
    let (server, agent) = one_node().await;
    // Fails as many times in a row as the file `failures` has lines.
    let check = r#"[ "$MODE" = on ] && [ ! -s failures ] && echo > passed && exit; sed -i 1d failures; rm -f passed; exit 9"#;
    let status =
        json!({"command": ["sh", "-c", check], "interval": "100ms", "timeout": "1m", "failure_threshold": 3});
    let main = script("exec sleep 600").with(json!({"env": {"MODE": "on"}}));
    server.settled_rc(rc(&json!({"id": "web", "launchables": {"main": main}, "status": status}), 1)).await;
    let (before, failures) = (server.read(POD).await, agent.pod_file("web", "failures"));

    std::fs::write(&failures, "\n\n").unwrap();
    eventually("it has failed twice", async || std::fs::read(&failures).unwrap().is_empty().then_some(()))
        .await;
    agent.written("web", "passed").await;
    server.settled_rc(rc(&manifest("other", "v1"), 1)).await;
    assert_eq!(server.read(POD).await, before);

    std::fs::write(&failures, "\n".repeat(10_000)).unwrap();
    reality(&server, POD, |reality| reality["message"] == "the check's command exited with code 9").await;
}

#[tokio::test]
async fn a_command_check_that_hangs_times_out_and_leaves_no_process_behind() {
    let (server, agent) = one_node().await;
    let check = "setsid sleep 600 & echo > forked; sleep 600";
    let status = json!({"command": ["sh", "-c", check], "timeout": "300ms", "interval": "1h"});
    let web = server.create_rc(rc(&manifest("web", "v1").with(json!({"status": status})), 1)).await;
    agent.written("web", "forked").await;
    reality(&server, POD, |reality| reality["message"] == "the check's command got no answer within 300ms")
        .await;
    super::scale(&server, &web, 0).await;
    server.until_gone(POD).await;
    agent.until_pids("web", 0).await;
}

#[tokio::test]
async fn what_a_command_check_leaves_behind_is_ended_while_its_pod_lives() {
    let (server, agent) = one_node().await;
    let check = "[ -e left ] && exit; setsid sleep 600 & echo $! > left; sleep 600";
    let status = json!({"command": ["sh", "-c", check], "timeout": "2s"});
    server.create_rc(rc(&manifest("web", "v1").with(json!({"status": status})), 1)).await;
    let left = agent.written("web", "left").await.parse().unwrap();
    eventually("it is ended", async || (!is_running(left)).then_some(())).await;
}

/// Redirects every name but its own, as a site behind a balancer does. Over TLS, it knows no other.
const ONE_NAME_ONLY: &str = r#"
import http.server, os, ssl
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        is_known = (self.headers["Host"], self.headers["X-Key"]) == ("shop.invalid", "hunter2")
        self.send_response(200 if is_known else 301)
        self.send_header("Location", "https://%s/login?key=hunter2" % self.headers["Host"])
        self.end_headers()
server = http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler)
if "PEM" in os.environ:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(os.environ["PEM"])
    tls.sni_callback = lambda _, name, __: None if name == "shop.invalid" else ssl.ALERT_DESCRIPTION_UNRECOGNIZED_NAME
    server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
"#;

#[tokio::test]
async fn a_check_sends_its_headers_and_names_its_path_and_a_redirect_but_no_value_of_theirs() {
    let (server, agent) = one_node().await;
    let pod = |app: &str, env: Value, headers: Value| {
        let status = json!({"port": "auto", "path": "/up", "http": env["PEM"].is_null(), "headers": headers});
        let main =
            json!({"launchable_type": "exec", "command": ["python3", "-c", ONE_NAME_ONLY], "env": env});
        rc(&json!({"id": app, "launchables": {"main": main}, "status": status}), 1)
    };
    let known = json!({"Host": "shop.invalid", "X-Key": "hunter2"});
    let identity = rcgen::generate_simple_self_signed(["shop.invalid".to_owned()]).unwrap();
    let pem = agent.sandbox.join("shop.pem");
    std::fs::write(&pem, identity.cert.pem() + &identity.signing_key.serialize_pem()).unwrap();
    server.settled_rc(pod("plain", json!({}), known.clone())).await;
    server.settled_rc(pod("secure", json!({"PEM": pem}), known)).await;

    server.create_rc(pod("web", json!({}), json!({"Host": "other.invalid"}))).await;
    let sick = until_message(&server, POD, "answered").await;
    let what_it_saw = "answered 301, a redirect to https://<Host>/login, and only a 2xx passes";
    assert_eq!(sick["message"], format!("the check of /up on port {} {what_it_saw}", sick["port"]));
}

#[tokio::test]
async fn a_check_passes_only_on_a_whole_answer() {
    let (server, _agent) = one_node().await;
    let answer_by_half = r#"
import os, socket, sys
listener, kept = socket.create_server(("127.0.0.1", int(os.environ["PORT"]))), []
while True:
    client, _ = listener.accept()
    client.recv(4096)
    client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nha")
    kept.append(client) if sys.argv[1] == "hangs" else client.close()
"#;
    for (app, words) in [("dies", "answered 200 and broke off"), ("hangs", "got no answer within 500ms")] {
        let main = json!({"launchable_type": "exec", "command": ["python3", "-c", answer_by_half, app]});
        let status = json!({"port": "auto", "http": true, "timeout": "500ms"});
        server.create_rc(rc(&json!({"id": app, "launchables": {"main": main}, "status": status}), 1)).await;
        assert_eq!(until_message(&server, &format!("/v1/pods/n1/{app}"), words).await["health"], "critical");
    }
}

#[tokio::test]
async fn an_answer_with_no_length_from_a_server_that_keeps_connections_passes() {
    let (server, _agent) = one_node().await;
    let serve = "import http.server, os
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = 'HTTP/1.1'
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
http.server.HTTPServer(('127.0.0.1', int(os.environ['PORT'])), Handler).serve_forever()";
    let main = json!({"launchable_type": "exec", "command": ["python3", "-c", serve]});
    let manifest =
        json!({"id": "web", "launchables": {"main": main}, "status": {"port": "auto", "http": true}});

    server.create_rc(rc(&manifest, 1)).await;

    reality(&server, POD, |reality| reality["health"] == "passing").await;
}
