//! Clients that watch from the first revision on, and resume on any server.

use std::cell::Cell;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::{Instant, timeout};

use super::clients::{Clients, pause};
use super::history::{Seen, Watched, digest, number};
use super::witness::app_of;
use crate::support::*;

/// Longer than the gap between two `synced` events.
const SILENCE: Duration = Duration::from_secs(2);

/// A filter, as the server is asked for it and as the checker understands it.
#[derive(Clone, Copy)]
pub struct Scope {
    pub path: &'static str,
    pub matches: fn(&Value) -> bool,
}

pub const SCOPES: [Scope; 4] = [
    Scope {
        path: "/v1/watch",
        matches: |it| {
            ["node", "pod", "rc", "roll", "alert", "task", "run", "route", "pod_cluster"]
                .iter()
                .any(|kind| it["kind"] == *kind)
        },
    },
    Scope { path: "/v1/pods?watch=true&node=n1", matches: |it| it["kind"] == "pod" && it["node"] == "n1" },
    Scope {
        path: "/v1/watch?kinds=rc,roll&app=web",
        matches: |it| (it["kind"] == "rc" || it["kind"] == "roll") && app_of(it) == Some("web"),
    },
    // Each increment takes a counter into this one or out of it.
    Scope {
        path: "/v1/nodes?watch=true&selector=parity%3Deven",
        matches: |it| it["labels"]["parity"] == "even",
    },
];

impl Clients<'_> {
    /// Returns once it has been sent everything up to `until`.
    pub async fn keep_watching(&self, mut rng: Rng, scope: Scope, until: &Cell<u64>) {
        let mut watched = Watched { scope, events: Vec::new(), connections: 0 };
        while cursor(&watched) < until.get() {
            // It also leaves healthy servers, and stays away, so that it has a backlog to catch up on.
            let leave_at = Instant::now() + Duration::from_millis(rng.u64(500..8000));
            let stay = |watched: &Watched| Instant::now() < leave_at && cursor(watched) < until.get();
            self.follow(&self.any(&mut rng).api, &mut watched, stay).await;
            pause(&mut rng, 0..300).await;
        }
        self.replies.borrow_mut().watches.push(watched);
    }

    async fn follow(&self, api: &Api, watched: &mut Watched, stay: impl Fn(&Watched) -> bool) -> Option<()> {
        let call = api.get(watched.scope.path).query("since", cursor(watched));
        let mut response = timeout(SILENCE, call.try_open()).await.ok()?.ok()?;
        if response.status() != 200 {
            if response.status() != 503 {
                self.surprise(format!("{} gave {}", response.url(), response.status()));
            }
            return None;
        }
        watched.connections += 1;
        let mut unread = Vec::new();
        while stay(watched) {
            unread.extend(timeout(SILENCE, response.chunk()).await.ok()?.ok()??);
            while let Some(end) = unread.windows(2).position(|pair| pair == b"\n\n") {
                let block: Vec<u8> = unread.drain(..end + 2).collect();
                let Some(event) = Event::parse(std::str::from_utf8(&block).unwrap()) else { continue };
                if event.id.is_none() || event.id != event.data["revision"].as_u64() {
                    self.surprise(format!("{} sent {event:?}", response.url()));
                    return None;
                }
                let revision = number(&event.data["revision"]);
                self.learn(revision);
                watched.events.push(if event.is("synced") {
                    Seen::Synced { revision }
                } else {
                    Seen::Change { revision, is_delete: event.is("delete"), digest: digest(event.object()) }
                });
            }
        }
        Some(())
    }
}

pub fn cursor(watched: &Watched) -> u64 {
    watched.events.last().map_or(0, |seen| seen.revision())
}
