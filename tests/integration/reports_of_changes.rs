//! Reports that name only what has changed.

use crate::support::*;

const REPORT: &str = "/v1/nodes/n1/report";

/// A node with the pods `web` and `db`, their entries, and the tag of the report that has named both.
async fn reported(server: &Server) -> ([Value; 2], String) {
    let node = FakeNode::register(server, "n1").await;
    let mut entries = [Value::Null, Value::Null];
    for (app, entry) in ["web", "db"].into_iter().zip(&mut entries) {
        server.create_rc(rc(&manifest(app, "v1"), 1)).await;
        *entry = FakeNode::answer(&node.intent_for(app).await, "running", "passing");
    }
    let tag = tag_of(node.report(json!({"pods": entries})).await);
    (entries, tag)
}

fn tag_of(reply: Reply) -> String {
    reply.expect(204);
    reply.header("etag").unwrap().to_owned()
}

fn changes(server: &Api, tag: &str, body: Value) -> Call {
    server.patch(REPORT, body).header("if-match", tag)
}

async fn health(server: &Api) -> [Value; 2] {
    [server.pod("n1", "web").await, server.pod("n1", "db").await]
        .map(|mut pod| pod["reality"]["health"].take())
}

async fn reports(server: &Api, method: &str, status: u16) -> u64 {
    let series = format!(
        r#"rollfarm_requests_total{{method="{method}",route="/v1/nodes/{{name}}/report",status="{status}"}} "#
    );
    let metrics = server.get("/metrics").await.text;
    metrics.lines().find_map(|line| line.strip_prefix(&series)).map_or(0, |count| count.parse().unwrap())
}

#[tokio::test]
async fn what_is_left_out_stays_and_any_server_gives_and_takes_the_same_tags() {
    let first = Server::start().await;
    let second = Server::on(first.database(), &[]).await;
    let ([web, db], tag) = reported(&first).await;
    assert_eq!(tag_of(changes(&second, &tag, json!({"pods": []})).await), tag);

    let sick = web.with(json!({"health": "critical", "log_tail": "x".repeat(10_000)}));
    let tag = tag_of(changes(&first, &tag, json!({"pods": [sick]})).await);
    assert_eq!(health(&second).await, ["critical", "passing"]);
    assert_eq!(tag_of(second.post(REPORT, json!({"pods": [db, sick]})).await), tag);

    let tag = tag_of(changes(&second, &format!("W/{tag}"), json!({"pods": [], "gone": ["db"]})).await);
    assert_eq!(health(&first).await, [json!("critical"), Value::Null]);
    assert_eq!(tag_of(first.post(REPORT, json!({"pods": [sick]})).await), tag);
}

#[tokio::test]
async fn changes_to_anything_but_what_is_stored_are_refused_and_change_nothing() {
    let server = Server::start().await;
    let ([web, db], old_tag) = reported(&server).await;
    let sick = |entry: &Value| entry.clone().with(json!({"health": "critical"}));
    let tag = tag_of(server.post(REPORT, json!({"pods": [web, sick(&db)], "sequence": 5})).await);

    for wrong in [old_tag.as_str(), "\"\"", "rubbish"] {
        let refusal =
            changes(&server, wrong, json!({"pods": [sick(&web)]})).await.problem(412, "version_mismatch");
        assert!(text(&refusal["detail"]).contains("whole report"), "{refusal}");
    }
    changes(&server, &tag, json!({"pods": [sick(&web)], "gone": ["web"]})).await.invalid("gone[0]");
    let late = changes(&server, &tag, json!({"pods": [sick(&web)], "sequence": 4})).await;
    assert_eq!((late.status, late.header("etag")), (204, None));
    assert_eq!(health(&server).await, ["passing", "critical"]);
}

#[tokio::test]
async fn changes_cannot_give_a_node_more_pods_than_a_whole_report_can() {
    let server = Server::with(&["--no-farms"]).await;
    server.create_node("n1", json!({})).await;
    let entry = |number| json!({"app": format!("app{number}"), "sha": sha_of(&v1()), "serial": 1, "state": "running", "health": "passing"});
    server.patch(REPORT, json!({"pods": [entry(0)]})).await.expect(204);

    let more = Vec::from_iter((1..=5000).map(entry));
    assert!(server.patch(REPORT, json!({"pods": more})).await.invalid("pods").contains("5000"));
}

#[tokio::test]
async fn an_empty_report_of_changes_brings_a_lost_node_back_with_all_its_pods() {
    let server = Server::with(&["--node-timeout", "3s"]).await;
    let (_, tag) = reported(&server).await;
    server.until("/v1/nodes/n1", |node| node["status"]["state"] == "lost").await;
    let lost_at = server.revision().await;

    changes(&server, &tag, json!({"pods": []})).await.expect(204);
    let mut watch = server.watch(&format!("/v1/pods?watch=true&since={lost_at}")).await;
    let written = watch.changes_through(server.revision().await).await;
    for app in ["web", "db"] {
        assert!(
            written.iter().any(|event| event.object()["app"] == app && event.object()["healthy"] == true),
            "{app}"
        );
    }
}

#[tokio::test]
async fn an_agent_sends_one_whole_report_and_another_only_when_the_server_has_something_else() {
    let server = Server::with(&["--node-timeout", "8s"]).await;
    let _agent = Agent::start(&server, "n1").await;
    for version in ["v1", "v2"] {
        server.release_web(&http_pod("web", version), json!({})).await.expect(200);
    }
    assert_eq!((reports(&server, "POST", 204).await, reports(&server, "PATCH", 412).await), (1, 0));

    server.post(REPORT, json!({"pods": []})).await.expect(204);
    server.until("/v1/pods/n1/web", |pod| pod["healthy"] == true).await;
    assert_eq!(reports(&server, "PATCH", 412).await, 1);
}

#[tokio::test]
async fn an_agent_is_heard_through_a_balancer_that_drops_every_patch() {
    let server = Server::with(&["--node-timeout", "8s"]).await;
    let balancer = Proxy::http1(server.address().parse().unwrap()).await;
    let mut catching = balancer.catch("PATCH /v1/nodes/n1/report");
    let dropping = async {
        loop {
            let caught = catching.await;
            catching = balancer.catch("PATCH /v1/nodes/n1/report");
            drop(caught);
        }
    };
    let releasing = async {
        let _agent = Agent::start(&Api::new(&balancer.url(), server.token()), "n1").await;
        for version in ["v1", "v2"] {
            server.release_web(&http_pod("web", version), json!({})).await.expect(200);
        }
    };
    tokio::select! { () = dropping => {}, () = releasing => {} }
    assert_eq!(reports(&server, "PATCH", 204).await, 0);
}
