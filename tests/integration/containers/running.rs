//! What holds for a process holds for a container.

use super::*;

const NGINX: &str = "daemon off; pid /tmp/pid; error_log /dev/stderr; events {}
    http { access_log /dev/stdout; server { listen 80; return 200 'nginx on port $server_port'; } }";

#[tokio::test]
async fn nginx_on_port_80_answers_at_the_pods_port_and_has_logs_and_usage() {
    let site = Site::start(Access::Open, &[]).await;
    let root = root_with(&site.registry.builder.sandbox, &["/usr/sbin/nginx"]).await;
    fs::create_dir_all(format!("{root}/var/lib/nginx")).unwrap();
    let image = site
        .registry
        .publish("nginx:1", &root, &[r#"ENTRYPOINT ["/usr/sbin/nginx"]"#, "STOPSIGNAL SIGQUIT"])
        .await;
    let manifest = web(&image, json!({"args": ["-c", "${FILES_DIR}/nginx.conf"]}));

    site.release(&manifest.with(json!({"files": {"nginx.conf": {"text": NGINX}}}))).await.expect(200);

    assert_eq!(site.page("n1").await, "nginx on port 80");
    site.server.until("/v1/pods/n1/web/logs", |logs| logs.to_string().contains("GET / HTTP/1.1")).await;
    site.shell.run("top web").await.exits(0).says("n1/web");
    site.shell.ok("restart web").await;
}

#[tokio::test]
async fn an_image_with_its_own_user_can_use_a_volume_and_secrets_across_versions() {
    let site = Site::start(Access::Open, &[]).await;
    site.set_secret("db", json!({"password": "a long password", "key": "two\nlines of a key"})).await;
    let image = site.registry.publish("web:1", &site.root, &["USER 1234"]).await;
    let version = |number: u32| {
        let script = format!(
            "echo {number} >> /data/starts; echo it is $PASSWORD; trap exit TERM; httpd -f -p $PORT -h /data & wait"
        );
        let fields = json!({
            "command": ["sh", "-c", script],
            "container_port": 8080,
            "volumes": {"data": "/data"},
            "secret_env": {"PASSWORD": "db/password", "KEY": "db/key"},
        });
        let status = json!({"port": "auto", "path": "/starts", "http": true});
        web(&image, fields).with(json!({"files": {"key.pem": {"secret": "db/key"}}, "status": status}))
    };
    for number in [1, 2] {
        site.release(&version(number)).await.expect(200);
    }

    let seen = site
        .exec(r#"id -u; cat /data/starts; [ "$KEY" = "$(cat $FILES_DIR/key.pem)" ] && echo "$KEY" | wc -l"#)
        .await;
    assert_eq!(seen, "1234\n1\n2\n2\n");
    let logs = site.shell.ok("logs web").await;
    assert!(logs.contains("it is ") && !logs.contains("a long password"), "{logs}");
    let arguments = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|process| fs::read(process.path().join("cmdline")).ok());
    assert!(!arguments.into_iter().any(|words| String::from_utf8_lossy(&words).contains("a long password")));

    site.server.delete("/v1/deployments/web?force=true").await.expect(204);
    site.server.until_gone("/v1/pods/n1/web").await;
    assert_eq!(site.host.podman.call(&["secret", "ls", "--quiet"]).await, [""; 0]);
}

#[tokio::test]
async fn a_hook_and_a_run_have_the_image_of_their_release_and_a_failing_hook_stops_no_pod() {
    let site = Site::start(Access::Open, &[]).await;
    let hooks = json!({"hooks": {"before": {"command": ["sh", "-c", "echo migrating to $VERSION; [ $VERSION = 1 ]"]}}});
    site.server
        .release_web(&web(&site.publish("web:1", "1").await, json!({})), hooks.clone())
        .await
        .expect(200);

    let refusal = site.server.release_web(&web(&site.publish("web:2", "2").await, json!({})), hooks).await;

    assert_eq!(refusal.status, 409);
    site.server.until("/v1/runs", |runs| runs.to_string().contains("migrating to 2")).await;
    site.shell.run("run web -- env").await.exits(0).says("VERSION=1");
    assert_eq!((site.page("n1").await.as_str(), site.host.podman.containers().await.len()), ("1", 1));
}

#[tokio::test]
async fn without_a_container_port_it_is_on_the_hosts_network() {
    let site = Site::start(Access::Open, &[]).await;
    let script = "readlink /proc/self/ns/net > /tmp/index.html; trap exit TERM; httpd -f -p 127.0.0.1:${PORT} -h /tmp & wait";
    let fields = json!({"container_port": null, "command": ["sh", "-c", script]});

    site.release(&web(&site.publish("web:1", "1").await, fields)).await.expect(200);

    assert_eq!(site.page("n1").await, fs::read_link("/proc/self/ns/net").unwrap().to_str().unwrap());
}

#[tokio::test]
async fn it_is_not_healthy_before_it_has_started_or_while_only_its_forwarded_port_answers() {
    let site = Site::start(Access::Open, &[]).await;
    let image = site.publish("web:1", "1").await;
    let mut history = PodHistory::from_now(&site.server).await;

    let unchecked = web(&image, json!({"command": ["/no-such-program"], "container_port": 0}))
        .with(json!({"status": {}}));
    assert_eq!(site.release(&unchecked).await.status, 409);
    let tcp = json!({"status": {"port": "auto", "tcp": true}});
    let wrong_port =
        json!({"launchables": {"app": {"command": null, "container_port": 81}}}).with(tcp.clone());
    site.server.patch("/v1/deployments/web", json!({"manifest": wrong_port})).await.expect(200);
    site.server
        .until("/v1/pods/n1/web", |pod| {
            pod["reality"]["message"].to_string().contains("found nothing listening")
        })
        .await;

    assert_eq!(history.catch_up().await.most(|pod| pod["healthy"] == true), 0);
    site.release(&web(&image, json!({})).with(tcp)).await.expect(200);
    site.release(&web(&image, json!({"container_port": 0})).with(json!({"status": {}}))).await.expect(200);
}
