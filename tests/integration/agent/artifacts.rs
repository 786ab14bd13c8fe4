//! Downloading, verifying, unpacking and pruning.

use std::fs;

use sha2::{Digest, Sha256};

use super::{POD, failure_of, one_node, until_message};
use crate::support::*;

fn version(sandbox: &Sandbox, name: &str) -> String {
    tarball(sandbox, name, &[("bin/launch", &format!("echo {name} > $POD_HOME/version; exec sleep 600"))])
}

fn with_field(mut manifest: Value, field: &str, value: impl Into<Value>) -> Value {
    manifest["launchables"]["app"][field] = value.into();
    manifest
}

fn installs(agent: &Agent) -> usize {
    let entries = fs::read_dir(agent.data_dir().join("pods/web/installs/app")).unwrap();
    entries.filter(|entry| entry.as_ref().unwrap().file_type().unwrap().is_dir()).count()
}

#[tokio::test]
async fn a_download_survives_hiccups_and_old_installs_are_pruned_but_a_rollback_needs_none() {
    let (server, agent) = one_node().await;
    let files = FileServer::of(&agent.sandbox).await;
    let [v1, v2, v3] = ["v1", "v2", "v3"].map(|name| version(&agent.sandbox, name));
    let checksum = hex::encode_upper(Sha256::digest(fs::read(&v1).unwrap()));
    files.fail_next(&[503, 502]);
    server
        .release_web(&with_field(hoist_pod(&files.url(&v1)), "sha256", checksum), json!({}))
        .await
        .expect(200);
    assert_eq!((agent.written("web", "version").await.as_str(), files.requests_for(&v1)), ("v1", 3));

    for file in [&v2, &v3] {
        server.release_web(&hoist_pod(&files.url(file)), json!({})).await.expect(200);
    }
    eventually("v1 is pruned", async || (installs(&agent) == 2).then_some(())).await;
    let broken = tarball(&agent.sandbox, "broken", &[("bin/launch", "exit 1")]);
    let never_passes = hoist_pod(&files.url(&broken)).with(json!({"status": {"command": ["false"]}}));
    let problem = server.release_web(&never_passes, json!({})).await.problem(409, "roll_failed");
    assert_eq!(problem["phase"], "rolled_back");
    server.release_web(&hoist_pod(&files.url(&v2)), json!({})).await.expect(200);
    assert_eq!([&v2, &v3].map(|file| files.requests_for(file)), [1, 1]);
    let current = agent.data_dir().join("pods/web/installs/app/current/bin/launch");
    assert!(fs::read_to_string(current).unwrap().contains("echo v2"));
}

#[tokio::test]
async fn a_failed_install_says_why_and_leaves_the_old_version_serving() {
    let server = Server::start().await;
    let agent =
        Agent::with(&server, "n1", &["--max-artifact-size", "100K", "--download-timeout", "200ms"]).await;
    let (files, sandbox) = (FileServer::of(&agent.sandbox).await, &agent.sandbox);
    server.release_web(&http_pod("web", "v1"), json!({})).await.expect(200);
    let (port, pids) = (server.read(POD).await["reality"]["port"].take(), agent.pids("web"));

    fs::write(sandbox.join("page.html"), "<html>Please log in</html>").unwrap();
    fs::write(sandbox.join("large.tar.gz"), vec![0; 200_000]).unwrap();
    let bomb = tarball(sandbox, "bomb", &[("bin/launch", &"#".repeat(200_000))]);
    let nested = tarball(sandbox, "nested", &[("web-2/bin/launch", "true")]);
    let scripts_only = tarball(sandbox, "scripts", &[("bin/enable", "true")]);
    let wrong_sum = with_field(hoist_pod(&version(sandbox, "v2")), "sha256", "0".repeat(64));
    let with_secret = files.url("missing.tar.gz?signature=secret").replace("//", "//me:secret@");
    let in_registry =
        json!({"id": "web", "launchables": {"app": {"launchable_type": "hoist", "version": {"id": "2"}}}});
    for (manifest, cause) in [
        (hoist_pod(&with_secret), "missing.tar.gz: the server answered 404"),
        (hoist_pod("file:///no/such.tar.gz"), "cannot read /no/such.tar.gz: No such file"),
        (hoist_pod(&files.url("page.html")), "it is not a .tar.gz"),
        (hoist_pod(&files.url("large.tar.gz")), "it is over 100K"),
        (hoist_pod(&bomb), "it unpacks to over 100K"),
        (hoist_pod(&nested), "it has no bin/launch, but web-2/bin/launch"),
        (hoist_pod(&scripts_only), "it has no bin/launch, and a hoist launchable must run something"),
        (wrong_sum, "and the manifest wants 0000"),
        (in_registry, "give it a location"),
        (hoist_pod(&files.url(FileServer::HANGING)), "it timed out"),
    ] {
        let paused = json!({"rollout": {"on_failure": "pause"}});
        server.release_web(&manifest, paused).await.problem(409, "roll_failed");
        let failed = until_message(&server, POD, cause).await;
        assert_eq!((&failed["state"], &failed["sha"]), (&json!("failed"), &json!(sha_of(&manifest))));
        assert!(!failed.to_string().contains("secret"), "{failed}");
    }
    assert_eq!((ask(&port).await.unwrap().release.as_str(), agent.pids("web")), ("v1", pids.clone()));
    let problem =
        server.release_web(&hoist_pod("/no/such.tar.gz"), json!({})).await.problem(409, "roll_failed");
    assert_eq!((&problem["phase"], agent.pids("web")), (&json!("rolled_back"), pids.clone()));
    server.post("/v1/deployments/web/rollback", json!({})).await.expect(200);
    server.post("/v1/deployments/web/restart", json!({})).await.expect(200);
    server.get("/v1/deployments/web/wait").await.expect(200);
    assert_ne!(agent.pids("web"), pids);
    assert!(!agent.process.stderr().contains("secret"));
}

#[tokio::test]
async fn a_pod_that_hangs_in_its_install_holds_up_no_other_and_a_corrected_manifest_goes_ahead() {
    let server = Server::start().await;
    let agent = Agent::with(&server, "n1", &["--download-timeout", "1h"]).await;
    let files = FileServer::of(&agent.sandbox).await;
    let hanging =
        json!({"manifest": hoist_pod(&files.url(FileServer::HANGING)), "node_selector": "*", "replicas": 1});
    server.put("/v1/deployments/web", hanging).await.expect(201);
    assert_eq!(until_message(&server, POD, "it is installing http://").await["state"], "installing");

    server.settled_rc(rc(&http_pod("other", "v1"), 1)).await;
    server.release_web(&hoist_pod(&version(&agent.sandbox, "v1")), json!({})).await.expect(200);
}

#[tokio::test]
async fn a_full_disk_is_a_failure_that_clears_once_there_is_room() {
    let (server, sandbox) = (Server::start().await, Sandbox::new());
    let disk = sandbox.join("agent/pods/web/installs");
    fs::create_dir_all(&disk).unwrap();
    let mut unshare = sandbox.command("unshare");
    unshare.args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
    let fill =
        r#"mount -t tmpfs -o size=1m small "$0" && head -c 1048576 /dev/zero > "$0/filler" && exec "$@""#;
    unshare.args(["--mount", "sh", "-c", fill, &disk, env!("CARGO_BIN_EXE_rollfarm")]);
    let agent = Agent::run(Agent::command(unshare, &sandbox, &server, "n1"), &sandbox, "n1");
    agent.until_logged("joined").await;

    let failed = failure_of(&server, &hoist_pod(&version(&sandbox, "v1"))).await;
    assert!(text(&failed["message"]).contains("data folder is full"), "{failed}");
    fs::remove_file(format!("/proc/{}/root{disk}/filler", agent.process.pid())).unwrap();
    server.until(POD, |pod| pod["healthy"] == true).await;
}

#[tokio::test]
async fn entry_points_and_an_exec_with_a_location_run_from_their_installs() {
    let (server, agent) = one_node().await;
    let note = r#"echo "$LAUNCHABLE_ID $([ "$PWD" = "$LAUNCHABLE_ROOT" ] && cat data | tail -n 1)" > $POD_HOME/$POD_PROGRAM; exec sleep 600"#;
    let files = [("bin/launch/a", note), ("bin/launch/b", note), ("bin/worker", note), ("data", "packed")];
    let location = tarball(&agent.sandbox, "many", &files);
    let launchables = json!({
        "plain": {"launchable_type": "hoist", "location": location},
        "named": {"launchable_type": "hoist", "location": location, "entry_points": ["bin/worker"]},
        "exec": {"launchable_type": "exec", "location": format!("file://{location}"), "command": ["bin/worker"]},
    });
    server.settled_rc(rc(&json!({"id": "web", "launchables": launchables}), 1)).await;
    for (program, launchable) in
        [("plain.a", "plain"), ("plain.b", "plain"), ("named", "named"), ("exec", "exec")]
    {
        assert_eq!(agent.written("web", program).await, format!("{launchable} packed"));
    }
    agent.until_pids("web", 4).await;
}

#[tokio::test]
async fn an_artifact_belongs_to_the_pods_user_who_cannot_have_the_agent_read_for_them() {
    let (server, agent) = one_node().await;
    let launch = "echo $(stat -c %U bin/launch) > $POD_HOME/owner; exec sleep 600";
    let location = tarball(&agent.sandbox, "private", &[("bin/launch", launch)]);
    let set_mode =
        |mode| fs::set_permissions(&location, std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
    set_mode(0o600);
    let failed = failure_of(&server, &hoist_pod(&location).with(json!({"run_as": "nobody"}))).await;
    if rustix::process::geteuid().is_root() {
        assert_eq!(failed["message"], format!("nobody may not read {location}"));
        set_mode(0o644);
        assert_eq!(agent.written("web", "owner").await, "nobody");
    } else {
        assert!(text(&failed["message"]).contains("does not run as root"), "{failed}");
    }
}

#[tokio::test]
async fn the_installs_of_a_pod_that_left_long_ago_are_freed_and_its_home_is_not() {
    let (server, mut agent) = one_node().await;
    let web = server.settled_rc(rc(&hoist_pod(&version(&agent.sandbox, "v1")), 1)).await;
    agent.written("web", "version").await;
    super::scale(&server, &web, 0).await;
    server.until_gone(POD).await;
    agent.stop().await;
    assert_eq!(installs(&agent), 1);

    let folder = agent.data_dir().join("pods/web");
    fs::File::open(&folder).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    agent.start_again();
    eventually("the installs are gone", async || (!folder.join("installs").exists()).then_some(())).await;
    assert!(agent.pod_file("web", "version").exists());
}

#[tokio::test]
async fn a_new_location_with_the_last_versions_checksum_is_no_success() {
    let (server, agent) = one_node().await;
    let [v1, v2] = ["v1", "v2"].map(|name| version(&agent.sandbox, name));
    let checksum = hex::encode(Sha256::digest(fs::read(&v1).unwrap()));
    let release = async |file| {
        server.release_web(&with_field(hoist_pod(file), "sha256", checksum.clone()), json!({})).await
    };
    release(&v1).await.expect(200);
    assert!(release(&v2).await.problem(409, "roll_failed").to_string().contains("has the sha256"));
}

#[tokio::test]
async fn one_binary_or_script_runs_under_the_name_of_its_location() {
    let (server, agent) = one_node().await;
    let files = FileServer::of(&agent.sandbox).await;
    fs::write(agent.sandbox.join("nap"), fs::read("/bin/sleep").unwrap()).unwrap();
    fs::write(agent.sandbox.join("greet"), "#!/bin/sh\necho hello > $POD_HOME/said; exec sleep 600").unwrap();
    let launchables = json!({
        "binary": {"launchable_type": "exec", "location": files.url("nap?v=2"), "command": ["./nap", "600"]},
        "script": {"launchable_type": "hoist", "location": agent.sandbox.join("greet"), "entry_points": ["greet"]},
    });
    server.release_web(&json!({"id": "web", "launchables": launchables}), json!({})).await.expect(200);
    assert_eq!(agent.written("web", "said").await, "hello");
    agent.until_pids("web", 2).await;
}
