//! A secret and a log line are planted, and then looked for everywhere.

use crate::support::*;

const SECRET: &str = "hunter2";

fn with_secrets(version: &str) -> Value {
    let location = format!("http://me:{SECRET}@127.0.0.1:1/web.tar.gz?signature={SECRET}");
    let main = script("true")
        .with(json!({"env": {"PASSWORD": format!("{SECRET}-{version}")}, "location": location}));
    json!({
        "id": "web",
        "launchables": {"main": main},
        "files": {"settings.py": {"text": format!("KEY = '{SECRET}-{version}'")}},
        "config": {"db": {"keys": [SECRET], "port": 5432}},
        "status": {"port": "auto", "headers": {"Authorization": format!("Bearer {SECRET}-{version}")}},
    })
}

/// The text of every way of reading, by name.
async fn everything_read_by(api: &Api, roll: &str, since: u64) -> Vec<(String, String)> {
    let mut texts = Vec::new();
    let manifest = format!("manifests/{}", sha_of(&with_secrets("v1")));
    let (roll, wait) = (format!("rolls/{roll}"), format!("rolls/{roll}/wait"));
    for path in [
        "deployments",
        "deployments/web",
        "deployments/web/wait",
        "deployments/idle/wait",
        "daemon-sets",
        "rcs",
        "rolls",
        &roll,
        &wait,
        "pods",
        &manifest,
    ] {
        let reply = api.get(&format!("/v1/{path}")).await;
        assert!(matches!(reply.status, 200 | 409), "{reply:?}");
        texts.push((path.to_owned(), reply.text));
    }
    let mut next = with_secrets("v3");
    next["launchables"]["added"] = next["launchables"]["main"].clone();
    let plan = api.post("/v1/deployments/web/plan", json!({"manifest": next, "node_selector": "*"})).await;
    assert!(plan.expect(200)["diff"].to_string().contains("env.PASSWORD"));
    texts.push(("plan".to_owned(), plan.text));
    for (name, call) in
        [("opening", api.get("/v1/watch")), ("changes", api.get("/v1/watch").query("since", since))]
    {
        texts.push((name.to_owned(), format!("{:?}", call.watch().await.until_synced().await.0)));
    }
    texts
}

#[tokio::test]
async fn secrets_and_log_lines_reach_their_own_deployer_and_no_other_reader() {
    let server = Server::with(&["--log", "trace"]).await;
    let (fleet, since) = (FakeFleet::start(&server, 1).await, server.revision().await);
    // An older agent would not be given a manifest with headers.
    fleet.set_agent_version(&["n1"], Some("0.2.0")).await;
    server.release_web(&with_secrets("v1"), json!({})).await.expect(200);
    let idle = json!({"manifest": with_secrets("v1"), "node_selector": "no=such"});
    server.put("/v1/daemon-sets/idle", idle.clone()).await.expect(201);
    server.put("/v1/deployments/idle", idle.with(json!({"replicas": 0}))).await.expect(201);
    fleet.set(&with_secrets("v2"), Conduct::Failed).await;
    let failure = server
        .release_web(&with_secrets("v2"), json!({"rollout": {"on_failure": "pause"}}))
        .await
        .problem(409, "roll_failed");
    let roll = id_of(&failure["roll"]);
    let tells = |text: &str| text.contains(SECRET) || text.contains(FakeFleet::LOG_TAIL);

    let owner = server.grant(json!({"name": "ci", "role": "deployer", "apps": ["web"]})).await;
    for (way, text) in everything_read_by(&owner, roll, since).await {
        assert!(tells(&text), "{way} shows its owner nothing, so it proves nothing below: {text}");
    }
    for token in
        [json!({"name": "v", "role": "viewer"}), json!({"name": "o", "role": "deployer", "apps": ["db"]})]
    {
        for (way, text) in everything_read_by(&server.grant(token).await, roll, since).await {
            assert!(!tells(&text), "{way} tells: {text}");
        }
    }
    let mut misspelt = with_secrets("v1");
    misspelt["launchables"]["main"]["env"] = json!([SECRET]);
    let refusal = server.post("/v1/rcs", rc(&misspelt, 0)).await.problem(422, "invalid").to_string();
    let events = text_of(&server, "/v1/events").await;
    assert!(events.contains("env.PASSWORD changed"), "{events}");
    for text in [
        events,
        text_of(&server, "/v1/alerts").await,
        text_of(&server, "/metrics").await,
        server.log(),
        refusal,
    ] {
        assert!(!tells(&text) && !text.contains(owner.token()) && !text.contains(server.token()), "{text}");
    }
}

#[tokio::test]
async fn what_a_viewer_has_read_cannot_be_applied_over_the_real_values() {
    let server = Server::with(&["--no-farms"]).await;
    let made = server.put("/v1/deployments/web", rc(&with_secrets("v1"), 0)).await.expect(201);
    let seen = server.grant(json!({"name": "v", "role": "viewer"})).await.read("/v1/deployments/web").await;

    assert_eq!(seen["manifest"]["config"], json!({"db": {"keys": "<redacted>", "port": "<redacted>"}}));
    assert_eq!(seen["status"]["manifest_sha"], made["status"]["manifest_sha"]);
    assert!(server.put("/v1/deployments/web", seen).await.invalid("manifest.config.db").contains("hidden"));
}

#[tokio::test]
async fn a_program_that_cannot_start_is_named_without_the_values_of_its_env() {
    let server = Server::start().await;
    let agent = Agent::start(&server, "n1").await;
    let main = json!({"launchable_type": "exec", "command": ["/opt/${KEY}/run"], "env": {"KEY": SECRET}});
    let failure = server.release_web(&json!({"id": "web", "launchables": {"main": main}}), json!({})).await;
    assert!(failure.text.contains("/opt/${KEY}/run"), "{failure:?}");
    assert!(!(failure.text + &agent.process.stderr()).contains(SECRET));
}

#[tokio::test]
async fn a_database_password_is_in_no_message() {
    let (database, sandbox) = (Database::new().await, Sandbox::new());
    let with_password = format!("{}&password={SECRET}&pasword={SECRET}", database.url());
    let server = Server::through(&with_password, &database, &["--log", "trace"]).await;
    assert!(!(text_of(&server, "/metrics").await + &server.log()).contains(SECRET));

    for url in [
        with_password.replace(database.name(), "absent"),
        format!("postgres://me:{SECRET}@127.0.0.1:port/db"),
        format!("mysql://me:{SECRET}@x"),
    ] {
        let mut command = sandbox.rollfarm();
        command.args(["serve", "--listen", "127.0.0.1:0", "--database-url", &url]);
        let mut server = Process::spawn("the server", &mut command, &sandbox);
        assert_eq!(server.wait().await.code(), Some(1));
        assert!(!server.stderr().contains(SECRET), "{}", server.stderr());
    }
}

/// An error's body holds no secret either, so it must not pass for the answer.
async fn text_of(server: &Api, path: &str) -> String {
    let reply = server.get(path).await;
    reply.expect(200);
    reply.text
}
