//! Which image a pod runs, and what happens when it cannot be had.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use super::*;

#[tokio::test]
async fn every_pod_of_a_release_runs_one_digest_however_the_tag_moves() {
    let site = Site::start(Access::Open, &[]).await;
    let image = site.publish("web:latest", "first").await;
    site.release(&web(&image, json!({}))).await.expect(200);
    let digest = site.server.list("/v1/deployments/web/releases").await[0]["images"][&image].clone();
    site.publish("web:latest", "second").await;

    let _later = site.registry.host(&site.server, "n2", &[]).await;
    site.server.release_web(&web(&image, json!({})), json!({"replicas": 2})).await.expect(200);
    assert_eq!([site.page("n1").await, site.page("n2").await], ["first"; 2]);
    site.shell.run("history web").await.exits(0).says(&text(&digest)[7..19]);
    site.shell.run(&format!("deploy web --image {image}")).await.exits(0).says("rollfarm retry web");
    assert_eq!(site.page("n1").await, "first");

    site.shell.ok("retry web").await;
    assert_eq!([site.page("n1").await, site.page("n2").await], ["second"; 2]);
    site.shell.ok("rollback web").await;
    assert_eq!([site.page("n1").await, site.page("n2").await], ["first"; 2]);

    let by_digest = format!("{}/web@{}", site.registry.address, text(&digest));
    site.shell.ok(&format!("deploy web --image {by_digest}")).await;
    assert_eq!(site.page("n2").await, "first");
}

#[tokio::test]
async fn an_unknown_tag_a_wrong_password_or_another_architecture_fails_the_release_and_stops_no_pod() {
    let site = Site::start(Access::Guarded, &[]).await;
    site.set_secret("registry", json!({"login": Registry::LOGIN, "wrong": "shop:a guess"})).await;
    let (first, second) = (site.publish("web:1", "1").await, site.publish("web:2", "2").await);
    let foreign = format!("{}/web:foreign", site.registry.address);
    site.registry.import(&foreign, &site.root, &["--arch=s390x".to_owned()]).await;
    site.registry.push(&foreign).await;
    let with = |image: &str, key: &str| web(image, json!({"registry_auth": format!("registry/{key}")}));
    site.release(&with(&first, "login")).await.expect(200);
    let running = site.host.podman.containers().await;

    for (manifest, cause) in [
        (with(&format!("{first}0"), "login"), "manifest unknown"),
        (with(&second, "wrong"), "authentication required"),
        (web(&second, json!({})), "authentication required"),
        (with(&foreign, "login"), "it is for linux/s390x"),
    ] {
        let refusal = site.release(&manifest).await;
        assert!(
            refusal.status == 409 && refusal.text.contains(cause) && !refusal.text.contains("a guess"),
            "{refusal:?}"
        );
        assert_eq!(
            (site.host.podman.containers().await, site.page("n1").await),
            (running.clone(), "1".to_owned())
        );
    }
    site.release(&with(&second, "login")).await.expect(200);
    assert_eq!(site.page("n1").await, "2");
}

#[tokio::test]
async fn a_registry_that_stalls_fails_the_release_and_stops_no_pod() {
    let mut site = Site::start(Access::Open, &["--download-timeout", "5s"]).await;
    let (first, second) = (site.publish("web:1", "1").await, site.publish("web:2", "2").await);
    site.release(&web(&first, json!({}))).await.expect(200);
    let running = site.host.podman.containers().await;

    site.registry.process.signal(Signal::STOP);
    let refusal = site.release(&web(&second, json!({}))).await;

    assert!(refusal.status == 409 && refusal.text.contains("its registry was silent for 5s"), "{refusal:?}");
    assert_eq!((site.host.podman.containers().await, site.page("n1").await), (running, "1".to_owned()));
}

#[tokio::test]
async fn with_the_registry_down_a_reboot_and_a_rollback_start_from_the_images_that_were_kept() {
    let mut site = Site::start(Access::Open, &[]).await;
    for version in ["1", "2"] {
        site.release(&web(&site.publish(&format!("web:{version}"), version).await, json!({})))
            .await
            .expect(200);
    }
    let before = site.host.podman.containers().await;
    site.registry.process.end_with(Signal::KILL).await;

    reboot(&mut site.host).await;
    let is_new = async || {
        Some(site.host.podman.call(&["ps", "--quiet"]).await).filter(|now| now.len() == 1 && *now != before)
    };
    eventually("another container runs", is_new).await;
    site.shell.ok("restart web").await;
    assert_eq!(site.page("n1").await, "2");

    site.shell.ok("rollback web").await;
    assert_eq!(site.page("n1").await, "1");
}

#[tokio::test]
async fn an_image_that_was_pruned_by_hand_is_pulled_again() {
    let mut site = Site::start(Access::Open, &[]).await;
    site.release(&web(&site.publish("web:1", "1").await, json!({}))).await.expect(200);

    site.host.kill().await;
    Ran::of(Process::spawn("stop-pods", &mut site.host.stop_pods(), &site.shell.sandbox)).await.exits(0);
    site.host.podman.call(&["rmi", "--all", "--force"]).await;
    site.host.start_again();

    let runs = async || (site.host.podman.call(&["ps", "--quiet"]).await.len() == 1).then_some(());
    eventually("a container runs", runs).await;
}

#[tokio::test]
async fn old_images_are_removed_and_the_hosts_own_images_and_containers_are_left_alone() {
    let site = Site::start(Access::Open, &[]).await;
    let (idle, busy) = (site.publish("idle:1", "idle").await, site.publish("busy:1", "busy").await);
    let podman = &site.host.podman;
    podman.call(&["pull", &idle]).await;
    let others = podman.call(&["run", "--detach", "--network=none", &busy]).await;

    site.release(&web(&idle, json!({}))).await.expect(200);
    let first = site.publish("first", "first").await;
    site.release(&web(&first, json!({}))).await.expect(200);
    let first_id = podman.call(&["image", "inspect", "--format={{.Id}}", &first]).await.remove(0);
    for name in ["second", "third"] {
        site.release(&web(&site.publish(name, name).await, json!({}))).await.expect(200);
    }

    // A list would fail if it met the removal.
    let is_removed = async || {
        let asked =
            Process::spawn("podman", &mut podman.command(&["image", "exists", &first_id]), &podman.sandbox);
        (Ran::of(asked).await.code == Some(1)).then_some(())
    };
    eventually("the first is removed", is_removed).await;
    let repositories = podman.call(&["images", "--format={{.Repository}}"]).await;
    let names = BTreeSet::from_iter(repositories.iter().map(|name| name.rsplit('/').next().unwrap()));
    assert_eq!(Vec::from_iter(names), ["busy", "idle", "second", "third"]);
    site.server.delete("/v1/deployments/web?force=true").await.expect(204);
    site.server.until_gone("/v1/pods/n1/web").await;
    assert_eq!(podman.call(&["ps", "--all", "--quiet", "--no-trunc"]).await, others);
}

#[tokio::test]
async fn a_release_outlasts_the_errors_that_podman_gives_while_other_images_are_being_removed() {
    // The race is too narrow to meet on purpose, so each kind of question gets its error once.
    const FAILS_ONCE: &str = r#"#!/bin/sh
        case "$1 $2" in "images "* | "image inspect")
            if mkdir "$0.$1" 2>/dev/null; then echo "Error: retrieving parent of image: image not known" >&2; exit 125; fi
        esac
        PATH=${PATH#*:} exec podman "$@"
    "#;
    let (site, programs) = (Site::start(Access::Open, &[]).await, Sandbox::new());
    fs::write(programs.join("podman"), FAILS_ONCE).unwrap();
    fs::set_permissions(programs.join("podman"), Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", programs.join(""), std::env::var("PATH").unwrap());
    let podman = Podman::new();
    podman.allow_plain_http(&site.registry.address);
    let _host = ContainerHost::start(&site.server, "n2", podman, |agent| _ = agent.env("PATH", path)).await;

    let manifest = web(&site.publish("web:1", "1").await, json!({}));
    site.server.release_web(&manifest, json!({"replicas": 2})).await.expect(200);

    assert_eq!(site.page("n2").await, "1");
    assert!(["podman.images", "podman.image"].iter().all(|mark| fs::exists(programs.join(mark)).unwrap()));
}
