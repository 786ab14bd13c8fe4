//! Manifests with a field that some of the fleet's agents are too old for.

use super::plans::assert_warns;
use super::*;

const NEW_AGENT: Option<&str> = Some("0.2.0");

fn with_new_field() -> Value {
    let mut manifest = v2();
    manifest["launchables"]["main"]["stop_signal"] = json!("INT");
    manifest
}

#[track_caller]
fn assert_put_warns(reply: &Reply, words: &str) {
    let warning = reply.header("warning").unwrap_or_default();
    assert!(warning.contains(words), "{warning:?} does not say {words:?}");
}

#[tokio::test]
async fn a_release_to_a_fleet_where_half_the_agents_are_old_says_so_and_stops_nothing_that_it_cannot_replace()
{
    const OLD_AGENTS: &str = "needs agent 0.2.0 or later, and n3, n4 have an older one";
    for path in [DEPLOYMENT, DAEMON_SET] {
        let site = Site::running(path, 4, NEVER_LOST).await;
        site.fleet.set_agent_version(&["n1", "n2"], NEW_AGENT).await;
        let mut history = site.history().await;
        let body = wish(&with_new_field(), json!({}));

        let plan = site.plan(body.clone()).await;
        assert_warns(&plan, OLD_AGENTS);
        assert_eq!(plan["blocked"]["code"], "agent_too_old");
        assert_says(&plan["blocked"], OLD_AGENTS);

        let reply = site.put(body).await;
        assert_put_warns(&reply, OLD_AGENTS);
        let release = reply.expect(200);
        assert_says(&site.until_reason("agent_too_old").await, OLD_AGENTS);
        site.after_next_pass().await;
        assert_eq!(history.catch_up().await.touched_nodes(), ["n1", "n2"]);

        // One at a time, since two reports that are sent together may arrive in either order.
        site.fleet.set_agent_version(&["n3"], NEW_AGENT).await;
        let names_n4_alone =
            |object: &Value| object["status"]["reason"].to_string().contains("and n4 has an older one");
        site.server.until(path, names_n4_alone).await;
        site.fleet.set_agent_version(&["n4"], NEW_AGENT).await;
        site.wait(&release).await.expect(200);
        assert_eq!(history.catch_up().await.touched_nodes(), ["n1", "n2", "n3", "n4"]);
        assert_eq!(history.fewest_healthy(), 3);
    }
}

#[tokio::test]
async fn a_plan_for_a_new_name_lists_the_nodes_whose_agents_are_too_old() {
    let site = Site::empty(DEPLOYMENT, 3, NEVER_LOST).await;
    site.fleet.set_agent_version(&["n2"], NEW_AGENT).await;

    let plan = site.plan(site.sized(wish(&with_new_field(), json!({})), 1)).await;

    assert_eq!((&plan["waves"][0]["add"], &plan["blocked"]), (&json!(["n2"]), &Value::Null));
    let excluded = json!([{"why": "2 have an agent older than 0.2.0", "count": 2, "nodes": ["n1", "n3"]}]);
    assert_eq!(plan["excluded"], excluded);
}

#[tokio::test]
async fn an_rc_warns_of_an_old_agent_and_is_woken_by_its_upgrade() {
    let server = Server::with(&["--node-timeout", NEVER_LOST]).await;
    let fleet = FakeFleet::start(&server, 1).await;

    let reply = server.post("/v1/rcs", rc(&with_new_field(), 1)).await;

    assert_put_warns(&reply, "n1 has an older one");
    let rc = reply.expect(201);
    server.until_reason(&rc, "agent_too_old").await;
    fleet.set_agent_version(&["n1"], NEW_AGENT).await;
    assert_eq!(server.settled(&rc).await["status"]["healthy"], 1);
}

#[tokio::test]
async fn a_pod_outlasts_its_agents_version_and_its_drain_waits_for_a_new_agent() {
    let site = Site::empty(DEPLOYMENT, 2, NEVER_LOST).await;
    site.fleet.set_agent_version(&["n1"], NEW_AGENT).await;
    site.establish(site.sized(wish(&with_new_field(), json!({})), 1)).await;
    let mut history = site.history().await;

    site.fleet.set_agent_version(&["n1"], None).await;
    site.server.until("/v1/nodes/n1", |node| node["status"]["agent_version"].is_null()).await;
    assert_eq!(site.after_next_pass().await["status"]["reason"], Value::Null);

    site.drain("n1").await;
    site.until_drain_says("n1", "n2 has an older one").await;
    assert_eq!(history.catch_up().await.touched_nodes(), NO_NODES);
    site.fleet.set_agent_version(&["n2"], NEW_AGENT).await;
    site.until_drained("n1").await;
    assert_eq!(history.catch_up().await.fewest_healthy(), 1);
}
