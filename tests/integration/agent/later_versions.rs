//! An agent under a server of a later version, which a proxy makes of the real one.

use axum::body::{Body, Bytes};
use axum::response::Response;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::proxies::{HttpProxy, head_of};
use super::{POD, reality, scale};
use crate::support::*;

const UNKNOWN_EVENTS: &str = r#"data: {"type":"put","revision":1,"object":{"kind":"visit","app":7}}

data: {"type":"delete","revision":1,"object":{"kind":"visit","app":7}}

data: {"type":"weather","revision":1}

"#;

/// Each watch begins with events that no version knows, and each pod on it has an unknown field. The fields in a
/// manifest's `config.later` are moved to its launchables, so that its sha covers what the agent cannot read.
async fn rewrite(reply: reqwest::Response) -> Response {
    let path = reply.url().path().to_owned();
    let mut response = head_of(&reply);
    *response.body_mut() = if path == "/v1/watch" {
        let with_a_field = |chunk: Bytes| {
            String::from_utf8_lossy(&chunk).replace(r#""kind":"pod""#, r#""kind":"pod","later":{"a":1}"#)
        };
        let unknown = stream::iter([Ok(UNKNOWN_EVENTS.to_owned())]);
        Body::from_stream(unknown.chain(reply.bytes_stream().map_ok(with_a_field)))
    } else if path.starts_with("/v1/manifests/") && reply.status() == 200 {
        let mut manifest: Value = reply.json().await.unwrap();
        if let Some(later) = manifest["config"].as_object_mut().unwrap().remove("later") {
            for launchable in manifest["launchables"].as_object_mut().unwrap().values_mut() {
                *launchable = launchable.take().with(later.clone());
            }
        }
        Body::from(manifest.to_string())
    } else {
        Body::from(reply.bytes().await.unwrap())
    };
    response
}

async fn one_node_under_a_later_server() -> (Server, HttpProxy, Agent) {
    let server = Server::start().await;
    let later = HttpProxy::before(&server, rewrite).await;
    let agent = Agent::with(&server, "n1", &["--server", &later.url]).await;
    (server, later, agent)
}

#[tokio::test]
async fn unknown_kinds_events_and_fields_on_the_watch_are_passed_over() {
    let (server, _later, agent) = one_node_under_a_later_server().await;
    let web = server.settled_rc(rc(&manifest("web", "v1"), 1)).await;
    scale(&server, &web, 0).await;
    server.until_gone(POD).await;
    assert!(!agent.process.stderr().contains("cannot watch"), "{}", agent.process.stderr());
}

#[tokio::test]
async fn nothing_runs_of_a_manifest_that_is_not_understood_and_the_old_version_goes_on() {
    let (server, _later, agent) = one_node_under_a_later_server().await;
    server.release_web(&manifest("web", "v1"), json!({})).await.expect(200);
    let pids = agent.until_pids("web", 1).await;

    let note = "echo > $POD_HOME/ran";
    let files = [("bin/launch", note), ("bin/post-activate", note), ("bin/enable", note)];
    let like_hoist = hoist_pod(&tarball(&agent.sandbox, "v2", &files));
    let like_exec = script_pod("web", note).with(json!({"status": {"command": ["sh", "-c", note]}}));
    let unknown_type = "(launchable_type: rollfarm ".to_owned()
        + env!("CARGO_PKG_VERSION")
        + " does not know this type): upgrade the agent";
    for (manifest, later, cause) in [
        (&like_exec, json!({"launchable_type": "microvm"}), unknown_type.as_str()),
        (&like_hoist, json!({"launchable_type": "microvm"}), &unknown_type),
        (&like_exec, json!({"seccomp": "strict"}), "cannot read all of it: upgrade the agent"),
    ] {
        let manifest = manifest.clone().with(json!({"config": {"later": later}}));
        let paused = json!({"rollout": {"on_failure": "pause"}});
        server.release_web(&manifest, paused).await.problem(409, "roll_failed");
        let failed = reality(&server, POD, |reality| reality["sha"] == sha_of(&manifest)).await;
        assert!(failed["state"] == "failed" && text(&failed["message"]).ends_with(cause), "{failed}");
        assert_eq!(agent.pids("web"), pids);
    }
    assert!(!agent.pod_file("web", "ran").exists());
    assert!(!agent.data_dir().join("pods/web/installs").exists());
}
