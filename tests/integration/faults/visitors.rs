//! Clients of the app behind the route.

use std::time::SystemTime;

use fastrand::Rng;

use super::clients::{Clients, pause};
use super::cluster::Edge;
use super::history::Visit;
use crate::support::*;

impl Clients<'_> {
    /// It begins with the first answer, which the route's first pods are needed for.
    pub async fn keep_visiting(&self, mut rng: Rng, edge: &Edge) {
        let mut has_begun = false;
        while !self.winding_down.get() {
            let began = SystemTime::now();
            let reply = edge.client.get("/").header("host", ProxyProcess::HOST).try_send().await;
            // A proxy that has been killed answers nothing.
            let status = reply.ok().map(|reply| reply.status);
            has_begun |= status == Some(200);
            if let Some(status) = status.filter(|_| has_begun) {
                self.replies.borrow_mut().visits.push(Visit {
                    proxy: edge.name,
                    began,
                    ended: SystemTime::now(),
                    status,
                });
            }
            pause(&mut rng, 10..50).await;
        }
    }
}
