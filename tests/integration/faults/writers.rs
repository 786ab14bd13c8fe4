//! Clients that count by compare-and-set, create with an `Idempotency-Key`, and read.

use fastrand::Rng;

use super::clients::{Clients, pause};
use super::history::{Increment, Outcome, Read, digest, number};
use crate::support::*;

/// Nodes that run nothing, and keep a count in their labels.
pub const COUNTERS: [&str; 2] = ["counter1", "counter2"];
/// The app of RCs that want no pods, and are deleted as soon as they are made.
pub const SCRATCH: &str = "scratch";

pub fn count_of(counter: &Value) -> u64 {
    text(&counter["labels"]["count"]).parse().unwrap()
}

impl Clients<'_> {
    /// Reads on one server and writes on another.
    pub async fn keep_counting(&self, mut rng: Rng) {
        while !self.winding_down.get() {
            pause(&mut rng, 0..100).await;
            let Some(counter) = self.read_counter(&mut rng).await else { continue };
            let mark = self.new_mark();
            let count = count_of(&counter) + 1;
            let parity = if count.is_multiple_of(2) { "even" } else { "odd" };
            let change = json!({"labels": {"count": count.to_string(), "parity": parity, "mark": mark}});
            let patch =
                self.any(&mut rng).api.patch(&path_of(&counter), change).if_match(&counter["version"]);
            let outcome = match self.send(patch, &[200, 412]).await {
                Some(reply) if reply.status == 200 => {
                    let version = number(&reply.body["version"]);
                    self.learn(version);
                    Outcome::Acknowledged { version }
                }
                Some(_) => Outcome::Refused,
                None => Outcome::Unknown,
            };
            let if_version = number(&counter["version"]);
            self.replies.borrow_mut().increments.push(Increment { mark, if_version, outcome });
        }
    }

    pub async fn keep_creating(&self, mut rng: Rng) {
        while !self.winding_down.get() {
            let made = self.create(&mut rng, "/v1/rcs", rc(&manifest(SCRATCH, "v1"), 0)).await;
            self.insist(&mut rng, |api| api.get(&path_of(&made)), &[200]).await;
            pause(&mut rng, 0..300).await;
            // An earlier try may have deleted it.
            self.insist(&mut rng, |api| api.delete(&path_of(&made)), &[204, 404]).await;
        }
    }

    pub async fn keep_reading(&self, mut rng: Rng) {
        while !self.winding_down.get() {
            self.read_counter(&mut rng).await;
            pause(&mut rng, 0..100).await;
        }
    }

    /// By itself or from a list.
    async fn read_counter(&self, rng: &mut Rng) -> Option<Value> {
        let proxied = self.any(rng);
        let name = rng.choice(COUNTERS).unwrap();
        let known = self.known.get();
        let counter = if rng.bool() {
            self.send(proxied.api.get(&format!("/v1/nodes/{name}")), &[200]).await?.body
        } else {
            let list = proxied.api.get("/v1/nodes").query("selector", format!("node={name}"));
            let mut list = self.send(list, &[200]).await?.body;
            self.learn(number(&list["revision"]));
            list["items"][0].take()
        };
        let path = path_of(&counter);
        let version = number(&counter["version"]);
        self.learn(version);
        let read = Read { server: proxied.name, known, path, version, digest: digest(&counter) };
        self.replies.borrow_mut().reads.push(read);
        Some(counter)
    }
}
