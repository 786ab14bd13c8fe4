//! Upgrading a server with a private PostgreSQL, and going back.

use super::*;

#[tokio::test]
async fn it_is_backed_up_first_and_the_old_version_can_go_back_to_that() {
    let sandbox = Sandbox::new();
    let token = format!("the-admin-token-of-{}", sandbox.path().display());
    let data_dir = sandbox.join("data");
    let mut server =
        Server::run(serve(OLD, &sandbox, &token, &["--data-dir", &data_dir]), &sandbox, &token).await;
    let agent = agent(OLD, &[&server], "n1", &[]).await;
    server.release_web(&v1(), json!({})).await.expect(200);
    let pids = agent.until_pids("web", 1).await;

    upgrade_server(&mut server).await;
    let backup = format!("{data_dir}/backup-of-0.1.0.dump");
    assert!(server.log().contains(&backup), "{}", server.log());
    assert_eq!(server.read("/v1/versions").await["cluster_version"], "0.2.0");
    let newer = deployment(&with_stop_signal(manifest("later", "v1")), 0);
    server.put("/v1/deployments/later", newer).await.expect(201);
    let saved = std::fs::read(&backup).unwrap();
    server.restart().await;
    assert!(std::fs::read(&backup).unwrap() == saved, "a second start replaced the backup");

    server.stop().await;
    let mut restore = sandbox.command(install(OLD, &sandbox));
    restore.args(["restore", &backup, "--data-dir", &data_dir, "--replace"]);
    assert!(Process::spawn("the old restore", &mut restore, &sandbox).wait().await.success());
    server.start_again().await;
    assert_eq!(server.read("/v1/info").await["version"], "0.1.0");
    assert_eq!(texts(&server.list("/v1/deployments").await, "name"), ["web"]);
    server.get(&format!("{WEB}/wait")).await.expect(200);
    assert_eq!(agent.pids("web"), pids);
}

#[tokio::test]
async fn it_is_left_as_it_was_if_the_backup_fails() {
    let sandbox = Sandbox::new();
    let token = format!("the-admin-token-of-{}", sandbox.path().display());
    let args = ["--data-dir", &sandbox.join("data")];
    let mut old = Server::run(serve(OLD, &sandbox, &token, &args), &sandbox, &token).await;
    old.stop().await;
    std::fs::create_dir(sandbox.join("data/backup-of-0.1.0.dump")).unwrap();

    let mut new = Process::spawn("the new server", &mut serve(NEW, &sandbox, &token, &args), &sandbox);
    assert_eq!(new.wait().await.code(), Some(1));
    assert!(new.stderr().contains("cannot back the database up"), "{}", new.stderr());
    install(OLD, &sandbox);
    old.start_again().await;
    old.create_node("n1", json!({})).await;
}
