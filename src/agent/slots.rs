//! All the slots of this node, between the wishes that come in and the report that goes out.
//!
//! A slot is on the board from before it can start anything until after its last process is gone,
//! and the board's revision moves only once every wanted slot is on it. So a report that leaves a
//! pod out is true of its revision.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::data_dir::DataDir;
use super::health::Prober;
use super::images::sweep;
use super::pod::LocalPod;
use super::prepare::{Host, Setback};
use super::reality;
use super::sides::{Side, Sides, SlotKey};
use super::slot::Slot;
use crate::model::{App, Intent, PodReport, Report, Revision};

const SWEEP_EVERY: Duration = Duration::from_secs(3600);
/// For all log tails, and again for all messages. Even if each byte takes six in JSON, a server accepts the report.
const MOST_BYTES_OF_TEXT: usize = 512 * 1024;
const PAUSE_AFTER_PANIC: Duration = Duration::from_secs(10);

/// All that is wanted of this node at one revision.
#[derive(Debug, Clone)]
pub struct Wishes {
    pub intents: BTreeMap<SlotKey, Intent>,
    /// The apps of which no process may be stopped yet, since proxies are finishing their requests.
    pub draining: BTreeSet<App>,
    pub sides: Sides,
    pub revision: Revision,
    pub host: Arc<Host>,
}

impl Wishes {
    /// The side of the version that serves, or of the other. A version that is alone counts as both.
    pub fn side_to_show(&self, app: &App, of_beside: bool) -> Side {
        let serving = self.sides.serving(app);
        let is_wanted = |side: Side| self.intents.contains_key(&side.of(app));
        if of_beside || (!is_wanted(serving) && is_wanted(serving.other())) {
            serving.other()
        } else {
            serving
        }
    }
}

/// Where each slot posts its latest report, for the reporter to send.
#[derive(Clone)]
pub struct Board(watch::Sender<Postings>);

pub struct Postings {
    slots: BTreeMap<SlotKey, Posting>,
    revision: Revision,
}

enum Posting {
    /// Taken over from an earlier agent, and not looked at yet.
    Awaited,
    /// `None` if the slot has no pod to report.
    Made(Option<PodReport>),
}

impl Board {
    pub fn new<'a>(adopted: impl Iterator<Item = &'a SlotKey>, revision: Revision) -> Self {
        let slots = adopted.map(|key| (key.clone(), Posting::Awaited)).collect();
        Self(watch::Sender::new(Postings { slots, revision }))
    }

    pub fn subscribe(&self) -> watch::Receiver<Postings> {
        self.0.subscribe()
    }

    pub fn post(&self, key: &SlotKey, report: Option<PodReport>) {
        self.0.send_modify(|postings| drop(postings.slots.insert(key.clone(), Posting::Made(report))));
    }
}

impl Postings {
    /// `None` until every slot has posted: half a report would show healthy pods as gone.
    pub fn report(&self) -> Option<Report> {
        let mut report = Report::new(Vec::new());
        report.revision = Some(self.revision);
        let mut versions = Vec::new();
        for posting in self.slots.values() {
            match posting {
                Posting::Awaited => return None,
                Posting::Made(pod) => versions.extend(pod.clone()),
            }
        }
        shorten_texts(&mut versions);
        for version in versions {
            let is_second = report.pods.last().is_some_and(|first: &PodReport| first.app == version.app);
            if is_second { report.beside.push(version) } else { report.pods.push(version) }
        }
        Some(report)
    }
}

/// A report that is refused for its size would cost the node its heartbeat.
fn shorten_texts(pods: &mut [PodReport]) {
    let share_of = |count: usize| MOST_BYTES_OF_TEXT / count.max(1);
    let for_message = share_of(pods.iter().filter(|pod| pod.message.is_some()).count());
    let for_tail = share_of(pods.iter().filter(|pod| pod.log_tail.is_some()).count());
    for pod in pods {
        if let Some(message) = &mut pod.message {
            message.truncate(message.floor_char_boundary(for_message));
        }
        if let Some(tail) = &mut pod.log_tail {
            tail.drain(..tail.ceil_char_boundary(tail.len().saturating_sub(for_tail)));
        }
    }
}

/// Returns its key once the slot has retired. A panic over one pod's files must not end the agent, which
/// would meet the same files at each start.
async fn tend(
    key: SlotKey,
    mut pod: LocalPod,
    prober: Prober,
    wishes: watch::Receiver<Option<Wishes>>,
    board: Board,
) -> SlotKey {
    let dir = pod.dir().clone();
    loop {
        let slot = Slot::tend(key.clone(), pod, prober.clone(), wishes.clone(), board.clone());
        if AssertUnwindSafe(slot).catch_unwind().await.is_ok() {
            return key;
        }
        let why = Setback::Failed("its agent has met a bug, which the agent's log describes".to_owned());
        let intent = wishes.borrow().as_ref().and_then(|wishes| wishes.intents.get(&key).cloned());
        board.post(&key, intent.map(|intent| reality::of_pending(&key.app, &intent, Some(&why))));
        tokio::time::sleep(PAUSE_AFTER_PANIC).await;
        pod = LocalPod::new(dir.clone(), Vec::new());
    }
}

/// Keeps a task running for each slot that has a pod or should have one.
pub async fn run(
    data_dir: &DataDir,
    mut adopted: BTreeMap<SlotKey, LocalPod>,
    board: &Board,
    mut wishes: watch::Receiver<Option<Wishes>>,
) -> Result<Infallible> {
    let prober = Prober::new()?;
    let mut tasks = JoinSet::new();
    let mut sweeps = tokio::time::interval(SWEEP_EVERY);
    let mut to_start: Vec<SlotKey> = board.0.borrow().slots.keys().cloned().collect();
    loop {
        for key in to_start.drain(..) {
            let span = tracing::info_span!("pod", app = %key.app);
            let pod = adopted.remove(&key).unwrap_or_else(|| LocalPod::new(data_dir.pod(&key), Vec::new()));
            tasks.spawn(tend(key, pod, prober.clone(), wishes.clone(), board.clone()).instrument(span));
        }
        let retired = tokio::select! {
            changed = wishes.changed() => changed.map(|()| None)?,
            Some(ended) = tasks.join_next() => Some(ended.context("the task of a pod died")?),
            _ = sweeps.tick() => {
                // The idle side has the version that a rollback would need.
                let has_pod = |key: &SlotKey| Side::BOTH.iter().any(|side| board.0.borrow().slots.contains_key(&side.of(&key.app)));
                data_dir.discard_abandoned_installs(has_pod);
                sweep_podman(data_dir);
                continue;
            }
        };
        let wishes = wishes.borrow_and_update().clone();
        board.0.send_modify(|postings| {
            if let Some(key) = retired {
                postings.slots.remove(&key);
                let has_other = postings.slots.contains_key(&key.side.other().of(&key.app));
                tracing::info!(app = %key.app, "{} is gone", if has_other { "one of its two versions" } else { "the pod" });
                sweep_podman(data_dir);
            }
            let Some(wishes) = wishes else { return };
            for (key, intent) in wishes.intents {
                postings.slots.entry(key).or_insert_with_key(|key| {
                    to_start.push(key.clone());
                    Posting::Made(Some(reality::of_pending(&key.app, &intent, None)))
                });
            }
            postings.revision = wishes.revision;
        });
    }
}

fn sweep_podman(data_dir: &DataDir) {
    let path = data_dir.path().to_owned();
    tokio::task::spawn_blocking(move || {
        sweep::leftover_containers(&path);
        sweep::unused_images(&path);
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::recipe::samples;

    #[test]
    fn no_output_of_any_number_of_pods_makes_a_report_larger_than_a_server_accepts() {
        let board = Board::new([].iter(), Revision(1));
        let why = Setback::Failed(format!("the cause{}", "\u{1}".repeat(20_000)));
        for number in 0..500 {
            let app = format!("app{number}").parse().unwrap();
            let mut pod = reality::of_pending(&app, &samples::recipe().intent, Some(&why));
            pod.log_tail = Some(format!("{}the end", "\u{1}".repeat(4000)));
            board.post(&Side::First.of(&app), Some(pod));
        }
        let report = board.subscribe().borrow().report().unwrap();
        assert!(serde_json::to_vec(&report).unwrap().len() < 8 << 20);
        let last = report.pods.last().unwrap();
        assert!(last.message.as_ref().unwrap().starts_with("the cause"));
        assert!(last.log_tail.as_ref().unwrap().ends_with("the end"));
    }
}
