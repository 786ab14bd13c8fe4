//! Faults that a real server does not make on demand, played by a scripted one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Client, Query, Watch};
use crate::model::{Event, Node, Report, RollAction};

struct Script {
    client: Client,
    requests: Arc<Mutex<Vec<(String, HeaderMap)>>>,
}

impl Script {
    /// Gives these replies in order, and then 404.
    async fn play(replies: &[(u16, &str)]) -> Self {
        let replies = replies.iter().map(|&(status, body)| (status, body.to_owned()));
        let replies = Arc::new(Mutex::new(replies.collect::<VecDeque<_>>()));
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&requests);
        let router = axum::Router::new().fallback(async move |request: Request| {
            seen.lock().push((request.uri().to_string(), request.headers().clone()));
            let (status, body) = replies.lock().pop_front().unwrap_or((404, String::new()));
            (StatusCode::from_u16(status).unwrap(), [("content-type", "text/event-stream")], body)
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = Client::new(&format!("http://{}", listener.local_addr().unwrap()), "token").unwrap();
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { client, requests }
    }

    fn watch(&self) -> Watch<u32> {
        self.client.watch_kinds_as(&["number"], &Query::default())
    }

    /// The `since` of each request, or "" for none.
    fn cursors(&self) -> Vec<String> {
        let since = |uri: &str| uri.split_once("since=").map_or("", |(_, cursor)| cursor).to_owned();
        self.requests.lock().iter().map(|(uri, _)| since(uri)).collect()
    }
}

fn opening_put(object: impl Into<Value>) -> String {
    format!("data: {}\n\n", json!({"type": "put", "revision": 1, "object": object.into()}))
}

fn change(revision: u64, object: impl Into<Value>) -> String {
    format!("id: {revision}\n{}", opening_put(object))
}

fn synced(revision: u64) -> String {
    format!("id: {revision}\ndata: {}\n\n", json!({"type": "synced", "revision": revision}))
}

fn word(event: Result<Event<u32>, super::Error>) -> String {
    match event {
        Ok(Event::Put { object, .. }) => object.to_string(),
        Ok(Event::Synced { .. }) => "synced".to_owned(),
        Ok(Event::Expired) => "expired".to_owned(),
        Ok(_) => "other".to_owned(),
        Err(_) => "error".to_owned(),
    }
}

async fn assert_events(mut watch: Watch<u32>, expected: &str) {
    let mut words = Vec::new();
    for _ in expected.split(' ') {
        words.push(word(watch.next().await));
    }
    assert_eq!(words.join(" "), expected);
}

#[tokio::test]
async fn a_stream_cut_before_its_first_synced_starts_over() {
    let script = Script::play(&[(200, &opening_put(1)), (200, &(opening_put(2) + &synced(9)))]).await;
    assert_events(script.watch(), "1 error expired 2 synced").await;
    assert_eq!(script.cursors(), ["", ""]);
}

#[tokio::test]
async fn a_watch_resumes_from_the_last_whole_event_through_a_503() {
    let cut_in_mid_event = synced(5) + &change(6, 1) + "id: 7\ndata: {\"type\"";
    let script = Script::play(&[(200, &cut_in_mid_event), (503, ""), (200, &change(7, 2))]).await;
    assert_events(script.watch(), "synced 1 error error 2").await;
    assert_eq!(script.cursors(), ["", "6", "6"]);
}

#[tokio::test]
async fn history_that_is_gone_gives_one_expired_and_a_fresh_start() {
    let falls_behind = synced(8) + "data: {\"type\": \"expired\"}\n\n";
    let script = Script::play(&[(200, &synced(5)), (410, ""), (200, &falls_behind), (200, &synced(9))]).await;
    assert_events(script.watch(), "synced error expired synced expired synced").await;
    assert_eq!(script.cursors(), ["", "5", "", ""]);
}

#[tokio::test]
async fn an_unreadable_change_is_never_skipped_but_an_unknown_event_is_passed_on() {
    let later = "data: {\"type\": \"hint\", \"object\": []}\n\n";
    let stream = synced(5) + later + &change(6, "not a number") + &change(7, 1);
    let script = Script::play(&[(200, &stream), (200, &synced(7))]).await;
    assert_events(script.watch(), "synced other error expired synced").await;
}

#[tokio::test]
async fn calls_to_next_that_are_dropped_lose_nothing() {
    let script = Script::play(&[(200, &(synced(5) + &change(6, 1))), (200, &change(7, 2))]).await;
    let (mut watch, mut words) = (script.watch(), Vec::new());
    while words.len() < 4 {
        words.extend(tokio::time::timeout(Duration::ZERO, watch.next()).await.map(word));
    }
    assert_eq!(words, ["synced", "1", "error", "2"]);
    assert_eq!(script.cursors(), ["", "6"]);
}

#[tokio::test]
async fn an_action_is_sent_again_under_the_same_idempotency_key() {
    let script = Script::play(&[(503, ""), (409, ""), (409, "")]).await;
    for _ in 0..2 {
        let refusal = script.client.act_on_roll(uuid::Uuid::nil().into(), RollAction::Pause).await;
        assert_eq!(refusal.unwrap_err().status(), Some(409));
    }
    let keys: Vec<_> =
        script.requests.lock().iter().map(|(_, headers)| headers["idempotency-key"].clone()).collect();
    assert!(keys.len() == 3 && keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
}

#[tokio::test]
async fn a_proxys_500_is_transient() {
    let script = Script::play(&[(500, "<html>Sorry</html>")]).await;
    let error = script.client.patch::<Node>(&"n1".parse().unwrap(), &json!({})).await.unwrap_err();
    assert!(error.is_transient(), "{error}");
}

#[tokio::test]
async fn a_patch_that_may_have_been_applied_is_not_sent_again() {
    let script = Script::play(&[(502, "<html>Bad Gateway</html>")]).await;
    let error = script.client.patch::<Node>(&"n1".parse().unwrap(), &json!({})).await.unwrap_err();
    assert!(error.is_transient() && error.to_string().contains("502 Bad Gateway"), "{error}");
    assert_eq!(script.requests.lock().len(), 1);
}

#[tokio::test]
async fn a_report_gives_the_agents_version_in_a_header_only_if_it_has_one() {
    let script = Script::play(&[(204, ""), (204, "")]).await;
    let node = "n1".parse().unwrap();
    let versioned = Report { agent_version: Some("0.9.1".to_owned()), ..Report::default() };
    script.client.report(&node, &versioned).await.unwrap();
    script.client.report(&node, &Report::default()).await.unwrap();

    let [(_, with), (_, without)] = &script.requests.lock()[..] else {
        panic!("there were not two requests")
    };
    assert_eq!(with["rollfarm-agent-version"], "0.9.1");
    assert!(!without.contains_key("rollfarm-agent-version"));
    assert_eq!(with["content-length"], without["content-length"], "the version is in the body");
}
