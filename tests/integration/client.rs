//! The typed client against real servers.

use std::time::Duration;

use futures_util::future::join_all;
use rollfarm::client::{Client, Error, Query, Watch};
use rollfarm::model::{
    Event, Kind, Manifest, NewRc, Node, NodeSpec, Object, Phase, Rc, RcSpec, Report, RollRequest, Selector,
};

use crate::support::*;

fn client_of(servers: &[&Server]) -> Client {
    let urls: Vec<&str> = servers.iter().map(|server| server.url()).collect();
    Client::new(&urls.join(","), servers[0].token()).unwrap()
}

fn spec(version: &str) -> RcSpec {
    RcSpec::new(Manifest::parse(manifest("web", version).to_string().as_bytes()).unwrap(), Selector::all())
}

#[track_caller]
fn code<T: std::fmt::Debug>(outcome: Result<T, Error>) -> String {
    outcome.unwrap_err().problem().expect("the server refused").code.clone()
}

/// The events up to the `put` of this node, without `synced` and connection errors.
async fn events_until(watch: &mut Watch<Node>, last: &str) -> Vec<String> {
    let mut events = Vec::new();
    while events.last().is_none_or(|event| event != last) {
        match in_time("the watch gives an event", watch.next()).await {
            Ok(Event::Put { object, .. }) => events.push(object.name.to_string()),
            Ok(Event::Synced { .. }) if last == "synced" => events.push(last.to_owned()),
            Ok(Event::Synced { .. }) => {}
            Ok(event) => events.push(format!("{event:?}")),
            Err(error) => assert!(error.is_transient(), "{error:?}"),
        }
    }
    events
}

#[tokio::test]
async fn a_list_holds_every_page() {
    let server = Server::start().await;
    let client = client_of(&[&server]);
    let names: Vec<_> = (0..510).map(|number| format!("n{number:03}").parse().unwrap()).collect();
    let spec = NodeSpec::default();
    for some in names.chunks(30) {
        assert!(
            join_all(some.iter().map(|name| client.create_node(name, &spec))).await.iter().all(Result::is_ok)
        );
    }
    let list = client.list::<Node>(&Query::default()).await.unwrap();
    assert_eq!((list.items.iter().map(Node::key).collect::<Vec<_>>(), list.next), (names, None));
}

#[tokio::test]
async fn conditions_on_a_write_reach_the_server() {
    let server = Server::start().await;
    let client = client_of(&[&server]);
    let (name, cordon) = ("n1".parse().unwrap(), json!({"scheduling": "cordoned"}));
    let created = client.create_node(&name, &NodeSpec::default()).await.unwrap();
    assert_eq!(client.create_node(&name, &NodeSpec::default()).await.unwrap_err().status(), Some(412));

    client.dry_run().delete::<Node>(&name, false).await.unwrap();
    assert_eq!(code(client.pinned_to(uuid::Uuid::nil()).delete::<Node>(&name, false).await), "wrong_cluster");
    let guarded = client.pinned_to(client.info().await.unwrap().cluster_id).if_match(created.meta.version);
    guarded.patch::<Node>(&name, &cordon).await.unwrap();
    assert_eq!(guarded.delete::<Node>(&name, false).await.unwrap_err().status(), Some(412));
}

#[tokio::test]
async fn the_version_in_a_report_is_counted_among_the_clusters() {
    let server = Server::start().await;
    let client = client_of(&[&server]);
    let node = client.create_node(&"n1".parse().unwrap(), &NodeSpec::default()).await.unwrap();
    let mut report = Report::default();
    report.agent_version = Some("0.9.1".to_owned());
    client.report(&node.name, &report).await.unwrap();
    let versions = client.versions().await.unwrap();
    assert_eq!(json!(versions.agents), json!([{"version": "0.9.1", "nodes": 1}]));
}

#[tokio::test]
async fn a_watch_of_several_kinds_gives_typed_objects() {
    let server = Server::start().await;
    let client = client_of(&[&server]);
    let rc = client.create_rc(&spec("v1")).await.unwrap();
    let mut watch = client.watch_kinds(&[Node::NAME, Rc::NAME], &Query::default());
    let event = watch.next().await.unwrap();
    assert!(matches!(&event, Event::Put { object: Object::Rc(seen), .. } if seen.id == rc.id), "{event:?}");
    assert_eq!(watch.cluster_id(), Some(client.info().await.unwrap().cluster_id));
}

#[tokio::test]
async fn a_frozen_server_is_left_by_a_watch_and_by_a_write() {
    let mut first = Server::with(&["--no-farms"]).await;
    let second = Server::on(first.database(), &["--no-farms"]).await;
    let impatient = || client_of(&[&first, &second]).with_patience(Duration::from_secs(3));
    let (mut watch, writer) = (impatient().watch::<Node>(&Query::default()), impatient());
    second.create_node("n1", json!({})).await;
    assert_eq!(events_until(&mut watch, "synced").await, ["n1", "synced"]);

    first.freeze();
    second.create_node("n2", json!({})).await;
    let spec = spec("v1");
    let (events, rc) = tokio::join!(events_until(&mut watch, "n2"), writer.create_rc(&spec));
    assert_eq!(events, ["n2"]);

    // The thawed server finds the first try in its socket, and must not make a second RC of it.
    first.thaw();
    assert!(first.stop().await.success());
    assert_eq!(texts(&second.list("/v1/rcs").await, "id"), [rc.unwrap().id.to_string()]);
}

#[tokio::test]
async fn a_watch_starts_over_when_another_cluster_answers() {
    let mut first = Server::start().await;
    let (database, sandbox) = (Database::new().await, Sandbox::new());
    let mut command = sandbox.rollfarm();
    command.args(["serve", "--database-url", &database.url()]).env("ROLLFARM_ADMIN_TOKEN", first.token());
    let other = Server::run(command, &sandbox, first.token()).await;
    first.create_node("ours", json!({})).await;
    // Enough history that the first cluster's cursor would be taken for one of its own.
    while other.revision().await <= first.revision().await {
        other.create_rc(rc(&manifest("web", "v1"), 0)).await;
    }
    other.create_node("theirs", json!({})).await;

    let mut watch = client_of(&[&first, &other]).watch::<Node>(&Query::default());
    assert_eq!(events_until(&mut watch, "synced").await, ["ours", "synced"]);
    first.kill().await;
    assert_eq!(events_until(&mut watch, "theirs").await, ["Expired", "theirs"]);
    assert_eq!(json!(watch.cluster_id()), other.read("/v1/info").await["cluster_id"]);
}

#[tokio::test]
async fn a_wait_tells_a_timeout_from_a_failure_and_outlives_a_restart() {
    let mut server = Server::start().await;
    let fleet = FakeFleet::start(&server, 2).await;
    let old = id_of(&server.settled_rc(rc(&manifest("web", "v1"), 2)).await).parse().unwrap();
    let client = client_of(&[&server]);
    let start = async |version, conduct| {
        fleet.set(&manifest("web", version), conduct).await;
        let mut request = RollRequest::new(old, NewRc::Create(spec(version)));
        request.rollout.min_healthy_time = "0s".parse().unwrap();
        client.start_roll(&request).await.unwrap().id
    };

    let failure = client.wait_for_roll(start("v2", Conduct::Failed).await, PATIENCE).await.unwrap_err();
    let problem = failure.problem().unwrap();
    assert_eq!(problem.code, "roll_failed");
    assert_eq!(problem.failing_pods[0].log_tail.as_deref(), Some(FakeFleet::LOG_TAIL));

    let id = start("v3", Conduct::Installing).await;
    assert_eq!(code(client.wait_for_roll(id, Duration::from_millis(50)).await), "wait_timed_out");
    let (roll, ()) = tokio::join!(client.wait_for_roll(id, PATIENCE), async {
        server.restart().await;
        fleet.set(&manifest("web", "v3"), Conduct::Healthy).await;
    });
    assert_eq!(roll.unwrap().status.phase, Phase::Succeeded);
}
