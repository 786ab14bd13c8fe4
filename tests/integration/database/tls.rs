//! What a URL demands of TLS, side by side with what `psql` makes of it.

use std::net::TcpListener;

use super::*;

/// What `rollfarm restored` says once it has got into an empty database.
const CONNECTED: &str = "holds no Rollfarm cluster";

fn self_signed() -> (String, String) {
    let names = ["localhost", "the-database.example.com"].map(str::to_owned);
    let made = rcgen::generate_simple_self_signed(names).unwrap();
    (made.cert.pem(), made.signing_key.serialize_pem())
}

/// A Postgres on a TCP port. The sandbox has its certificate as `ours.pem`, and another as `stranger.pem`.
struct OnTcp {
    postgres: Postgres,
    database: Database,
    sandbox: Sandbox,
    port: u16,
}

impl OnTcp {
    /// With a certificate it takes nothing but TLS, and without one it offers none.
    async fn start(identity: Option<(String, String)>) -> Self {
        let (mut postgres, sandbox) = (Postgres::start().await, Sandbox::new());
        let database = postgres.new_database().await;
        let ssl = if identity.is_some() { "ssl=on" } else { "ssl=off" };
        if let Some((certificate, key)) = identity {
            std::fs::write(sandbox.join("ours.pem"), &certificate).unwrap();
            let rules = "local all all trust\nhostssl all all 127.0.0.1/32 trust\n".to_owned();
            for (name, text) in [("server.crt", certificate), ("server.key", key), ("pg_hba.conf", rules)] {
                let mut write = postgres.as_owner("/bin/sh".as_ref());
                write.args(["-c", "umask 077; printf %s \"$1\" >\"$2\"", "sh", &text]);
                postgres.run(write.arg(postgres.data().join(name))).await;
            }
        }
        std::fs::write(sandbox.join("stranger.pem"), self_signed().0).unwrap();
        postgres.stop().await;
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        // The port is part of the socket's name too, and the harness looks for the usual one.
        let socket = |port: u16| postgres.socket_dir().join(format!(".s.PGSQL.{port}"));
        std::os::unix::fs::symlink(socket(port), socket(5432)).unwrap();
        postgres.start_with(&[ssl, "listen_addresses=127.0.0.1", &format!("port={port}")]).await;
        Self { postgres, database, sandbox, port }
    }

    fn url(&self, query: &str) -> String {
        format!("postgres://tester@localhost:{}/{}?{query}", self.port, self.database.name())
    }

    /// Rollfarm says `words`, and gets in nowhere that `psql` does not.
    async fn expect(&self, query: &str, variables: &[(&str, &str)], words: &str) {
        let url = self.url(query);
        let mut ours = self.sandbox.rollfarm();
        ours.args(["restored", "--database-url", &url]).envs(variables.iter().copied());
        let mut ours = Process::spawn("restored", &mut ours, &self.sandbox);
        ours.wait().await;
        assert!(ours.stderr().contains(words), "{query}: {}", ours.stderr());

        let mut psql = self.sandbox.command(programs().await.path_of("psql"));
        psql.args(["-Xwc", "SELECT", &url]).envs(variables.iter().copied());
        let psql_got_in = Process::spawn("psql", &mut psql, &self.sandbox).wait().await.success();
        assert!(psql_got_in || !ours.stderr().contains(CONNECTED), "{query} is refused by psql alone");
    }
}

#[tokio::test]
async fn every_connection_to_postgres_is_encrypted_and_a_stranger_is_refused() {
    let tcp = OnTcp::start(Some(self_signed())).await;
    let trusting = |name| tcp.url(&format!("sslmode=verify-full&sslrootcert={}", tcp.sandbox.join(name)));
    let server = server_at(&tcp.sandbox, &trusting("ours.pem"), &[]).await;
    let _fleet = FakeFleet::start(&server, 1).await;
    server.settled_rc(rc(&v1(), 1)).await;
    server.read("/v1/events").await;
    let jobs = "SELECT count(DISTINCT application_name) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE ssl";
    assert!(tcp.database.number(jobs).await >= 5);
    let log = format!("{}{}", server.log(), tcp.postgres.log());
    assert!(!log.contains("no encryption"), "{log}");

    let refusal = refusal_at(&trusting("stranger.pem")).await;
    assert!(refusal.contains("not signed by a trusted authority"), "{refusal}");
}

#[tokio::test]
async fn an_authority_that_is_named_is_the_only_one_trusted_in_every_mode() {
    let tcp = OnTcp::start(Some(self_signed())).await;
    for mode in ["prefer", "require", "verify-ca", "verify-full"] {
        tcp.expect(&format!("sslmode={mode}&sslrootcert=ours.pem"), &[], CONNECTED).await;
        let stranger = format!("sslmode={mode}&sslrootcert=stranger.pem");
        tcp.expect(&stranger, &[("SSL_CERT_FILE", "ours.pem")], "not signed by a trusted").await;
    }
    tcp.expect("sslmode=require", &[], CONNECTED).await;
    tcp.expect("sslmode=require", &[("PGSSLROOTCERT", "stranger.pem")], "not signed by a trusted").await;
    tcp.expect("sslmode=verify-full&sslrootcert=missing.pem", &[], "missing.pem, which cannot be read").await;
    let by_address = "sslmode=verify-full&sslrootcert=ours.pem&host=127.0.0.1";
    tcp.expect(by_address, &[], "not valid for name").await;
    tcp.expect(&by_address.replace("-full", "-ca"), &[], CONNECTED).await;

    let in_home = tcp.sandbox.home().join(".postgresql");
    std::fs::create_dir(&in_home).unwrap();
    std::fs::copy(tcp.sandbox.join("stranger.pem"), in_home.join("root.crt")).unwrap();
    tcp.expect("sslmode=require", &[], "not signed by a trusted").await;
}

#[tokio::test]
async fn webhooks_still_trust_the_systems_authorities_when_the_database_has_its_own() {
    let (tcp, (certificate, key)) = (OnTcp::start(Some(self_signed())).await, self_signed());
    let sandbox = &tcp.sandbox;
    std::fs::write(sandbox.join("system.pem"), certificate).unwrap();
    std::fs::write(sandbox.join("receiver.key"), key).unwrap();
    let (certificate, key) = (sandbox.join("system.pem"), sandbox.join("receiver.key"));
    let receiver = Server::with(&["--tls-cert", &certificate, "--tls-key", &key]).await;
    let (mut command, token) = serve(sandbox, &tcp.url("sslmode=verify-full&sslrootcert=ours.pem"));
    command.args(["--alert-after", "100ms"]).env("SSL_CERT_FILE", certificate);
    let server = Server::run(command, sandbox, &token).await;

    let url = format!("{}/v1/rcs", receiver.url().replace("127.0.0.1", "localhost"));
    server.put("/v1/webhooks/chat", json!({"url": url})).await.expect(201);
    server.create_rc(rc(&v1(), 1)).await;
    let says_401 = |hook: &Value| hook["status"]["reason"]["message"].to_string().contains("401");
    server.until("/v1/webhooks/chat", says_401).await;
}

#[tokio::test]
async fn no_demand_for_security_ends_in_plain_text() {
    let tcp = OnTcp::start(None).await;
    for (query, words) in [
        ("sslmode=prefer", CONNECTED),
        ("sslrootcert=stranger.pem", CONNECTED),
        ("connect_timeout=5", "connect_timeout, which is ignored"),
        ("ssl=true", "offers no TLS"),
        ("requiressl=1", "offers no TLS"),
        ("ssl_mode=verify-full", "ssl_mode, which Rollfarm does not know"),
        ("channel_binding=require", "channel_binding, which Rollfarm cannot enforce"),
    ] {
        tcp.expect(query, &[], words).await;
    }
    tcp.expect("", &[("PGSSLMODE", "require")], "offers no TLS").await;
    tcp.expect("", &[("PGSSLMODE", "required")], "PGSSLMODE that is not").await;
}

#[tokio::test]
async fn a_certificate_of_version_1_is_named_as_the_cause() {
    let (certificate, key) = self_signed();
    // These characters of the PEM hold the version.
    let tcp = OnTcp::start(Some((certificate.replacen("AwIBAg", "AwIBAA", 1), key.clone()))).await;
    let refusal = refusal_at(&tcp.url("sslmode=require")).await;
    assert!(refusal.contains("X.509 version 1") && !refusal.contains("away"), "{refusal}");

    std::fs::write(tcp.sandbox.join("ours.key"), key).unwrap();
    let as_the_clients = "sslmode=require&sslcert=ours.pem&sslkey=ours.key";
    let words = format!("sslcert or sslrootcert for localhost (port {}) is of X.509 version 1", tcp.port);
    tcp.expect(as_the_clients, &[], &words).await;
}
