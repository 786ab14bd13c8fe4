//! Sharing the shards, and taking them over.

use super::*;

#[tokio::test]
async fn shards_are_shared_evenly_as_servers_come_and_go_and_no_pod_notices() {
    let front = front().await;
    let _fleet = FakeFleet::start(&front, 1).await;
    assert_eq!(front.list("/v1/farms").await, [Value::Null; 0]);
    let mut a = farm(&front, "a", "*").await;
    front.until_shared_by(&["a"]).await;
    let mut rcs = Vec::new();
    for number in 0..24 {
        rcs.push(front.settled_rc(rc(&manifest(&format!("app{number}"), "v1"), 1)).await);
    }
    let mut history = PodHistory::from_now(&front).await;
    let until_all_run_by = async |names: &[&str]| {
        front.until_shared_by(names).await;
        front
            .until("/v1/rcs", |list| {
                let mut farms =
                    texts(list["items"].as_array().unwrap().iter().map(|rc| &rc["status"]), "farm");
                farms.sort();
                farms.dedup();
                farms == names
            })
            .await;
    };

    let mut b = farm(&front, "b", "*").await;
    until_all_run_by(&["a", "b"]).await;
    let _c = farm(&front, "c", "*").await;
    until_all_run_by(&["a", "b", "c"]).await;
    assert!(a.stop().await.success());
    until_all_run_by(&["b", "c"]).await;
    b.kill().await;
    until_all_run_by(&["c"]).await;
    a.start_again().await;
    until_all_run_by(&["a", "c"]).await;

    assert_eq!(history.catch_up().await.touched_nodes(), [""; 0]);
    assert_eq!(history.fewest_healthy(), rcs.len());
}

#[tokio::test]
async fn a_graceful_stop_hands_the_shards_over_while_a_request_is_still_being_served() {
    let front = front().await;
    let (mut a, _b) = (farm(&front, "a", "*").await, farm(&front, "b", "*").await);
    front.until_shared_by(&["a", "b"]).await;
    let hold = CommitHold::begin(front.database()).await;
    let writing = tokio::spawn(a.put("/v1/nodes/n1", json!({})).into_future());
    hold.until_waiting(1).await;

    a.process.signal(Signal::TERM);

    let is_live = "SELECT count(*) FROM live_farms WHERE name = 'a'";
    eventually("it has left", async || (front.database().number(is_live).await == 0).then_some(())).await;
    hold.release().await;
    writing.await.unwrap().expect(201);
    front.until_shared_by(&["b"]).await;
    assert!(a.process.wait().await.success());
}

async fn the_other_server_takes_over_after(fault: Fault) {
    let front = front().await;
    let mut pair = FarmPair::on(front.database()).await;
    let Rolling { server: front, fleet: _fleet, old } = Rolling::on(front, 1, 2).await;
    let mut history = PodHistory::from_now(&front).await;
    let holder = pair.holder_of(&old, &front).await;
    let other = (1 - holder).to_string();

    pair.inflict(fault, holder);
    front.until_shared_by(&[&other]).await;
    scale(&pair.servers[1 - holder], &old, 2).await;
    assert_eq!(front.settled(&old).await["status"]["farm"], other);

    pair.mend(fault, holder).await;
    front.until_shared_by(&["0", "1"]).await;
    // With the other gone, it shows that it can do the work again.
    pair.inflict(Fault::Kill, 1 - holder);
    scale(&front, &old, 3).await;
    front.settled(&old).await;
    until_run_by(&front, &old, &holder.to_string()).await;
    assert_eq!(history.catch_up().await.touched_nodes(), ["n2", "n3"]);
}

#[tokio::test]
async fn a_stopped_servers_apps_are_taken_over_and_it_can_come_back() {
    the_other_server_takes_over_after(Fault::Stop).await;
}

#[tokio::test]
async fn a_killed_servers_apps_are_taken_over_and_it_can_come_back() {
    the_other_server_takes_over_after(Fault::Kill).await;
}

#[tokio::test]
async fn a_frozen_servers_apps_are_taken_over_and_it_rejoins_when_it_wakes() {
    the_other_server_takes_over_after(Fault::Freeze).await;
}

#[tokio::test]
async fn the_apps_of_a_server_cut_off_from_postgres_are_taken_over_and_it_reconnects() {
    the_other_server_takes_over_after(Fault::Cut).await;
}

#[tokio::test]
async fn silent_nodes_are_still_noticed_after_the_server_that_watched_them_is_frozen() {
    let mut first = Server::with(&["--name", "a", "--node-timeout", "3s"]).await;
    let second = Server::on(first.database(), &["--name", "b", "--node-timeout", "3s"]).await;
    second.until_shared_by(&["a", "b"]).await;
    assert_eq!(second.list("/v1/farms").await[0]["liveness"], true);

    first.freeze();
    second.create_node("n1", json!({})).await;

    second.until("/v1/nodes/n1", |node| node["status"]["state"] == "lost").await;
}
