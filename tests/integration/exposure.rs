//! TLS, listening beyond loopback, and CORS.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use reqwest::Method;

use crate::support::*;

const TOKEN: &str = "the-admin-token";

/// Writes a new authority's certificate to `authority`, and one that it has signed to `server.pem` and `server.key`.
fn issue(sandbox: &Sandbox, authority: &str) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, authority);
    let (issuer, key) = (
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap(),
        KeyPair::generate().unwrap(),
    );
    let leaf = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &issuer).unwrap();
    for (file, pem) in
        [(authority, issuer.pem()), ("server.pem", leaf.pem()), ("server.key", key.serialize_pem())]
    {
        fs::write(sandbox.join(file), pem).unwrap();
    }
}

fn serve(sandbox: &Sandbox, database: &Database, args: &[&str]) -> std::process::Command {
    let mut command = sandbox.rollfarm();
    command.args(["serve", "--database-url", &database.url()]).args(args).env("ROLLFARM_ADMIN_TOKEN", TOKEN);
    command
}

/// The error of `rollfarm get nodes`, if it has one.
async fn trusting(server: &Server, authority: &str) -> Result<(), String> {
    let mut cli = server.cli(&["get", "nodes", "--ca-cert", authority]);
    if cli.wait().await.success() { Ok(()) } else { Err(cli.stderr()) }
}

#[tokio::test]
async fn agent_and_cli_trust_a_custom_authority_and_a_new_certificate_needs_no_restart() {
    let (sandbox, database) = (Sandbox::new(), Database::new().await);
    issue(&sandbox, "stranger.pem");
    issue(&sandbox, "first.pem");
    let command = serve(&sandbox, &database, &["--tls-cert", "server.pem", "--tls-key", "server.key"]);
    let server = Server::run(command, &sandbox, TOKEN).await;
    let _agent = Agent::with(&server, "n1", &["--ca-cert", &sandbox.join("first.pem")]).await;
    let watch = server.cli(&["watch", "nodes", "--ca-cert", "first.pem"]);
    watch.until_said("n1").await;
    let authority = reqwest::Certificate::from_pem(&fs::read(sandbox.join("first.pem")).unwrap()).unwrap();
    let browser = reqwest::Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap();
    let page = browser.get(format!("{}/healthz", server.url())).send().await.unwrap();
    assert_eq!(page.version(), reqwest::Version::HTTP_2);

    let distrust = trusting(&server, "stranger.pem").await.unwrap_err();
    assert!(distrust.contains("--ca-cert") && !distrust.contains("rollfarm serve"), "{distrust}");
    assert!(trusting(&server, "server.key").await.unwrap_err().contains("no certificate"));
    let plain = Api::new(&server.url().replace("https:", "http:"), TOKEN).get("/healthz").await;
    assert!(text(&plain.problem(400, "unreadable")["detail"]).contains("https://"));

    fs::write(sandbox.join("server.key"), "half written").unwrap();
    server.process.until_said("keeping the present certificate").await;
    assert_eq!(trusting(&server, "first.pem").await, Ok(()));

    issue(&sandbox, "second.pem");
    eventually("the new certificate is in use", async || trusting(&server, "second.pem").await.ok()).await;
    trusting(&server, "first.pem").await.unwrap_err();
    assert!(server.cli(&["cordon", "n1", "--ca-cert", "second.pem"]).wait().await.success());
    watch.until_said("cordoned").await;
}

#[tokio::test]
async fn a_context_keeps_its_authority_for_use_from_any_folder() {
    let (sandbox, database) = (Sandbox::new(), Database::new().await);
    issue(&sandbox, "ca.pem");
    let command = serve(&sandbox, &database, &["--tls-cert", "server.pem", "--tls-key", "server.key"]);
    let server = Server::run(command, &sandbox, TOKEN).await;
    assert!(server.cli(&["context", "add", "prod", "--ca-cert", "ca.pem"]).wait().await.success());
    let mut get = sandbox.rollfarm();
    get.args(["get", "nodes", "--context", "prod"]).current_dir(sandbox.home());
    assert!(Process::spawn("get", &mut get, &sandbox).wait().await.success());
}

#[tokio::test]
async fn certificates_and_keys_are_read_with_a_byte_order_mark() {
    let (sandbox, database) = (Sandbox::new(), Database::new().await);
    issue(&sandbox, "ca.pem");
    for file in ["ca.pem", "server.pem", "server.key"].map(|name| sandbox.join(name)) {
        fs::write(&file, format!("\u{feff}{}", fs::read_to_string(&file).unwrap().replace('\n', "\r\n")))
            .unwrap();
    }
    let command = serve(&sandbox, &database, &["--tls-cert", "server.pem", "--tls-key", "server.key"]);
    assert_eq!(trusting(&Server::run(command, &sandbox, TOKEN).await, "ca.pem").await, Ok(()));
}

#[tokio::test]
async fn a_server_that_would_be_unsafe_or_could_not_speak_tls_does_not_start() {
    let (sandbox, database) = (Sandbox::new(), Database::new().await);
    issue(&sandbox, "ca.pem");
    for (args, cause) in [
        // It is refused before anything is bound.
        ("--listen 192.0.2.1:7640", "--allow-plain-http"),
        ("--listen 192.0.2.1:7640 --allow-plain-http", "cannot listen"),
        ("--tls-cert server.pem", "--tls-key"),
        ("--tls-cert ca.pem --tls-key server.key", "does not fit"),
        ("--tls-cert server.key --tls-key server.key", "no certificate"),
        ("--tls-cert server.pem --tls-key absent", "cannot read absent"),
        ("--cors-origin *", "in full"),
    ] {
        let mut command = serve(&sandbox, &database, &args.split(' ').collect::<Vec<_>>());
        let mut server = Process::spawn(args, &mut command, &sandbox);
        assert!(!server.wait().await.success() && server.stderr().contains(cause), "{}", server.stderr());
    }
}

#[tokio::test]
async fn only_pages_from_a_listed_origin_may_call_the_api() {
    const ALLOWED: &str = "access-control-allow-origin";
    let (closed, open) =
        (Server::start().await, Server::with(&["--cors-origin", "https://Dash.example.com/"]).await);
    let preflight = |server: &Server, origin| {
        let call = server
            .call(Method::OPTIONS, "/v1/nodes/n1")
            .without_header("authorization")
            .header("origin", origin);
        call.header("access-control-request-method", "PATCH")
            .header("access-control-request-headers", "authorization,if-match")
    };
    let origin = "https://dash.example.com";
    assert_eq!(preflight(&closed, origin).await.header(ALLOWED), None);
    assert_eq!(preflight(&open, "https://other.example.com").await.header(ALLOWED), None);

    let allowed = preflight(&open, origin).await;
    assert_eq!((allowed.status, allowed.header(ALLOWED)), (200, Some(origin)));
    assert_eq!(allowed.header("access-control-allow-headers"), Some("authorization,if-match"));
    let refusal = open.get("/v1/nodes").without_header("authorization").header("origin", origin).await;
    assert_eq!((refusal.status, refusal.header(ALLOWED)), (401, Some(origin)));
    assert!(refusal.header("access-control-expose-headers").unwrap().contains("etag"));
}
