//! The wishes that the benchmarks send to Rollfarm.

use serde_json::{Value, json};

pub fn manifest(app: &str, version: u32) -> Value {
    let launchable = json!({"launchable_type": "exec", "command": ["app", version.to_string()]});
    json!({"id": app, "launchables": {"app": launchable}})
}

/// Also the body of a daemon set.
pub fn rc(app: &str, selector: &str) -> Value {
    json!({"manifest": manifest(app, 1), "node_selector": selector})
}

/// A new pod counts as soon as it is healthy, as with Kubernetes' default `minReadySeconds`.
pub fn deployment(app: &str, version: u32, replicas: usize, at_a_time: usize) -> Value {
    let rollout = json!({"minimum_replicas": replicas - at_a_time, "min_healthy_time": "0s"});
    json!({"manifest": manifest(app, version), "node_selector": "*", "replicas": replicas, "rollout": rollout})
}
