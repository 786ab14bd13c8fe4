//! How soon a container is healthy, beside a bare `podman run` of it: `cargo bench --bench containers`.

#[path = "common/mod.rs"]
mod common;
#[path = "../tests/integration/support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use common::{median, verdict};
use support::*;

const ROUNDS: usize = 21;
const TARGET: f64 = 1.3;
/// Outside the range that agents pick from.
const BARE_PORT: u16 = 18_080;
const NGINX: &str = "daemon off; pid /tmp/pid; error_log stderr; events {} http { access_log off; server { listen 80; return 200; } }";

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let mut postgres = Postgres::start().await;
    postgres.stop().await;
    postgres.start_with(&["fsync=on"]).await;
    let server = Server::on(&postgres.new_database().await, &[]).await;
    let registry = Registry::start(Access::Open).await;
    let root = root_with(&registry.builder.sandbox, &["/usr/sbin/nginx"]).await;
    std::fs::create_dir_all(format!("{root}/var/lib/nginx")).unwrap();
    std::fs::write(format!("{root}/nginx.conf"), NGINX).unwrap();
    let image =
        registry.publish("nginx:1", &root, &[r#"CMD ["/usr/sbin/nginx", "-c", "/nginx.conf"]"#]).await;
    let host = registry.host(&server, "n1", &[]).await;

    let container = json!({"launchable_type": "container", "image": image, "container_port": 80});
    let status = json!({"port": "auto", "path": "/", "http": true});
    server
        .release_web(&json!({"id": "web", "launchables": {"app": container}, "status": status}), json!({}))
        .await
        .expect(200);
    let (mut bare, mut managed) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        server.patch("/v1/deployments/web", json!({"replicas": 0})).await.expect(200);
        server.until_gone("/v1/pods/n1/web").await;
        bare.push(until_it_answers(&host.podman, &image).await);
        managed.push(until_healthy(&server).await);
    }

    let (bare, managed) = (median(&bare), median(&managed));
    let ratio = managed / bare;
    println!(
        "podman run, until it answers: {bare:.0} ms; a scale from 0, until the pod is healthy: {managed:.0} ms"
    );
    println!("{ratio:.2} times as long; target {TARGET}: {}", verdict(ratio <= TARGET));
    if ratio <= TARGET { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

async fn until_it_answers(podman: &Podman, image: &str) -> f64 {
    let page = Api::new(&format!("http://127.0.0.1:{BARE_PORT}"), "none");
    let began = Instant::now();
    let mut command =
        podman.command(&["run", "--name=bare", &format!("--publish=127.0.0.1:{BARE_PORT}:80"), image]);
    let _client = Process::spawn("podman run", &mut command, &podman.sandbox);
    while page.get("/").try_send().await.is_err() {
        assert!(began.elapsed() < PATIENCE, "the container does not answer");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    let millis = began.elapsed().as_secs_f64() * 1000.0;
    podman.call(&["rm", "--force", "bare"]).await;
    millis
}

async fn until_healthy(server: &Server) -> f64 {
    let mut pods = server.watch("/v1/pods?watch=true").await;
    let began = Instant::now();
    server.patch("/v1/deployments/web", json!({"replicas": 1})).await.expect(200);
    loop {
        let event = pods.next().await;
        if event.is("put") && event.object()["healthy"] == true {
            return began.elapsed().as_secs_f64() * 1000.0;
        }
    }
}
