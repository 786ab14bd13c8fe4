//! How the values of secrets reach a pod, and where they must not turn up.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use axum::Router;
use axum::body::Body;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio_util::task::AbortOnDropHandle;

use super::proxies::{HttpProxy, head_of};
use super::{POD, reality, until_message};
use crate::support::*;

const LOGS: &str = "/v1/pods/n1/web/logs";
/// Adds a line for each start, and prints the value too.
const NOTES_THE_WORD: &str = r#"echo "word: $WORD"; echo "$WORD" >> starts; exec sleep 600"#;

/// One node, and the secret `shop`.
pub async fn one_node_with(values: Value) -> (Server, Agent) {
    let server = server_with(values).await;
    let agent = Agent::start(&server, "n1").await;
    (server, agent)
}

pub async fn server_with(values: Value) -> Server {
    // The server reads the key again whenever it starts, so the folder lasts as long as the tests do.
    static KEYS: LazyLock<Sandbox> = LazyLock::new(|| {
        let folder = Sandbox::new();
        fs::write(folder.join("key"), "5e".repeat(32)).unwrap();
        folder
    });
    let server = Server::with(&["--secret-key-file", &KEYS.join("key")]).await;
    server.put("/v1/secrets/shop", json!({"apps": ["*"], "values": values})).await.expect(201);
    server
}

pub fn binary(bytes: &[u8]) -> Value {
    json!({"base64": BASE64_STANDARD.encode(bytes)})
}

/// Returns the outcome of the release that it causes.
pub async fn rotate(server: &Api, word: Value) -> Reply {
    server.patch("/v1/secrets/shop", json!({"values": {"word": word}})).await.expect(200);
    server.get("/v1/secrets/shop/wait?timeout=1m").await
}

fn pod_with_word(text: &str) -> Value {
    json!({"id": "web", "launchables": {"main": script(text).with(json!({"secret_env": {"WORD": "shop/word"}}))}})
}

async fn until_starts(agent: &Agent, wanted: &[&str]) {
    let are_wanted = async || (agent.written("web", "starts").await == wanted.join("\n")).then_some(());
    eventually(&format!("it has started with {wanted:?}"), are_wanted).await;
}

/// The agent's own files that have the value, plain or encoded.
fn files_with(agent: &Agent, value: &str) -> Vec<String> {
    let mut grep = agent.sandbox.command("grep");
    grep.args(["-rlF", "--exclude-dir=home", "-e", value, "-e", &BASE64_STANDARD.encode(value), "agent"]);
    String::from_utf8(grep.output().unwrap().stdout).unwrap().lines().map(str::to_owned).collect()
}

async fn node_tokens(server: &Api) -> Vec<Value> {
    server.list("/v1/tokens").await.into_iter().filter(|token| token["role"] == "node").collect()
}

async fn serve<F>(
    answer: impl Fn(Uri, HeaderMap) -> F + Clone + Send + Sync + 'static,
) -> (String, AbortOnDropHandle<()>)
where
    F: Future<Output = Response> + Send + 'static,
{
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let serving =
        tokio::spawn(async { axum::serve(listener, Router::new().fallback(answer)).await.unwrap() });
    (url, AbortOnDropHandle::new(serving))
}

#[tokio::test]
async fn values_reach_programs_scripts_and_checks_byte_for_byte_and_no_command_line() {
    let awkward = b" two\nlines 'a' \"b\" $HOME ${PORT} \\ \xff\xfe\n".to_vec();
    let large = "0123456789abcdef".repeat(4096);
    let (server, agent) = one_node_with(json!({"awkward": binary(&awkward), "large": large})).await;
    let note =
        |name: &str| format!(r#"cd $POD_HOME; printf '%s|%s' "$A" "$L" > {name}.new; mv {name}.new {name}"#);
    let launch = format!("{}; exec sleep 600", note("program"));
    let location =
        tarball(&agent.sandbox, "v1", &[("bin/launch", &launch), ("bin/post-activate", &note("script"))]);
    let secret_env = json!({"A": "shop/awkward", "L": "shop/large"});
    let names_one = json!({
        "launchable_type": "exec",
        "command": ["sh", "-c", r#"echo "$0 $COPY" > words; exec sleep 600"#, "${A}"],
        "env": {"COPY": "${A}"},
        "secret_env": secret_env,
    });
    let app = json!({"launchable_type": "hoist", "location": location, "secret_env": secret_env});
    let web = json!({
        "id": "web",
        "launchables": {"app": app, "names": names_one, "other": script(r#"echo "[$A]" > other; exec sleep 600"#)},
        "status": {"port": "auto", "command": ["sh", "-c", note("check")]},
    });
    server.release_web(&web, json!({})).await.expect(200);
    let wanted = [&awkward[..], b"|", large.as_bytes()].concat();
    for name in ["program", "script", "check"] {
        let found = eventually(name, async || fs::read(agent.pod_file("web", name)).ok()).await;
        assert!(found == wanted, "{name}: {:.200}", found.escape_ascii().to_string());
    }
    assert_eq!(agent.written("web", "words").await, "${A} ${A}");
    assert_eq!(agent.written("web", "other").await, "[]");
}

#[tokio::test]
async fn a_host_keeps_only_the_present_values_and_restarts_with_them_while_no_server_answers() {
    let (mut server, mut agent) = one_node_with(json!({"word": "first-word"})).await;
    server.release_web(&pod_with_word(NOTES_THE_WORD), json!({})).await.expect(200);
    until_starts(&agent, &["first-word"]).await;
    rotate(&server, json!("second-word")).await.expect(200);
    let mut starts = vec!["first-word", "second-word"];
    until_starts(&agent, &starts).await;
    assert_eq!(files_with(&agent, "first-word"), [""; 0]);
    assert_eq!(files_with(&agent, "second-word"), ["agent/pods/web/run.json"]);
    let run_file = agent.data_dir().join("pods/web/run.json");
    assert_eq!(run_file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(serde_json::from_slice::<Value>(&fs::read(run_file).unwrap()).unwrap()["format"], 2);

    server.call(Method::POST, "/v1/pods/n1/web/restart").await.expect(200);
    starts.push("second-word");
    until_starts(&agent, &starts).await;

    server.kill().await;
    agent.kill().await;
    assert!(!agent.process.stderr().contains("-word"));
    send_signal(agent.supervisors("web")[0], Signal::KILL);
    agent.start_again();
    starts.push("second-word");
    until_starts(&agent, &starts).await;

    server.start_again().await;
    server.patch("/v1/deployments/web", json!({"replicas": 0})).await.expect(200);
    server.until_gone(POD).await;
    assert_eq!(files_with(&agent, "second-word"), [""; 0]);
}

#[tokio::test]
async fn a_pod_that_is_restarted_for_its_check_has_its_values() {
    let (server, agent) = one_node_with(json!({"word": "first-word"})).await;
    let on_second_start =
        json!({"command": ["sh", "-c", "[ $(wc -l < starts) -gt 1 ]"], "restart_after": "1s"});
    server.settled_rc(rc(&pod_with_word(NOTES_THE_WORD).with(json!({"status": on_second_start})), 1)).await;
    until_starts(&agent, &["first-word"; 2]).await;
}

#[tokio::test]
async fn a_value_that_cannot_be_a_variable_is_named_and_its_rollback_restarts_nothing() {
    let (server, agent) = one_node_with(json!({"word": "first-word"})).await;
    server.release_web(&pod_with_word(NOTES_THE_WORD), json!({})).await.expect(200);
    until_starts(&agent, &["first-word"]).await;
    let pids = agent.until_pids("web", 1).await;

    let outcome = rotate(&server, binary(b"unseen\0word")).await.problem(409, "roll_failed");
    assert_eq!(outcome["phase"], "rolled_back", "{outcome}");
    let said = outcome.to_string();
    assert!(said.contains("the secret shop/word has a NUL byte") && !said.contains("unseen"), "{said}");
    reality(&server, POD, |reality| reality["health"] == "passing").await;
    assert_eq!(agent.pids("web"), pids);
}

#[tokio::test]
async fn a_pod_that_outlived_a_failed_release_is_taken_up_again_only_with_the_same_values() {
    let (server, agent) = one_node_with(json!({"word": "first-word"})).await;
    let web = pod_with_word(NOTES_THE_WORD);
    server.release_web(&web, json!({})).await.expect(200);
    until_starts(&agent, &["first-word"]).await;
    server.release_web(&hoist_pod("/no/such.tar.gz"), json!({})).await.problem(409, "roll_failed");
    reality(&server, POD, |reality| reality["health"] == "passing").await;
    until_starts(&agent, &["first-word"]).await;

    let paused = json!({"rollout": {"on_failure": "pause"}});
    server.release_web(&hoist_pod("/no/other.tar.gz"), paused).await.problem(409, "roll_failed");
    server
        .patch("/v1/secrets/shop?release=false", json!({"values": {"word": "second-word"}}))
        .await
        .expect(200);
    server.release_web(&web, json!({})).await.expect(200);
    until_starts(&agent, &["first-word", "second-word"]).await;
}

#[tokio::test]
async fn printed_values_are_masked_in_logs_in_tails_and_after_a_rotation() {
    let values = json!({"word": "first-word", "url": "postgres://shop:p%40ssword@db/shop"});
    let (server, agent) = one_node_with(values).await;
    // The second half of the word is printed only once the first has been read.
    let prints = r#"printf 'begun\nhalves: %s' "${WORD%-*}"; until [ -e cue ]; do sleep 0.05; done; echo -word
        echo "cannot log in with p@ssword"; exec sleep 600"#;
    let mut web = pod_with_word(prints).with(json!({"status": {"command": ["test", "!", "-e", "ill"]}}));
    web["launchables"]["main"]["secret_env"]["URL"] = json!("shop/url");
    server.release_web(&web, json!({})).await.expect(200);
    let follower = server.cli(&["logs", "web", "-f"]);
    follower.until_said("halves: ").await;
    fs::write(agent.pod_file("web", "cue"), "").unwrap();
    follower.until_said("cannot log in with ***\n").await;
    assert!(
        !follower.stdout().contains("first") && !follower.stdout().contains("word"),
        "{}",
        follower.stdout()
    );

    rotate(&server, json!("second-word")).await.expect(200);
    let of_one_run = ["begun", "halves: ***", "cannot log in with ***"];
    server.until(LOGS, |logs| logs["programs"][0]["lines"] == json!([of_one_run; 2].concat())).await;
    fs::write(agent.pod_file("web", "ill"), "").unwrap();
    let ill = reality(&server, POD, |reality| reality["health"] == "critical").await;
    assert_eq!(ill["log_tail"], of_one_run.join("\n"));
}

#[tokio::test]
async fn a_value_is_masked_in_a_scripts_output_and_in_a_checks_redirect() {
    let (server, agent) = one_node_with(json!({"word": "first?word"})).await;
    let files = [
        ("bin/launch", "exec sleep 600"),
        ("bin/post-activate", r#"echo "with $WORD"; [ -e $POD_HOME/cue ]"#),
    ];
    let (url, _serving) = serve(async |_, _| Redirect::to("/keys/first?word").into_response()).await;
    let port: u16 = url.rsplit(':').next().unwrap().parse().unwrap();
    let mut web = hoist_pod(&tarball(&agent.sandbox, "v1", &files))
        .with(json!({"status": {"port": port, "http": true}}));
    web["launchables"]["app"]["secret_env"] = json!({"WORD": "shop/word"});
    let failed = super::failure_of(&server, &web).await;
    assert!(text(&failed["log_tail"]).contains("with ***\n"), "{failed}");
    fs::write(agent.pod_file("web", "cue"), "").unwrap();
    until_message(&server, POD, "a redirect to /keys/***, and").await;
}

#[tokio::test]
async fn headers_go_to_the_artifacts_own_host_alone_and_a_bad_one_is_not_shown() {
    let (server, agent) = one_node_with(json!({"word": "Bearer saved-token\n"})).await;
    let archive = fs::read(tarball(&agent.sandbox, "v1", &[("bin/launch", "exec sleep 600")])).unwrap();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let note = {
        let seen = Arc::clone(&seen);
        move |uri: &Uri, headers: HeaderMap| {
            let sent = ["authorization", "private-token"]
                .map(|name| headers.get(name).map(|value| value.to_str().unwrap()));
            seen.lock().unwrap().push(json!([uri.path(), sent]));
        }
    };
    let note_too = note.clone();
    let (storage, _storage) = serve(move |uri, headers| {
        note_too(&uri, headers);
        std::future::ready(archive.clone().into_response())
    })
    .await;
    let (registry, _registry) = serve(move |uri, headers| {
        note(&uri, headers);
        let next = if uri.path() == "/latest" { "/v1".to_owned() } else { format!("{storage}/blob") };
        std::future::ready(Redirect::temporary(&next).into_response())
    })
    .await;
    let mut web = hoist_pod(&format!("{registry}/latest"));
    web["launchables"]["app"]["secret_headers"] =
        json!({"Authorization": "shop/word", "Private-Token": "shop/word"});
    server.release_web(&web, json!({})).await.expect(200);
    let both = ["Bearer saved-token"; 2];
    assert_eq!(
        json!(*seen.lock().unwrap()),
        json!([["/latest", both], ["/v1", both], ["/blob", [null, null]]])
    );

    let said = rotate(&server, json!("unseen\nlines")).await.problem(409, "roll_failed").to_string();
    assert!(said.contains("shop/word has a line end") && !said.contains("unseen"), "{said}");
}

#[tokio::test]
async fn a_wrong_download_header_is_turned_back_though_the_artifact_is_installed() {
    let (server, agent) = one_node_with(json!({"word": "Bearer good-one"})).await;
    let archive = fs::read(tarball(&agent.sandbox, "v1", &[("bin/launch", "exec sleep 600")])).unwrap();
    let (registry, _registry) = serve(move |_, headers| {
        let is_good =
            headers.get("authorization").is_some_and(|value| value.as_bytes().starts_with(b"Bearer good"));
        let status = if is_good { StatusCode::OK } else { StatusCode::UNAUTHORIZED };
        std::future::ready((status, archive.clone()).into_response())
    })
    .await;
    let mut web = hoist_pod(&format!("{registry}/latest"));
    web["launchables"]["app"]["secret_headers"] = json!({"Authorization": "shop/word"});
    server.release_web(&web, json!({})).await.expect(200);

    let said = rotate(&server, json!("Bearer wrong")).await.problem(409, "roll_failed").to_string();
    assert!(said.contains("with the new secret_headers: the server answered 401"), "{said}");
    rotate(&server, json!("Bearer good-two")).await.expect(200);
}

#[tokio::test]
async fn an_admins_agent_makes_one_token_when_it_first_needs_one_and_another_if_that_is_revoked() {
    let (server, mut agent) = one_node_with(json!({"word": "first-word"})).await;
    server.release_web(&v1(), json!({})).await.expect(200);
    assert_eq!(node_tokens(&server).await, [Value::Null; 0]);

    let web = pod_with_word(NOTES_THE_WORD);
    let other = rc(&web.clone().with(json!({"id": "other"})), 1);
    tokio::join!(server.release_web(&web, json!({})), server.settled_rc(other)).0.expect(200);
    until_starts(&agent, &["first-word"]).await;
    agent.stop().await;
    agent.start_again();
    rotate(&server, json!("second-word")).await.expect(200);
    until_starts(&agent, &["first-word", "second-word"]).await;
    let [made] = node_tokens(&server).await.try_into().unwrap();
    assert_eq!(made["node"], "n1");

    assert!(server.delete(&format!("/v1/tokens/{}", id_of(&made))).await.status < 300);
    rotate(&server, json!("third-word")).await.expect(200);
    until_starts(&agent, &["first-word", "second-word", "third-word"]).await;
    assert_eq!(node_tokens(&server).await.len(), 1);
}

#[tokio::test]
async fn a_host_that_has_joined_uses_its_own_token() {
    let server = server_with(json!({"word": "first-word"})).await;
    let agent = Agent::start(&server.grant(json!({"name": "hosts", "role": "join"})).await, "n1").await;
    server.release_web(&pod_with_word(NOTES_THE_WORD), json!({})).await.expect(200);
    until_starts(&agent, &["first-word"]).await;
    assert_eq!(node_tokens(&server).await.len(), 1);
}

/// Answers the requests for values with these problems in turn, and then lets them through. It counts them.
async fn refusing(server: &Api, problems: Vec<(u16, &'static str)>) -> (HttpProxy, Arc<AtomicUsize>) {
    let asked = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&asked);
    let refuse = move |reply: reqwest::Response| {
        let is_for_values = reply.url().path().ends_with("/secrets");
        let problem = is_for_values.then(|| problems.get(count.fetch_add(1, Ordering::Relaxed))).flatten();
        std::future::ready(match problem {
            Some((status, code)) => {
                let body = json!({"type": "about:blank", "title": "", "status": status, "code": code, "detail": code});
                (StatusCode::from_u16(*status).unwrap(), body.to_string()).into_response()
            }
            None => head_of(&reply).map(|_| Body::from_stream(reply.bytes_stream())),
        })
    };
    (HttpProxy::before(server, refuse).await, asked)
}

#[tokio::test]
async fn a_server_that_cannot_give_values_yet_delays_a_release_and_they_are_fetched_once() {
    let server = server_with(json!({"word": "first-word"})).await;
    let (proxy, asked) =
        refusing(&server, vec![(404, "not_found"), (409, "no_secret_key"), (500, "internal")]).await;
    let agent = Agent::with(&server, "n1", &["--server", &proxy.url]).await;
    let (files, mut history) = (FileServer::of(&agent.sandbox).await, PodHistory::from_now(&server).await);
    let location = tarball(&agent.sandbox, "v1", &[("bin/launch", "exec sleep 600")]);
    files.fail_next(&[404, 404]);
    let mut web = hoist_pod(&files.url(&location));
    web["launchables"]["app"]["secret_env"] = json!({"WORD": "shop/word"});
    server.settled_rc(rc(&web, 1)).await;
    assert_eq!((asked.load(Ordering::Relaxed), files.requests_for(&location)), (4, 3));
    let failed_for_values = |pod: &Value| {
        pod["reality"]["state"] == "failed"
            && !pod["reality"]["message"].to_string().contains("cannot download")
    };
    assert_eq!(history.catch_up().await.most(failed_for_values), 0);
}

#[tokio::test]
async fn a_server_without_the_key_is_left_for_one_that_has_it() {
    let server = server_with(json!({"word": "first-word"})).await;
    let (keyless, asked) = refusing(&server, vec![(409, "no_secret_key"); 1000]).await;
    let agent = Agent::with(&server, "n1", &["--server", &format!("{},{}", keyless.url, server.url())]).await;
    server.release_web(&pod_with_word(NOTES_THE_WORD), json!({})).await.expect(200);
    until_starts(&agent, &["first-word"]).await;
    assert_eq!(asked.load(Ordering::Relaxed), 1);
}

#[tokio::test]
async fn a_lost_value_fails_the_pod_and_leaves_the_old_version_running() {
    let server = server_with(json!({"word": "first-word"})).await;
    let (proxy, _) = refusing(&server, vec![(409, "secret_lost"); 1000]).await;
    let agent = Agent::with(&server, "n1", &["--server", &proxy.url]).await;
    server.release_web(&v1(), json!({})).await.expect(200);
    let pids = agent.until_pids("web", 1).await;
    let problem =
        server.release_web(&pod_with_word(NOTES_THE_WORD), json!({})).await.problem(409, "roll_failed");
    assert!(problem.to_string().contains("cannot fetch its secrets: secret_lost"), "{problem}");
    assert_eq!(agent.pids("web"), pids);
}
