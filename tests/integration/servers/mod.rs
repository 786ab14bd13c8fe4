//! Several servers on one database, and what their failures may and may not do.

mod away;
mod selectors;
mod shards;
mod stale;
mod steps;

use crate::support::*;

/// A server that only serves the API, so that a test can watch while the farms fail.
async fn front() -> Server {
    Server::with(&["--no-farms", "--node-timeout", "10m"]).await
}

async fn farm(front: &Server, name: &str, selector: &str) -> Server {
    Server::on(front.database(), &["--name", name, "--farm-selector", selector, "--node-timeout", "10m"])
        .await
}

async fn scale(api: &Api, rc: &Value, replicas: u32) {
    api.patch(&path_of(rc), json!({"replicas": replicas})).await.expect(200);
}

async fn until_run_by(api: &Api, rc: &Value, farm: &str) {
    api.until(&path_of(rc), |rc| rc["status"]["farm"] == farm).await;
}

/// A roll's deadline as it stands.
async fn deadline(api: &Api, roll: &Value) -> chrono::DateTime<chrono::FixedOffset> {
    time(
        &api.until(&path_of(roll), |roll| roll["status"]["deadline"].is_string()).await["status"]["deadline"],
    )
}
