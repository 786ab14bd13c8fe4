//! Clients whose apps together ask for more room than the workers have, and keep coming and going.

use fastrand::Rng;

use super::clients::{Clients, pause};
use super::nodes::WORKERS;
use crate::support::*;

/// Their names fall in different shards, so different servers plan them at once.
pub const FILLERS: [&str; 4] = ["fill-a", "fill-b", "fill-c", "fill-d"];
/// Of each worker. Each of these pods asks for one.
pub const CORES: u64 = 2;

impl Clients<'_> {
    pub async fn keep_filling(&self, mut rng: Rng, app: &str) {
        while !self.winding_down.get() {
            let replicas = rng.u32(3..=WORKERS.len() as u32);
            let body = rc(&manifest(app, "v1"), replicas)
                .with(json!({"node_selector": "role=worker", "requests": {"cpu": 1}}));
            let path = path_of(&self.create(&mut rng, "/v1/rcs", body).await);
            pause(&mut rng, 1000..3000).await;
            self.insist(&mut rng, |api| api.delete(&path).query("force", true), &[204, 404]).await;
        }
    }
}
