//! Pages, and selectors on every kind.

use futures_util::future::join_all;

use crate::support::*;

async fn create_nodes(server: &Server, names: &[String]) {
    for some in names.chunks(32) {
        join_all(some.iter().map(|name| server.create_node(name, json!({})))).await;
    }
}

async fn selected(server: &Server, path: &str, selector: &str) -> Vec<Value> {
    server.get(path).query("selector", selector).await.expect(200)["items"].as_array().unwrap().clone()
}

#[tokio::test]
async fn a_page_has_500_items_unless_a_limit_is_given() {
    let server = Server::with(&["--node-timeout", "10m"]).await;
    let names: Vec<String> = (0..501).map(|n| format!("n{n:03}")).collect();
    create_nodes(&server, &names).await;

    let first = server.read("/v1/nodes").await;
    assert_eq!(texts(first["items"].as_array().unwrap(), "name"), names[..500]);
    let second = server.get("/v1/nodes").query("after", text(&first["next"])).await.expect(200);
    assert_eq!(texts(second["items"].as_array().unwrap(), "name"), names[500..]);
    assert_has(&second, json!({"next": null}));
    assert_eq!(server.list("/v1/nodes?limit=5000").await.len(), 501);
}

#[tokio::test]
async fn pages_miss_nothing_when_the_item_at_the_cursor_is_deleted() {
    let server = Server::start().await;
    let names = ["a", "a-b", "a.b", "a0", "a_b", "ab", "b"].map(String::from);
    create_nodes(&server, &names).await;

    let mut page = server.read("/v1/nodes?limit=2").await;
    let mut seen = Vec::new();
    loop {
        seen.extend(texts(page["items"].as_array().unwrap(), "name"));
        let Some(next) = page["next"].as_str() else { break };
        server.delete(&format!("/v1/nodes/{}", seen.last().unwrap())).await.expect(204);
        page = server.get("/v1/nodes?limit=2").query("after", next).await.expect(200);
    }
    assert_eq!(seen, names);
}

#[tokio::test]
async fn a_filtered_page_is_filled_with_matches() {
    let server = Server::start().await;
    for n in 0..9 {
        server.create_node(&format!("n{n}"), json!({"third": (n % 3 == 2).to_string()})).await;
    }
    let first = server.read("/v1/nodes?limit=2&selector=third%3Dtrue").await;
    assert_eq!(texts(first["items"].as_array().unwrap(), "name"), ["n2", "n5"]);
    let rest = server.get("/v1/nodes?selector=third%3Dtrue").query("after", text(&first["next"])).await;
    assert_eq!(texts(rest.expect(200)["items"].as_array().unwrap(), "name"), ["n8"]);
}

#[tokio::test]
async fn every_operator_of_the_selector_grammar_filters_a_list() {
    let server = Server::start().await;
    server.create_node("a", json!({"role": "web", "cpus": "8"})).await;
    server.create_node("b", json!({"role": "db", "cpus": "32", "example.com/ssd": ""})).await;
    server.create_node("c", json!({})).await;

    let cases = [
        ("", "abc"),
        ("*", "abc"),
        ("role", "ab"),
        ("!role", "c"),
        ("role=web", "a"),
        ("role == db", "b"),
        ("role!=web", "bc"),
        ("role in (web, db)", "ab"),
        ("role notin (db)", "ac"),
        ("cpus>8", "b"),
        ("cpus<9", "a"),
        ("example.com/ssd", "b"),
        ("role,cpus<9", "a"),
        ("node=c", "c"),
        ("node in (A, c)", "ac"),
        ("role=Web", ""),
    ];
    for (selector, names) in cases {
        assert_eq!(
            texts(&selected(&server, "/v1/nodes", selector).await, "name").concat(),
            names,
            "{selector}"
        );
    }
}

#[tokio::test]
async fn every_kind_takes_labels_and_is_listed_by_selector() {
    let server = Server::start().await;
    let _fleet = FakeFleet::start(&server, 2).await;
    for app in ["api", "web"] {
        let old = server.settled_rc(rc(&manifest(app, "v1"), 1)).await;
        server.until_phase(&server.create_roll(roll(&old, &manifest(app, "v2"))).await, "succeeded").await;
    }
    for list in ["/v1/nodes", "/v1/pods", "/v1/rcs", "/v1/rolls"] {
        let [first, second] = server.list(list).await.try_into().unwrap();
        server.patch(&path_of(&second), json!({"labels": {"team": "blue"}})).await.expect(200);

        let paths =
            async |selector| selected(&server, list, selector).await.iter().map(path_of).collect::<Vec<_>>();
        assert_eq!(paths("team in (blue)").await, [path_of(&second)]);
        assert_eq!(paths("!team").await, [path_of(&first)]);
        server.get(list).query("selector", "team in blue").await.invalid("selector");
        server.get(list).query("watch", true).query("selector", "team=,,").await.invalid("selector");
    }
}
