//! Clients that roll their app to one version after another. Every third version is broken.

use std::time::Instant;

use fastrand::Rng;

use super::clients::{Clients, pause};
use super::history::Rolled;
use super::routed_pods::ROUTED_APP;
use crate::support::*;

pub const APPS: [&str; 4] = ["web", "mail", "search", ROUTED_APP];
pub const REPLICAS: u32 = 4;

impl Clients<'_> {
    pub async fn keep_rolling(&self, mut rng: Rng, mut current: Value) {
        let app = text(&current["manifest"]["id"]).to_owned();
        let mut release = rng.u32(..3);
        while !self.winding_down.get() {
            release += 1;
            let next = manifest(&app, &format!("r{release}"));
            let is_broken = release.is_multiple_of(3);
            if is_broken {
                self.broken.borrow_mut().insert(sha_of(&next));
            }
            let body = roll(&current, &next).with(json!({
                "minimum_replicas": rng.u32(2..REPLICAS),
                "max_surge": rng.u32(0..2),
                "min_healthy_time": rng.choice(["0s", "0s", "100ms"]),
            }));
            let strategies = [
                json!({"strategy": "overlap"}),
                json!({"strategy": "overlap", "stages": [{"replicas": 1, "traffic": "30%", "hold": "200ms"}]}),
                json!({"strategy": "blue_green", "stages": [{"replicas": "100%", "hold": "0s"}], "keep_old": "200ms"}),
            ];
            let body = if app == ROUTED_APP { body.with(rng.choice(strategies).unwrap()) } else { body };
            let path = path_of(&self.create(&mut rng, "/v1/rolls", body).await);
            let roll = self.until_finished(&mut rng, &path).await;
            let phase = text(&roll["status"]["phase"]).to_owned();
            if phase == "succeeded" {
                current["id"] = roll["new_rc"].clone();
            } else {
                self.insist(&mut rng, |api| api.delete(&rc_path(&roll["new_rc"])), &[204, 404]).await;
            }
            self.replies.borrow_mut().rolls.push(Rolled { app: app.clone(), path, is_broken, phase });
        }
    }

    async fn until_finished(&self, rng: &mut Rng, path: &str) -> Value {
        let mut deadline = Instant::now() + PATIENCE;
        loop {
            pause(rng, 100..300).await;
            let roll = self.insist(rng, |api| api.get(path), &[200]).await.0.body;
            if !is_unfinished(&roll) {
                return roll;
            }
            // Faults may hold a roll up for as long as they last.
            if !self.winding_down.get() {
                deadline = Instant::now() + PATIENCE;
            }
            assert!(Instant::now() < deadline, "a roll is stuck after the faults have stopped: {roll:#}");
        }
    }
}

pub fn is_unfinished(roll: &Value) -> bool {
    ["running", "holding", "paused", "rolling_back"].contains(&text(&roll["status"]["phase"]))
}
