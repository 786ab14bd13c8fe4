//! Gates on the answers of a real Prometheus, which asks for a password.

use super::gates::assert_turned_back;
use super::*;

/// Of the password `sesame`, with the lowest cost.
const PASSWORD_HASH: &str = "$2y$04$OMY7JlpQz9svIbSdt2PYCu3.S9bgnV6ICx.xNh4f8ZiQmnerypyzO";
const AUTHORIZATION: &str = "Basic Z2F0ZTpzZXNhbWU=";

/// It scrapes the proxy, and is the metric source `prom`.
async fn prometheus_for(site: &Site) -> Process {
    let (sandbox, address) = (&site.server.sandbox, format!("127.0.0.1:{}", free_port()));
    let job = json!({"job_name": "proxy", "scrape_interval": "200ms", "static_configs": [{"targets": [site.proxy.metrics]}]});
    std::fs::write(sandbox.join("prometheus.yml"), json!({"scrape_configs": [job]}).to_string()).unwrap();
    std::fs::write(sandbox.join("web.yml"), json!({"basic_auth_users": {"gate": PASSWORD_HASH}}).to_string())
        .unwrap();
    let mut command = sandbox.command("prometheus");
    command.args(["--config.file=prometheus.yml", "--web.config.file=web.yml", "--storage.tsdb.path=tsdb"]);
    let process =
        Process::spawn("Prometheus", command.arg(format!("--web.listen-address={address}")), sandbox);
    process.until_said("Server is ready").await;
    site.server
        .put("/v1/secrets/prom", json!({"apps": ["none"], "values": {"header": AUTHORIZATION}}))
        .await
        .expect(201);
    let source =
        json!({"url": format!("http://{address}"), "secret_headers": {"Authorization": "prom/header"}});
    site.server.put("/v1/metric-sources/prom", source).await.expect(201);
    process
}

fn on_query(query: &str) -> Value {
    json!({"gates": [{"name": "orders", "source": "prom", "query": query, "max": 0.5, "interval": "200ms"}]})
}

#[tokio::test]
async fn a_query_on_scraped_metrics_lets_a_good_version_through_and_turns_a_bad_one_back() {
    let site = Site::on_hosts(1).await;
    let (_prometheus, _load) = (prometheus_for(&site).await, Load::on(&site.proxy, "/").await);
    let errors_of = |release: u32| {
        let requests = |status| {
            format!(
                r#"sum(rollfarm_proxy_requests_total{{app="${{APP}}",release="{release}",status="{status}"}})"#
            )
        };
        on_query(&format!("{} and {} > 20", requests("5xx"), requests("2xx")))
    };
    site.release(&app("v2"), errors_of(2)).await.expect(200);
    let outcome = site.release(&app_with("v3", json!({"FAIL_ONE_IN": "5"})), errors_of(3)).await;
    let message = assert_turned_back(&outcome, "gate_failed");
    assert!(message.contains("orders") && message.contains("must give at most 0.5"), "{message}");
}

#[tokio::test]
async fn a_query_names_the_two_versions_by_their_shas() {
    let site = Site::on_hosts(1).await;
    let _prometheus = prometheus_for(&site).await;
    let series = |shas: &str| format!(r#"label_replace(vector(0), "shas", "{shas}", "", "")"#);
    let expected = format!("{} {}", sha_of(&app("v1")), sha_of(&app("v2")));
    let query = format!("{} and {}", series("${OLD_SHA} ${NEW_SHA}"), series(&expected));
    site.release(&app("v2"), on_query(&query)).await.expect(200);
}

#[tokio::test]
async fn no_result_nan_several_series_and_a_prometheus_that_is_down_never_pass() {
    let site = Site::on_hosts(1).await;
    let mut prometheus = prometheus_for(&site).await;
    let assert_waits = async |roll: &str, why: &str| {
        assert_eq!(site.until_it_says(roll, why).await["reason"]["code"], "gate_waiting");
    };
    let several = r#"vector(0) or label_replace(vector(0), "a", "b", "", "")"#;
    for (query, why) in [
        ("no_such_metric", "no result"),
        ("0/0", "NaN"),
        (several, "2 series"),
        ("sum(", "refused its query"),
    ] {
        assert_waits(&site.begin(&app("v2"), on_query(query)).await, why).await;
    }
    site.server.patch("/v1/metric-sources/prom", json!({"secret_headers": null})).await.expect(200);
    assert_waits(&site.begin(&app("v2"), on_query("0")).await, "401 Unauthorized").await;

    prometheus.end_with(Signal::KILL).await;
    let roll = site.begin(&app("v3"), on_query("0").with(json!({"progress_deadline": "8s"}))).await;
    assert_waits(&roll, "prom cannot be reached").await;
    assert!(assert_turned_back(&site.outcome().await, "deadline_exceeded").contains("cannot be reached"));
    site.proxy.until_answer("v1").await;
}
