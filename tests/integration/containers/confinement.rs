//! A host as a boundary between apps.

use super::*;

#[tokio::test]
async fn a_host_that_allows_containers_alone_runs_checks_and_shells_inside_and_nothing_outside() {
    let site = Site::start(Access::Open, &["--allow-launchable", "container"]).await;
    let image = site.publish("web:1", "1").await;
    for (app, manifest, what) in [
        ("plain", script_pod("plain", "sleep 600"), "cannot run exec launchables"),
        (
            "open",
            web(&image, json!({"container_port": null})).with(json!({"id": "open"})),
            "on the host's network",
        ),
    ] {
        let rc = site.server.create_rc(rc(&manifest, 1)).await;
        site.server.until(&path_of(&rc), |rc| rc["status"]["reason"].to_string().contains(what)).await;
        site.server.get(&format!("/v1/pods/n1/{app}")).await.expect(404);
    }

    let only_inside = json!({"status": {"command": ["test", "-e", "/serve"]}});
    site.release(&web(&image, json!({})).with(only_inside)).await.expect(200);

    let data_dir = site.host.data_dir();
    let seen = site.exec(&format!("ls {0}; ls {0}/pods/web", data_dir.display())).await;
    assert_eq!(seen, "pods\nconfig.yaml\n");
    let mut terminal = Terminal::run(site.server.cli_command(&["exec", "web", "--", "sh"]));
    terminal.press("test -t 0 && echo version $VERSION; exit 7\r").await;
    terminal.until_shown("version 1").await;
    assert_eq!(terminal.wait().await.code(), Some(7));
}

#[tokio::test]
async fn a_volume_that_an_earlier_version_has_made_a_link_is_named_before_anything_stops() {
    let site = Site::start(Access::Open, &[]).await;
    site.release(&script_pod("web", "ln -s / data; echo > linked; exec sleep 600")).await.expect(200);
    site.host.written("web", "linked").await;
    let pids = site.host.pids("web");

    let refusal =
        site.release(&web(&site.publish("web:1", "1").await, json!({"volumes": {"data": "/host"}}))).await;

    assert!(refusal.status == 409 && refusal.text.contains("is a link or a file"), "{refusal:?}");
    assert_eq!(site.host.pids("web"), pids);
}
