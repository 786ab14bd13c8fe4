//! 10,000 nodes and 200,000 pods on one server.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use crate::agents::{Agents, until};
use crate::common::processes::{cpu, driver_cpu, peak_mib, pss_mib};
use crate::common::server::Server;
use crate::common::{bodies, ceiling};
use crate::{Sheet, apps, probe};

pub const NODES: usize = 10_000;
pub const APPS: usize = 2000;
pub const REPLICAS: usize = 100;
/// Long enough to hold one turn of the farm's sweep.
pub const REST: Duration = Duration::from_secs(60);
/// Longer than the node timeout, so that a node that was not heard would be lost by then.
pub const AFTER_RESTART: Duration = Duration::from_secs(40);

pub async fn run(sheet: &mut Sheet) {
    let mut server = Server::start(&[]);
    let bulk_rate = ceiling::writes_a_second(&server, 1000).await;
    let agents = Agents::start(&server.api, NODES).await;
    sheet.note("Nodes, and their connections", format!("{NODES}, {}", agents.connections));

    place(sheet, &server, &agents, bulk_rate).await;
    let at_rest = rest(sheet, &server).await;
    roll_many(sheet, &server, at_rest).await;
    roll_one(sheet, &server, &agents).await;
    let peak = peak_mib(server.pid());
    sheet.check("The server's peak memory", format!("{peak:.0} MiB"), "under 1,024", peak < 1024.0);
    restart(sheet, &mut server, &agents).await;
    let lost = lost_nodes(&server);
    sheet.check("Nodes ever lost", lost, "none", lost == 0);
}

pub fn lost_nodes(server: &Server) -> usize {
    server.log().matches("a node is lost").count()
}

async fn place(sheet: &mut Sheet, server: &Server, agents: &Agents, bulk_rate: f64) {
    let (began, pods, cpu_before) = (Instant::now(), APPS * REPLICAS, CpuUse::of(server));
    apps::wish(&server.api, 0..APPS, 1, REPLICAS).await;
    until(&agents.tally.orders, |orders| orders >= pods).await;
    let rate = pods as f64 / began.elapsed().as_secs_f64();
    let figure = format!("{rate:.0} a second, against {bulk_rate:.0} for PostgreSQL alone");
    sheet.check("200,000 pods placed and seen by their agents", figure, "a third", rate >= bulk_rate / 3.0);
    apps::wait(&server.api, 0..APPS).await;
    sheet.note("  all healthy after", format!("{:.1?}; {}", began.elapsed(), cpu_before.since(server)));
}

pub async fn rest(sheet: &mut Sheet, server: &Server) -> [f64; 2] {
    sleep(REST / 6).await;
    let (before, own_before) = (CpuUse::of(server), cpu(server.pid()));
    sleep(REST).await;
    let cores = (cpu(server.pid()) - own_before) / REST.as_secs_f64();
    sheet.check("At rest, the server uses", format!("{cores:.2} cores"), "under 0.2", cores < 0.2);
    sheet.note(&format!("  in {REST:?}"), before.since(server));
    let memory =
        format!("{:.0} MiB, PostgreSQL {:.0} MiB", pss_mib(server.pid()), server.postgres().pss_mib());
    sheet.note("  memory (PSS)", memory);
    probe::during(&server.api, sleep(REST / 6)).await.p99s()
}

async fn roll_many(sheet: &mut Sheet, server: &Server, at_rest: [f64; 2]) {
    let (began, before) = (Instant::now(), CpuUse::of(server));
    // Five times over, so that the percentile has enough to go on.
    let rolling = async {
        for version in 2..=6 {
            apps::release(&server.api, 0..100, version, REPLICAS).await;
        }
    };
    let latencies = probe::during(&server.api, rolling).await;
    sheet.note("100 rolls at once, five times", format!("{:.1?}; {}", began.elapsed(), before.since(server)));
    for ((what, busy), rest) in ["reads", "writes"].into_iter().zip(latencies.p99s()).zip(at_rest) {
        let figure = format!("{busy:.1} ms, against {rest:.1} ms at rest");
        sheet.check(
            &format!("  p99 of {} {what}", latencies.writes.len()),
            figure,
            "10 times",
            busy <= rest * 10.0,
        );
    }
}

async fn roll_one(sheet: &mut Sheet, server: &Server, agents: &Agents) {
    let healthy = agents.tally.healthy.load(Relaxed);
    let mut rc = bodies::rc("everywhere", "*");
    rc["replicas"] = NODES.into();
    let old = server.api.json("POST", "/v1/rcs", &rc).await;
    until(&agents.tally.healthy, |now| now >= healthy + NODES).await;

    let began = Instant::now();
    let new = serde_json::json!({"manifest": bodies::manifest("everywhere", 2), "node_selector": "*"});
    let roll = serde_json::json!({"old_rc": old["id"], "new_rc": new, "minimum_replicas": "90%", "min_healthy_time": "0s"});
    let roll = server.api.json("POST", "/v1/rolls", &roll).await;
    server.api.get(&format!("/v1/rolls/{}/wait?timeout=5m", roll["id"].as_str().unwrap())).await;
    sheet.note("One RC of 10,000 pods rolled, 10% at a time, in", format!("{:.1?}", began.elapsed()));
}

async fn restart(sheet: &mut Sheet, server: &mut Server, agents: &Agents) {
    let before = PodWrites::so_far(server, agents).await;
    let began = Instant::now();
    server.restart().await;
    let serving = began.elapsed();
    until(&agents.tally.synced, |synced| synced == NODES).await;
    let figure = format!("{serving:.1?}, and all agents watch after {:.1?}", began.elapsed());
    sheet.note("After a kill -9, it serves again in", figure);
    sleep(AFTER_RESTART).await;
    before.check_none_since(sheet, server, agents).await;
    let peak = peak_mib(server.pid());
    sheet.check("  the new server's peak memory", format!("{peak:.0} MiB"), "under 1,024", peak < 1024.0);
}

/// How far the pods have been written, and how many orders their agents have had.
pub struct PodWrites {
    revision: f64,
    orders: usize,
}

impl PodWrites {
    pub async fn so_far(server: &Server, agents: &Agents) -> Self {
        let revision = server.number("SELECT max(revision)::float8 FROM pods").await;
        Self { revision, orders: agents.tally.orders.load(Relaxed) }
    }

    pub async fn check_none_since(self, sheet: &mut Sheet, server: &Server, agents: &Agents) {
        let now = Self::so_far(server, agents).await;
        let moved = now.orders - self.orders;
        sheet.check(
            "  pods moved",
            moved,
            "none, and none written",
            moved == 0 && now.revision == self.revision,
        );
    }
}

/// Seconds used so far by the server, its PostgreSQL and the driver.
pub struct CpuUse([f64; 3]);

impl CpuUse {
    pub fn of(server: &Server) -> Self {
        Self([cpu(server.pid()), server.postgres().cpu(), driver_cpu()])
    }

    pub fn since(&self, server: &Server) -> String {
        let now = Self::of(server);
        let [own, postgres, driver] = std::array::from_fn(|index| now.0[index] - self.0[index]);
        format!("CPU: server {own:.1} s, PostgreSQL {postgres:.1} s, driver {driver:.1} s")
    }
}
