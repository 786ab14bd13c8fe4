//! Rollfarm's side of the work.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::json;

use crate::common::bodies;
use crate::common::events::{Event, Host};
use crate::common::http::{Lines, Pool};
use crate::common::postgres::StockPostgres;
use crate::common::processes::Trees;
use crate::common::server::Server;
use crate::figures::System;
use crate::work::{ControlPlane, Following, Readiness, Store};

pub struct Rollfarm {
    pub server: Server,
    /// A report is a node's whole reality, so it also names the pods of earlier work.
    hosts: Arc<Mutex<HashMap<String, Host>>>,
}

impl Rollfarm {
    pub async fn start(system: System) -> Self {
        let stock = (system == System::RollfarmStockPostgres).then(|| Arc::new(StockPostgres::start()));
        // Like the peers' simulated nodes, these send no heartbeats.
        let server = Server::on(stock, 0, &["--node-timeout", "1h"]);
        if system == System::RollfarmSlowDisk {
            server.delay_commits().await;
        }
        Self { server, hosts: Arc::default() }
    }

    /// Over the commits that created any RC. The log's rows still carry their transactions' ids.
    pub async fn creates_in_a_commit(&self) -> f64 {
        let query = "SELECT count(*)::float8 / count(DISTINCT xid) FROM (
            SELECT DISTINCT ON (key) xmin::text AS xid FROM changes WHERE kind = 'rc' ORDER BY key, revision) firsts";
        self.server.number(query).await
    }

    async fn pods(&self, app: &str) -> Lines {
        self.api().stream(&format!("/v1/pods?watch=true&app={app}")).await
    }
}

impl Store for Rollfarm {
    fn api(&self) -> &Pool {
        &self.server.api
    }

    fn processes(&self) -> Trees {
        self.server.trees()
    }

    async fn create_one(&self) -> String {
        self.create_rc("app").await
    }

    fn creation(&self) -> (String, String) {
        ("/v1/rcs".to_owned(), bodies::rc("rc-@N@", "*").to_string())
    }
}

impl ControlPlane for Rollfarm {
    async fn add_nodes(&self, numbers: Range<usize>) {
        let add = async |number| {
            let labels = json!({"hostname": format!("node-{number}")});
            self.api().json("PUT", &format!("/v1/nodes/node-{number}"), &json!({"labels": labels})).await
        };
        join_all(numbers.map(add)).await;
    }

    async fn watch_placed(&self, app: &str) -> Following<usize> {
        let (mut lines, mut placed) = (self.pods(app).await, HashSet::new());
        Following::spawn(|count| async move {
            let mut take = |line: &[u8]| {
                let Some(event @ Event { object: Some(pod), .. }) = &Event::of_line(line) else { return };
                match event.intent() {
                    Some(_) => placed.insert(pod.node.to_owned()),
                    None => placed.remove(pod.node),
                };
                count.send_replace(placed.len());
            };
            while lines.read(&mut take).await {}
        })
    }

    async fn create_rc(&self, app: &str) -> String {
        let rc = self.api().json("POST", "/v1/rcs", &bodies::rc(app, "*")).await;
        format!("/v1/rcs/{}", rc["id"].as_str().unwrap())
    }

    async fn scale(&self, rc: &str, replicas: usize) {
        self.api().json("PATCH", rc, &json!({"replicas": replicas})).await;
    }

    async fn create_daemon_set(&self, app: &str) {
        self.api().json("PUT", &format!("/v1/daemon-sets/{app}"), &bodies::rc(app, "*")).await;
    }

    async fn run_pods(&self, app: &str) -> Following<Readiness> {
        let (mut lines, api, hosts) = (self.pods(app).await, self.api().clone(), self.hosts.clone());
        let (mut first_sha, mut ready, mut old) = (None, HashSet::new(), HashSet::new());
        Following::spawn(|readiness: tokio::sync::watch::Sender<Readiness>| async move {
            let mut take = |line: &[u8]| {
                let Some(event @ Event { object: Some(pod), .. }) = &Event::of_line(line) else { return };
                let is_old = (event.intent()).is_some_and(|intent| {
                    first_sha.get_or_insert_with(|| intent.sha.to_owned()) == intent.sha
                });
                for (set, is_in) in [(&mut ready, pod.healthy), (&mut old, is_old)] {
                    if is_in {
                        set.insert(pod.node.to_owned())
                    } else {
                        set.remove(pod.node)
                    };
                }
                readiness.send_modify(|readiness| readiness.set(ready.len(), old.len()));

                let mut hosts = hosts.lock();
                let host = hosts.entry(pod.node.to_owned()).or_default();
                if host.take_in(event) {
                    let (api, path, report) =
                        (api.clone(), format!("/v1/nodes/{}/report", pod.node), host.report());
                    tokio::spawn(async move { api.send("POST", &path, report).await.unwrap() });
                }
            };
            while lines.read(&mut take).await {}
        })
    }

    async fn release(&self, app: &str, version: u32, replicas: usize, at_a_time: usize) {
        let path = format!("/v1/deployments/{app}");
        self.api().json("PUT", &path, &bodies::deployment(app, version, replicas, at_a_time)).await;
        self.api().get(&format!("{path}/wait")).await;
    }
}
