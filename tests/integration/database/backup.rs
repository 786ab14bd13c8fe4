//! `rollfarm backup` and `restore`, with live agents.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[tokio::test]
async fn a_restore_touches_only_the_pods_whose_wish_differs_and_watchers_list_again() {
    let sandbox = Sandbox::new();
    let mut server = Server::private(&sandbox, &sandbox.join("data")).await;
    let agent = Agent::start(&server, "n1").await;
    let (one, two) = (
        script_pod("web", "echo one > version; exec sleep 600"),
        script_pod("web", "echo two > version; exec sleep 600"),
    );
    server.release_web(&one, json!({})).await.expect(200);
    server.settled_rc(rc(&script_pod("same", "exec sleep 600"), 1)).await;
    run(&sandbox, "backup saved --data-dir data").await.unwrap();
    assert_eq!(std::fs::metadata(sandbox.join("saved")).unwrap().permissions().mode() & 0o777, 0o600);

    let lost = server.release_web(&two, json!({})).await.expect(200);
    server.settled_rc(rc(&script_pod("later", "exec sleep 600"), 1)).await;
    let (same, watch) = (agent.pids("same"), server.cli(&["watch", "pods"]));
    watch.until_said("synced").await;
    let refusal = run(&sandbox, "restore saved --data-dir data --replace").await.unwrap_err();
    assert!(refusal.contains("stop it first") && !refusal.contains("its own"), "{refusal}");
    server.stop().await;
    assert!(run(&sandbox, "restore saved --data-dir data").await.unwrap_err().contains("--replace"));
    run(&sandbox, "restore saved --data-dir data --replace").await.unwrap();
    server.start_again().await;

    watch.until_said("expired").await;
    eventually("the backup's version runs", async || {
        (agent.written("web", "version").await == "one").then_some(())
    })
    .await;
    agent.until_pids("later", 0).await;
    server
        .until("/v1/pods", |list| {
            let pods = list["items"].as_array().unwrap();
            pods.len() == 2 && pods.iter().all(|pod| pod["healthy"] == true)
        })
        .await;
    assert_eq!((same.len(), agent.pids("same")), (1, same));
    let next = server.patch("/v1/deployments/web", json!({"replicas": 0})).await.expect(200);
    assert!(next["version"].as_u64() > lost["version"].as_u64());
}

#[tokio::test]
async fn a_cluster_moves_from_the_private_database_to_an_external_one_and_no_pod_notices() {
    let (sandbox, database) = (Sandbox::new(), Database::new().await);
    let mut private = Server::private(&sandbox, &sandbox.join("data")).await;
    let witnesses = Witnesses::on(&private).await;
    let viewer = private.grant(json!({"name": "screen", "role": "viewer"})).await;
    private.stop().await;

    run(&sandbox, "backup saved --data-dir data").await.unwrap();
    let restore = format!("restore saved --database-url {}", database.url());
    run(&sandbox, &restore).await.unwrap();
    assert!(run(&sandbox, &restore).await.unwrap_err().contains("an empty one"));
    let start = async || {
        let mut command = sandbox.rollfarm();
        command.args(["serve", "--listen", private.address(), "--database-url", &database.url()]);
        let mut server =
            Process::spawn("the server", command.env("ROLLFARM_ADMIN_TOKEN", private.token()), &sandbox);
        // Some other test's outgoing connection may have the port for a moment.
        server.line_after("listening on ").await.map(|_| server)
    };
    let _external = eventually("a server has the same address", start).await;

    assert!(!viewer.list("/v1/events?kind=rc").await.is_empty());
    private.patch(&path_of(&witnesses.rc), json!({"replicas": 1})).await.expect(200);
    private.settled(&witnesses.rc).await;
    witnesses.agents[0].until_pids("web", 0).await;
    assert_eq!(witnesses.agents[1].pids("web"), witnesses.pids[1]);
    run(&sandbox, &format!("backup again --database-url {}", database.url())).await.unwrap();
}

#[tokio::test]
async fn a_file_that_is_no_whole_backup_replaces_nothing() {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.join("saved"), "").unwrap();
    for command in ["backup saved", "restore saved --replace", "restored"] {
        let refusal = run(&sandbox, &format!("{command} --data-dir data")).await.unwrap_err();
        assert!(refusal.contains("holds no database") && !sandbox.path().join("data").exists(), "{refusal}");
    }
    let mut server = Server::private(&sandbox, &sandbox.join("data")).await;
    let node = server.create_node("n1", json!({})).await;
    server.stop().await;
    run(&sandbox, "backup saved --data-dir data").await.unwrap();
    let whole = std::fs::read(sandbox.join("saved")).unwrap();

    for bytes in [&whole[..whole.len() / 2], b"kind: node\n", b""] {
        std::fs::write(sandbox.join("bad"), bytes).unwrap();
        assert!(
            run(&sandbox, "restore bad --data-dir data --replace")
                .await
                .unwrap_err()
                .contains("cannot restore bad")
        );
    }
    server.start_again().await;
    assert_eq!(
        (server.revision().await, server.list("/v1/nodes").await.len()),
        (node["version"].as_u64().unwrap(), 1)
    );
}

#[tokio::test]
async fn a_backup_follows_a_link_and_replaces_neither_a_pipe_nor_a_good_file_with_an_empty_one() {
    let sandbox = Sandbox::new();
    let _server = Server::private(&sandbox, &sandbox.join("data")).await;
    std::fs::write(sandbox.join("saved"), "").unwrap();
    std::os::unix::fs::symlink("saved", sandbox.join("latest")).unwrap();
    run(&sandbox, "backup latest --data-dir data").await.unwrap();
    let whole = std::fs::read(sandbox.join("saved")).unwrap();
    assert!(whole.starts_with(b"PGDMP"));

    rustix::fs::mkfifoat(rustix::fs::CWD, sandbox.join("pipe"), 0o600.into()).unwrap();
    assert!(run(&sandbox, "backup pipe --data-dir data").await.unwrap_err().contains("not a regular file"));

    std::fs::write(sandbox.join("bad"), "").unwrap();
    run(&sandbox, "restore bad --data-dir fresh").await.unwrap_err();
    assert!(
        run(&sandbox, "backup saved --data-dir fresh").await.unwrap_err().contains("no Rollfarm cluster")
    );
    assert_eq!(std::fs::read(sandbox.join("saved")).unwrap(), whole);
}

#[tokio::test]
async fn a_restore_stays_out_of_another_programs_database() {
    let (sandbox, server, other) = (Sandbox::new(), Server::start().await, Database::new().await);
    run(&sandbox, &format!("backup saved --database-url {}", server.database().url())).await.unwrap();

    let mut command = sandbox.rollfarm();
    command.args(["restore", "saved", "--data-dir", "data"]).env("DATABASE_URL", other.url());
    let mut restore = Process::spawn("restore", &mut command, &sandbox);
    assert!(!restore.wait().await.success() && restore.stderr().contains("leave one out"));

    sqlx::query("CREATE TABLE orders (id int)").execute(&mut other.connect().await).await.unwrap();
    let refusal = run(&sandbox, &format!("restore saved --database-url {}", other.url())).await.unwrap_err();
    assert!(refusal.contains("an empty one"), "{refusal}");
    assert_eq!(other.number("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'").await, 1);
}
