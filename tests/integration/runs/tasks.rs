//! Tasks on real servers. What needs a moved clock is tested on the planner.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};

use super::*;

const TASK: &str = "/v1/tasks/cleanup";

fn own_task(app: &str, text: &str) -> Value {
    json!({"manifest": script_pod(app, text), "node_selector": "*"})
}

#[tokio::test]
async fn a_schedule_runs_from_each_good_release_and_a_failure_raises_an_alert_until_a_success() {
    let site = Site::start(1).await;
    let logs = r#"echo "slot of $VERSION" >> "$SHARED/log"; [ "$VERSION" != 2 ]"#;
    site.server
        .put(TASK, json!({"deployment": "web", "command": sh(logs), "schedule": "* * * * * *"}))
        .await
        .expect(201);
    site.until_logged("slot of 1").await;

    site.server.release_web(&site.manifest(2), json!({})).await.expect(200);
    let alert =
        site.server.until("/v1/alerts", |alerts| alerts["items"][0].is_object()).await["items"][0].take();
    assert_has(&alert, json!({"code": "task_failed", "task": "cleanup"}));
    assert!(site.server.get("/metrics").await.text.contains("rollfarm_alerts{code=\"task_failed\"} 1"));

    site.server.release_web(&site.manifest(3), json!({})).await.expect(200);
    site.server.until("/v1/alerts", |alerts| alerts["items"] == json!([])).await;
    let suspended = site.server.patch(TASK, json!({"suspended": true})).await.expect(200);
    assert_eq!(
        (&suspended["status"]["next_run"], text(&suspended["status"]["reason"]["code"])),
        (&Value::Null, "suspended")
    );
    site.server.until("/v1/runs?unfinished=true", |runs| runs["items"] == json!([])).await;
    let mut slots = texts(&site.server.list("/v1/runs?task=cleanup").await, "scheduled_for");
    slots.sort();
    slots.dedup();
    assert_eq!(slots.len(), site.log().len());
}

#[tokio::test]
async fn a_task_stops_calling_its_run_lost_once_that_is_seen_to_run_again() {
    let mut site = Site::on(Server::with(&IMPATIENT).await, 3).await;
    let command = sh(r#"echo began >> "$SHARED/log"; sleep 600"#);
    site.server.put(TASK, json!({"deployment": "web", "command": command})).await.expect(201);
    site.server.post("/v1/runs", json!({"task": "cleanup"})).await.expect(201);
    site.until_logged("began").await;
    let run = site.running().await;
    site.agent_of(&run).kill().await;
    site.server.until(TASK, |task| task["status"]["reason"]["code"] == "run_lost").await;
    site.agent_of(&run).start_again();
    let task = site.server.until(TASK, |task| task["status"]["last_run"]["phase"] == "running").await;
    assert_eq!(task["status"]["reason"], Value::Null);
}

#[tokio::test]
async fn the_output_of_a_run_warns_when_its_agent_does_not_answer() {
    let mut site = Site::on(Server::with(&["--node-timeout", "5m"]).await, 1).await;
    site.run(r#"echo began >> "$SHARED/log"; sleep 600"#).await;
    site.until_logged("began").await;
    let run = site.running().await;
    site.agent_of(&run).kill().await;
    let reply = site.server.get(&format!("{}/logs", path_of(&run))).await;
    assert_says(reply.header("warning").unwrap(), "did not answer");
}

#[tokio::test]
async fn run_follows_a_tasks_retries_and_exits_as_the_last_did() {
    let site = Site::start(1).await;
    let log = site.shared.join("log");
    let task = own_task("report", &format!("echo try >> {log}; wc -l < {log}; [ $(wc -l < {log}) = 3 ]"));
    site.server.put(TASK, task.with(json!({"retries": 5}))).await.expect(201);
    let (code, stdout, _) = site.cli(&["run", "cleanup"]).await;
    assert_eq!((code, stdout.as_str()), (0, "1\n2\n3\n"));
    site.server.until(TASK, |task| task["status"]["last_run"]["phase"] == "succeeded").await;
    assert_says(&site.cli(&["get", "tasks"]).await.1, "cleanup report");
    assert_eq!(site.cli(&["get", "runs", "--task", "cleanup"]).await.1.matches("failed").count(), 2);
    assert_eq!(site.cli(&["logs", "--run", "cleanup"]).await.1, "3\n");
}

#[tokio::test]
async fn a_schedule_that_never_comes_and_an_unknown_zone_are_refused_and_a_plan_prints_three_times() {
    let site = Site::start(1).await;
    let task = |schedule, zone| json!({"deployment": "web", "command": ["true"], "schedule": schedule, "time_zone": zone});
    assert_says(&site.server.put(TASK, task("0 0 31 2 *", "UTC")).await.invalid("schedule"), "never comes");
    assert_says(
        &site.server.put(TASK, task("61 * * * *", "UTC")).await.invalid("schedule"),
        "is not a schedule",
    );
    assert_says(
        &site.server.put(TASK, task("@daily", "Europe/Berln")).await.invalid("time_zone"),
        "Europe/Berlin?",
    );

    let file = site.shared.join("task.yaml");
    for schedule in ["*/5 * * * *", "* * * * *", "@daily"] {
        fs::write(&file, format!("# Tâche\nkind: task\nname: cleanup\nschedule: {schedule}\n")).unwrap();
        assert_says(&site.cli(&["plan", "-f", &file]).await.2, "needs quotes");
    }
    fs::write(
        &file,
        task("30 4 * * *", "Asia/Tokyo").with(json!({"kind": "task", "name": "cleanup"})).to_string(),
    )
    .unwrap();
    let (_, plan, _) = site.cli(&["plan", "-f", &file]).await;
    assert_eq!(plan.matches("04:30:00 JST").count(), 3, "{plan}");
    site.server.get(TASK).await.problem(404, "not_found");

    assert_eq!(site.cli(&["apply", "-f", &file]).await.0, 0);
    assert_says(&site.cli(&["describe", "task", "cleanup"]).await.1, "04:30:00 JST");
    fs::write(&file, site.cli(&["export"]).await.1).unwrap();
    assert_says(&site.cli(&["apply", "-f", &file]).await.1, "No change to task");
}

#[tokio::test]
async fn a_viewer_sees_no_variable_of_a_tasks_manifest_and_a_deployer_runs_only_its_own_apps() {
    let site = Site::start(1).await;
    let mut task = own_task("report", "true");
    task["manifest"]["launchables"]["main"]["env"] = json!({"KEY": "not-for-viewers"});
    site.server.put(TASK, task).await.expect(201);
    let viewer = site.server.grant(json!({"name": "screen", "role": "viewer"})).await;
    for path in [TASK, "/v1/tasks", "/v1/events?kind=task"] {
        let answer = viewer.read(path).await.to_string();
        assert!(answer.contains("cleanup") && !answer.contains("not-for-viewers"), "{answer}");
    }

    let outsider = site.server.grant(json!({"name": "ci", "role": "deployer", "apps": ["other"]})).await;
    for refused in [
        outsider.post("/v1/runs", json!({"task": "cleanup"})),
        outsider.post("/v1/runs", json!({"deployment": "web", "command": ["env"]})),
        outsider.put("/v1/tasks/new", json!({"deployment": "web", "command": ["env"], "app": "other"})),
        outsider.put(TASK, own_task("other", "true")),
    ] {
        refused.await.problem(403, "forbidden");
    }
}

#[tokio::test]
async fn three_servers_run_each_of_a_thousand_tasks_of_one_second_once_and_spread_them() {
    const TASKS: usize = 1000;
    let patient = ["--node-timeout", "10m"];
    let mut server = Server::with(&patient).await;
    let fleet = FakeFleet::start(&server, 5).await;
    fleet.set_agent_version(&["n1", "n2", "n3", "n4", "n5"], Some(env!("CARGO_PKG_VERSION"))).await;
    let task =
        |number| own_task(&format!("app{}", number % 100), "true").with(json!({"schedule": "0 0 29 2 *"}));
    let create = |number| server.put(&format!("/v1/tasks/t{number}"), task(number)).into_future();
    let created: Vec<_> = stream::iter(0..TASKS).map(create).buffered(16).collect().await;
    let leap_day = created[0].expect(201)["status"]["next_run"].take();

    // Moving their slot stands for the wait until it comes.
    server.stop().await;
    let now = chrono::DateTime::<chrono::Utc>::from(std::time::SystemTime::now());
    let soon = json!((now + chrono::TimeDelta::seconds(3)).format("%FT%T.000000Z").to_string());
    let advance = format!(
        "UPDATE objects SET body = replace(body::text, '{leap_day}', '{soon}')::json WHERE kind = 'task'"
    );
    server.database().execute(&advance).await;
    let database = server.database().clone();
    let _others =
        tokio::join!(server.start_again(), Server::on(&database, &patient), Server::on(&database, &patient));

    let count = "SELECT count(*) FROM objects WHERE kind = 'run'";
    eventually("each task has a run", async || (database.number(count).await >= TASKS as i64).then_some(()))
        .await;
    let tasks = server.list("/v1/tasks?limit=5000").await;
    assert!(tasks.iter().all(|task| task["status"]["next_run"] == leap_day));
    let runs = server.list("/v1/runs?limit=5000").await;
    let mut ran = texts(&runs, "task");
    ran.sort();
    assert_eq!(ran, texts(&tasks, "name"));
    let mut by_node = BTreeMap::<_, usize>::new();
    runs.iter().for_each(|run| *by_node.entry(text(&run["status"]["node"])).or_default() += 1);
    assert!(by_node.len() == 5 && by_node.values().all(|count| (100..300).contains(count)), "{by_node:?}");
}
