//! How a container ends, and that nothing of it is left.

use super::*;

/// `podman run`, which is the supervisor's child.
fn client_of(supervisor: u32) -> u32 {
    let tasks = fs::read_dir(format!("/proc/{supervisor}/task")).unwrap().flatten();
    let children: String =
        tasks.map(|task| fs::read_to_string(task.path().join("children")).unwrap()).collect();
    let is_podman =
        |pid: &&str| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "podman\n");
    children.split_whitespace().find(is_podman).unwrap().parse().unwrap()
}

#[tokio::test]
async fn no_container_mount_or_port_is_left_after_a_kill_of_the_agent_the_supervisor_or_podman() {
    let mut site = Site::start(Access::Open, &[]).await;
    let manifest = web(&site.publish("web:1", "1").await, json!({}));
    for victim in ["the agent", "the supervisor", "podman"] {
        site.release(&manifest).await.expect(200);
        let port = site.server.pod("n1", "web").await["reality"]["port"].to_string();
        let (supervisor, running) = (site.host.supervisors("web")[0], site.host.podman.containers().await);

        // With the agent away, nothing can mend it before the app is deleted.
        site.host.kill().await;
        match victim {
            "the supervisor" => send_signal(supervisor, Signal::KILL),
            "podman" => send_signal(client_of(supervisor), Signal::KILL),
            _ => assert_eq!(
                (site.page("n1").await, site.host.podman.containers().await),
                ("1".to_owned(), running)
            ),
        }
        site.server.delete("/v1/deployments/web?force=true").await.expect(204);
        site.host.start_again();
        site.server.until_gone("/v1/pods/n1/web").await;

        let podman = &site.host.podman;
        assert_eq!((podman.containers().await, podman.mounts()), (vec![], vec![]), "after {victim}");
        assert!(std::net::TcpStream::connect(format!("127.0.0.1:{port}")).is_err(), "after {victim}");
    }
}

#[tokio::test]
async fn a_container_outlives_its_agent_and_is_replaced_after_its_supervisor_or_podman_is_killed() {
    let mut site = Site::start(Access::Open, &[]).await;
    site.release(&web(&site.publish("web:1", "1").await, json!({}))).await.expect(200);
    let first = site.host.podman.containers().await;
    site.host.kill().await;
    site.host.start_again();
    assert_eq!(site.exec("echo $VERSION").await, "1\n");
    assert_eq!(site.host.podman.containers().await, first);

    for pick in [client_of, |supervisor| supervisor] {
        let before = site.host.podman.containers().await;
        send_signal(pick(site.host.supervisors("web")[0]), Signal::KILL);
        let is_new = async || {
            Some(site.host.podman.call(&["ps", "--quiet"]).await)
                .filter(|now| now.len() == 1 && *now != before)
        };
        let running = eventually("another container runs", is_new).await;
        assert_eq!(site.host.podman.containers().await, running);
    }
}

#[tokio::test]
async fn a_first_process_that_ignores_term_is_killed_after_the_timeout() {
    let site = Site::start(Access::Open, &[]).await;
    let stubborn = "trap 'echo asked > /data/asked' TERM; sh /serve & while :; do wait; done";
    let fields =
        json!({"command": ["sh", "-c", stubborn], "restart_timeout": "2s", "volumes": {"data": "/data"}});
    site.release(&web(&site.publish("web:1", "1").await, fields)).await.expect(200);

    site.release(&web(&site.publish("web:2", "2").await, json!({}))).await.expect(200);

    assert_eq!(site.host.written("web", "data/asked").await, "asked");
    assert_eq!((site.page("n1").await.as_str(), site.host.podman.containers().await.len()), ("2", 1));
}

#[tokio::test]
async fn one_that_runs_out_of_memory_says_so() {
    let site = Site::start(Access::Open, &[]).await;
    let fields = json!({"command": ["dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1"], "cgroup": {"memory": "32M"}});

    let refusal = site.release(&web(&site.publish("web:1", "1").await, fields)).await;

    assert!(refusal.status == 409 && refusal.text.contains("out of memory"), "{refusal:?}");
}
