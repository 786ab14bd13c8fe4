//! Simulated agents. Each has its own watch, reports at once on a change, and sends heartbeats at
//! the real agent's pace. Whatever is wanted runs and passes at once, or once its secrets are fetched.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::sync::{Mutex, Notify};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::common::events::{Event, Host};
use crate::common::http::{Connection, Endpoint, Pool};

/// The real agent's, at the default node timeout.
const HEARTBEAT: Duration = Duration::from_millis(7500);
const PATIENCE: Duration = Duration::from_secs(12);
const RETRY: Duration = Duration::from_secs(1);
/// Room for the driver's own connections, and for the files that the server keeps back from all connections.
const SPARE_FILES: usize = 1200;
/// The apps whose names start so have secrets.
pub const WITH_SECRETS: &str = "vault-";

pub struct Agents {
    pub tally: Arc<Tally>,
    /// Under two for each node only if the limit on open files forces some to share one for reports.
    pub connections: usize,
    _tasks: JoinSet<()>,
}

#[derive(Default)]
pub struct Tally {
    /// The watches that are open and have caught up.
    pub synced: AtomicUsize,
    /// The agents that have sent a report.
    reporting: AtomicUsize,
    /// How often any agent has been told to start or stop a pod.
    pub orders: AtomicUsize,
    /// The pods that the agents' watches show as healthy.
    pub healthy: AtomicUsize,
}

struct Agent {
    node: String,
    api: Pool,
    host: parking_lot::Mutex<Host>,
    /// The paths of the secrets that it must fetch before its next report.
    to_fetch: parking_lot::Mutex<Vec<String>>,
    changed: Notify,
    tally: Arc<Tally>,
}

impl Agents {
    /// Registers the nodes, and returns once all watch and report.
    pub async fn start(api: &Pool, nodes: usize) -> Self {
        let files = rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
        let room =
            (files as usize).checked_sub(nodes + SPARE_FILES).expect("the limit on open files is too low");
        let for_reports: Vec<_> =
            (0..nodes.min(room)).map(|_| Arc::new(Mutex::new(Connection::to(&api.endpoint)))).collect();
        let (tally, mut tasks) = (Arc::new(Tally::default()), JoinSet::new());
        let register = async |number: usize| {
            let labels = json!({"role": "any", "zone": format!("z{}", number % 3)});
            api.json("PUT", &format!("/v1/nodes/node-{number}"), &json!({"labels": labels})).await;
            number
        };
        let mut registered = stream::iter(0..nodes).map(register).buffer_unordered(32);
        while let Some(number) = registered.next().await {
            let (node, api, tally) = (format!("node-{number}"), api.clone(), tally.clone());
            let (host, to_fetch, changed) = Default::default();
            let agent = Arc::new(Agent { node, api, host, to_fetch, changed, tally });
            tasks.spawn(agent.clone().watch());
            tasks.spawn(agent.report(for_reports[number % for_reports.len()].clone()));
        }
        until(&tally.synced, |synced| synced == nodes).await;
        until(&tally.reporting, |reporting| reporting == nodes).await;
        Self { tally, connections: nodes + for_reports.len(), _tasks: tasks }
    }
}

pub async fn until(counter: &AtomicUsize, is_reached: impl Fn(usize) -> bool) {
    let waiting = async {
        while !is_reached(counter.load(Relaxed)) {
            sleep(Duration::from_millis(2)).await;
        }
    };
    timeout(Duration::from_secs(600), waiting).await.unwrap_or_else(|_| panic!("stuck at {counter:?}"));
}

impl Agent {
    async fn watch(self: Arc<Self>) {
        let (path, mut healthy) =
            (format!("/v1/pods?watch=true&node={}", self.node), std::collections::HashSet::new());
        // Like the real agent, it lists again after a break.
        loop {
            if let Ok(mut lines) = Connection::to(&self.api.endpoint).stream(&path).await {
                let mut is_synced = false;
                let mut take = |line: &[u8]| {
                    let Some(event) = Event::of_line(line) else { return };
                    if event.action == "synced" && !std::mem::replace(&mut is_synced, true) {
                        self.tally.synced.fetch_add(1, Relaxed);
                    }
                    if self.host.lock().take_in(&event) {
                        if let Some((pod, intent)) = event.object.as_ref().zip(event.intent())
                            && pod.app.starts_with(WITH_SECRETS)
                        {
                            let path =
                                format!("/v1/pods/{}/{}/secrets?serial={}", pod.node, pod.app, intent.serial);
                            self.to_fetch.lock().push(path);
                        }
                        self.tally.orders.fetch_add(1, Relaxed);
                        self.changed.notify_one();
                    }
                    match &event.object {
                        Some(pod) if pod.healthy && healthy.insert(pod.app.to_owned()) => {
                            self.tally.healthy.fetch_add(1, Relaxed);
                        }
                        Some(pod) if !pod.healthy && healthy.remove(pod.app) => {
                            self.tally.healthy.fetch_sub(1, Relaxed);
                        }
                        Some(_) | None => {}
                    }
                };
                while lines.read(&mut take).await {}
                if is_synced {
                    self.tally.synced.fetch_sub(1, Relaxed);
                }
            }
            sleep(RETRY.mul_f64(0.5 + fastrand::f64())).await;
        }
    }

    async fn connect_as_node(&self) -> Connection {
        let token = self.api.json("POST", "/v1/tokens", &json!({"role": "node", "node": self.node})).await;
        let authorization = format!("Bearer {}", token["secret"].as_str().unwrap());
        Connection::to(&Arc::new(Endpoint { address: self.api.endpoint.address, authorization, tls: None }))
    }

    async fn report(self: Arc<Self>, connection: Arc<Mutex<Connection>>) {
        let (path, mut pause) =
            (format!("/v1/nodes/{}/report", self.node), HEARTBEAT.mul_f64(fastrand::f64()));
        let mut for_secrets = None;
        for round in 0_u64.. {
            timeout(pause, self.changed.notified()).await.ok();
            let mut connection = connection.lock().await;
            let report = self.host.lock().report();
            let to_fetch = std::mem::take(&mut *self.to_fetch.lock());
            for path in to_fetch {
                if for_secrets.is_none() {
                    for_secrets = Some(self.connect_as_node().await);
                }
                for_secrets.as_mut().unwrap().send("GET", &path, "").await.unwrap();
            }
            pause = match timeout(PATIENCE, connection.send("POST", &path, report)).await {
                Ok(Ok(_)) => HEARTBEAT.mul_f64(0.8 + 0.2 * fastrand::f64()),
                Ok(Err(_)) | Err(_) => RETRY.mul_f64(0.5 + fastrand::f64()),
            };
            self.tally.reporting.fetch_add(usize::from(round == 0), Relaxed);
        }
    }
}
