//! A value is planted, used, printed and rotated, and then looked for everywhere.

use std::path::Path;

use base64::Engine;
use sha2::{Digest, Sha256};

use super::*;

const PLANTED: [&str; 2] = ["planted-value-one-7f3a9c", "planted-value-two-b81e44"];

/// Each value, as it is and as it might be encoded or hashed.
fn forms() -> Vec<String> {
    let of = |value: &str| {
        let base64 = base64::prelude::BASE64_STANDARD.encode(value);
        [value.to_owned(), base64, hex::encode(value), hex::encode(Sha256::digest(value))]
    };
    PLANTED.into_iter().flat_map(of).collect()
}

fn holds_value(bytes: &[u8]) -> bool {
    forms().iter().any(|form| memchr::memmem::find(bytes, form.as_bytes()).is_some())
}

/// The files under `folder` that hold `is_wanted` bytes.
fn files_with(folder: &Path, is_wanted: &dyn Fn(&[u8]) -> bool) -> Vec<String> {
    let within = |entry: fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => files_with(&entry.path(), is_wanted),
        Ok(kind) if kind.is_file() && fs::read(entry.path()).is_ok_and(|bytes| is_wanted(&bytes)) => {
            vec![entry.path().display().to_string()]
        }
        _ => Vec::new(),
    };
    fs::read_dir(folder).into_iter().flatten().flatten().flat_map(within).collect()
}

/// The answer of every `GET` route of the OpenAPI document, and of the watches and the plan.
async fn everything_read_by(api: &Api, status: &Value, serial: &Value) -> Vec<(String, String)> {
    let document = api.read("/openapi.json").await;
    let mut answers = Vec::new();
    for (template, operations) in document["paths"].as_object().unwrap() {
        if operations["get"].is_null() || ["/v1/watch", "/v1/proxy-work"].contains(&template.as_str()) {
            continue;
        }
        let key = match template.split('/').nth(2).unwrap_or_default() {
            "secrets" => "db",
            "nodes" => "n1",
            "rcs" => text(&status["rc"]),
            "rolls" => text(&status["roll"]),
            "manifests" => text(&status["manifest_sha"]),
            _ => "web",
        };
        let path =
            ["{name}", "{id}", "{sha}"].iter().fold(template.clone(), |path, part| path.replace(part, key));
        let call = api.get(&path.replace("{node}", "n1").replace("{app}", "web"));
        let call = if template.ends_with("}/secrets") { call.query("serial", serial) } else { call };
        answers.push((template.clone(), call.await.text));
    }
    for path in ["/v1/watch", "/v1/watch?since=0", "/v1/watch?kinds=secret_value", "/v1/proxy-work"] {
        if api.get(path).status().await == 200 {
            answers.push((path.to_owned(), format!("{:?}", api.watch(path).await.until_synced().await.0)));
        }
    }
    answers
        .push(("plan".to_owned(), api.post(&format!("{DEPLOYMENT}/plan"), wish(&app("two"), 1)).await.text));
    answers
}

#[tokio::test]
async fn a_planted_value_is_in_its_pod_and_nowhere_else() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.rollfarm();
    command
        .args(["serve", "--data-dir", "data", "--log", "trace"])
        .env("ROLLFARM_ADMIN_TOKEN", "admin-of-the-leak-test");
    let mut server = Server::run(command, &sandbox, "admin-of-the-leak-test").await;
    let agent = Agent::with(&server, "n1", &["--log", "trace"]).await;
    server.create_node("n2", json!({})).await;
    server.patch("/v1/nodes/n2", json!({"scheduling": "cordoned"})).await.expect(200);
    let (_, mut said) = run(&server, "secret set db password --app web", PLANTED[0]).await;
    server.patch(SECRET, json!({"values": {"unused": "not-for-any-pod"}})).await.expect(200);
    let prints = r#"echo "I have $PASSWORD"; cat "$FILES_DIR/key"; [ "${PASSWORD#*two}" = "$PASSWORD" ] && exec sleep 600"#;
    let mut manifest = app("one").with(json!({"files": {"key": {"secret": "db/password"}}}));
    manifest["launchables"]["main"]["command"][2] = json!(prints);
    manifest["status"]["command"][2] = json!(r#"echo "$PASSWORD"; [ "${PASSWORD#*two}" = "$PASSWORD" ]"#);
    server.put(DEPLOYMENT, wish(&manifest, 1)).await.expect(201);
    server.get(&format!("{DEPLOYMENT}/wait")).await.expect(200);
    let failure = run(&server, "secret set db password", PLANTED[1]).await;
    said += &failure.1;
    assert_ran(failure, 3, "I have");
    for line in [
        "logs web",
        "describe secret db",
        "secret list -o yaml",
        "export",
        "events",
        "backup saved --data-dir data",
    ] {
        let (code, output) = run(&server, line, "").await;
        assert_eq!(code, 0, "{output}");
        said += &output;
    }

    let status = server.read(DEPLOYMENT).await["status"].take();
    let serial = server.pod("n1", "web").await["intent"]["serial"].take();
    let tokens = [
        json!({"name": "a", "role": "admin"}),
        json!({"name": "d", "role": "deployer", "apps": ["*"]}),
        json!({"name": "v", "role": "viewer"}),
        json!({"name": "j", "role": "join"}),
        json!({"name": "p", "role": "proxy"}),
        json!({"role": "node", "node": "n2"}),
        json!({"role": "node", "node": "n1"}),
    ];
    let mut found = Vec::new();
    for token in tokens {
        let answers = everything_read_by(&server.grant(token.clone()).await, &status, &serial).await;
        assert!(
            answers.iter().all(|(_, answer)| !answer.contains("sealed") && !answer.contains("not-for-any"))
        );
        let telling = answers.into_iter().filter(|(_, answer)| holds_value(answer.as_bytes()));
        found.extend(telling.map(|(way, answer)| (token["node"].clone(), way, answer)));
    }
    let [(node, way, answer)] = &found[..] else { panic!("{found:#?}") };
    assert_eq!((text(node), way.as_str()), ("n1", "/v1/pods/{node}/{app}/secrets"));
    assert_eq!(answer.parse::<Value>().unwrap(), json!({"values": {"db/password": forms()[1]}}));

    let pid = agent.pids("web")[0];
    assert!(holds_value(&fs::read(format!("/proc/{pid}/environ")).unwrap()));
    for process in fs::read_dir("/proc").unwrap().flatten() {
        assert!(!holds_value(&fs::read(process.path().join("cmdline")).unwrap_or_default()), "{process:?}");
    }
    let dump = sandbox
        .command(programs().await.path_of("pg_restore"))
        .args(["--file", "-", "saved"])
        .output()
        .unwrap()
        .stdout;
    server.stop().await;
    let holds_row = |bytes: &[u8]| memchr::memmem::find(bytes, b"\"sealed\"").is_some();
    assert!(holds_row(&dump) && !holds_value(&dump));
    assert!(files_with(sandbox.path(), &holds_row).iter().any(|file| file.contains("pg_wal")));
    assert_eq!(files_with(sandbox.path(), &holds_value), [""; 0]);
    assert!(!holds_value((said + &agent.process.stderr()).as_bytes()));
}

#[tokio::test]
async fn a_node_gets_values_only_for_the_present_intent_of_its_own_pod() {
    let (server, _keys) = server_with_key(&[]).await;
    let fleet = FakeFleet::start(&server, 1).await;
    fleet.set_agent_version(&["n1"], Some("0.2.0")).await;
    create_secret(&server, "first").await;
    server.put(DEPLOYMENT, wish(&app("one"), 1)).await.expect(201);
    server.get(&format!("{DEPLOYMENT}/wait")).await.expect(200);
    let node = server.grant(json!({"role": "node", "node": "n1"})).await;
    let serial = server.pod("n1", "web").await["intent"]["serial"].as_u64().unwrap();
    let ask = |serial| node.get("/v1/pods/n1/web/secrets").query("serial", serial);

    server.patch(SECRET, password("second")).query("release", false).await.expect(200);
    assert_eq!(ask(serial).await.expect(200), json!({"values": {"db/password": "Zmlyc3Q="}}));
    ask(serial + 1).await.problem(404, "not_found");
    server.patch(DEPLOYMENT, json!({"replicas": 0})).await.expect(200);
    server.get(&format!("{DEPLOYMENT}/wait")).await.expect(200);
    ask(serial).await.problem(404, "not_found");
}
