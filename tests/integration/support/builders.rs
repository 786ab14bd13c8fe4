//! Request bodies, and the steps that most tests of RCs and rolls begin with.

use reqwest::Method;
use serde_json::{Value, json};

use super::sandbox::next_number;
use super::{Api, Call, Reply};

pub trait With {
    /// This object with these top-level fields set.
    fn with(self, fields: Value) -> Value;
}

impl With for Value {
    fn with(mut self, fields: Value) -> Value {
        self.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self
    }
}

/// A manifest for fake nodes. Each `version` has a sha of its own.
pub fn manifest(app: &str, version: &str) -> Value {
    json!({
        "id": app,
        "launchables": {"main": {"launchable_type": "exec", "command": ["sleep", "600"]}},
        "config": {"version": version},
    })
}

pub fn sha_of(manifest: &Value) -> String {
    rollfarm::model::Manifest::parse(manifest.to_string().as_bytes()).unwrap().sha().to_string()
}

/// The body of an RC that may use every node.
pub fn rc(manifest: &Value, replicas: u32) -> Value {
    json!({"manifest": manifest, "node_selector": "*", "replicas": replicas})
}

/// The body of a roll to a new RC on the old one's nodes, with no wait for a healthy pod to count.
pub fn roll(old_rc: &Value, manifest: &Value) -> Value {
    json!({
        "old_rc": old_rc["id"],
        "new_rc": {"manifest": manifest, "node_selector": old_rc["node_selector"]},
        "min_healthy_time": "0s",
    })
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

#[track_caller]
pub fn time(value: &Value) -> chrono::DateTime<chrono::FixedOffset> {
    chrono::DateTime::parse_from_rfc3339(text(value)).unwrap()
}

/// Where an RC that is known by its id alone can be read.
#[track_caller]
pub fn rc_path(id: &Value) -> String {
    format!("/v1/rcs/{}", text(id))
}

/// Asserts that `object` has these top-level fields, whatever else it has.
#[track_caller]
pub fn assert_has(object: &Value, fields: Value) {
    for (name, wanted) in fields.as_object().unwrap() {
        assert_eq!(object.get(name), Some(wanted), "the field {name} of {object:#}");
    }
}

/// One text field of each object.
pub fn texts<'a>(objects: impl IntoIterator<Item = &'a Value>, field: &str) -> Vec<String> {
    objects.into_iter().map(|object| text(&object[field]).to_owned()).collect()
}

#[track_caller]
pub fn id_of(object: &Value) -> &str {
    text(&object["id"])
}

/// Where an object that the server returned can be read.
#[track_caller]
pub fn path_of(object: &Value) -> String {
    match text(&object["kind"]) {
        kind @ ("node" | "task" | "route" | "pod_cluster") => {
            format!("/v1/{}s/{}", kind.replace('_', "-"), text(&object["name"]))
        }
        "pod" => format!("/v1/pods/{}/{}", text(&object["node"]), text(&object["app"])),
        kind => format!("/v1/{kind}s/{}", id_of(object)),
    }
}

impl Api {
    pub async fn create_node(&self, name: &str, labels: Value) -> Value {
        self.put(&format!("/v1/nodes/{name}"), json!({"labels": labels})).await.expect(201)
    }

    pub async fn create_rc(&self, body: Value) -> Value {
        self.post("/v1/rcs", body).await.expect(201)
    }

    /// Creates an RC and waits until it has settled.
    pub async fn settled_rc(&self, body: Value) -> Value {
        self.settled(&self.create_rc(body).await).await
    }

    /// Waits until the RC's newest version has all its pods healthy and nothing to wait for.
    pub async fn settled(&self, rc: &Value) -> Value {
        self.until(&path_of(rc), |rc| {
            let status = &rc["status"];
            status["observed_version"] == rc["version"]
                && status["current"] == rc["replicas"]
                && status["healthy"] == rc["replicas"]
                && status["reason"].is_null()
        })
        .await
    }

    /// Waits until a farm has planned this RC's app with everything written so far in view.
    /// That is how a test knows that something has not happened, without sleeping.
    pub async fn after_next_pass(&self, rc: &Value) -> Value {
        let mark = json!({"labels": {"pass": next_number().to_string()}});
        let version = self.patch(&path_of(rc), mark).await.expect(200)["version"].as_u64();
        self.until(&path_of(rc), |rc| rc["status"]["observed_version"].as_u64() >= version).await
    }

    pub async fn pod(&self, node: &str, app: &str) -> Value {
        self.read(&format!("/v1/pods/{node}/{app}")).await
    }

    pub async fn create_roll(&self, body: Value) -> Value {
        self.post("/v1/rolls", body).await.expect(201)
    }

    /// `pause`, `resume`, `rollback` or `cancel`.
    pub fn act_on(&self, roll: &Value, action: &str) -> Call {
        self.call(Method::POST, &format!("{}/{action}", path_of(roll)))
    }

    pub async fn until_phase(&self, roll: &Value, phase: &str) -> Value {
        self.until(&path_of(roll), |roll| roll["status"]["phase"] == phase).await
    }

    pub async fn until_reason(&self, object: &Value, code: &str) -> Value {
        self.until(&path_of(object), |object| object["status"]["reason"]["code"] == code).await
    }

    /// The nodes that are meant to run this manifest, in order.
    pub async fn nodes_wanting(&self, manifest: &Value) -> Vec<String> {
        let (pods, sha) = (self.list("/v1/pods").await, sha_of(manifest));
        let mut nodes = texts(pods.iter().filter(|pod| pod["intent"]["sha"] == sha), "node");
        nodes.sort();
        nodes
    }
}

impl Api {
    /// Creates or changes the deployment `web`, and returns the answer of the wait for it.
    pub async fn release_web(&self, manifest: &Value, fields: Value) -> Reply {
        let body = json!({"manifest": manifest, "node_selector": "*", "replicas": 1, "rollout": {"min_healthy_time": "0s"}});
        let reply = self.put("/v1/deployments/web", body.with(fields)).await;
        assert!(reply.status < 300, "{reply:?}");
        self.get("/v1/deployments/web/wait?timeout=1m").await
    }
}
