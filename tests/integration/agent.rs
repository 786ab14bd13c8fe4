//! Real agents running real processes.

mod addresses;
#[cfg(feature = "interop-tests")]
mod archives;
mod artifacts;
mod checks;
mod files;
mod full_disks;
mod inheritance;
mod joining;
mod later_versions;
mod launching;
mod lifecycle;
mod limits;
mod logs;
mod many_programs;
mod mishaps;
mod proxies;
mod restart_after;
mod secrets;
mod stop_signals;
mod stopping;
mod surviving;
mod variables;

use crate::support::*;

const POD: &str = "/v1/pods/n1/web";

/// A server with one agent, `n1`.
async fn one_node() -> (Server, Agent) {
    let server = Server::start().await;
    let agent = Agent::start(&server, "n1").await;
    (server, agent)
}

/// Waits until the pod's reality answers its intent and `is_wanted`, and returns that reality.
#[track_caller]
fn reality(server: &Api, pod: &str, is_wanted: impl Fn(&Value) -> bool) -> impl Future<Output = Value> {
    let answered = server.until(pod, move |pod| {
        pod["reality"].is_object()
            && pod["reality"]["serial"] == pod["intent"]["serial"]
            && is_wanted(&pod["reality"])
    });
    async { answered.await["reality"].take() }
}

/// Waits until the pod's message has these words, and returns its reality.
async fn until_message(server: &Api, pod: &str, words: &str) -> Value {
    reality(server, pod, |reality| reality["message"].as_str().is_some_and(|said| said.contains(words))).await
}

/// Places one pod, and waits until it has failed.
async fn failure_of(server: &Api, manifest: &Value) -> Value {
    server.create_rc(rc(manifest, 1)).await;
    let pod = format!("/v1/pods/n1/{}", id_of(manifest));
    reality(server, &pod, |reality| reality["state"] == "failed").await
}

async fn scale(server: &Api, rc: &Value, replicas: u32) {
    server.patch(&path_of(rc), json!({"replicas": replicas})).await.expect(200);
}
