use std::net::TcpListener;

use super::*;

fn self_signed() -> (String, String) {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    (made.cert.pem(), made.signing_key.serialize_pem())
}

#[tokio::test]
async fn every_connection_to_postgres_is_encrypted_and_a_stranger_is_refused() {
    let (mut postgres, sandbox) = (Postgres::start().await, Sandbox::new());
    let database = postgres.new_database().await;
    let ((certificate, key), (stranger, _)) = (self_signed(), self_signed());
    for (name, text) in [("server.crt", &certificate), ("server.key", &key)] {
        let mut write = postgres.as_owner("/bin/sh".as_ref());
        postgres
            .run(
                write
                    .args(["-c", "umask 077; printf %s \"$1\" >\"$2\"", "sh", text])
                    .arg(postgres.data().join(name)),
            )
            .await;
    }
    postgres.stop().await;
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    // The port is part of the socket's name too, and the harness looks for the usual one.
    let socket = |port: u16| postgres.socket_dir().join(format!(".s.PGSQL.{port}"));
    std::os::unix::fs::symlink(socket(port), socket(5432)).unwrap();
    postgres.start_with(&["ssl=on", "listen_addresses=127.0.0.1", &format!("port={port}")]).await;
    let trusting = |name: &str, root: &str| {
        std::fs::write(sandbox.join(name), root).unwrap();
        let (database, root) = (database.name(), sandbox.join(name));
        format!("postgres://tester@localhost:{port}/{database}?sslmode=verify-full&sslrootcert={root}")
    };

    let server = server_at(&sandbox, &trusting("ours.pem", &certificate), &[]).await;
    let _fleet = FakeFleet::start(&server, 1).await;
    server.settled_rc(rc(&v1(), 1)).await;
    let encrypted = "SELECT count(*) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name LIKE 'rollfarm%' AND ssl";
    let plain = "SELECT count(*) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name LIKE 'rollfarm%' AND NOT ssl";
    assert!(database.number(encrypted).await >= 4);
    assert_eq!(database.number(plain).await, 0);

    let refusal = refusal_at(&trusting("stranger.pem", &stranger)).await;
    assert!(refusal.contains("certificate"), "{refusal}");
}
