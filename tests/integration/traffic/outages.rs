//! A proxy while the servers are away, and one proxy taking over from another.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;

use super::*;

#[tokio::test]
async fn it_serves_its_last_routes_while_the_servers_are_away_also_after_its_own_restart() {
    let mut site = Site::on_hosts(1).await;
    let saved = site.proxy.sandbox.path().join("proxy/routes.json");
    eventually("it has saved its routes", async || {
        std::fs::read_to_string(&saved).ok().filter(|it| it.contains("endpoint"))
    })
    .await;
    assert_eq!(saved.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    site.server.kill().await;
    assert_eq!(site.proxy.get("/").await.text, "v1");
    site.proxy.process.end_with(Signal::KILL).await;
    site.proxy.start_again().await;
    let load = Load::on(&site.proxy, "/").await;

    site.server.start_again().await;
    site.until_proxy_has_caught_up().await;
    site.release(&app("v2"), json!({})).await.expect(200);
    assert_eq!(load.take_answers().await, ["v1", "v2"]);
}

#[tokio::test]
async fn saved_routes_that_are_damaged_cost_only_a_warning() {
    let mut site = Site::on_hosts(1).await;
    assert!(site.proxy.process.end_with(Signal::TERM).await.success());
    std::fs::write(site.proxy.sandbox.join("proxy/routes.json"), "{\"work\": [").unwrap();
    site.proxy.start_again().await;
    site.proxy.until_answer("v1").await;
    site.proxy.process.until_said("begins with no routes").await;
}

#[tokio::test]
async fn a_route_goes_on_while_its_only_host_has_no_agent() {
    let mut site = Site::with(1, &["--node-timeout", "3s"], &[]).await;
    // Beside nodes that are heard, one loss does not put the brake on.
    let others = FakeFleet::start(&site.server, 0).await;
    for name in ["o1", "o2", "o3", "o4"] {
        others.add(name, json!({})).await;
        site.server.patch(&format!("/v1/nodes/{name}"), json!({"scheduling": "cordoned"})).await.expect(200);
    }
    let load = Load::on(&site.proxy, "/").await;
    site.agents[0].kill().await;
    site.server.until("/v1/pods/n1/web", |pod| pod["healthy"] == false).await;
    site.until_proxy_has_caught_up().await;
    assert_eq!(load.take_answers().await, ["v1"]);
    site.agents[0].start_again();
    site.server.until("/v1/pods/n1/web", |pod| pod["healthy"] == true).await;
    assert_eq!(load.take_answers().await, ["v1"]);
}

#[tokio::test]
async fn a_new_proxy_takes_over_with_no_refused_connection_while_the_old_one_finishes() {
    let mut site = Site::on_hosts(1).await;
    let load = Load::on(&site.proxy, "/").await;
    let unfinished = site.proxy.get("/wait").try_open().await.unwrap();
    let mut earlier = Vec::new();
    for _ in 0..3 {
        earlier.push(site.proxy.start_again().await);
        assert_eq!(load.take_answers().await, ["v1"]);
    }
    // The first still holds the old version up.
    site.begin(&app("v2"), json!({})).await;
    site.proxy.until_answer("v2").await;
    site.touch("go-on");
    assert_eq!(unfinished.text().await.unwrap(), "begunended");
    site.outcome().await.expect(200);
    for process in &mut earlier {
        assert!(process.wait().await.success());
    }
    assert_eq!(load.take_answers().await, ["v1", "v2"]);
}

#[tokio::test]
async fn on_hup_it_starts_its_successor_which_tells_systemd_that_it_is_the_main_process() {
    let (site, sandbox) = (Site::on_hosts(1).await, Sandbox::new());
    let systemd = UnixDatagram::bind(sandbox.join("notify")).unwrap();
    systemd.set_nonblocking(true).unwrap();
    let main_pid = async || {
        let mut message = [0; 100];
        let length = eventually("systemd is told", async || systemd.recv(&mut message).ok()).await;
        let message = std::str::from_utf8(&message[..length]).unwrap();
        assert!(message.lines().any(|line| line == "READY=1"), "{message}");
        message.lines().find_map(|line| line.strip_prefix("MAINPID=")).unwrap().parse::<u32>().unwrap()
    };
    let mut command = ProxyProcess::command(sandbox.rollfarm(), &sandbox, &site.server).await;
    command.env("NOTIFY_SOCKET", sandbox.join("notify"));
    let mut proxy = ProxyProcess::run(command, &sandbox).await;
    assert_eq!(main_pid().await, proxy.process.pid());
    proxy.until_answer("v1").await;

    let load = Load::on(&proxy, "/").await;
    proxy.process.signal(Signal::HUP);
    let successor = main_pid().await;
    assert!(proxy.process.wait().await.success());
    assert_eq!(load.take_answers().await, ["v1"]);
    send_signal(successor, Signal::TERM);
    eventually("the successor ends", async || (!is_running(successor)).then_some(())).await;
}

#[tokio::test]
async fn it_takes_only_a_proxys_or_an_admins_token_and_no_other_clusters_routes() {
    let (site, other_cluster) = (Site::on_hosts(1).await, Server::start().await);
    let line = "proxy --data-dir data --http 127.0.0.1:0";
    let viewer = site.server.grant(json!({"name": "v", "role": "viewer"})).await;
    let mut shell = Shell::with(&[("ROLLFARM_SERVER", viewer.url()), ("ROLLFARM_TOKEN", viewer.token())]);
    shell.run(line).await.exits(1).says("token create NAME --role proxy");

    shell.env = site.shell().env;
    let mut with_admins = shell.spawn(line);
    let saved = shell.sandbox.join("data/routes.json");
    eventually("it has saved its routes", async || std::fs::metadata(&saved).ok()).await;
    let own = site.server.with_token(&std::fs::read_to_string(shell.sandbox.join("data/token")).unwrap());
    assert_eq!(own.read("/v1/info").await["caller"]["role"], "proxy");
    with_admins.end_with(Signal::TERM).await;

    shell.env = Shell::at(&other_cluster).env;
    let mut misled = shell.spawn(line);
    let url = misled.line_after("listening on ").await.unwrap();
    misled.until_said("another cluster").await;
    assert_eq!(
        Api::new(url.split(',').next().unwrap(), "none").get("/").header("host", HOST).await.text,
        "v1"
    );
}
