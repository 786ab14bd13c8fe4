//! Scripted nodes that fail over between servers, and whose pods fall sick now and then.

use std::time::{Duration, Instant};

use fastrand::Rng;

use super::clients::{Clients, pause};
use super::routed_pods::{ROUTED_APP, RoutedPods};
use crate::support::*;

pub const WORKERS: [&str; 6] = ["n1", "n2", "n3", "n4", "n5", "n6"];
pub const HEARTBEAT: Duration = Duration::from_millis(500);
/// A node has a spell of sickness about once in this many rounds.
const SICK_ONE_IN: u32 = 40;

impl Clients<'_> {
    /// Never returns.
    pub async fn be_node(&self, mut rng: Rng, name: &str) {
        let mut proxied = self.any(&mut rng);
        let mut sick_until = Instant::now();
        let mut said = Value::Null;
        let mut said_at = Instant::now();
        let mut routed_pods = RoutedPods::default();
        for sequence in 1_u64.. {
            pause(&mut rng, 100..250).await;
            if !self.winding_down.get() && rng.u32(..SICK_ONE_IN) == 0 {
                sick_until = Instant::now() + Duration::from_millis(rng.u64(200..1000));
            }
            let round = async {
                let list = self.send(proxied.api.get("/v1/pods").query("node", name), &[200]).await?.body;
                let (routed, others): (Vec<_>, Vec<_>) =
                    list["items"].as_array().unwrap().iter().partition(|pod| pod["app"] == ROUTED_APP);
                let mut versions = routed_pods
                    .follow(routed.first().unwrap_or(&&Value::Null), |it| self.is_broken(it))
                    .await;
                let others = others.into_iter().filter(|pod| !pod["intent"].is_null());
                let pods =
                    others.map(|pod| self.answer(pod, Instant::now() < sick_until)).chain(versions.pop());
                let pods = json!({"pods": pods.collect::<Value>(), "beside": versions});
                if pods != said || said_at.elapsed() > HEARTBEAT {
                    let report =
                        pods.clone().with(json!({"revision": list["revision"], "sequence": sequence}));
                    let report = proxied.api.post(&format!("/v1/nodes/{name}/report"), report);
                    self.send(report.header("rollfarm-agent-version", env!("CARGO_PKG_VERSION")), &[204])
                        .await?;
                    said = pods;
                    said_at = Instant::now();
                }
                Some(())
            };
            if round.await.is_none() {
                proxied = self.any(&mut rng);
            }
        }
    }

    fn is_broken(&self, intent: &Value) -> bool {
        self.broken.borrow().contains(text(&intent["sha"]))
    }

    fn answer(&self, pod: &Value, is_sick: bool) -> Value {
        if self.is_broken(&pod["intent"]) {
            FakeNode::answer(pod, "failed", "critical")
        } else {
            FakeNode::answer(pod, "running", if is_sick { "critical" } else { "passing" })
        }
    }
}
