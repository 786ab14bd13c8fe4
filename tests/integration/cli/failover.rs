//! Commands that run for long, when the server that they use fails.

use super::*;

fn shell_for(urls: &[&str], server: &Server) -> Shell {
    Shell::with(&[("ROLLFARM_SERVER", &urls.join(",")), ("ROLLFARM_TOKEN", server.token())])
}

#[tokio::test]
async fn watch_prints_each_change_once_across_a_kill_and_a_silent_link() {
    let last = Server::with(&["--no-farms"]).await;
    let mut first = Server::on(last.database(), &["--no-farms"]).await;
    let link = Proxy::tcp(last.address().parse().unwrap()).await;
    let mut watch = shell_for(&[first.url(), &link.url(), last.url()], &last).spawn("watch nodes -o json");
    watch.line_after("synced").await.unwrap();

    let mut created = Vec::new();
    for round in 0..3 {
        for number in 0..10 {
            match (round, number) {
                (1, 5) => first.kill().await,
                (2, 5) => link.go_silent(),
                _ => {}
            }
            created.push(last.create_node(&format!("n{round}{number}"), json!({})).await);
        }
        watch.line_after(&format!("\"n{round}9\"")).await.unwrap();
    }

    let printed = watch.stdout();
    let events = printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let changes = events.filter(|event| event["type"] != "synced").map(|mut event| event["object"].take());
    assert_eq!(changes.collect::<Vec<_>>(), created);
}

#[tokio::test]
async fn a_wait_leaves_a_silent_link_for_the_next_server() {
    let rolling = Rolling::with(2, 0).await;
    let Rolling { server, fleet, .. } = &rolling;
    fleet.set(&v2(), Conduct::Installing).await;
    let (roll, _) = rolling.start(json!({})).await;
    let link = Proxy::tcp(server.address().parse().unwrap()).await;
    let wait = shell_for(&[&link.url(), server.url()], server).spawn(&format!("roll wait {}", id_of(&roll)));
    eventually("it shows the roll", async || wait.stderr().contains("running").then_some(())).await;

    link.go_silent();
    fleet.set(&v2(), Conduct::Healthy).await;

    assert_has(&Ran::of(wait).await.exits(0).stdout, &["succeeded"]);
}
