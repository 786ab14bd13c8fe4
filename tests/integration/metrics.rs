//! `/metrics`, and the example rules that read it.

use crate::support::*;

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/monitoring/rules.yml");

pub async fn value(server: &Api, series: &str) -> f64 {
    let metrics = server.get("/metrics").await.text;
    let value = metrics
        .lines()
        .find_map(|line| line.strip_prefix("rollfarm_")?.strip_prefix(series)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {series} in {metrics}")).parse().unwrap()
}

#[tokio::test]
async fn metrics_follow_the_fleet_and_the_servers_work() {
    let server = Server::start().await;
    let fleet = FakeFleet::start(&server, 3).await;
    server.release_web(&v1(), json!({"replicas": 2})).await.expect(200);
    fleet.set_on("n1", &v1(), Conduct::Failed).await;
    server.until("/v1/pods/n1/web", |pod| pod["reality"]["state"] == "failed").await;

    for (series, wanted) in [
        (r#"pods{state="healthy"}"#, 1),
        (r#"pods{state="failed"}"#, 1),
        (r#"nodes{state="ready"}"#, 3),
        (r#"nodes{state="lost"}"#, 0),
        (r#"rolls{phase="succeeded"}"#, 1),
        (r#"requests_total{method="PUT",route="/v1/nodes/{name}",status="201"}"#, 3),
        ("farm_pass_errors_total", 0),
    ] {
        assert_eq!(value(&server, series).await, f64::from(wanted), "{series}");
    }
    for series in [
        "commit_batch_transactions_sum",
        "commit_batch_seconds_count",
        "farm_pass_seconds_count",
        "connections",
    ] {
        assert!(value(&server, series).await > 0.0, "{series}");
    }
    eventually("all shards are held", async || {
        (value(&server, "farm_shards_held").await == 64.0).then_some(())
    })
    .await;
}

#[tokio::test]
async fn no_request_adds_a_label_value_of_its_own() {
    let server = Server::start().await;
    for path in ["/zebra", "/v1/zebra", "/v1/nodes/zebra", "/docs/zebra", "/v1/pods?zebra=1"] {
        server.get(path).await;
        server.call("zebra".parse().unwrap(), path).await;
    }
    let metrics = server.get("/metrics").await.text;
    assert!(metrics.contains(r#"route="/v1/nodes/{name}",status="404""#), "{metrics}");
    assert!(!metrics.contains("zebra"));
}

#[tokio::test]
async fn metrics_are_served_while_the_database_is_away_and_show_it() {
    let database = Database::new().await;
    let proxy = Proxy::postgres(&database).await;
    let server = Server::through(&proxy.database_url(), &database, &[]).await;
    proxy.go_silent();
    eventually("the lag grows", async || (value(&server, "feed_lag_seconds").await > 3.0).then_some(()))
        .await;
    proxy.restore();
    eventually("the lag is gone", async || (value(&server, "feed_lag_seconds").await < 2.0).then_some(()))
        .await;
}

#[tokio::test]
async fn the_rules_and_the_manual_name_only_metrics_that_exist_and_the_manual_names_all() {
    let server = Server::start().await;
    let proxy = ProxyProcess::start(&server).await;
    let of_proxy = Api::new(&format!("http://{}", proxy.metrics), "none").get("/metrics").await.text;
    let metrics = server.get("/metrics").await.text + &of_proxy;
    let served: Vec<_> =
        metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).collect();
    let manual = include_str!("../../docs/monitoring.md");
    for name in &served {
        assert!(manual.contains(name), "docs/monitoring.md lacks {name}");
    }
    let texts = std::fs::read_to_string(RULES).unwrap() + manual;
    for word in texts
        .split(|c: char| !c.is_ascii_lowercase() && c != '_')
        .filter(|word| word.starts_with("rollfarm_"))
    {
        let name = word.trim_end_matches("_bucket");
        // It has no series until a webhook is used.
        assert!(served.contains(&name) || name == "rollfarm_webhook_deliveries_total", "there is no {word}");
    }
}

#[cfg(feature = "interop-tests")]
#[test]
fn promtool_accepts_the_rules_and_sees_them_fire() {
    let sandbox = Sandbox::new();
    let tests = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/monitoring/rules-test.yml");
    for args in [["check", "rules", RULES], ["test", "rules", tests]] {
        let output = sandbox.command("promtool").args(args).output().expect("promtool comes with prometheus");
        assert!(output.status.success(), "{output:?}");
    }
}

#[cfg(feature = "interop-tests")]
#[tokio::test]
async fn promtool_finds_no_fault_in_the_metrics() {
    let server = Server::start().await;
    server.create_node("n1", json!({})).await;
    let file = server.sandbox.join("metrics.txt");
    std::fs::write(&file, server.get("/metrics").await.text).unwrap();
    let mut promtool = server.sandbox.command("promtool");
    let output =
        promtool.args(["check", "metrics"]).stdin(std::fs::File::open(file).unwrap()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}
