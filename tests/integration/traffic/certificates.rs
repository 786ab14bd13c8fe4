//! Routes with a certificate from a secret.

use std::os::unix::fs::PermissionsExt;

use super::*;

/// A secret's values, with a certificate that signs itself.
pub fn certificate_for(host: &str) -> Value {
    let made = rcgen::generate_simple_self_signed([host.to_owned()]).unwrap();
    json!({"certificate": made.cert.pem(), "key": made.signing_key.serialize_pem()})
}

impl Site {
    pub async fn use_certificate(&self, values: &Value) {
        self.server.put("/v1/secrets/tls", json!({"apps": ["web"], "values": values})).await.expect(201);
        self.change_route(json!({"tls": {"secret": "tls"}})).await;
    }

    /// Over a new connection that trusts `root` alone. `None` if the handshake fails.
    pub async fn ask_by_https(&self, root: &str, path: &str) -> Option<String> {
        let roots = [reqwest::Certificate::from_pem(root.as_bytes()).unwrap()];
        let address: std::net::SocketAddr = self.proxy.https.parse().unwrap();
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only(roots)
            .resolve(HOST, address)
            .build()
            .unwrap();
        client.get(format!("https://{HOST}:{}{path}", address.port())).send().await.ok()?.text().await.ok()
    }
}

#[tokio::test]
async fn a_certificate_is_served_and_replaced_and_plain_requests_are_sent_to_https() {
    let (site, first, second) = (Site::on_hosts(1).await, certificate_for(HOST), certificate_for(HOST));
    site.use_certificate(&first).await;
    let echo = site.ask_by_https(text(&first["certificate"]), "/echo").await.unwrap();
    assert_eq!(echo.parse::<Value>().unwrap()["headers"]["x-forwarded-proto"], "https");
    let plain = site.proxy.exchange(&format!("GET /a?b HTTP/1.0\r\nHost: {HOST}\r\n\r\n")).await;
    let location = site.proxy.https.replace("127.0.0.1", "location: https://web.test") + "/a?b";
    assert!(plain.contains(" 308 ") && plain.contains(&location), "{plain}");
    site.server.until(ROUTE, |route| route["status"]["certificate"]["secret"] == "tls").await;

    let pids = site.pids();
    let saved_on_windows = |key: &str| format!("\u{feff}{}", text(&second[key]).replace('\n', "\r\n"));
    let values = json!({"certificate": saved_on_windows("certificate"), "key": saved_on_windows("key")});
    site.server.patch("/v1/secrets/tls", json!({"values": values})).await.expect(200);
    site.until_proxy_has_caught_up().await;
    assert_eq!(site.ask_by_https(text(&second["certificate"]), "/").await.unwrap(), "v1");
    assert_eq!((site.ask_by_https(text(&first["certificate"]), "/").await, site.pids()), (None, pids));
}

#[tokio::test]
async fn a_bad_certificate_is_refused_and_the_last_good_one_keeps_serving() {
    let (site, good) = (Site::on_hosts(1).await, certificate_for(HOST));
    site.use_certificate(&good).await;
    let (key, mut expired) =
        (rcgen::KeyPair::generate().unwrap(), rcgen::CertificateParams::new([HOST.to_owned()]).unwrap());
    expired.not_after = rcgen::date_time_ymd(2020, 1, 1);
    for (values, cause) in [
        (json!({"certificate": "rubbish"}), "no certificate in PEM"),
        (json!({"key": certificate_for(HOST)["key"]}), "does not fit"),
        (certificate_for("other.test"), "is not for web.test"),
        (
            json!({"certificate": expired.self_signed(&key).unwrap().pem(), "key": key.serialize_pem()}),
            "expired",
        ),
        (json!({"key": null}), "route web"),
    ] {
        let reply = site.server.patch("/v1/secrets/tls", json!({"values": values})).await;
        assert!((400..500).contains(&reply.status) && reply.text.contains(cause), "{reply:?}");
    }
    assert_eq!(site.server.delete("/v1/secrets/tls").await.status, 409);
    site.server.patch(ROUTE, json!({"hosts": [HOST, "other.test"]})).await.invalid("tls.secret");
    site.until_proxy_has_caught_up().await;
    assert_eq!(site.ask_by_https(text(&good["certificate"]), "/").await.unwrap(), "v1");
}

#[tokio::test]
async fn a_proxy_has_its_certificates_after_a_restart_while_the_servers_are_away() {
    let (mut site, values) = (Site::on_hosts(1).await, certificate_for(HOST));
    site.use_certificate(&values).await;
    let folder = site.proxy.sandbox.path().join("proxy");
    let saved = async || {
        std::fs::read_to_string(folder.join("routes.json")).ok().filter(|it| it.contains("\"certificate\":["))
    };
    eventually("it has saved the certificate", saved).await;
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    site.server.kill().await;
    site.proxy.process.end_with(Signal::KILL).await;
    site.proxy.start_again().await;
    assert_eq!(site.ask_by_https(text(&values["certificate"]), "/").await.unwrap(), "v1");
}

#[tokio::test]
async fn a_route_cannot_use_another_apps_secret_and_a_proxy_is_sent_no_other_value() {
    let (site, values) = (Site::on_hosts(1).await, certificate_for(HOST));
    site.server.put("/v1/secrets/theirs", json!({"apps": ["blog"], "values": values})).await.expect(201);
    let message = site.server.patch(ROUTE, json!({"tls": {"secret": "theirs"}})).await.invalid("tls.secret");
    assert!(message.contains("not for the app web"), "{message}");

    site.use_certificate(&values.with(json!({"password": "hunter2"}))).await;
    let as_proxy = site.server.grant(json!({"name": "p", "role": "proxy"})).await;
    let (work, _) = as_proxy.watch("/v1/proxy-work").await.until_synced().await;
    assert_eq!(work[0].object()["certificate"].as_array().unwrap().len(), 2);
    // The second is the first in base64.
    assert!(["hunter2", "aHVudGVyMg"].iter().all(|form| !format!("{work:?}").contains(form)));
}

#[tokio::test]
async fn without_an_authority_a_route_with_tls_auto_says_so_and_serves_nothing_in_the_clear() {
    let site = Site::on_hosts(1).await;
    site.change_route(json!({"tls": "auto"})).await;
    let route =
        site.server.until(ROUTE, |route| route["status"]["reason"]["code"] == "certificate_failed").await;
    assert!(text(&route["status"]["reason"]["message"]).contains("--acme-directory"), "{route:#}");
    assert_eq!(site.proxy.get("/").await.status, 503);
    let unaccepted =
        Shell::with(&[]).run("serve --data-dir data --acme-directory https://127.0.0.1:1/directory").await;
    unaccepted.exits(1).says("--acme-accept-terms");
}
