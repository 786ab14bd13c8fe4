//! `plan`: what it shows, and that what it shows is what happens.

use super::*;

fn names(list: &Value) -> Vec<String> {
    list.as_array().unwrap().iter().map(|name| text(name).to_owned()).collect()
}

#[track_caller]
pub fn assert_warns(plan: &Value, words: &str) {
    assert!(names(&plan["warnings"]).iter().any(|warning| warning.contains(words)), "{words:?} in {plan:#}");
}

impl Site {
    pub async fn plan(&self, body: Value) -> Value {
        self.server.post(&format!("{}/plan", self.path), body).await.expect(200)
    }

    /// Gives the nodes `n1` to `n{count}` the zones `c`, `b`, `a`, `c` and so on.
    async fn label_zones(&self, count: usize) {
        for (number, zone) in (1..=count).zip(["c", "b", "a"].into_iter().cycle()) {
            self.edit_node(&format!("n{number}"), json!({"labels": {"zone": zone}})).await;
        }
    }

    /// Plans a release of version 2 and then makes it, with the nodes answering a whole wave at a
    /// time. Asserts that each wave and hold is as planned, and returns the waves' sizes.
    async fn carry_out_plan(&self, body: Value) -> Vec<usize> {
        let plan = self.plan(body.clone()).await;
        assert_has(&plan, json!({"blocked": null, "truncated": false}));
        self.fleet.set(&v2(), Conduct::Installing).await;
        self.fleet.hold_exits(true).await;
        let mut history = self.history().await;
        let release = self.put(body).await.expect(200);
        assert_eq!(release["status"]["release"], plan["release"]);

        let (mut sizes, mut stage) = (Vec::new(), 0);
        for wave in plan["waves"].as_array().unwrap() {
            let placed = [names(&wave["replace"]), names(&wave["add"])].concat();
            let planned = sorted([placed.clone(), names(&wave["remove"])].concat());
            let done: usize = sizes.iter().sum();
            let has_begun = async || (history.catch_up().await.touched_nodes().len() > done).then_some(());
            eventually("the next wave has begun", has_begun).await;
            self.after_next_pass().await;
            let touched = sorted(history.catch_up().await.touched_nodes().split_off(done));
            assert_eq!(touched, planned, "after {sizes:?} of {plan:#}");
            let wanting = self.server.nodes_wanting(&v2()).await;
            assert!(placed.iter().all(|node| wanting.contains(node)), "{wanting:?} after {wave}");
            sizes.push(planned.len());

            self.act_on_roll(&release, "pause").await.expect(200);
            for node in &placed {
                self.fleet.set_on(node, &v2(), Conduct::Healthy).await;
            }
            self.fleet.hold_exits(false).await;
            self.fleet.hold_exits(true).await;
            self.act_on_roll(&release, "resume").await.expect(200);
            if !wave["hold"].is_null() {
                self.until_holding(&release, stage).await;
                self.act_on_roll(&release, "promote").await.expect(200);
                stage += 1;
            }
        }
        self.wait(&release).await.expect(200);
        assert_eq!(history.catch_up().await.touched_nodes().len(), sizes.iter().sum::<usize>());
        sizes
    }
}

#[tokio::test]
async fn a_plan_shows_the_diff_and_changes_nothing() {
    let site = Site::deployment(3, 0).await;
    let before = site.server.revision().await;

    let plan = site.plan(wish(&v2(), json!({}))).await;

    let diff = json!([{"path": "manifest.config.version", "from": "v1", "to": "v2"}]);
    assert_has(&plan, json!({"release": 2, "diff": diff, "warnings": [], "blocked": null}));
    let same = site.plan(wish(&v1(), json!({}))).await;
    assert_has(&same, json!({"release": null, "diff": [], "waves": [], "warnings": []}));
    let bad = wish(&v2(), json!({"minimum_replicas": 3}));
    site.server.post(&format!("{DEPLOYMENT}/plan"), bad).await.invalid("rollout.minimum_replicas");
    assert_eq!(site.server.revision().await, before);
}

#[tokio::test]
async fn a_plan_for_a_new_name_says_why_each_other_node_is_out() {
    let site = Site::empty(DEPLOYMENT, 5, NEVER_LOST).await;
    site.edit_node("n2", json!({"scheduling": "cordoned"})).await;
    site.server.settled_rc(rc(&v2(), 1).with(json!({"node_selector": "node=n3"}))).await;
    let body = wish(&v1(), json!({})).with(json!({"replicas": 2, "node_selector": "node notin (n4,n5)"}));

    let plan = site.plan(body).await;

    assert_eq!((&plan["release"], &plan["waves"][0]["add"]), (&json!(1), &json!(["n1"])));
    assert_eq!(plan["blocked"]["code"], "no_nodes");
    let excluded = plan["excluded"].as_array().unwrap();
    for (why, nodes) in [("cordoned", &["n2"][..]), ("holds web", &["n3"]), ("not match", &["n4", "n5"])] {
        let found = excluded.iter().find(|exclusion| text(&exclusion["why"]).contains(why));
        assert_has(found.expect(why), json!({"count": nodes.len(), "nodes": nodes}));
    }
    site.server.get(DEPLOYMENT).await.expect(404);
}

#[tokio::test]
async fn a_plan_warns_that_the_only_copy_will_go_down_unless_there_is_a_surge() {
    let site = Site::deployment(1, 1).await;

    assert_warns(&site.plan(wish(&v2(), json!({}))).await, "only copy");
    assert_eq!(site.plan(wish(&v2(), json!({"max_surge": 1}))).await["warnings"], json!([]));
    let moved = wish(&v1(), json!({})).with(json!({"node_selector": "node=n2"}));
    assert_warns(&site.plan(moved).await, "only copy");

    // Wishing again for what an automatic rollback has restored stops nothing.
    site.fleet.set(&v2(), Conduct::Failed).await;
    site.ends_as(&site.release(&v2(), json!({})).await, "rolled_back").await;
    assert_has(&site.plan(wish(&v1(), json!({}))).await, json!({"waves": [], "warnings": []}));
}

#[tokio::test]
async fn a_plan_looks_past_min_healthy_time_and_delays() {
    let site = Site::deployment(4, 0).await;
    let at_once = site.plan(wish(&v2(), json!({}))).await;
    assert_eq!(at_once["waves"].as_array().unwrap().len(), 4);

    for rollout in [json!({"min_healthy_time": "5m"}), json!({"min_healthy_time": "5s", "roll_delay": "1h"})]
    {
        assert_has(
            &site.plan(wish(&v2(), rollout)).await,
            json!({"waves": at_once["waves"], "blocked": null}),
        );
    }
}

#[tokio::test]
async fn a_plan_warns_of_a_lower_count_a_selector_that_loses_nodes_and_a_surge_with_no_room() {
    let site = Site::deployment(4, 0).await;
    let plan = async |fields| site.plan(wish(&v2(), json!({})).with(fields)).await;

    assert_warns(&plan(json!({"replicas": 2})).await, "from 4 to 2");
    assert_warns(&plan(json!({"node_selector": "role=wbe"})).await, "matches no");
    assert_warns(&plan(json!({"node_selector": "node!=n4"})).await, "loses 1 node");
    let surge = site.plan(wish(&v2(), json!({"minimum_replicas": "100%", "max_surge": 1}))).await;
    assert_warns(&surge, "spare node");
    assert_eq!((&surge["waves"], &surge["blocked"]["code"]), (&json!([]), &json!("no_spare_node")));
}

#[tokio::test]
async fn the_planned_waves_happen_in_place() {
    for path in [DEPLOYMENT, DAEMON_SET] {
        let site = Site::running(path, 5, NEVER_LOST).await;
        assert_eq!(site.carry_out_plan(wish(&v2(), json!({"minimum_replicas": 3}))).await, [2, 2, 1]);
    }
}

#[tokio::test]
async fn the_planned_waves_happen_with_a_surge() {
    let site = Site::deployment(4, 2).await;
    let sizes = site.carry_out_plan(wish(&v2(), json!({"minimum_replicas": "100%", "max_surge": 2}))).await;
    assert_eq!(sizes[0], 2);
}

#[tokio::test]
async fn the_planned_waves_happen_with_a_new_count_and_selector() {
    for replicas in [2, 5] {
        let site = Site::deployment(4, 2).await;
        let fields = json!({"replicas": replicas, "node_selector": "node!=n1"});
        site.carry_out_plan(wish(&v2(), json!({})).with(fields)).await;
        assert_eq!(site.server.list("/v1/pods").await.len(), replicas);
    }
}

#[tokio::test]
async fn the_planned_waves_happen_with_stages_and_domains() {
    for path in [DEPLOYMENT, DAEMON_SET] {
        let site = Site::running(path, 6, NEVER_LOST).await;
        site.label_zones(6).await;
        let stages = json!([{"replicas": 1}, {"replicas": "50%", "hold": "1h"}]);
        let rollout = json!({"minimum_replicas": 2, "domain": "zone", "stages": stages});
        assert_eq!(site.carry_out_plan(wish(&v2(), rollout)).await, [1, 1, 1, 1, 2]);
    }
}

#[tokio::test]
async fn the_planned_waves_happen_with_a_surge_stages_and_domains_together() {
    let site = Site::deployment(4, 2).await;
    site.label_zones(6).await;
    let rollout =
        json!({"minimum_replicas": 4, "max_surge": 1, "domain": "zone", "stages": [{"replicas": 1}]});
    assert_eq!(site.carry_out_plan(wish(&v2(), rollout)).await[0], 1);
}

#[tokio::test]
async fn nodes_that_answer_at_their_own_pace_are_updated_in_the_planned_order() {
    let site = Site::deployment(6, 0).await;
    site.label_zones(6).await;
    let body = wish(&v2(), json!({"minimum_replicas": 3, "domain": "zone"}));
    let (plan, mut history) = (site.plan(body.clone()).await, site.history().await);

    site.wait(&site.put(body).await.expect(200)).await.expect(200);

    let placed = history.catch_up().await.placements_of(&v2());
    let happened: Vec<_> = placed.chunks(2).map(|wave| sorted(wave.to_vec())).collect();
    let waves = plan["waves"].as_array().unwrap().iter();
    assert_eq!(happened, waves.map(|wave| sorted(names(&wave["replace"]))).collect::<Vec<_>>());
}
