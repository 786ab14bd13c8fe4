//! `roll`, and the exit codes that a CI job relies on.

use super::*;

const START: &str = "roll start web -f v2.yaml --min-healthy-time 0s";

/// Three healthy pods of v1, and `v2.yaml`, whose pods behave as given.
async fn ready_to_roll(v2_conduct: Conduct) -> (Server, FakeFleet, Shell) {
    let server = Server::start().await;
    let fleet = FakeFleet::start(&server, 3).await;
    let settings = json!({"pod_labels": {"tier": "front"}, "reschedule_after": "never"});
    server.settled_rc(rc(&manifest("web", "v1"), 3).with(settings)).await;
    fleet.set(&manifest("web", "v2"), v2_conduct).await;
    let shell = Shell::at(&server);
    shell.write("v2.yaml", manifest("web", "v2"));
    (server, fleet, shell)
}

#[tokio::test]
async fn a_roll_to_a_file_keeps_the_old_rcs_settings_and_exits_with_0() {
    let (server, _fleet, shell) = ready_to_roll(Conduct::Healthy).await;
    let ran = shell.run(&format!("{START} --pod-label track=new")).await.exits(0);
    assert_has(&ran.stdout, &["succeeded"]);
    assert!(ran.stderr.contains("running: ") && !ran.stderr.contains('\x1b'), "{ran:?}");

    let [rc] = &server.list("/v1/rcs").await[..] else { panic!("the old RC is still there") };
    assert_eq!((&rc["manifest"], &rc["replicas"]), (&manifest("web", "v2"), &json!(3)));
    assert_eq!(rc["pod_labels"], json!({"tier": "front", "track": "new"}));
    assert_eq!(rc["reschedule_after"], "never");
}

#[tokio::test]
async fn a_partial_roll_to_an_existing_rc_prints_the_finished_roll() {
    let (server, _fleet, shell) = ready_to_roll(Conduct::Healthy).await;
    let old = shell.ok("get rcs -o name").await;
    let new = shell.ok("rc create -f v2.yaml --node-selector * -o name").await;
    let roll =
        shell.json(&format!("roll start {old} {new} --replicas 1 --leave-old --min-healthy-time 0s")).await;
    assert_eq!(roll["status"]["phase"], "succeeded");
    assert_eq!(server.nodes_wanting(&manifest("web", "v1")).await.len(), 2);
}

#[tokio::test]
async fn a_roll_that_is_rolled_back_exits_with_3_and_shows_the_pods_last_words() {
    let (_server, _fleet, shell) = ready_to_roll(Conduct::Failed).await;
    let last_words = ["rolled back", FakeFleet::FAILURE, FakeFleet::LOG_TAIL];
    assert_has(&shell.run(START).await.exits(3).stdout, &last_words);
    assert_has(&shell.run("roll wait web -o json").await.exits(3).stderr, &last_words);
    assert_has(&shell.ok("describe roll web").await, &last_words[1..]);
    shell.run_into_closed_pipe("roll wait web").await.exits(3);
}

#[tokio::test]
async fn a_pause_on_failure_exits_with_3_and_can_be_rolled_back() {
    let (server, _fleet, shell) = ready_to_roll(Conduct::Failed).await;
    assert_has(&shell.run(&format!("{START} --on-failure pause")).await.exits(3).stdout, &["paused"]);
    server.until_phase(&shell.json("roll rollback web").await, "rolled_back").await;
}

#[tokio::test]
async fn a_wait_exits_with_5_when_its_time_is_up_and_with_3_after_a_cancel() {
    let (_server, _fleet, shell) = ready_to_roll(Conduct::Installing).await;
    let id = shell.ok(&format!("{START} --no-wait -o name")).await;
    shell.run(&format!("roll wait {id} --timeout 100ms")).await.exits(5);
    assert_eq!(shell.json("roll pause web").await["status"]["phase"], "paused");
    shell.run("roll wait web --timeout 0s").await.exits(5);
    assert_eq!(shell.json("roll resume web").await["status"]["phase"], "running");
    shell.ok("roll cancel web").await;
    assert_has(&shell.run("roll wait web").await.exits(3).stdout, &["cancelled"]);
}

#[tokio::test]
async fn a_wait_survives_the_death_of_the_server() {
    let (mut server, fleet, shell) = ready_to_roll(Conduct::Installing).await;
    let start = shell.spawn(START);
    let has_said =
        async |words| eventually(words, async || start.stderr().contains(words).then_some(())).await;
    has_said("running: ").await;
    server.kill().await;
    has_said("still waiting").await;
    server.start_again().await;
    fleet.set(&manifest("web", "v2"), Conduct::Healthy).await;
    assert_has(&Ran::of(start).await.exits(0).stdout, &["succeeded"]);
}

#[tokio::test]
async fn a_refused_roll_and_a_dry_run_leave_nothing_behind() {
    let (server, _fleet, shell) = ready_to_roll(Conduct::Healthy).await;
    shell.run(&format!("{START} --minimum-replicas 3")).await.fails_with(1, "minimum_replicas");
    assert_has(&shell.ok(&format!("{START} --dry-run")).await, &["Dry run"]);
    assert_eq!((server.list("/v1/rcs").await.len(), server.list("/v1/rolls").await.len()), (1, 0));
}
