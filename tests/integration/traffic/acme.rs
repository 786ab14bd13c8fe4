//! `tls: auto`, with Pebble as the authority and a name server that gives 127.0.0.1 for every name.

use super::certificates::certificate_for;
use super::*;

const ONE_HOST: &str = include_str!("../../../examples/one-host.yaml");
/// It still refuses some nonces and reuses some proofs, as a real authority does.
const PEBBLE_SETTINGS: [(&str, &str); 1] = [("PEBBLE_VA_NOSLEEP", "1")];

/// Where the authority will be. The servers must know before the proxy's port, which the authority needs, is known.
struct Authority {
    sandbox: Sandbox,
    directory: String,
    ca_file: String,
    ports: [u16; 4],
    own: Value,
    processes: Vec<Process>,
}

impl Authority {
    fn new() -> Self {
        let (sandbox, own, ports) =
            (Sandbox::new(), certificate_for("127.0.0.1"), [(); 4].map(|()| free_port()));
        for key in ["certificate", "key"] {
            std::fs::write(sandbox.join(key), text(&own[key])).unwrap();
        }
        let (directory, ca_file) =
            (format!("https://127.0.0.1:{}/dir", ports[0]), sandbox.join("certificate"));
        Self { sandbox, directory, ca_file, ports, own, processes: Vec::new() }
    }

    fn server_args(&self) -> [&str; 7] {
        [
            "--acme-directory",
            &self.directory,
            "--acme-ca-cert",
            &self.ca_file,
            "--acme-accept-terms",
            "--alert-after",
            "100ms",
        ]
    }

    /// It looks for its challenges at the port of `address`. Returns the root that it signs with.
    async fn start(&mut self, address: &str, seconds_of_life: u32) -> String {
        let [listen, management, dns, dns_management] = self.ports.map(|port| format!("127.0.0.1:{port}"));
        let port = address.parse::<std::net::SocketAddr>().unwrap().port();
        let config = json!({"pebble": {
            "listenAddress": listen, "managementListenAddress": management, "certificate": "certificate", "privateKey": "key",
            "httpPort": port, "tlsPort": port, "certificateValidityPeriod": seconds_of_life,
        }});
        std::fs::write(self.sandbox.join("pebble.json"), config.to_string()).unwrap();
        let (mut names, mut pebble) =
            (self.sandbox.command("pebble-challtestsrv"), self.sandbox.command("pebble"));
        names.args([
            "-dns01",
            &dns,
            "-management",
            &dns_management,
            "-defaultIPv6=",
            "-http01=",
            "-https01=",
            "-tlsalpn01=",
        ]);
        pebble.args(["-config", "pebble.json", "-dnsserver", &dns]).envs(PEBBLE_SETTINGS);
        self.processes = vec![
            Process::spawn("the name server", &mut names, &self.sandbox),
            Process::spawn("Pebble", &mut pebble, &self.sandbox),
        ];
        let roots = [reqwest::Certificate::from_pem(text(&self.own["certificate"]).as_bytes()).unwrap()];
        let client = reqwest::Client::builder().no_proxy().tls_certs_only(roots).build().unwrap();
        let root = async || {
            client.get(&self.directory).send().await.ok()?;
            tokio::net::TcpStream::connect(&dns).await.ok()?;
            client.get(format!("https://{management}/roots/0")).send().await.ok()?.text().await.ok()
        };
        eventually("Pebble serves", root).await
    }

    fn certificates_issued(&self) -> usize {
        self.processes[1].stdout().matches("Issued certificate").count()
    }
}

#[tokio::test]
async fn the_example_of_twenty_lines_puts_an_app_on_one_host_behind_a_name_and_a_certificate() {
    let mut authority = Authority::new();
    let (server, _keys) = server_with_key(&authority.server_args()).await;
    let _agent = Agent::with(&server, "n1", &["--address", "127.0.0.1"]).await;
    let proxies = [ProxyProcess::start(&server).await, ProxyProcess::start(&server).await];
    let shell = Shell::at(&server);
    shell.write("root.pem", authority.start(&proxies[0].http, 90 * 86_400).await);
    assert!(ONE_HOST.lines().filter(|line| !line.starts_with('#')).count() <= 22);
    shell.write("app.yaml", ONE_HOST);
    shell.ok("apply -f app.yaml").await;
    server.until("/v1/routes/hello", |route| route["status"]["reason"].is_null()).await;

    for proxy in &proxies {
        let ask = async || {
            let mut curl = shell.sandbox.command("curl");
            curl.args([
                "-sf",
                "--cacert",
                "root.pem",
                "--connect-to",
                &format!("::{}", proxy.https),
                "https://hello.example.com/",
            ]);
            Some(Ran::of(Process::spawn("curl", &mut curl, &shell.sandbox)).await)
                .filter(|ran| ran.code == Some(0))
        };
        assert_eq!(eventually("curl trusts the proxy", ask).await.stdout.trim(), "Hello");
    }
    assert_eq!(authority.certificates_issued(), 1);
    assert!(!shell.ok("export").await.contains("kind: secret"));
    shell.ok("delete route hello").await;
    let secrets = texts(&server.list("/v1/secrets").await, "name");
    assert!(matches!(&secrets[..], [account] if account.starts_with("acme-")), "{secrets:?}");
}

#[tokio::test]
async fn a_certificate_is_renewed_before_it_expires_and_again_for_a_new_host() {
    let mut authority = Authority::new();
    let site = Site::with(1, &authority.server_args(), &[]).await;
    let root = authority.start(&site.proxy.http, 30).await;
    site.change_route(json!({"tls": "auto"})).await;
    let certificate_after = async |earlier: &Value| {
        let route = site.server.until(ROUTE, |route| route["status"]["certificate"] != *earlier).await;
        route["status"]["certificate"].clone()
    };
    let first = certificate_after(&Value::Null).await;
    let second = certificate_after(&first).await;
    assert!(time(&second["starts_at"]) < time(&first["expires_at"]));
    assert_eq!(second["secret"], first["secret"]);

    site.change_route(json!({"hosts": [HOST, "www.web.test"]})).await;
    let pending = |route: &Value| route["status"]["reason"].is_object();
    site.server.until(ROUTE, |route| !pending(route)).await;
    assert!(authority.certificates_issued() >= 3);
    assert_eq!(site.ask_by_https(&root, "/").await.unwrap(), "v1");
}

#[tokio::test]
async fn an_order_that_fails_gives_its_cause_and_its_next_try_and_an_alert() {
    let mut authority = Authority::new();
    let site = Site::with(1, &authority.server_args(), &[]).await;
    // The name leads to something else than a proxy.
    authority.start(&site.proxy.metrics, 86_400).await;
    site.change_route(json!({"tls": "auto"})).await;
    let alerts =
        site.server.until("/v1/alerts", |alerts| alerts["items"][0]["code"] == "certificate_failed").await;
    let message = text(&alerts["items"][0]["message"]);
    assert!(
        message.contains("did not reach a proxy at web.test") && message.contains("The next try is at"),
        "{message}"
    );
}
