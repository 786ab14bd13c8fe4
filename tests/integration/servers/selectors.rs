//! `--farm-selector` and `--no-farms`.

use super::*;

fn of_team(team: &str) -> Value {
    json!({"labels": {"team": team}})
}

#[tokio::test]
async fn a_roll_runs_only_on_a_farm_that_matches_both_its_rcs() {
    let front = front().await;
    let _fleet = FakeFleet::start(&front, 2).await;
    let _farms = (farm(&front, "blue", "team=blue").await, farm(&front, "red", "team=red").await);
    let old = front.settled_rc(rc(&v1(), 2).with(of_team("blue"))).await;
    let new = front.settled_rc(rc(&v2(), 0).with(of_team("red"))).await;
    assert_eq!(texts([&old["status"], &new["status"]], "farm"), ["blue", "red"]);
    let mut history = PodHistory::from_now(&front).await;

    let roll = front.create_roll(roll(&old, &v2()).with(json!({"new_rc": new["id"]}))).await;

    let waiting = front.until_reason(&roll, "no_farm").await;
    assert!(text(&waiting["status"]["reason"]["message"]).contains("both"), "{waiting}");
    for team in ["blue", "red"] {
        front.settled_rc(rc(&manifest(team, "v1"), 0).with(of_team(team))).await;
    }
    assert_eq!(history.catch_up().await.touched_nodes(), [""; 0]);

    front.patch(&path_of(&new), of_team("blue")).await.expect(200);
    front.until_phase(&roll, "succeeded").await;
    assert_eq!(front.settled(&new).await["status"]["farm"], "blue");
}

#[tokio::test]
async fn overlapping_selectors_agree_on_one_farm_and_then_write_nothing() {
    let front = front().await;
    let fleet = FakeFleet::start(&front, 3).await;
    let _all = farm(&front, "all", "*").await;
    let web = front.settled_rc(rc(&v1(), 2).with(json!({"labels": {"team": "blue", "tier": "web"}}))).await;
    let mut history = PodHistory::from_now(&front).await;

    let (_tier, mut team) = (farm(&front, "tier", "tier=web").await, farm(&front, "team", "team=blue").await);
    until_run_by(&front, &web, "team").await;
    scale(&front, &web, 3).await;
    front.settled(&web).await;

    let is_quiet = async || {
        let before = front.revision().await;
        fleet.heartbeats(6).await;
        (front.revision().await == before).then_some(())
    };
    eventually("nothing more is written", is_quiet).await;
    assert_eq!(front.after_next_pass(&web).await["status"]["farm"], "team");

    team.kill().await;
    until_run_by(&front, &web, "tier").await;
    assert_eq!(history.catch_up().await.touched_nodes(), ["n3"]);
}

#[tokio::test]
async fn servers_share_shards_only_with_those_of_the_same_selector_however_it_is_spelt() {
    let front = front().await;
    let _farms = (
        farm(&front, "a", "team=blue,tier=web").await,
        farm(&front, "b", "tier = web, team = blue").await,
        farm(&front, "c", "*").await,
    );

    let shares = |list: &Value| -> Vec<usize> {
        let farms = list["items"].as_array().unwrap();
        farms.iter().map(|farm| farm["shards"].as_array().unwrap().len()).collect()
    };
    let farms = front.until("/v1/farms", |list| shares(list) == [32, 32, 64]).await["items"].take();
    assert_eq!(farms[0]["selector"], farms[1]["selector"]);
    assert_eq!(farms[2]["selector"], "*");
}

#[tokio::test]
async fn an_rc_follows_its_labels_to_another_farm_and_says_so_when_the_last_one_goes() {
    let front = front().await;
    let _fleet = FakeFleet::start(&front, 1).await;
    let (_blue, mut red) = (farm(&front, "blue", "team=blue").await, farm(&front, "red", "team=red").await);
    let web = front.settled_rc(rc(&v1(), 1).with(of_team("blue"))).await;

    front.patch(&path_of(&web), of_team("red")).await.expect(200);
    until_run_by(&front, &web, "red").await;

    red.kill().await;
    let orphan = front.until_reason(&web, "no_farm").await;
    assert_has(&orphan["status"], json!({"farm": null, "healthy": 1}));
    red.start_again().await;
    assert_eq!(front.settled(&web).await["status"]["farm"], "red");
}
