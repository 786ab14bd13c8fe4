//! A server that stalls with a write in hand.

use super::*;

/// Only a write of a pod holds this.
const A_STEP: &str = "\"intent\"";

async fn farm_behind_a_proxy(front: &Server) -> (Server, Proxy) {
    let link = Proxy::postgres(front.database()).await;
    let args = ["--name", "slow", "--node-timeout", "10m"];
    (Server::through(&link.database_url(), front.database(), &args).await, link)
}

/// The new holder writes nothing here, so every row that the step relies on is as it was, and
/// only the epoch can stop it.
#[tokio::test]
async fn a_step_that_arrives_after_its_shard_was_taken_is_not_committed() {
    let front = front().await;
    let (mut slow, link) = farm_behind_a_proxy(&front).await;
    front.create_node("n1", json!({})).await;
    let web = front.settled_rc(rc(&v1(), 0)).await;
    let step = link.catch(A_STEP);
    scale(&front, &web, 1).await;
    let mut step = step.await;

    slow.freeze();
    front.until("/v1/farms", |list| list["items"] == json!([])).await;
    let take_all = "SELECT count(*) FROM rollfarm_take_shards(
        (SELECT max(lock_set) FROM shards), ARRAY(SELECT generate_series(0, 63)), 64)";
    eventually("all the shards are taken", async || {
        (front.database().number(take_all).await == 64).then_some(())
    })
    .await;
    let before = front.revision().await;
    step.deliver().await;

    assert_eq!(front.revision().await, before);
    slow.thaw();
    front.until("/v1/pods/n1/web", |_| true).await;
}

/// Shows that the test above is staged well.
#[tokio::test]
async fn a_step_that_arrives_late_while_nobody_has_taken_its_shard_is_committed() {
    let front = front().await;
    let (mut slow, link) = farm_behind_a_proxy(&front).await;
    front.create_node("n1", json!({})).await;
    let web = front.settled_rc(rc(&v1(), 0)).await;
    let step = link.catch(A_STEP);
    scale(&front, &web, 1).await;
    let mut step = step.await;

    slow.freeze();
    step.deliver().await;

    assert_eq!(front.nodes_wanting(&v1()).await, ["n1"]);
}

#[tokio::test]
async fn a_server_that_wakes_does_not_act_on_the_wish_that_it_fell_asleep_with() {
    let front = front().await;
    let mut pair = FarmPair::on(front.database()).await;
    let Rolling { server: front, fleet: _fleet, old } = Rolling::on(front, 3, 0).await;
    let holder = pair.holder_of(&old, &front).await;
    let mut history = PodHistory::from_now(&front).await;

    // Its socket then holds word of a wish for no pods, which is gone before anyone can act on it.
    pair.inflict(Fault::Freeze, 1 - holder);
    pair.inflict(Fault::Freeze, holder);
    scale(&front, &old, 0).await;
    scale(&front, &old, 3).await;
    pair.mend(Fault::Freeze, 1 - holder).await;
    until_run_by(&front, &old, &(1 - holder).to_string()).await;
    pair.mend(Fault::Freeze, holder).await;

    pair.holder_of(&old, &pair.servers[holder]).await;
    assert_eq!(history.catch_up().await.touched_nodes(), [""; 0]);
}

#[tokio::test]
async fn a_server_frozen_while_its_commit_waits_for_the_counter_blocks_nobody() {
    let mut frozen = Server::with(&["--no-farms"]).await;
    let other = Server::on(frozen.database(), &["--no-farms"]).await;
    let hold = CommitHold::begin(other.database()).await;
    let writing = tokio::spawn(frozen.put("/v1/nodes/first", json!({})).into_future());
    hold.until_waiting(1).await;

    frozen.freeze();
    hold.release().await;

    other.until("/v1/nodes/first", |_| true).await;
    other.create_node("second", json!({})).await;
    frozen.thaw();
    writing.await.unwrap().expect(201);
}

#[tokio::test]
async fn a_server_frozen_with_the_counter_locked_is_cleared_out_of_the_way() {
    let front = front().await;
    let (mut slow, link) = farm_behind_a_proxy(&front).await;
    slow.until_shared_by(&["slow"]).await;
    let commit = link.catch("half-written");
    let writing = tokio::spawn(slow.put("/v1/nodes/half-written", json!({})).into_future());
    let mut commit = commit.await;
    slow.freeze();

    commit.deliver_all_but_the_commit().await;

    let has_cleared = async || front.log().contains("stalled in the middle of a write").then_some(());
    eventually("the other server ends the stuck session", has_cleared).await;
    front.create_node("n1", json!({})).await;
    slow.thaw();
    drop(commit);
    writing.await.unwrap().problem(503, "database_away");
    assert_eq!(texts(&front.list("/v1/nodes").await, "name"), ["n1"]);
}
