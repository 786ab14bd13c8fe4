//! What is forgotten with age, and readers that fall far behind.

use std::collections::BTreeMap;

use futures_util::future::join_all;

use crate::support::*;

const NODES: &str = "/v1/nodes?watch=true";
/// The most events that a server keeps for one reader.
const INBOX: u64 = 8192;

/// Ages the log up to `edge`, and waits until a server has trimmed it.
async fn trim_through(database: &Database, edge: u64) {
    let edge = i64::try_from(edge).unwrap();
    let age = sqlx::query("UPDATE changes SET at = at - interval '1 day' WHERE revision <= $1").bind(edge);
    age.execute(&mut database.connect().await).await.unwrap();
    let start = async || database.number("SELECT history_start FROM cluster").await;
    eventually("history is trimmed", async || (start().await == edge).then_some(())).await;
}

fn revisions(events: &[Event]) -> Vec<u64> {
    events.iter().map(Event::revision).collect()
}

#[tokio::test]
async fn a_watch_resumes_at_the_very_edge_of_history_and_not_one_before() {
    let server = Server::with(&["--no-farms"]).await;
    let mut written = Vec::new();
    for number in 0..6 {
        written.push(server.create_node(&format!("n{number}"), json!({})).await["version"].as_u64().unwrap());
    }

    trim_through(server.database(), written[2]).await;

    assert_eq!(server.database().number("SELECT count(*) FROM changes WHERE kind = 'node'").await, 3);
    server.get(NODES).query("since", written[1]).await.problem(410, "history_gone");
    let mut watch = server.get(NODES).query("since", written[2]).watch().await;
    assert_eq!(revisions(&watch.changes_through(written[5]).await), written[3..]);

    trim_through(server.database(), written[5]).await;
    server.get(NODES).query("since", written[4]).await.problem(410, "history_gone");
    let mut watch = server.get(NODES).query("since", written[5]).watch().await;
    assert_eq!(watch.until_synced().await, (vec![], written[5]));
    assert_eq!(server.list("/v1/nodes").await.len(), 6);
}

#[tokio::test]
async fn a_server_that_sleeps_past_history_tells_its_watchers_and_loads_the_present() {
    let mut sleeper = Server::with(&["--no-farms"]).await;
    let other = Server::on(sleeper.database(), &["--no-farms"]).await;
    other.create_node("before", json!({})).await;
    let mut watch = sleeper.watch(NODES).await;
    watch.until_synced().await;

    sleeper.freeze();
    // A read of the log that was already on its way may still see this one.
    other.create_rc(rc(&v1(), 0)).await;
    other.delete("/v1/nodes/before").await.expect(204);
    other.create_node("meanwhile", json!({})).await;
    trim_through(other.database(), other.revision().await).await;
    sleeper.thaw();

    assert_eq!(watch.next_change().await.data, json!({"type": "expired"}));
    assert_eq!(watch.next_or_end().await, None);
    assert_eq!(texts(&sleeper.list("/v1/nodes").await, "name"), ["meanwhile"]);
}

#[tokio::test]
async fn readers_that_stall_past_their_inbox_are_served_from_the_log_and_not_from_memory() {
    // On a busy machine the readers stall for longer than a client may by default, and would be dropped for that.
    let server = Server::with(&["--node-timeout", "10m", "--client-timeout", "10m"]).await;
    let names: Vec<String> = (0..200).map(|number| format!("n{number}")).collect();
    join_all(names.iter().map(|name| server.create_node(name, json!({})))).await;
    let large = manifest("large", "v1").with(json!({"config": {"padding": "x".repeat(100_000)}}));
    let (large, web) = (server.settled_rc(rc(&large, 0)).await, server.create_rc(rc(&v1(), 200)).await);
    server.after_next_pass(&web).await;
    let start = server.revision().await;
    let open = |coalesce| {
        server
            .get("/v1/watch?kinds=node,pod,rc,event,alert")
            .query("since", start)
            .query("coalesce", coalesce)
            .watch()
    };
    let (mut exact, mut coalescing, mut too_late) = (open(false).await, open(true).await, open(false).await);

    // These fill the sockets' buffers, so that what follows waits in the server.
    for _ in 0..60 {
        server.after_next_pass(&large).await;
    }
    let stalled_by = server.revision().await;
    while server.revision().await <= stalled_by + INBOX {
        let labels = json!({"pod_labels": {"round": server.revision().await.to_string()}});
        server.patch(&path_of(&web), labels).await.expect(200);
        server.after_next_pass(&web).await;
    }
    let end = server.revision().await;

    let every = exact.changes_through(end).await;
    assert!(revisions(&every).into_iter().eq(start + 1..=end));

    let some = coalescing.changes_through(end).await;
    let newest = |events: &[Event]| -> BTreeMap<String, u64> {
        let key = |event: &Event| match text(&event.data["kind"]) {
            "event" | "alert" => format!("{} {}", event.object()["name"], event.object()["id"]),
            _ => path_of(event.object()),
        };
        events.iter().map(|event| (key(event), event.revision())).collect()
    };
    assert_eq!(newest(&some), newest(&every));
    assert!(revisions(&some).is_sorted_by(|earlier, later| earlier < later));
    assert_eq!(some.iter().filter(|event| event.data["kind"] == "pod").count(), names.len());

    // Had the server kept this reader's events, it could send them without the log.
    trim_through(server.database(), end).await;
    let mut reached = start;
    loop {
        let event = too_late.next_change().await;
        if event.is("expired") {
            break;
        }
        reached += 1;
        assert!(event.revision() == reached && reached <= stalled_by, "{}", event.revision());
    }
    assert_eq!(too_late.next_or_end().await, None);
}

#[tokio::test]
async fn coalescing_a_replay_gives_each_objects_newest_state_and_every_deletion() {
    let server = Server::with(&["--no-farms"]).await;
    server.create_node("gone", json!({})).await;
    let start = server.revision().await;
    let mut newest = Value::Null;
    for round in 0..5 {
        newest = server.put("/v1/nodes/busy", json!({"labels": {"round": round.to_string()}})).await.body;
    }
    server.delete("/v1/nodes/gone").await.expect(204);

    let mut watch = server.get(NODES).query("since", start).query("coalesce", true).watch().await;

    let (events, _) = watch.until_synced().await;
    assert_eq!(texts(events.iter().map(|event| &event.data), "type"), ["put", "delete"]);
    assert_eq!(events[0].object(), &newest);
}

#[tokio::test]
async fn a_finished_roll_is_dropped_after_roll_history_and_an_older_unfinished_one_is_kept() {
    let server = Server::with(&["--roll-history", "1s", "--node-timeout", "10m"]).await;
    let Rolling { server, fleet, old } = Rolling::on(server, 2, 0).await;
    fleet.set(&manifest("slow", "v2"), Conduct::Installing).await;
    let slow = server.settled_rc(rc(&manifest("slow", "v1"), 2)).await;
    let unfinished = server.create_roll(roll(&slow, &manifest("slow", "v2"))).await;
    let start = server.revision().await;

    let finished = server.create_roll(roll(&old, &v2())).await;
    server.until_gone(&path_of(&finished)).await;

    let mut watch = server.get("/v1/rolls?watch=true&app=web").query("since", start).watch().await;
    let last = watch.changes_through(server.revision().await).await.pop().unwrap();
    assert!(last.is("delete") && last.object()["status"]["phase"] == "succeeded", "{last:?}");
    assert_eq!(texts(&server.list("/v1/rolls").await, "id"), [id_of(&unfinished)]);
    assert_eq!(server.nodes_wanting(&v2()).await, ["n1", "n2"]);
}

#[tokio::test]
async fn an_idempotency_key_is_kept_for_a_day_and_then_forgotten() {
    let server = Server::with(&["--no-farms"]).await;
    let post = async |key| {
        server.post("/v1/rcs", rc(&v1(), 0)).header("idempotency-key", key).await.expect(201)["id"].take()
    };
    let (old, young) = (post("old").await, post("young").await);
    let age = "WITH aged AS (
        UPDATE receipts SET at = at - interval '1 hour' * CASE WHEN at = (SELECT min(at) FROM receipts) THEN 25 ELSE 23 END RETURNING 1
    ) SELECT count(*) FROM aged";
    assert_eq!(server.database().number(age).await, 2);

    let kept = async || server.database().number("SELECT count(*) FROM receipts").await;
    eventually("a key is trimmed", async || (kept().await < 2).then_some(())).await;

    assert_eq!(post("young").await, young);
    assert_ne!(post("old").await, old);
}
