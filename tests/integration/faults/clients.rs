//! What all the clients of a run share. They run in one task, so the order of their notes is real time.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::cluster::ProxiedServer;
use super::history::{Creation, Replies, number};
use crate::support::*;

/// Shorter than many faults, so that some writes land after their client has moved on.
const GIVE_UP: Duration = Duration::from_millis(800);

pub struct Clients<'a> {
    pub servers: &'a [ProxiedServer],
    pub replies: RefCell<Replies>,
    /// The newest revision that any client has been told of.
    pub known: Cell<u64>,
    /// The shas of the versions that fail on every node.
    pub broken: RefCell<HashSet<String>>,
    /// Once set, no new work is begun and no pod falls sick.
    pub winding_down: Cell<bool>,
    marks: Cell<u64>,
}

impl<'a> Clients<'a> {
    pub fn new(servers: &'a [ProxiedServer]) -> Self {
        let (replies, known, broken, winding_down, marks) = Default::default();
        Self { servers, replies, known, broken, winding_down, marks }
    }

    pub fn any(&self, rng: &mut Rng) -> &'a ProxiedServer {
        rng.choice(self.servers).unwrap()
    }

    pub fn new_mark(&self) -> String {
        format!("m{}", self.marks.replace(self.marks.get() + 1))
    }

    pub fn learn(&self, revision: u64) {
        self.known.set(self.known.get().max(revision));
    }

    pub fn surprise(&self, what: String) {
        self.replies.borrow_mut().surprises.push(what);
    }

    /// `None` if the outcome is unknown.
    pub async fn send(&self, call: Call, expected: &[u16]) -> Option<Reply> {
        self.send_within(GIVE_UP, call, expected).await
    }

    async fn send_within(&self, limit: Duration, call: Call, expected: &[u16]) -> Option<Reply> {
        let reply = tokio::time::timeout(limit, call.try_send()).await.ok()?.ok()?;
        if expected.contains(&reply.status) {
            return Some(reply);
        }
        if reply.status != 503 {
            self.surprise(format!("{} gave {} {}", reply.call, reply.status, reply.text));
        }
        None
    }

    /// Tries one server after another. Returns the first answer, and how many tries that took.
    pub async fn insist(&self, rng: &mut Rng, call: impl Fn(&Api) -> Call, expected: &[u16]) -> (Reply, u64) {
        let deadline = Instant::now() + PATIENCE;
        let mut tries = 0;
        loop {
            // More patient as it goes on, in case it is the machine that is slow.
            let limit = GIVE_UP * (1 + tries / 4);
            tries += 1;
            if let Some(reply) = self.send_within(limit, call(&self.any(rng).api), expected).await {
                return (reply, tries.into());
            }
            assert!(
                Instant::now() < deadline,
                "no server answers: {:?}",
                self.replies.borrow().surprises.last()
            );
            pause(rng, 20..100).await;
        }
    }

    /// Creates an object once, however often the request has to be sent.
    pub async fn create(&self, rng: &mut Rng, collection: &str, body: Value) -> Value {
        let mark = self.new_mark();
        let body = body.with(json!({"labels": {"mark": mark}}));
        let post = |api: &Api| api.post(collection, body.clone()).header("idempotency-key", &mark);
        let (reply, tries) = self.insist(rng, post, &[201]).await;
        self.learn(number(&reply.body["version"]));
        self.replies.borrow_mut().creations.push(Creation { mark, path: path_of(&reply.body), tries });
        reply.body
    }
}

/// Paces a client.
pub async fn pause(rng: &mut Rng, millis: Range<u64>) {
    tokio::time::sleep(Duration::from_millis(rng.u64(millis))).await;
}
