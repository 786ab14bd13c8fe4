//! Kubernetes' side of the work. Each app has a namespace of its own.

mod start;

use std::collections::HashSet;
use std::ops::Range;

use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::common::http::Pool;
use crate::common::processes::Trees;
use crate::peer::Peer;
use crate::work::{ControlPlane, Following, Readiness, Store};

pub struct Kubernetes {
    api: Pool,
    peer: Peer,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    action: String,
    object: Object,
}

/// The fields that the driver reads, of pods and of deployments.
#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    resource_version: String,
    deletion_timestamp: Option<String>,
    deletion_grace_period_seconds: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
    containers: Vec<Container>,
}

#[derive(Deserialize)]
struct Container {
    image: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    conditions: Vec<Value>,
    observed_generation: u64,
    replicas: usize,
    updated_replicas: usize,
    available_replicas: usize,
}

fn core(app: &str, kind: &str) -> String {
    format!("/api/v1/namespaces/{app}/{kind}")
}

fn apps(app: &str, kind: &str) -> String {
    format!("/apis/apps/v1/namespaces/{app}/{kind}")
}

fn template(app: &str, version: u32) -> Value {
    let containers = json!([{"name": "app", "image": format!("app:{version}")}]);
    json!({"metadata": {"labels": {"app": app}}, "spec": {"terminationGracePeriodSeconds": 0, "containers": containers}})
}

fn rc(name: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"replicas": 0, "selector": {"app": name}, "template": template(name, 1)}})
}

impl Kubernetes {
    async fn create_namespace(&self, app: &str) {
        self.api.json("POST", "/api/v1/namespaces", &json!({"metadata": {"name": app}})).await;
    }

    /// The API server drops a watcher that falls behind in a burst, so this resumes, as an informer does.
    async fn follow<T: Default + Send + Sync + 'static>(
        &self,
        path: String,
        mut take: impl FnMut(Event, &mut T) + Send + 'static,
    ) -> Following<T> {
        let (api, mut version) = (self.api.clone(), "0".to_owned());
        let mut lines = api.stream(&format!("{path}?watch=1&resourceVersion=0")).await;
        Following::spawn(|state| async move {
            for _ in 0..1000 {
                let mut take_line = |line: &[u8]| {
                    let event: Event = serde_json::from_slice(line).unwrap();
                    version.clone_from(&event.object.metadata.resource_version);
                    state.send_modify(|state| take(event, state));
                };
                while lines.read(&mut take_line).await {}
                lines = api.stream(&format!("{path}?watch=1&resourceVersion={version}")).await;
            }
        })
    }
}

impl Store for Kubernetes {
    fn api(&self) -> &Pool {
        &self.api
    }

    fn processes(&self) -> Trees {
        self.peer.trees()
    }

    async fn create_one(&self) -> String {
        self.create_namespace("app").await;
        self.create_rc("app").await
    }

    fn creation(&self) -> (String, String) {
        (core("app", "replicationcontrollers"), rc("rc-@N@").to_string())
    }
}

impl ControlPlane for Kubernetes {
    async fn add_nodes(&self, numbers: Range<usize>) {
        let room = json!({"cpu": "32", "memory": "128Gi", "pods": "110"});
        let status = json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
        let add = async |number| {
            let name = format!("node-{number}");
            let metadata = json!({"name": name, "labels": {"kubernetes.io/hostname": name}});
            self.api.json("POST", "/api/v1/nodes", &json!({"metadata": metadata, "status": status})).await
        };
        join_all(numbers.map(add)).await;
    }

    async fn watch_placed(&self, app: &str) -> Following<usize> {
        self.create_namespace(app).await;
        let mut placed = HashSet::new();
        let take = move |Event { action, object }, count: &mut usize| {
            match action != "DELETED" && object.spec.node_name.is_some() {
                true => placed.insert(object.metadata.name),
                false => placed.remove(&object.metadata.name),
            };
            *count = placed.len();
        };
        self.follow(core(app, "pods"), take).await
    }

    async fn create_rc(&self, app: &str) -> String {
        let collection = core(app, "replicationcontrollers");
        self.api.json("POST", &collection, &rc(app)).await;
        format!("{collection}/{app}")
    }

    async fn scale(&self, rc: &str, replicas: usize) {
        self.api.json("PATCH", &format!("{rc}/scale"), &json!({"spec": {"replicas": replicas}})).await;
    }

    async fn create_daemon_set(&self, app: &str) {
        let spec = json!({"selector": {"matchLabels": {"app": app}}, "template": template(app, 1)});
        self.api
            .json("POST", &apps(app, "daemonsets"), &json!({"metadata": {"name": app}, "spec": spec}))
            .await;
    }

    async fn run_pods(&self, app: &str) -> Following<Readiness> {
        self.create_namespace(app).await;
        let (api, pods) = (self.api.clone(), core(app, "pods"));
        let [mut started, mut finished, mut ready, mut old] = std::array::from_fn(|_| HashSet::new());
        let take = move |Event { action, object }, readiness: &mut Readiness| {
            let Object {
                metadata: Metadata { name, deletion_timestamp, deletion_grace_period_seconds, .. },
                spec,
                mut status,
            } = object;
            // The pod may be gone by the time that this arrives.
            let send = |method: &'static str, suffix: &str, body: String| {
                let (api, path) = (api.clone(), format!("{pods}/{name}{suffix}"));
                tokio::spawn(async move { api.send(method, &path, body).await.ok() });
            };
            let is_gone = action == "DELETED";
            if is_gone {
                old.remove(&name);
            } else if spec.containers[0].image == "app:1" {
                old.insert(name.clone());
            }
            if is_gone || deletion_timestamp.is_some() {
                ready.remove(&name);
                if !is_gone && deletion_grace_period_seconds > 0 && finished.insert(name.clone()) {
                    send("DELETE", "?gracePeriodSeconds=0", String::new());
                }
            } else if status.phase == "Running" {
                ready.insert(name);
            } else if spec.node_name.is_some() && started.insert(name.clone()) {
                let now = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
                status.conditions.push(json!({"type": "Ready", "status": "True", "lastTransitionTime": now}));
                let patch = json!({"status": {"phase": "Running", "conditions": status.conditions}});
                send("PATCH", "/status", patch.to_string());
            }
            readiness.set(ready.len(), old.len());
        };
        self.follow(core(app, "pods"), take).await
    }

    async fn release(&self, app: &str, version: u32, replicas: usize, at_a_time: usize) {
        let deployments = apps(app, "deployments");
        let take = |event: Event, status: &mut Status| *status = event.object.status;
        let mut status = self.follow(deployments.clone(), take).await;
        let written = if version == 1 {
            let spec = json!({
                "replicas": replicas, "template": template(app, 1), "selector": {"matchLabels": {"app": app}},
                "strategy": {"rollingUpdate": {"maxUnavailable": at_a_time, "maxSurge": 0}},
            });
            self.api.json("POST", &deployments, &json!({"metadata": {"name": app}, "spec": spec})).await
        } else {
            let patch = json!({"spec": {"template": template(app, version)}});
            self.api.json("PATCH", &format!("{deployments}/{app}"), &patch).await
        };
        let generation = written["metadata"]["generation"].as_u64().unwrap();
        let is_done = |status: &Status| {
            status.observed_generation >= generation
                && [status.replicas, status.updated_replicas, status.available_replicas] == [replicas; 3]
        };
        status.until(is_done).await;
    }
}
