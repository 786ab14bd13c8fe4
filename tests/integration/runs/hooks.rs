//! Migrations and smoke tests, amid the commands and the failures that can overlap with them.

use super::*;

#[tokio::test]
async fn a_release_of_ten_pods_migrates_once_though_the_server_and_then_the_agent_are_killed() {
    let mut site = Site::start(10).await;
    let (pids, change) = (site.pids(), site.migrate_to(2).await);
    site.until_logged("start 2").await;
    let run = site.running().await;

    site.server.kill().await;
    site.server.start_again().await;
    site.agent_of(&run).kill().await;
    site.agent_of(&run).start_again();
    site.agent_of(&run).until_logged("joined").await;
    assert_eq!(site.server.read(WEB).await["status"]["reason"]["code"], "hook_running");
    assert_eq!(site.pids(), pids);

    site.cue(2, 0);
    site.wait_for(&change).await.expect(200);
    assert_eq!(site.server.nodes_wanting(&site.manifest(2)).await.len(), 10);
    for action in ["restart", "rollback"] {
        site.server.patch(WEB, json!({"replicas": 2})).await.expect(200);
        site.wait_for(&site.act(action).await.expect(200)).await.expect(200);
    }
    assert_eq!(site.log(), ["start 2", "end 2"]);
}

#[tokio::test]
async fn a_failed_migration_touches_no_pod_and_shows_its_last_lines_and_a_retry_runs_it_again() {
    let site = Site::start(2).await;
    let (pids, mut history) = (site.pids(), PodHistory::from_now(&site.server).await);
    site.cue(2, 1);
    site.migrate_to(2).await;
    let (code, stdout, stderr) = site.cli(&["wait", "web"]).await;
    assert_eq!(code, 3);
    for words in ["before hook did not succeed", "exited with code 1", "working on 2"] {
        assert_says(&format!("{stdout}{stderr}"), words);
    }
    assert_eq!((history.catch_up().await.touched_nodes(), site.pids()), (vec![], pids));

    site.cue(2, 0);
    assert_eq!(site.cli(&["retry", "web"]).await.0, 0);
    assert_eq!(site.log(), ["start 2", "end 2", "start 2", "end 2"]);
}

#[tokio::test]
async fn a_second_release_a_rollback_or_a_cancel_leaves_the_migration_running_and_the_next_waits_for_it() {
    let site = Site::start(2).await;
    site.migrate_to(2).await;
    site.until_logged("start 2").await;
    let run = site.running().await;
    let waits_for_it = async |change: Value| {
        let roll = json!({"kind": "roll", "id": change["status"]["roll"]});
        let waiting = site.server.until_reason(&roll, "hook_running").await;
        assert_says(text(&waiting["status"]["reason"]["message"]), &id_of(&run)[..8]);
        roll
    };

    waits_for_it(site.migrate_to(3).await).await;
    site.wait_for(&site.act("rollback").await.expect(200)).await.expect(200);
    let roll = waits_for_it(site.migrate_to(4).await).await;
    site.server.act_on(&roll, "cancel").await.expect(200);
    let last = site.migrate_to(5).await;
    waits_for_it(last.clone()).await;
    assert_eq!(site.running().await["id"], run["id"]);

    site.cue(5, 0);
    site.cue(2, 0);
    site.wait_for(&last).await.expect(200);
    assert_eq!(site.log(), ["start 2", "end 2", "start 5", "end 5"]);
}

#[tokio::test]
async fn only_cancelling_the_run_stops_a_migration_and_that_fails_its_release() {
    let site = Site::start(1).await;
    let change = site.migrate_to(2).await;
    site.until_logged("start 2").await;
    let roll = json!({"kind": "roll", "id": change["status"]["roll"]});
    let rollback =
        site.server.act_on(&roll, "rollback").query("dry_run", true).header("prefer", "effects").await;
    let effects = rollback.header("rollfarm-effects").unwrap();
    assert!(effects.contains("Goes back to release 1") && !effects.contains("hook"), "{effects}");
    assert_eq!(site.cli(&["run", "--cancel", &id_of(&site.running().await)[..8]]).await.0, 0);
    assert_eq!(site.wait_for(&change).await.problem(409, "roll_failed")["reason"]["code"], "hook_failed");
    assert_eq!(site.log(), ["start 2"]);
}

#[tokio::test]
async fn when_the_migrations_node_dies_the_release_pauses_and_only_a_forced_retry_runs_it_again() {
    let mut site = Site::on(Server::with(&IMPATIENT).await, 3).await;
    site.server.patch(WEB, json!({"replicas": 2})).await.expect(200);
    let change = site.migrate_to(2).await;
    site.until_logged("start 2").await;
    let run = site.running().await;
    // Its sandbox takes every process of the host with it.
    site.agents.retain(|agent| run["status"]["node"] != agent.node);

    let paused = site.wait_for(&change).await.problem(409, "roll_failed");
    assert_eq!(paused["reason"]["code"], "hook_lost");
    assert_says(text(&paused["reason"]["message"]), "rollfarm retry web --force");
    assert_eq!(site.server.read(&path_of(&run)).await["status"]["phase"], "lost");

    site.cue(2, 0);
    let roll = json!({"kind": "roll", "id": change["status"]["roll"]});
    site.server.act_on(&roll, "resume").await.expect(200);
    site.server.until_phase(&roll, "paused").await;
    let (code, _, refusal) = site.cli(&["retry", "web"]).await;
    assert_eq!((code, site.log()), (1, vec!["start 2".to_owned()]));
    assert_says(&refusal, "--force");

    assert_eq!(site.cli(&["retry", "web", "--force"]).await.0, 0);
    assert_eq!(site.log(), ["start 2", "start 2", "end 2"]);
}

#[tokio::test]
async fn a_lost_migration_takes_its_true_outcome_when_its_node_returns_and_the_release_goes_on() {
    let mut site = Site::on(Server::with(&IMPATIENT).await, 3).await;
    site.migrate_to(2).await;
    site.until_logged("start 2").await;
    let run = site.running().await;
    site.agent_of(&run).kill().await;
    site.server.until(WEB, |web| web["status"]["reason"]["code"] == "hook_lost").await;

    site.cue(2, 0);
    site.until_logged("end 2").await;
    site.agent_of(&run).start_again();
    site.server.until(WEB, |web| web["status"]["phase"] == "succeeded").await;
    assert_has(
        &site.server.read(&path_of(&run)).await["status"],
        json!({"phase": "succeeded", "exit_code": 0}),
    );
    assert_eq!(site.log(), ["start 2", "end 2"]);
}

#[tokio::test]
async fn the_after_hook_runs_once_every_new_pod_is_there_and_its_failure_rolls_back() {
    let site = Site::start(2).await;
    let hooks = json!({"after": {"command": sh(WAITS_FOR_CUE)}});
    let change =
        site.server.patch(WEB, json!({"manifest": site.manifest(2), "hooks": hooks})).await.expect(200);
    site.until_logged("start 2").await;
    let pods = site.server.list("/v1/pods").await;
    assert!(
        pods.iter().all(|pod| pod["healthy"] == true && pod["reality"]["sha"] == sha_of(&site.manifest(2)))
    );

    site.cue(2, 1);
    assert_eq!(site.wait_for(&change).await.problem(409, "roll_failed")["reason"]["code"], "hook_failed");
    assert_eq!(site.server.nodes_wanting(&site.manifest(1)).await, ["n1", "n2"]);
    assert_eq!(site.log(), ["start 2", "end 2"]);
}
