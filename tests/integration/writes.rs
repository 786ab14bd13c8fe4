//! Versions, compare-and-set, merge patch, idempotency keys and dry runs.

use futures_util::future::join_all;

use crate::support::*;

const NODE: &str = "/v1/nodes/n1";

#[tokio::test]
async fn creating_changing_and_deleting_answer_201_200_and_204() {
    let server = Server::start().await;
    let created = server.put(NODE, json!({"address": "192.0.2.1"})).await;
    let node = created.expect(201);
    assert_has(&node, json!({"kind": "node", "name": "n1", "labels": {}, "scheduling": "open"}));
    assert_eq!(created.header("location"), Some(NODE));

    let changed = server.put(NODE, json!({"labels": {"a": "1"}})).await.expect(200);
    assert_has(&changed, json!({"address": null, "created_at": node["created_at"]}));
    assert!(changed["version"].as_u64() > node["version"].as_u64());
    assert!(time(&changed["updated_at"]) > time(&node["updated_at"]));

    let read = server.get(NODE).header("if-none-match", format!("\"{}\"", changed["version"])).await;
    assert_eq!(read.expect(200), changed);
    assert_eq!(read.header("etag").unwrap(), format!("\"{}\"", changed["version"]));
    assert_eq!(read.header("cache-control"), Some("no-store"));

    assert_eq!(server.delete(NODE).await.status, 204);
    server.get(NODE).await.problem(404, "not_found");

    let posted = server.post("/v1/rcs", rc(&v1(), 0)).await;
    assert_eq!(posted.header("location").unwrap(), path_of(&posted.expect(201)));
}

#[tokio::test]
async fn a_write_that_changes_nothing_writes_nothing() {
    let server = Server::with(&["--no-farms"]).await;
    let node = server.create_node("n1", json!({"a": "1"})).await;
    let before = server.revision().await;

    assert_eq!(server.put(NODE, json!({"labels": {"a": "1"}})).await.expect(200), node);
    assert_eq!(server.patch(NODE, json!({"labels": {"absent": null}})).await.expect(200), node);
    assert_eq!(server.revision().await, before);
}

#[tokio::test]
async fn a_stale_if_match_refuses_every_kind_of_write() {
    let server = Server::start().await;
    let stale = server.create_node("n1", json!({})).await["version"].take();
    let node = server.patch(NODE, json!({"address": "a"})).if_match(&stale).await.expect(200);

    let change = json!({"address": "b"});
    for call in [server.put(NODE, change.clone()), server.patch(NODE, change), server.delete(NODE)] {
        call.if_match(&stale).await.problem(412, "version_mismatch");
    }
    server.put(NODE, json!({"address": "a"})).if_match(&stale).await.problem(412, "version_mismatch");
    server.put("/v1/nodes/absent", json!({})).if_match(&stale).await.problem(412, "version_mismatch");
    assert_eq!(server.list("/v1/nodes").await, std::slice::from_ref(&node));

    server.delete(NODE).if_match(&node["version"]).await.expect(204);
}

#[tokio::test]
async fn a_version_never_repeats_for_a_name() {
    let server = Server::start().await;
    let first = server.create_node("n1", json!({})).await;
    server.delete(NODE).await.expect(204);
    let second = server.create_node("n1", json!({})).await;

    assert!(second["version"].as_u64() > first["version"].as_u64());
    server.delete(NODE).if_match(&first["version"]).await.problem(412, "version_mismatch");
}

#[tokio::test]
async fn a_change_of_status_leaves_the_version_alone() {
    let server = Server::start().await;
    let _fleet = FakeFleet::start(&server, 2).await;
    let created = server.create_rc(rc(&v1(), 2)).await;
    let settled = server.settled(&created).await;

    assert_ne!(settled["status"], created["status"]);
    assert_eq!(settled["version"], created["version"]);
    server.patch(&path_of(&created), json!({"replicas": 1})).if_match(&created["version"]).await.expect(200);
}

#[tokio::test]
async fn of_racing_create_only_writers_exactly_one_wins() {
    let server = Server::start().await;
    let servers = [&server, &Server::on(server.database(), &[]).await];
    let create =
        |n: usize| servers[n % 2].put(NODE, json!({"address": format!("a{n}")})).header("if-none-match", "*");
    let replies = join_all((0..16).map(|n| create(n).into_future())).await;

    let (won, lost): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 201);
    assert_eq!(won.len(), 1);
    for reply in lost {
        reply.problem(412, "already_exists");
    }
    assert_eq!(server.read(NODE).await, won[0].body);
}

#[tokio::test]
async fn racing_compare_and_set_writers_on_two_servers_lose_no_update() {
    const WRITERS: usize = 8;
    const EACH: usize = 10;
    let server = Server::start().await;
    let servers = [&server, &Server::on(server.database(), &[]).await];
    server.create_node("n1", json!({"count": "0"})).await;

    let writer = async |server: &Server| {
        let (mut done, mut refused) = (0, 0);
        while done < EACH {
            let node = server.read(NODE).await;
            let count = text(&node["labels"]["count"]).parse::<usize>().unwrap() + 1;
            let body = json!({"labels": {"count": count.to_string()}});
            let reply = server.put(NODE, body).if_match(&node["version"]).await;
            if reply.status == 200 {
                done += 1;
            } else {
                reply.problem(412, "version_mismatch");
                refused += 1;
            }
        }
        refused
    };
    let refusals =
        in_time("the writers finish", join_all((0..WRITERS).map(|n| writer(servers[n % 2])))).await;

    assert_eq!(server.read(NODE).await["labels"]["count"], (WRITERS * EACH).to_string());
    assert!(refusals.iter().sum::<u32>() > 0, "the writers never raced");
}

#[tokio::test]
async fn a_patch_merges_and_null_removes() {
    let server = Server::start().await;
    let body = json!({"labels": {"keep": "1", "drop": "2"}, "address": "a", "scheduling": "cordoned"});
    server.put(NODE, body).await.expect(201);

    let patch = json!({"labels": {"drop": null, "add": "3"}, "scheduling": null});
    let node = server.patch(NODE, patch).await.expect(200);
    assert_has(&node, json!({"labels": {"keep": "1", "add": "3"}, "address": "a", "scheduling": "open"}));
}

#[tokio::test]
async fn racing_patches_never_conflict_and_all_apply() {
    let server = Server::start().await;
    let servers = [&server, &Server::on(server.database(), &[]).await];
    server.create_node("n1", json!({})).await;

    let patch = |n: usize| servers[n % 2].patch(NODE, json!({"labels": {format!("k{n}"): "v"}}));
    for reply in join_all((0..40).map(|n| patch(n).into_future())).await {
        reply.expect(200);
    }
    assert_eq!(server.read(NODE).await["labels"].as_object().unwrap().len(), 40);
}

#[tokio::test]
async fn a_read_on_another_server_sees_every_acknowledged_write() {
    let writer = Server::start().await;
    let reader = Server::on(writer.database(), &[]).await;
    for round in 0..50 {
        let written = writer.put(NODE, json!({"labels": {"round": round.to_string()}})).await.body;
        match round % 2 {
            0 => assert_eq!(reader.read(NODE).await, written),
            _ => assert_eq!(reader.list("/v1/nodes").await, [written]),
        }
    }
}

#[tokio::test]
async fn a_post_with_an_idempotency_key_happens_once_on_any_server() {
    let mut server = Server::start().await;
    let other = Server::on(server.database(), &[]).await;
    let post = |server: &Server, body| server.post("/v1/rcs", body).header("idempotency-key", "key-1");

    let racing = (0..8).map(|n| post([&server, &other][n % 2], rc(&v1(), 0)).into_future());
    let ids: Vec<Value> = join_all(racing).await.iter().map(|reply| reply.expect(201)["id"].take()).collect();
    assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");

    server.restart().await;
    assert_eq!(post(&server, rc(&v1(), 0)).await.expect(201)["id"], ids[0]);
    post(&server, rc(&v1(), 1)).await.problem(422, "idempotency_key_reused");
    assert_eq!(server.list("/v1/rcs").await.len(), 1);
}

#[tokio::test]
async fn a_repeated_roll_with_its_key_gets_the_roll_and_not_a_conflict() {
    let rolling = Rolling::with(1, 0).await;
    rolling.fleet.set(&v2(), Conduct::Installing).await;
    let post = || rolling.server.post("/v1/rolls", roll(&rolling.old, &v2())).header("idempotency-key", "k");

    assert_eq!(post().await.expect(201)["id"], post().await.expect(201)["id"]);
    assert_eq!(rolling.server.list("/v1/rcs").await.len(), 2);
}

#[tokio::test]
async fn a_refused_or_rehearsed_post_does_not_use_up_its_key() {
    let server = Server::start().await;
    let post = |path, body| server.post(path, body).header("idempotency-key", "key-1");
    post("/v1/rcs", json!({"node_selector": "*"})).await.invalid("manifest");
    post("/v1/rcs?dry_run=true", rc(&v1(), 0)).await.expect(201);

    let created = post("/v1/rcs", rc(&v1(), 0)).await.expect(201);
    assert_eq!(texts(&server.list("/v1/rcs").await, "id"), [id_of(&created)]);
}

#[tokio::test]
async fn a_dry_run_answers_as_the_write_would_and_changes_nothing() {
    let server = Server::with(&["--no-farms"]).await;
    let node = server.create_node("n1", json!({})).await;
    let old = server.create_rc(rc(&v1(), 2)).await;
    let before = server.revision().await;
    let dry = |call: Call| call.query("dry_run", true);

    assert_eq!(dry(server.put("/v1/nodes/n2", json!({}))).await.expect(201)["name"], "n2");
    assert_eq!(dry(server.patch(NODE, json!({"address": "a"}))).await.expect(200)["address"], "a");
    assert_eq!(dry(server.post("/v1/rcs", rc(&v2(), 5))).await.expect(201)["replicas"], 5);
    assert_eq!(dry(server.post("/v1/rolls", roll(&old, &v2()))).await.expect(201)["replicas"], 2);
    dry(server.delete(NODE)).await.expect(204);
    dry(server.delete(&path_of(&old))).await.problem(409, "in_use");
    dry(server.patch(NODE, json!({"address": "a"})))
        .if_match(&old["version"])
        .await
        .problem(412, "version_mismatch");

    assert_eq!(server.revision().await, before);
    assert_eq!(server.list("/v1/nodes").await, [node]);
    server.get(&format!("/v1/manifests/{}", sha_of(&v2()))).await.problem(404, "not_found");
}
