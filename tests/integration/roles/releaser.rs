//! The role for pipelines. `every_route` has the routes that it may not call at all.

use crate::support::*;

const WEB: &str = "/v1/deployments/web";
const BUILDS: &str = "https://builds.example.com/web";

fn built(version: &str) -> Value {
    let main = script("true")
        .with(json!({"location": format!("{BUILDS}/{version}.tar"), "env": {"PASSWORD": "hunter2"}}));
    json!({"id": "web", "launchables": {"main": main}})
}

async fn releaser(server: &Server, app: &str) -> (Api, Shell) {
    let line = format!(
        "token create ci --role releaser --app {app} --source {BUILDS} --source registry.example.com/web --source https://mirror.example.com"
    );
    let token = Shell::at(server).ok(&line).await;
    (server.with_token(&token), Shell::with(&[("ROLLFARM_SERVER", server.url()), ("ROLLFARM_TOKEN", &token)]))
}

#[tokio::test]
async fn it_ships_steers_and_rolls_back_and_sees_why_a_release_failed_but_no_private_value() {
    let server = Server::start().await;
    let fleet = FakeFleet::start(&server, 2).await;
    let rollout = json!({"min_healthy_time": "0s", "stages": [{"replicas": 1, "hold": "manual"}]});
    server.release_web(&built("1"), json!({"replicas": 2})).await.expect(200);
    server.patch(WEB, json!({"rollout": rollout})).await.expect(200);
    let (api, shell) = releaser(&server, "web").await;
    let mut watch = api.watch("/v1/watch?kinds=deployment,rc").await;

    let mut shown = shell.ok(&format!("deploy web --artifact {BUILDS}/2.tar --no-wait -o json")).await;
    server.until(WEB, |web| web["status"]["phase"] == "holding").await;
    shell.run("promote web --force").await.fails_with(1, "A releaser cannot force a gate");
    for command in ["pause web", "resume web", "promote web", "wait web", "rollback web"] {
        shown += &shell.ok(command).await;
    }

    fleet.set(&built("3"), Conduct::Failed).await;
    shell.run(&format!("deploy web --artifact {BUILDS}/3.tar")).await.exits(3).says(FakeFleet::LOG_TAIL);
    shell.run("retry web").await.exits(3).says(FakeFleet::LOG_TAIL);
    let (_, outsider) = releaser(&server, "db").await;
    let told = outsider.run("wait web").await.exits(3);
    assert!(!(told.stdout + &told.stderr).contains(FakeFleet::LOG_TAIL));

    // A rollback passes every gate, so it must not be a way to ship what one has turned back.
    shell.run("rollback web --release 4").await.exits(1).says("a release that never succeeded");
    api.post(&format!("{WEB}/retry?force"), json!({})).await.problem(403, "forbidden");
    let again = || api.post(&format!("{WEB}/rollback"), json!({"release": 2})).header("idempotency-key", "1");
    for _ in 0..2 {
        shown += &again().await.expect(200).to_string();
    }
    shown +=
        &format!("{:?}", watch.changes_through(server.read(WEB).await["version"].as_u64().unwrap()).await);
    shown += &api.get(&format!("/v1/manifests/{}", sha_of(&built("2")))).await.text;
    assert!(shown.contains("<redacted>") && !shown.contains("hunter2"), "{shown}");
}

#[tokio::test]
async fn it_ships_only_from_its_sources_and_no_deploy_takes_credentials_to_another_origin() {
    let (server, _keys) = server_with_key(&["--no-farms"]).await;
    server.put("/v1/secrets/login", json!({"apps": ["web"], "values": {"key": "a:b"}})).await.expect(201);
    let mut manifest = built("1");
    manifest["launchables"]["main"]["secret_headers"] = json!({"Authorization": "login/key"});
    manifest["launchables"]["side"] = json!({"launchable_type": "container", "image": "registry.example.com/web:1", "registry_auth": "login/key"});
    manifest["launchables"]["of-host"] = script("true");
    manifest["launchables"]["vendors"] =
        script("true").with(json!({"location": "https://vendor.example/1.tar"}));
    server.put(WEB, rc(&manifest, 0)).await.expect(201);
    let (api, _) = releaser(&server, "web").await;
    let deploy = |api: &Api, field: &str, value: &str| {
        let launchable = if field == "image" { "side" } else { "main" };
        api.post(&format!("{WEB}/deploy"), json!({field: value, "launchable": launchable}))
    };
    for sidecar in ["of-host", "vendors"] {
        let request = json!({"location": format!("{BUILDS}/2.tar"), "launchable": sidecar});
        api.post(&format!("{WEB}/deploy"), request).await.problem(403, "forbidden");
    }

    for (field, outside) in [
        ("location", "https://builds.example.com/webshop/2.tar"),
        ("location", "https://builds.example.com/web/../db/2.tar"),
        ("location", "https://builds.example.com.other.example/web/2.tar"),
        ("location", "/tmp/2.tar"),
        ("image", "registry.example.com/webshop:2"),
    ] {
        assert!(
            text(&deploy(&api, field, outside).await.problem(403, "forbidden")["detail"])
                .contains("ships only from")
        );
    }
    for api in [&api, &server] {
        assert!(
            deploy(api, "location", "https://mirror.example.com/2.tar")
                .await
                .invalid("location")
                .contains("secret_headers")
        );
    }
    assert!(deploy(&server, "image", "other.example/web:2").await.invalid("image").contains("registry_auth"));
    deploy(&api, "location", &format!("{BUILDS}/2.tar")).await.expect(200);
    deploy(&api, "image", "registry.example.com/web:2").await.expect(200);
}

#[tokio::test]
async fn it_sees_why_a_migration_failed_and_the_output_of_no_other_run() {
    let (server, files) = (Server::start().await, Sandbox::new());
    let _agent = Agent::start(&server, "n1").await;
    let build =
        |name, migration| tarball(&files, name, &[("bin/launch", "exec sleep 600"), ("migrate", migration)]);
    let hooks = json!({"hooks": {"before": {"command": ["./migrate"]}}});
    server.release_web(&hoist_pod(&build("good", "true")), hooks).await.expect(200);
    let token = json!({"name": "ci", "role": "releaser", "apps": ["web"], "sources": [files.path()]});
    let api = server.grant(token).await;
    let shell = Shell::with(&[("ROLLFARM_SERVER", server.url()), ("ROLLFARM_TOKEN", api.token())]);
    let broken = build("bad", "echo no such table; exit 1");
    shell.run(&format!("deploy web --artifact {broken}")).await.exits(3).says("no such table");

    let run = server
        .post("/v1/runs", json!({"deployment": "web", "command": ["sh", "-c", "echo private; exit 1"]}))
        .await
        .expect(201);
    assert!(text(&server.until_phase(&run, "failed").await["status"]["log_tail"]).contains("private"));
    assert!(api.read(&path_of(&run)).await["status"]["log_tail"].is_null());
}
