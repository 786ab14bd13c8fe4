//! The key file: none, the wrong one, a new one and a lost one.

use std::os::unix::fs::PermissionsExt;

use super::*;

/// What a server that must not start says.
async fn refusal_of(sandbox: &Sandbox, args: &[&str]) -> String {
    let mut command = sandbox.rollfarm();
    command.args(["serve", "--listen", "127.0.0.1:0"]).args(args);
    let mut server = Process::spawn("the server", &mut command, sandbox);
    assert_eq!(server.wait().await.code(), Some(1), "{}", server.stderr());
    server.stderr()
}

/// Whether the server opens the stored password, which shows in that writing it again changes nothing.
async fn opens(server: &Server, value: &str) -> bool {
    let before = server.read(SECRET).await["version"].take();
    server.patch(SECRET, password(value)).await.expect(200)["version"] == before
}

#[tokio::test]
async fn with_an_external_database_and_no_key_a_secret_is_refused_with_the_command_that_mends_it() {
    let server = Server::start().await;
    let refusal = server
        .put(SECRET, json!({"apps": ["*"]}).with(password("first")))
        .await
        .problem(409, "no_secret_key");
    assert!(server.list("/v1/secrets").await.is_empty());

    let mend = text(&refusal["detail"]).split('`').nth(1).unwrap();
    assert!(server.sandbox.command("sh").args(["-c", mend]).status().unwrap().success());
    let mended =
        Server::on(server.database(), &["--secret-key-file", &server.sandbox.join("secret-key")]).await;
    create_secret(&mended, "first").await;
}

#[tokio::test]
async fn a_server_with_the_wrong_key_or_none_or_a_bad_file_does_not_start() {
    let (server, keys) = server_with_key(&[]).await;
    create_secret(&server, "first").await;
    let url = server.database().url();
    fs::write(keys.join("short"), "# A comment.\nhunter2\n").unwrap();

    for (file, words) in [
        (key_file(&keys, "other", "b"), "--forget-secrets"),
        (key_file(&keys, "empty", ""), "holds no key"),
        (keys.join("short"), "line 2 is too short"),
        (keys.join("absent"), "No such file"),
    ] {
        let refusal = refusal_of(&keys, &["--database-url", &url, "--secret-key-file", &file]).await;
        assert!(
            refusal.contains(words) && refusal.contains(&file) && !refusal.contains("hunter2"),
            "{refusal}"
        );
    }
    assert!(refusal_of(&keys, &["--database-url", &url]).await.contains("--secret-key-file"));
    assert!(opens(&server, "first").await);
}

#[tokio::test]
async fn a_private_database_makes_its_key_and_a_backup_opens_only_with_it() {
    let sandbox = Sandbox::new();
    let server = Server::private(&sandbox, &sandbox.join("data")).await;
    create_secret(&server, "first").await;
    let key = sandbox.join("data/secret-key");
    assert_eq!(fs::metadata(&key).unwrap().permissions().mode() & 0o777, 0o600);

    assert_ran(
        run(&server, "backup saved --data-dir data", "").await,
        0,
        "key is not in it: keep a copy of data/secret-key",
    );
    assert_ran(run(&server, "restore saved --data-dir elsewhere", "").await, 0, "");
    assert!(refusal_of(&sandbox, &["--data-dir", "elsewhere"]).await.contains("elsewhere/secret-key"));
    fs::copy(key, sandbox.join("elsewhere/secret-key")).unwrap();
    assert!(opens(&Server::private(&sandbox, &sandbox.join("elsewhere")).await, "first").await);
}

#[tokio::test]
async fn a_key_that_is_added_is_used_only_after_a_rekey_and_then_the_old_one_can_go() {
    let site = Site::running(1).await;
    let database = site.server.database();
    let ring = key_file(&site.keys, "ring", "ab");
    let with_both = Server::on(database, &["--secret-key-file", &ring]).await;
    // The first server does not have the new key yet, and it must go on opening what the other writes.
    with_both.patch(SECRET, password("second")).await.expect(200);
    with_both.put("/v1/secrets/new", json!({"apps": ["*"]}).with(password("x"))).await.expect(201);
    with_both.get(&format!("{SECRET}/wait")).await.expect(200);
    assert_eq!(database.number("SELECT count(DISTINCT body::json ->> 'key_id') FROM objects").await, 1);

    key_file(&site.keys, "key", "ab");
    let before = site.processes().await;
    assert_ran(
        run(&with_both, "secret rekey", "").await,
        0,
        "The secret db is encrypted with the newest key.",
    );
    assert_eq!((site.processes().await, site.causes().await.len()), (before, 2));

    assert!(
        opens(
            &Server::on(database, &["--secret-key-file", &key_file(&site.keys, "new", "b")]).await,
            "second"
        )
        .await
    );
    site.act("restart").await.expect(200);
    site.assert_all_run("one second").await;
}

#[tokio::test]
async fn forgetting_after_a_lost_key_stops_no_pod_and_setting_the_value_again_mends_it() {
    let mut site = Site::running(2).await;
    let before = site.processes().await;
    site.server.stop().await;
    let fresh = key_file(&site.keys, "key", "b");
    let mut forgetting =
        Server::on(site.server.database(), &["--secret-key-file", &fresh, "--forget-secrets"]).await;
    forgetting.stop().await;
    site.server.start_again().await;

    assert_has(&site.server.read(SECRET).await, json!({"keys": ["password"]}));
    assert_eq!(site.server.read(SECRET).await["status"]["reason"]["code"], "secret_lost");
    site.server.until("/v1/alerts", |alerts| alerts["items"][0]["code"] == "secret_lost").await;
    assert_ran(run(&site.server, "restart web", "").await, 1, "rollfarm secret set db password");
    site.release(wish(&app("one"), 2).with(json!({"labels": {"seen": "yes"}}))).await.expect(200);
    assert_eq!(site.processes().await, before);

    site.rotate("second").await.expect(200);
    site.assert_all_run("one second").await;
    assert!(site.server.read(SECRET).await["status"]["reason"].is_null());
    site.server.until("/v1/alerts", |alerts| alerts["items"] == json!([])).await;
}
