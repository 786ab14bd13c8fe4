//! `rollfarm template`, on fake nodes.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use crate::support::*;

const TEMPLATE: &str =
    "\u{feff}{{ cluster.annotations.title }}:{% for member in members %} {{ member.node }}{% endfor %}";

struct Site {
    fleet: FakeFleet,
    server: Server,
    web: Value,
}

impl Site {
    async fn start() -> Self {
        let server = Server::start().await;
        let fleet = FakeFleet::start(&server, 3).await;
        let web = server.settled_rc(rc(&v1(), 2)).await;
        fs::write(
            server.sandbox.join("cluster.yaml"),
            "{kind: pod_cluster, name: web, app: web, annotations: {title: <a>}}",
        )
        .unwrap();
        assert!(server.cli(&["apply", "-f", "cluster.yaml"]).wait().await.success());
        fs::write(server.sandbox.join("in.html"), TEMPLATE).unwrap();
        Self { fleet, server, web }
    }

    fn template(&self, args: &[&str]) -> Process {
        self.server.cli(&[&["template", "web", "--template", "in.html", "--out", "out"], args].concat())
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.server.sandbox.join(file)).unwrap_or_default()
    }

    async fn until(&self, file: &str, wanted: &str) {
        eventually(&format!("{file} is {wanted:?}"), async || (self.read(file) == wanted).then_some(()))
            .await;
    }

    async fn scale(&self, replicas: u32) {
        self.server.patch(&path_of(&self.web), json!({"replicas": replicas})).await.expect(200);
    }
}

#[tokio::test]
async fn the_file_follows_the_cluster_and_a_failed_reload_is_tried_again() {
    let site = Site::start().await;
    let out = site.server.sandbox.join("out");
    fs::write(&out, "old").unwrap();
    fs::set_permissions(&out, PermissionsExt::from_mode(0o640)).unwrap();
    let mut early_reader = fs::File::open(&out).unwrap();
    let template = site.template(&["--reload", r#"[ -e up ] && [ -z "$ROLLFARM_TOKEN" ] && cp out loaded"#]);
    template.until_said("the reload command failed").await;
    fs::write(site.server.sandbox.join("up"), "").unwrap();
    site.until("loaded", "<a>: n1 n2").await;
    assert_eq!(std::io::read_to_string(&mut early_reader).unwrap(), "old");
    assert_eq!(fs::metadata(&out).unwrap().mode() & 0o777, 0o640);

    site.scale(3).await;
    site.until("loaded", "<a>: n1 n2 n3").await;
    site.server.patch("/v1/pod-clusters/web", json!({"annotations": {"title": "b"}})).await.expect(200);
    site.until("loaded", "b: n1 n2 n3").await;
}

#[tokio::test]
async fn the_last_file_stays_with_the_server_away_no_member_or_no_cluster() {
    let mut site = Site::start().await;
    let mut template = site.template(&[]);
    site.until("out", "<a>: n1 n2").await;
    site.server.kill().await;
    template.until_said("keeping the file as it is").await;
    assert_eq!(site.read("out"), "<a>: n1 n2");
    site.server.start_again().await;
    site.scale(1).await;
    eventually("one member is left", async || (site.read("out").len() == "<a>: n1".len()).then_some(()))
        .await;
    let last = site.read("out");

    site.fleet.set(&v1(), Conduct::Sick).await;
    template.until_said("web has no members").await;
    assert_eq!((site.template(&["--once"]).wait().await.code(), site.read("out")), (Some(1), last.clone()));
    assert!(site.template(&["--once", "--allow-empty"]).wait().await.success());
    assert_eq!(site.read("out"), "<a>:");

    site.fleet.set(&v1(), Conduct::Healthy).await;
    site.until("out", &last).await;
    site.server.delete("/v1/pod-clusters/web").await.expect(204);
    template.until_said("There is no pod_cluster web").await;
    assert_eq!(site.read("out"), last);
    assert!(template.exit_status().is_none());
}

#[tokio::test]
async fn a_faulty_template_is_refused_with_its_line_and_writes_nothing() {
    let site = Site::start().await;
    for text in [
        "\n{% for member in members %}",
        "\n{{ members[0].adress }}",
        "\n{% if members[0].helthy %}{% endif %}",
        "\n{{ cluster.availability_zone }}",
    ] {
        fs::write(site.server.sandbox.join("in.html"), text).unwrap();
        let mut template = site.template(&["--once"]);
        assert_eq!(template.wait().await.code(), Some(1));
        assert!(template.stderr().contains("in.html:2"), "{}", template.stderr());
    }
    assert!(!site.server.sandbox.path().join("out").exists());
}

#[tokio::test]
async fn a_reload_that_failed_is_not_forgotten_and_one_under_way_ends_with_the_command() {
    let site = Site::start().await;
    for _ in 0..2 {
        assert_eq!(site.template(&["--once", "--reload", "false"]).wait().await.code(), Some(1));
    }
    let mut template = site.template(&["--reload", "sleep 600 & echo $! > pid; wait"]);
    let pid = eventually("it reloads", async || site.read("pid").strip_suffix('\n')?.parse().ok()).await;
    assert!(template.end_with(Signal::TERM).await.success());
    eventually("the reload has ended", async || (!is_running(pid)).then_some(())).await;
}

#[tokio::test]
async fn an_annotation_that_is_printed_over_and_over_is_refused_at_a_limit() {
    let site = Site::start().await;
    let annotations = json!({"annotations": {"title": "x".repeat(10_000)}});
    site.server.patch("/v1/pod-clusters/web", annotations).await.expect(200);
    let text = "{% for _ in cluster.annotations.title %}{{ cluster.annotations.title }}{% endfor %}";
    fs::write(site.server.sandbox.join("in.html"), text).unwrap();
    let mut template = site.template(&["--once"]);
    assert_eq!(template.wait().await.code(), Some(1));
    assert!(template.stderr().contains("in.html makes a file of over 64 MiB"), "{}", template.stderr());
}
