//! Simulated agents. Like real ones, each has a watch and its reports on one connection, reports at once on a change, and
//! only what has changed, and sends heartbeats in between. Whatever is wanted runs and passes at once, or once its secrets are fetched.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use hyper::header::HeaderValue;
use serde_json::json;
use tokio::sync::{Mutex, Notify};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::common::events::{Event, Host};
use crate::common::http::{Connection, Endpoint, Multiplexed, Pool};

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
    /// Under one for each node only if the limit on open files forces some to share.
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
    /// The reports that have named all of their node's pods.
    pub whole_reports: AtomicUsize,
    /// The longest time between two answered reports of one agent.
    pub longest_silence_millis: AtomicUsize,
}

/// A connection that is opened when it is needed, to the next server that answers.
struct Link {
    servers: Vec<Arc<Endpoint>>,
    state: Mutex<(usize, Option<Multiplexed>)>,
}

struct Agent {
    node: String,
    api: Pool,
    link: Arc<Link>,
    host: parking_lot::Mutex<Host>,
    /// The paths of the secrets that it must fetch before its next report.
    to_fetch: parking_lot::Mutex<Vec<String>>,
    changed: Notify,
    tally: Arc<Tally>,
}

impl Agents {
    /// Registers the nodes, and returns once all watch and report.
    pub async fn start(api: &Pool, nodes: usize) -> Self {
        Self::across(&[api], nodes).await
    }

    /// They begin evenly spread over the servers.
    pub async fn across(servers: &[&Pool], nodes: usize) -> Self {
        let files = rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
        let room = (files as usize).checked_sub(SPARE_FILES).expect("the limit on open files is too low");
        let link = |number: usize| Link {
            servers: servers.iter().map(|server| server.endpoint.clone()).collect(),
            state: Mutex::new((number % servers.len(), None)),
        };
        let (api, links): (_, Vec<_>) = (servers[0], (0..nodes.min(room)).map(link).map(Arc::new).collect());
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
            let link = links[number % links.len()].clone();
            let agent = Arc::new(Agent { node, api, link, host, to_fetch, changed, tally });
            tasks.spawn(agent.clone().watch());
            tasks.spawn(agent.report());
        }
        until(&tally.synced, |synced| synced == nodes).await;
        until(&tally.reporting, |reporting| reporting == nodes).await;
        Self { tally, connections: links.len(), _tasks: tasks }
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
            if let Ok(mut lines) = async { self.link.connection().await?.stream(&path).await }.await {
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

    async fn report(self: Arc<Self>) {
        let mut pause = HEARTBEAT.mul_f64(fastrand::f64());
        let (mut for_secrets, mut tag, mut heard_at) = (None, None, Instant::now());
        for round in 0_u64.. {
            timeout(pause, self.changed.notified()).await.ok();
            let to_fetch = std::mem::take(&mut *self.to_fetch.lock());
            for path in to_fetch {
                if for_secrets.is_none() {
                    for_secrets = Some(self.connect_as_node().await);
                }
                for_secrets.as_mut().unwrap().send("GET", &path, "").await.unwrap();
            }
            pause = match timeout(PATIENCE, self.send_report(&mut tag)).await {
                Ok(Ok(())) => {
                    let silence = std::mem::replace(&mut heard_at, Instant::now()).elapsed();
                    self.tally.longest_silence_millis.fetch_max(silence.as_millis() as usize, Relaxed);
                    HEARTBEAT.mul_f64(0.9 + 0.1 * fastrand::f64())
                }
                Ok(Err(_)) | Err(_) => RETRY.mul_f64(0.5 + fastrand::f64()),
            };
            self.tally.reporting.fetch_add(usize::from(round == 0), Relaxed);
        }
    }

    /// After any failure the next report is whole.
    async fn send_report(&self, tag: &mut Option<HeaderValue>) -> anyhow::Result<()> {
        let (connection, path) = (self.link.connection().await?, format!("/v1/nodes/{}/report", self.node));
        let (request, report) = match tag.take() {
            Some(tag) => (
                connection.request("PATCH", &path).header("if-match", tag),
                self.host.lock().report_changes(),
            ),
            None => {
                self.tally.whole_reports.fetch_add(1, Relaxed);
                (connection.request("POST", &path), self.host.lock().report())
            }
        };
        let reply = connection.send(request, report).await?;
        anyhow::ensure!(reply.status().is_success(), "{}", reply.status());
        // A copy, or it would keep the connection's whole buffer.
        *tag = reply.headers().get("etag").map(|tag| HeaderValue::from_bytes(tag.as_bytes())).transpose()?;
        Ok(())
    }
}

impl Link {
    async fn connection(&self) -> anyhow::Result<Multiplexed> {
        let (server, kept) = &mut *self.state.lock().await;
        if let Some(open) = kept.as_ref().filter(|kept| !kept.is_closed()) {
            return Ok(open.clone());
        }
        let opened = Multiplexed::to(&self.servers[*server]).await;
        if opened.is_err() {
            *server = (*server + 1) % self.servers.len();
        }
        Ok(kept.insert(opened?).clone())
    }
}
