//! The files in `examples/balancers`, with the real nginx, HAProxy and Prometheus in front of real agents.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::task::JoinSet;

use crate::support::*;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/balancers");
const CLIENTS: usize = 8;
const MAX_REQUESTS_EACH: usize = 20_000;

/// It takes its time over a request, so that some are always under way, and TERM ends it at once.
const SERVICE: &str = r#"#!/usr/bin/python3
import http.server, os, time
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.1)
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"VERSION")
    def log_message(self, *_):
        pass
http.server.ThreadingHTTPServer.request_queue_size = 64
http.server.ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"#;

/// With no retry, a request that meets a stopped pod is a failure for its client.
const NGINX_CONF: &str = "daemon off; pid nginx.pid; error_log stderr warn; events {}
http {
    access_log off; proxy_next_upstream off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    include web.conf;
}";

/// Debian keeps servers out of an ordinary user's PATH.
fn program(sandbox: &Sandbox, name: &str) -> Command {
    let mut command = sandbox.command(name);
    command.env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin");
    command
}

fn start_nginx(sandbox: &Sandbox) -> Process {
    let mut nginx = program(sandbox, "nginx");
    Process::spawn(
        "nginx",
        nginx.args(["-e", "stderr", "-p", &sandbox.join(""), "-c", "nginx.conf"]),
        sandbox,
    )
}

async fn apply_pod_cluster(server: &Server, listen: &str) {
    assert!(server.cli(&["apply", "-f", &format!("{EXAMPLES}/pod-cluster.yaml")]).wait().await.success());
    server.patch("/v1/pod-clusters/web", json!({"annotations": {"listen": listen}})).await.expect(200);
}

/// The body of a 200, or what went wrong.
async fn request(socket: &str) -> Result<String, String> {
    let exchange = async {
        let (mut stream, mut reply) = (UnixStream::connect(socket).await?, String::new());
        stream.write_all(b"GET / HTTP/1.0\r\nHost: web\r\n\r\n").await?;
        stream.read_to_string(&mut reply).await.map(|_| reply)
    };
    let reply = in_time("the balancer answers", exchange).await.map_err(|error| error.to_string())?;
    match reply.split_once("\r\n\r\n") {
        Some((head, body)) if head.contains(" 200 ") => Ok(body.trim().to_owned()),
        _ => Err(reply.lines().next().unwrap_or("no reply").to_owned()),
    }
}

/// How often each outcome came, through a release, a broken release with its rollback, and a drain.
async fn outcomes_behind_nginx(shutdown_delay: &str) -> BTreeMap<Result<String, String>, usize> {
    let server = Server::start().await;
    let (_agents, sandbox) = (Agent::fleet(&server, 5).await, &server.sandbox);
    let (files, socket) = (FileServer::of(sandbox).await, sandbox.join("nginx.sock"));
    let release = async |version: &str, launch: &str| {
        let location =
            files.url(&tarball(sandbox, version, &[("bin/launch", &launch.replace("VERSION", version))]));
        let status = json!({"port": "auto", "http": true, "timeout": "30s"});
        let manifest = hoist_pod(&location).with(json!({"status": status, "shutdown_delay": shutdown_delay}));
        server
            .release_web(
                &manifest,
                json!({"replicas": 4, "rollout": {"minimum_replicas": 2, "min_healthy_time": "1s"}}),
            )
            .await
    };
    release("v1", SERVICE).await.expect(200);
    apply_pod_cluster(&server, &format!("unix:{socket}")).await;

    let (template, reload) = (format!("{EXAMPLES}/nginx.conf.j2"), "kill -HUP $(cat nginx.pid)");
    let template = ["template", "web", "--template", &template, "--out", "web.conf"];
    assert!(server.cli(&[&template[..], &["--once"]].concat()).wait().await.success());
    fs::write(sandbox.join("nginx.conf"), NGINX_CONF).unwrap();
    let mut nginx = start_nginx(sandbox);
    let _workers = KillsGroup(nginx.pid());
    eventually("nginx serves", async || request(&socket).await.ok()).await;
    let _template = server.cli(&[&template[..], &["--reload", reload]].concat());

    let (outcomes, mut clients) = (Arc::new(Mutex::new(BTreeMap::new())), JoinSet::new());
    for _ in 0..CLIENTS {
        let (socket, outcomes) = (socket.clone(), Arc::clone(&outcomes));
        clients.spawn(async move {
            for _ in 0..MAX_REQUESTS_EACH {
                let outcome = request(&socket).await;
                *outcomes.lock().unwrap().entry(outcome).or_insert(0) += 1;
            }
        });
    }
    let total = || outcomes.lock().unwrap().values().sum::<usize>();
    let more_requests = async || {
        let before = total();
        eventually("the load goes on", async || (total() > before + 5 * CLIENTS).then_some(())).await;
    };
    more_requests().await;
    release("v2", SERVICE).await.expect(200);
    assert_eq!(release("v3", "exit 1").await.problem(409, "roll_failed")["phase"], "rolled_back");
    let busy = server.list("/v1/pod-clusters/web/members").await[0]["node"].take();
    assert!(server.cli(&["drain", text(&busy)]).wait().await.success());
    more_requests().await;

    clients.shutdown().await;
    nginx.end_with(Signal::TERM).await;
    outcomes.lock().unwrap().clone()
}

/// nginx's workers overwrite their environment, so the sandbox would not find them.
struct KillsGroup(u32);

impl Drop for KillsGroup {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let group = rustix::process::Pid::from_raw(self.0.cast_signed()).unwrap();
            rustix::process::kill_process_group(group, Signal::KILL).ok();
        }
    }
}

#[tokio::test]
async fn no_request_fails_through_a_release_a_rollback_and_a_drain() {
    let outcomes = outcomes_behind_nginx("3s").await;
    println!("{outcomes:?}");
    assert_eq!(outcomes.into_keys().collect::<Vec<_>>(), [Ok("v1".to_owned()), Ok("v2".to_owned())]);
}

#[tokio::test]
async fn without_a_shutdown_delay_requests_do_fail() {
    let outcomes = outcomes_behind_nginx("0s").await;
    println!("{outcomes:?}");
    assert!(outcomes.contains_key(&Err("HTTP/1.1 502 Bad Gateway".to_owned())), "{outcomes:?}");
}

async fn two_pods() -> (Server, Vec<Agent>) {
    let server = Server::start().await;
    let agents = Agent::fleet(&server, 2).await;
    server.release_web(&http_pod("web", "v1"), json!({"replicas": 2})).await.expect(200);
    apply_pod_cluster(&server, &format!("unix@{}:", server.sandbox.join("haproxy.sock"))).await;
    (server, agents)
}

#[tokio::test]
async fn haproxy_spreads_requests_over_the_members_and_loses_none_to_a_dead_one() {
    let (server, _agents) = two_pods().await;
    let template = format!("{EXAMPLES}/haproxy.cfg.j2");
    assert!(
        server
            .cli(&["template", "web", "--template", &template, "--out", "cfg", "--once"])
            .wait()
            .await
            .success()
    );
    let _haproxy = Process::spawn(
        "haproxy",
        program(&server.sandbox, "haproxy").args(["-db", "-n", "100", "-f", "cfg"]),
        &server.sandbox,
    );
    let socket = server.sandbox.join("haproxy.sock:");
    let first = eventually("haproxy serves", async || request(&socket).await.ok()).await;
    let second = request(&socket).await.unwrap();
    assert!(first.starts_with("hello from v1") && second.starts_with("hello from v1") && first != second);

    // The file is not written again, so it still lists both.
    server.release_web(&http_pod("web", "v1"), json!({"replicas": 1})).await.expect(200);
    server.until("/v1/pods", |pods| pods["items"].as_array().unwrap().len() == 1).await;
    for _ in 0..6 {
        request(&socket).await.unwrap();
    }
}

#[tokio::test]
async fn nginx_tries_the_next_member_when_one_takes_no_connection() {
    let (server, _agents) = two_pods().await;
    let (sandbox, socket) = (&server.sandbox, server.sandbox.join("nginx.sock"));
    apply_pod_cluster(&server, &format!("unix:{socket}")).await;
    let template = format!("{EXAMPLES}/nginx.conf.j2");
    let mut render = server.cli(&["template", "web", "--template", &template, "--out", "web.conf", "--once"]);
    assert!(render.wait().await.success());

    // A listener whose queue is full drops new connections, as a host that has died does.
    let silent = tokio::net::TcpSocket::new_v4().unwrap();
    silent.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let silent = silent.listen(0).unwrap();
    let silent_address = silent.local_addr().unwrap();
    let _filler = std::net::TcpStream::connect(silent_address).unwrap();
    let first = format!("127.0.0.1:{}", server.pod("n1", "web").await["reality"]["port"]);
    let rendered = fs::read_to_string(sandbox.join("web.conf")).unwrap();
    fs::write(sandbox.join("web.conf"), rendered.replace(&first, &silent_address.to_string())).unwrap();

    fs::write(sandbox.join("nginx.conf"), NGINX_CONF.replace("proxy_next_upstream off;", "")).unwrap();
    let mut nginx = start_nginx(sandbox);
    let _workers = KillsGroup(nginx.pid());
    eventually("nginx listens", async || UnixStream::connect(&socket).await.ok()).await;
    for _ in 0..2 {
        request(&socket).await.unwrap();
    }
    assert!(nginx.stderr().contains("while connecting to upstream"), "{}", nginx.stderr());
    nginx.end_with(Signal::TERM).await;
}

#[tokio::test]
async fn prometheus_finds_the_members_and_follows_them() {
    let (server, _agents) = two_pods().await;
    let sandbox = &server.sandbox;
    let config = fs::read_to_string(format!("{EXAMPLES}/prometheus.yml")).unwrap();
    fs::write(sandbox.join("prometheus.yml"), config.replace("127.0.0.1:7640", server.address())).unwrap();
    fs::write(sandbox.join("rollfarm-token"), server.token()).unwrap();
    let mut command = program(sandbox, "prometheus");
    command.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        "--web.listen-address=127.0.0.1:0",
    ]);
    let process = Process::spawn("prometheus", &mut command, sandbox);
    let address = async || {
        Some(process.stderr().split_once("msg=\"Listening on\" address=")?.1.split_once('\n')?.0.to_owned())
    };
    let prometheus = Api::new(&format!("http://{}", eventually("prometheus listens", address).await), "none");

    for replicas in [2, 1] {
        server.release_web(&http_pod("web", "v1"), json!({"replicas": replicas})).await.expect(200);
        let members = server.list("/v1/pod-clusters/web/members").await;
        let wanted: Vec<_> = members.iter().map(|it| json!({"instance": format!("127.0.0.1:{}", it["port"]), "job": "web", "node": it["node"]})).collect();
        assert_eq!(wanted.len(), replicas);
        let has_found = |reply: &Value| {
            let targets = reply["data"]["activeTargets"].as_array().unwrap();
            targets.len() == replicas && targets.iter().all(|target| wanted.contains(&target["labels"]))
        };
        prometheus.until("/api/v1/targets", has_found).await;
    }
}
