//! Two servers and their agents, upgraded one process at a time in the middle of a roll.

use std::collections::BTreeMap;

use super::*;

const NODES: u32 = 4;
const FLOOR: usize = 3;

#[derive(Clone, Copy)]
enum Part {
    Server(usize),
    Agents,
}

struct Cluster {
    servers: [Server; 2],
    /// Each runs `web`, which is being rolled, and `steady`, which nothing should touch.
    agents: Vec<Agent>,
    /// Runs nothing else, so that its deaths say nothing about the floor.
    victim: Agent,
}

/// By node and app: the serial of the pod's intent, and its processes.
type Processes = BTreeMap<(String, &'static str), (Value, Vec<u32>)>;

impl Cluster {
    async fn of_old_version(database: &Database) -> Self {
        let args = ["--node-timeout", "8s"];
        let servers = [server(OLD, database, &args).await, server(OLD, database, &args).await];
        let mut agents = Vec::new();
        for number in 0..NODES as usize {
            // Half of them begin on each server.
            let order = [&servers[number % 2], &servers[1 - number % 2]];
            agents.push(agent(OLD, &order, &format!("n{number}"), &["--label", "role=web"]).await);
        }
        let victim = agent(OLD, &[&servers[0], &servers[1]], "victim", &[]).await;
        let cluster = Self { servers, agents, victim };

        let on_web_nodes = json!({"node_selector": "role=web"});
        cluster
            .release(
                "steady",
                deployment(&script_pod("steady", "exec sleep 600"), NODES).with(on_web_nodes.clone()),
            )
            .await;
        cluster.release("web", deployment(&http_pod("web", "v1"), NODES).with(on_web_nodes)).await;
        let on_victim = json!({"node_selector": "node=victim"});
        cluster
            .release("doomed", deployment(&script_pod("doomed", "exec sleep 600"), 1).with(on_victim))
            .await;
        cluster
    }

    fn api(&self) -> &Api {
        &self.servers[0]
    }

    async fn release(&self, name: &str, body: Value) {
        let reply = self.api().put(&format!("/v1/deployments/{name}"), body).await;
        assert!(reply.status < 300, "{reply:?}");
        self.api().get(&format!("/v1/deployments/{name}/wait")).await.expect(200);
    }

    async fn processes(&self) -> Processes {
        let mut processes = Processes::new();
        for (agent, app) in self.agents.iter().flat_map(|agent| [(agent, "web"), (agent, "steady")]) {
            let serial = self.api().pod(&agent.node, app).await["intent"]["serial"].take();
            processes.insert((agent.node.clone(), app), (serial, agent.until_pids(app, 1).await));
        }
        processes
    }

    async fn upgrade(&mut self, part: Part) {
        match part {
            Part::Server(index) => upgrade_server(&mut self.servers[index]).await,
            Part::Agents => {
                for agent in self.agents.iter_mut().chain([&mut self.victim]) {
                    upgrade_agent(agent).await;
                }
            }
        }
    }

    /// Each is noticed on both servers, and mends.
    async fn kill_a_pod_and_a_node(&mut self, index: usize) {
        self.victim.kill().await;
        let path = format!("/v1/pods/{}/web", self.agents[index].node);
        let restarts = self.api().read(&path).await["reality"]["restarts"].as_u64();
        send_signal(self.agents[index].pids("web")[0], Signal::KILL);
        for server in &self.servers {
            server
                .until(&path, |pod| pod["reality"]["restarts"].as_u64() > restarts && pod["healthy"] == true)
                .await;
            server.until("/v1/nodes/victim", |node| node["status"]["state"] == "lost").await;
            assert_eq!(server.pod("victim", "doomed").await["healthy"], false);
            assert_reads_every_row(server).await;
        }
        self.victim.start_again();
        self.api().until("/v1/pods/victim/doomed", |pod| pod["healthy"] == true).await;
    }
}

async fn upgrade_during_a_roll(order: [Part; 3]) {
    let database = Database::new().await;
    let mut cluster = Cluster::of_old_version(&database).await;
    let mut history = PodHistory::from_now(cluster.api()).await;
    let stages = [0, 1, 2, 3].map(|replicas| json!({"replicas": replicas}));
    let rollout = json!({"minimum_replicas": FLOOR, "min_healthy_time": "1s", "stages": stages});
    let patch = json!({"manifest": http_pod("web", "v2"), "rollout": rollout});
    let web = cluster.api().patch(WEB, patch).await.expect(200);
    let roll = format!("/v1/rolls/{}", text(&web["status"]["roll"]));
    let is_holding_at = |stage: usize| {
        move |roll: &Value| roll["status"]["phase"] == "holding" && roll["status"]["stage"] == stage
    };
    cluster.api().until(&roll, is_holding_at(0)).await;

    for (stage, part) in order.into_iter().enumerate() {
        let before = cluster.processes().await;
        // The roll takes its next step while the process is down or starting.
        cluster.api().post(&format!("{roll}/promote"), json!({"stage": stage})).await.expect(200);
        cluster.upgrade(part).await;
        cluster.api().until(&roll, is_holding_at(stage + 1)).await;

        let after = cluster.processes().await;
        let changed: Vec<_> = after.keys().filter(|pod| after[*pod] != before[*pod]).collect();
        let [rolled @ (_, "web")] = changed[..] else {
            panic!("more than the roll's one pod changed: {changed:?}")
        };
        assert_ne!(after[rolled].0, before[rolled].0, "its process changed under the same intent");
        cluster.kill_a_pod_and_a_node(stage).await;
    }
    cluster.api().post(&format!("{roll}/promote"), json!({})).await.expect(200);
    cluster.api().get(&format!("{WEB}/wait")).await.expect(200);

    let upgraded = json!([{"version": NEW_VERSION, "nodes": NODES + 1}]);
    let before = cluster.processes().await;
    cluster.api().until("/v1/versions", |versions| versions["agents"] == upgraded).await;
    assert_eq!(cluster.processes().await, before);

    // Some of the supervisors that this replaces are still those of 0.1.0.
    let rollout = json!({"minimum_replicas": FLOOR, "min_healthy_time": "0s"});
    let newer = deployment(&with_stop_signal(http_pod("web", "v3")), NODES);
    cluster.release("web", newer.with(json!({"node_selector": "role=web", "rollout": rollout}))).await;
    for agent in &cluster.agents {
        let port = cluster.api().pod(&agent.node, "web").await["reality"]["port"].take();
        assert_eq!(ask(&port).await.unwrap().release, "v3");
    }
    history.catch_up().await;
    assert_eq!(history.fewest(|pod| pod["app"] == "web" && pod["healthy"] == true), FLOOR);
    assert_eq!(history.fewest(|pod| pod["app"] == "steady" && pod["healthy"] == true), NODES as usize);
}

#[tokio::test]
async fn the_servers_and_then_the_agents() {
    upgrade_during_a_roll([Part::Server(0), Part::Server(1), Part::Agents]).await;
}

#[tokio::test]
async fn the_agents_between_the_servers() {
    upgrade_during_a_roll([Part::Server(1), Part::Agents, Part::Server(0)]).await;
}

#[tokio::test]
async fn the_agents_and_then_the_servers() {
    upgrade_during_a_roll([Part::Agents, Part::Server(0), Part::Server(1)]).await;
}
