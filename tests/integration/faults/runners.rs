//! A task that is due every second, clients that ask for runs, and rival agents that try to start each run.

use fastrand::Rng;

use super::clients::{Clients, pause};
use super::history::Start;
use crate::support::*;

const TASK: &str = "/v1/tasks/tick";

impl Clients<'_> {
    pub async fn keep_asking_for_runs(&self, mut rng: Rng) {
        let task = json!({"manifest": manifest("tick", "v1"), "node_selector": "role=worker", "schedule": "* * * * * *"});
        self.insist(&mut rng, |api| api.put(TASK, task.clone()), &[200, 201]).await;
        while !self.winding_down.get() {
            let key = self.new_mark();
            let post =
                |api: &Api| api.post("/v1/runs", json!({"task": "tick"})).header("idempotency-key", &key);
            self.insist(&mut rng, post, &[201]).await;
            self.replies.borrow_mut().runs_asked_for += 1;
            pause(&mut rng, 500..2500).await;
        }
        self.insist(&mut rng, |api| api.patch(TASK, json!({"suspended": true})), &[200]).await;
    }

    /// Never returns. Each stands for one disk of the run's host, as before and after it was replaced.
    pub async fn be_runner(&self, mut rng: Rng) {
        let ticket = json!({"ticket": uuid::Uuid::from_u128(rng.u128(..))});
        loop {
            pause(&mut rng, 100..400).await;
            let Some(list) = self.send(self.any(&mut rng).api.get("/v1/runs?unfinished=true"), &[200]).await
            else {
                continue;
            };
            for path in list.body["items"].as_array().unwrap().iter().map(path_of) {
                let ask = |api: &Api| api.post(&format!("{path}/start"), ticket.clone());
                if self.insist(&mut rng, ask, &[204, 409]).await.0.status == 204 {
                    self.replies
                        .borrow_mut()
                        .starts
                        .push(Start { path: path.clone(), ticket: ticket.to_string() });
                    let end = ticket.clone().with(json!({"phase": "succeeded", "exit_code": 0}));
                    self.insist(&mut rng, |api| api.post(&format!("{path}/report"), end.clone()), &[204])
                        .await;
                }
            }
        }
    }
}
