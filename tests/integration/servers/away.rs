//! Outages between the nodes, the servers and Postgres.

use std::time::Duration;

use super::*;

const NODE_TIMEOUT: [&str; 2] = ["--node-timeout", "5s"];
const OUTAGE: Duration = Duration::from_secs(7);

/// So that a node that was wrongly taken for lost would lose its pod at once.
fn eager_rc(manifest: &Value, replicas: u32) -> Value {
    rc(manifest, replicas).with(json!({"reschedule_after": "0s"}))
}

/// Starts a roll whose first new pod is healthy, and stays in flight until [`let_go`].
async fn held_roll(api: &Api, old: &Value) -> Value {
    let pace = json!({"roll_delay": "1h", "progress_deadline": "2h", "max_in_flight": 1});
    let roll = api.create_roll(roll(old, &v2()).with(json!({"new_rc": eager_rc(&v2(), 0)})).with(pace)).await;
    api.until(&path_of(&roll), |roll| roll["status"]["new"]["healthy"] == 1).await;
    // Not from the start, when the old pods would not have counted as available either.
    api.patch(&path_of(&roll), json!({"min_healthy_time": "1h", "roll_delay": "0s"})).await.expect(200);
    api.after_next_pass(old).await;
    roll
}

async fn let_go(api: &Api, roll: &Value) {
    api.patch(&path_of(roll), json!({"min_healthy_time": "0s"})).await.expect(200);
}

fn pids(agents: &[Agent]) -> Vec<Vec<u32>> {
    agents.iter().map(|agent| agent.pids("web")).collect()
}

async fn until_all_have_reported(database: &Database) {
    let now = database.number("SELECT rollfarm_micros(now())").await;
    let oldest = "SELECT rollfarm_micros(min(seen_at)) FROM heartbeats";
    eventually("every node has reported", async || (database.number(oldest).await > now).then_some(())).await;
}

#[tokio::test]
async fn with_the_servers_and_then_postgres_away_nothing_restarts_or_moves_and_a_rolls_clock_stops() {
    let mut postgres = Postgres::start().await;
    let database = postgres.new_database().await;
    let mut servers =
        [Server::on(&database, &NODE_TIMEOUT).await, Server::on(&database, &NODE_TIMEOUT).await];
    let (api, urls) = (servers[0].api(), format!("{},{}", servers[0].url(), servers[1].url()));
    let mut agents = Vec::new();
    for node in ["n1", "n2", "n3"] {
        agents.push(Agent::with(&api, node, &["--server", &urls]).await);
    }
    let old = api.settled_rc(eager_rc(&v1(), 2)).await;
    let roll = held_roll(&api, &old).await;
    let (running, mut history) = (pids(&agents), PodHistory::from_now(&api).await);
    assert_eq!(running.concat().len(), 2);
    let until_put_off = async |before| {
        let is_put_off = |roll: &Value| {
            roll["status"]["deadline"].is_string() && time(&roll["status"]["deadline"]) >= before + OUTAGE
        };
        api.until(&path_of(&roll), is_put_off).await;
        until_all_have_reported(&database).await;
    };

    let before = deadline(&api, &roll).await;
    for server in &mut servers {
        server.kill().await;
    }
    tokio::time::sleep(OUTAGE).await;
    for server in &mut servers {
        server.start_again().await;
    }
    until_put_off(before).await;

    let before = deadline(&api, &roll).await;
    postgres.crash().await;
    tokio::time::sleep(OUTAGE).await;
    postgres.start_again().await;
    until_put_off(before).await;

    assert_eq!(pids(&agents), running);
    assert_eq!(history.catch_up().await.touched_nodes(), [""; 0]);
    assert_eq!(history.fewest_healthy(), 2);
    let_go(&api, &roll).await;
    api.until_phase(&roll, "succeeded").await;
}

#[tokio::test]
async fn when_most_agents_lose_the_servers_in_mid_roll_it_waits_and_then_goes_on() {
    let server = Server::with(&NODE_TIMEOUT).await;
    let link = Proxy::tcp(server.address().parse().unwrap()).await;
    let mut agents = Vec::new();
    for node in ["n1", "n2", "n3"] {
        agents.push(Agent::with(&server, node, &["--server", &link.url()]).await);
    }
    let old = server.settled_rc(eager_rc(&v1(), 3)).await;
    agents.push(Agent::start(&server, "spare").await);
    let roll = held_roll(&server, &old).await;
    let (running, mut history) = (pids(&agents), PodHistory::from_now(&server).await);

    link.go_silent();

    assert_eq!(server.until_reason(&roll, "brake").await["status"]["deadline"], Value::Null);
    let_go(&server, &roll).await;
    server.after_next_pass(&old).await;
    assert_eq!(history.catch_up().await.touched_nodes(), [""; 0]);
    assert_eq!(pids(&agents), running);

    link.restore();
    server.until_phase(&roll, "succeeded").await;
    server.settled(&server.read(&rc_path(&roll["new_rc"])).await).await;
    eventually("three pods run", async || (pids(&agents).concat().len() == 3).then_some(())).await;
}

/// More nodes than one batch of commits takes, so the farms get to look while they are being marked.
#[tokio::test]
async fn no_pod_moves_between_the_first_loss_of_a_large_outage_and_the_brake() {
    const NODES: u32 = 900;
    let front = front().await;
    let mut first_farm = farm(&front, "first", "*").await;
    let names: Vec<String> = (0..NODES).map(|number| format!("far{number:03}")).collect();
    for some in names.chunks(50) {
        futures_util::future::join_all(some.iter().map(|name| front.create_node(name, json!({})))).await;
    }
    let web = front
        .create_rc(eager_rc(&v1(), 3).with(json!({"node_selector": "node in (far000,far001,far002,n1)"})))
        .await;
    front.until(&path_of(&web), |web| web["status"]["current"] == 3).await;
    first_farm.stop().await;
    let _spare = FakeFleet::start(&front, 1).await;
    let mut history = PodHistory::from_now(&front).await;

    // A new farm gives every node a fresh timeout, so they all run out at once.
    let _farm = Server::on(front.database(), &NODE_TIMEOUT).await;

    let lost = "SELECT count(*) FROM nodes WHERE body -> 'status' ->> 'state' = 'lost'";
    let all_are_lost = async || (front.database().number(lost).await >= NODES.into()).then_some(());
    eventually("the far nodes are lost", all_are_lost).await;
    front.until_reason(&web, "brake").await;
    assert_eq!(history.catch_up().await.touched_nodes(), [""; 0]);
}

#[tokio::test]
async fn a_node_that_dies_just_after_its_update_gets_one_replacement_and_stops_its_surplus_on_return() {
    let Rolling { server, fleet, old } = Rolling::on(Server::with(&NODE_TIMEOUT).await, 3, 2).await;
    let mut history = PodHistory::from_now(&server).await;
    let roll = held_roll(&server, &old).await;
    let dead = server.nodes_wanting(&v2()).await.remove(0);

    fleet.silence(&[&dead]).await;
    server.until("/v1/pods/n4/web", |pod| pod["healthy"] == true).await;
    let_go(&server, &roll).await;
    server.until_phase(&roll, "succeeded").await;

    fleet.revive(&[&dead]).await;
    server.until_gone(&format!("/v1/pods/{dead}/web")).await;
    assert_eq!(server.nodes_wanting(&v2()).await.len(), 3);
    assert_eq!(history.catch_up().await.placements_of(&v2()).len(), 4);
    assert_eq!(history.fewest_healthy(), 2);
}

#[tokio::test]
async fn a_server_whose_link_to_postgres_goes_silent_says_so_and_catches_up_afterwards() {
    let other = front().await;
    let link = Proxy::postgres(other.database()).await;
    let server = Server::through(&link.database_url(), other.database(), &NODE_TIMEOUT).await;
    let mut watch = server.watch("/v1/rcs?watch=true").await;
    let (_, seen) = watch.until_synced().await;

    link.go_silent();
    let missed = other.create_rc(rc(&v1(), 0)).await;

    server.get(&path_of(&missed)).await.problem(503, "database_away");
    // Ending the stream is what sends its reader to another server.
    in_time("the watch ends", async {
        while let Some(event) = watch.next_or_end().await {
            assert!(event.is("synced") && event.revision() == seen, "{event:?}");
        }
    })
    .await;

    link.restore();
    server.settled(&missed).await;
    let mut resumed = server.get("/v1/rcs?watch=true").query("since", seen).watch().await;
    assert_eq!(resumed.next_change().await.object()["version"], missed["version"]);
}

#[tokio::test]
async fn an_agent_goes_from_server_to_server_as_each_fails_and_its_pod_never_notices() {
    let front = Server::with(&NODE_TIMEOUT).await;
    let (database, args) = (front.database(), ["--no-farms", NODE_TIMEOUT[0], NODE_TIMEOUT[1]]);
    let link = Proxy::postgres(database).await;
    let (mut killed, mut frozen) = (Server::on(database, &args).await, Server::on(database, &args).await);
    let cut_off = Server::through(&link.database_url(), database, &args).await;
    let urls = [&killed, &frozen, &cut_off, &front].map(|server| server.url()).join(",");
    let agent = Agent::with(&front, "n1", &["--server", &urls]).await;
    front.settled_rc(rc(&v1(), 1)).await;
    let running = agent.until_pids("web", 1).await;
    let obeys = async |app| front.settled_rc(rc(&manifest(app, "v1"), 1)).await;

    killed.kill().await;
    obeys("after-a-kill").await;
    frozen.freeze();
    obeys("after-a-freeze").await;
    link.go_silent();
    obeys("after-a-cut").await;

    assert_eq!(agent.pids("web"), running);
}
