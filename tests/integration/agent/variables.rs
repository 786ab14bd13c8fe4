//! `${NAME}` in `env` and in commands.

use std::fs;

use super::{POD, failure_of, one_node, reality, scale, until_message};
use crate::support::*;

#[tokio::test]
async fn path_can_be_extended_for_programs_and_their_check() {
    let (server, agent) = one_node().await;
    let files = [("tools/serve", "echo $PATH > $POD_HOME/path; exec sleep 600"), ("tools/is-up", "true")];
    let main = json!({
        "launchable_type": "exec",
        "location": tarball(&agent.sandbox, "tools", &files),
        "command": ["sh", "-c", "exec serve"],
        "env": {"PATH": "${LAUNCHABLE_ROOT}/tools:${PATH}"},
    });
    let web = json!({"id": "web", "launchables": {"main": main}, "status": {"command": ["is-up"]}});
    server.settled_rc(rc(&web, 1)).await;
    let path = agent.written("web", "path").await;
    assert!(path.ends_with(&format!("/tools:{}", std::env::var("PATH").unwrap())), "{path}");
}

#[tokio::test]
async fn a_command_that_its_env_makes_huge_is_refused_and_an_agent_that_has_one_survives_it() {
    let (server, mut agent) = one_node().await;
    let huge = json!(["echo", "${A}".repeat(25_000)]);
    let main = script("exec sleep 600").with(json!({"env": {"A": "x".repeat(100_000)}}));
    let with_check = |command: &Value| {
        rc(&json!({"id": "web", "launchables": {"main": main}, "status": {"command": command}}), 1)
    };
    let refusal = server.post("/v1/rcs", with_check(&huge)).await.invalid("manifest.status.command");
    assert!(refusal.contains("over 6 MiB"), "{refusal}");

    // This is the run that 0.1.0 left.
    let web = server.settled_rc(with_check(&json!(["true"]))).await;
    agent.stop().await;
    let file = agent.data_dir().join("pods/web/run.json");
    let mut run: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    run["check"]["probe"]["command"]["command"] = huge.clone();
    run["programs"]["main"]["command"] = huge;
    fs::write(file, run.to_string()).unwrap();
    agent.start_again();
    until_message(&server, POD, "cannot start: with its variables filled in it is over 6 MiB").await;
    send_signal(agent.supervisors("web")[0], Signal::TERM);
    let failed = reality(&server, POD, |reality| reality["state"] == "failed").await;
    assert!(
        text(&failed["message"]).starts_with("main ") && failed.to_string().contains("6 MiB"),
        "{failed}"
    );
    scale(&server, &web, 0).await;
    server.until_gone(POD).await;
}

#[tokio::test]
async fn a_large_env_is_not_copied_for_each_of_many_entry_points() {
    let (server, agent) = one_node().await;
    let names: Vec<_> = (0..64).map(|number| format!("bin/launch/{number}")).collect();
    let files: Vec<_> = names.iter().map(|name| (name.as_str(), "exec sleep 600")).collect();
    let mut web = hoist_pod(&tarball(&agent.sandbox, "many", &files));
    web["launchables"]["app"]["env"] = json!({"A": "x".repeat(100_000)});
    let failed = failure_of(&server, &web).await;
    assert!(text(&failed["message"]).contains("take over 4 MiB"), "{failed}");
}

#[tokio::test]
async fn a_hoist_artifact_is_told_its_entry_point_and_its_limits_as_in_p2() {
    let server = Server::start().await;
    let agent = Agent::with(&server, "n1", &["--cgroup", "no-cgroup"]).await;
    let tell = r#"cd $POD_HOME; cp $PLATFORM_CONFIG_PATH platform; cp $RESOURCE_LIMIT_PATH limits
echo $ENTRY_POINT > entry-point; exec sleep 600"#;
    let mut web = hoist_pod(&tarball(&agent.sandbox, "p2", &[("bin/launch/server", tell)]));
    web["launchables"]["app"]["cgroup"] = json!({"memory": "1G"});
    server.settled_rc(rc(&web.with(json!({"resource_limits": {"cgroup": {"cpus": 2}}})), 1)).await;

    assert_eq!(agent.written("web", "entry-point").await, "bin/launch/server");
    let read = async |name| serde_saphyr::from_str::<Value>(&agent.written("web", name).await).unwrap();
    let launchables = json!({"app": {"cgroup": {"memory": 1 << 30}}});
    assert_eq!(read("platform").await, launchables);
    assert_eq!(read("limits").await, json!({"pod": {"web": {"cpus": 2}}, "launchables": launchables}));
}
