//! One run: set up, work under faults, wind down, and gather the history.

use std::cell::Cell;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::future::join_all;

use super::clients::Clients;
use super::cluster::Cluster;
use super::fillers::{CORES, FILLERS};
use super::history::{History, Listed, number};
use super::nodes::{HEARTBEAT, WORKERS};
use super::rollers::{APPS, REPLICAS};
use super::routed_pods::ROUTED_APP;
use super::watchers::SCOPES;
use super::witness::Log;
use super::writers::COUNTERS;
use super::{check, nemesis};
use crate::support::*;

const COUNTING_CLIENTS: usize = 8;
const READING_CLIENTS: usize = 4;
const RIVAL_RUNNERS: usize = 3;
const VISITORS: usize = 8;
/// Several heartbeats of every node, and several pings and polls of every server.
const QUIET: Duration = HEARTBEAT.saturating_mul(6);

pub async fn run(cluster: &Cluster, seed: u64, faults: u64) -> History {
    let began = Instant::now();
    let mut rng = Rng::with_seed(seed);
    let clients = Clients::new(&cluster.servers);
    let api = &cluster.servers[0].api;
    for name in WORKERS {
        let worker =
            json!({"labels": {"role": "worker"}, "capacity": {"cpu": CORES}, "address": "127.0.0.1"});
        api.put(&format!("/v1/nodes/{name}"), worker).await.expect(201);
    }
    for name in COUNTERS {
        api.create_node(name, json!({"count": "0"})).await;
    }
    api.put("/v1/pod-clusters/shop", json!({"app": ROUTED_APP})).await.expect(201);
    api.put("/v1/routes/shop", json!({"pod_cluster": "shop", "hosts": [ProxyProcess::HOST]}))
        .await
        .expect(201);
    let watch_until = Cell::new(u64::MAX);
    let nodes = join_all(WORKERS.iter().chain(&COUNTERS).map(|name| clients.be_node(rng.fork(), name)));
    let runners = join_all((0..RIVAL_RUNNERS).map(|_| clients.be_runner(rng.fork())));
    let watchers = join_all(SCOPES.map(|scope| clients.keep_watching(rng.fork(), scope, &watch_until)));

    let story = async {
        let faults = work_under_faults(cluster, &clients, rng, faults).await;
        let at_rest = until_at_rest(api).await;
        list_everything(&clients).await;
        watch_until.set(api.revision().await);
        (faults, at_rest)
    };
    let watchers_are_stuck = async {
        while watch_until.get() == u64::MAX {
            tokio::time::sleep(HEARTBEAT).await;
        }
        tokio::time::sleep(PATIENCE).await;
    };
    let (faults, at_rest) = tokio::select! {
        (ending, _) = async { tokio::join!(story, watchers) } => ending,
        _ = async { tokio::join!(nodes, runners) } => unreachable!("nodes report for ever"),
        () = watchers_are_stuck => panic!("a watch never caught up: {:?}", clients.replies.borrow().surprises.last()),
    };
    let log = Log::read(&cluster.database).await;
    History { replies: clients.replies.take(), log, at_rest, faults, duration: began.elapsed() }
}

async fn work_under_faults(
    cluster: &Cluster,
    clients: &Clients<'_>,
    mut rng: Rng,
    count: u64,
) -> std::collections::BTreeMap<nemesis::Fault, u64> {
    let first = |app| rc(&manifest(app, "first"), REPLICAS).with(json!({"node_selector": "role=worker"}));
    let rcs = join_all(APPS.map(|app| cluster.servers[0].api.settled_rc(first(app)))).await;
    let rollers = join_all(rcs.into_iter().map(|rc| clients.keep_rolling(rng.fork(), rc)));
    let fillers = join_all(FILLERS.map(|app| clients.keep_filling(rng.fork(), app)));
    let counters = join_all((0..COUNTING_CLIENTS).map(|_| clients.keep_counting(rng.fork())));
    let readers = join_all((0..READING_CLIENTS).map(|_| clients.keep_reading(rng.fork())));
    let visitors = join_all(
        cluster.edges.iter().cycle().take(VISITORS).map(|edge| clients.keep_visiting(rng.fork(), edge)),
    );
    let creator = clients.keep_creating(rng.fork());
    let asker = clients.keep_asking_for_runs(rng.fork());
    let faults = async {
        let faults = nemesis::inflict(cluster, rng, count).await;
        // How much gets done in a given time is up to the machine, so a slow one is given longer.
        let has_worked =
            async || check::progress::work(&clients.replies.borrow(), count).is_empty().then_some(());
        eventually("the clients have got enough done", has_worked).await;
        clients.winding_down.set(true);
        faults
    };
    tokio::join!(faults, rollers, fillers, counters, readers, visitors, creator, asker).0
}

/// The revision after which nothing was written for a while, or `None` if writing never stops.
async fn until_at_rest(api: &Api) -> Option<u64> {
    let deadline = Instant::now() + PATIENCE;
    let mut revision = 0;
    let mut since = Instant::now();
    while Instant::now() < deadline {
        let info = api.until("/v1/info", |_| true).await;
        let pods = api.until("/v1/pods", |_| true).await;
        // A pod that is not healthy is waiting for a report, however slow that is in coming.
        let is_waiting = pods["items"].as_array().unwrap().iter().any(|pod| pod["healthy"] == false);
        if is_waiting || number(&info["revision"]) != revision {
            revision = number(&info["revision"]);
            since = Instant::now();
        } else if since.elapsed() > QUIET {
            return Some(revision);
        }
        tokio::time::sleep(HEARTBEAT / 2).await;
    }
    None
}

async fn list_everything(clients: &Clients<'_>) {
    for proxied in clients.servers {
        for kind in ["node", "pod", "rc", "roll"] {
            let list = proxied.api.until(&format!("/v1/{kind}s?limit=5000"), |_| true).await;
            let revision = number(&list["revision"]);
            let items = list["items"].as_array().unwrap().clone();
            clients.replies.borrow_mut().lists.push(Listed { server: proxied.name, kind, revision, items });
        }
    }
}
