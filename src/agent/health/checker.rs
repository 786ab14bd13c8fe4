//! Runs one pod's health check, again and again, for whichever processes it has.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep_until};

use super::{CheckHistory, Prober, Streak, Subject, Verdict, command};
use crate::agent::blocking;
use crate::agent::pod::Observation;
use crate::agent::pod_context::PodContext;
use crate::agent::pod_dir::PodDir;
use crate::agent::run::{Check, Probe, Run, Status};
use crate::agent::state_file::{self, Outlives};

/// A sweep reads all of `/proc`, which is too much for every try of every pod.
const SWEEP_EVERY: Duration = Duration::from_secs(10);

pub struct Checker {
    prober: Prober,
    dir: PodDir,
    history: CheckHistory,
    saved: CheckHistory,
    target: Option<Target>,
}

struct Target {
    subject: Subject,
    inputs: Arc<ProbeInputs>,
    since: Instant,
    streak: Streak,
    /// When the probe under way was due.
    due: Instant,
    swept_at: Instant,
    probe: BoxFuture<'static, Verdict>,
}

/// All that a probe needs.
struct ProbeInputs {
    prober: Prober,
    check: Check,
    dir: PodDir,
    run: Run,
    status: Status,
}

impl ProbeInputs {
    fn probe_at(self: Arc<Self>, due: Instant, sweeps_first: bool) -> BoxFuture<'static, Verdict> {
        let probe = async move {
            sleep_until(due).await;
            if sweeps_first && matches!(self.check.probe, Probe::Command(_)) {
                command::sweep(self.status.instance()).await;
            }
            self.prober
                .probe(&self.check, PodContext { dir: &self.dir, run: &self.run, status: &self.status })
                .await
        };
        probe.boxed()
    }
}

impl Checker {
    /// Starts from the results that an earlier agent saved.
    pub async fn resume(prober: Prober, dir: PodDir) -> Self {
        let path = dir.health_file();
        let read = blocking(move || state_file::read::<CheckHistory>(&path, Outlives::Process)).await;
        let history = read.ok().flatten().unwrap_or_default();
        Self { prober, dir, saved: history.clone(), history, target: None }
    }

    pub fn history(&self) -> &CheckHistory {
        &self.history
    }

    pub fn is_idle(&self) -> bool {
        self.target.is_none()
    }

    /// Points the check at the observed processes. A probe of other processes that is under way is dropped.
    pub fn set_target(&mut self, observed: Option<&Observation>) {
        if observed.is_none() {
            self.history = CheckHistory::default();
            self.saved = CheckHistory::default();
        }
        let wanted =
            observed.filter(|observed| observed.status_is_live && !observed.stopping).and_then(|observed| {
                let run = observed.run.as_ref().ok()?;
                let status = observed.status.as_ref()?;
                Some((Subject::of(status)?, run.check.as_ref()?, run, status))
            });
        if wanted.map(|(subject, ..)| subject) != self.target.as_ref().map(|target| target.subject) {
            self.target = wanted.map(|(subject, check, run, status)| {
                let now = Instant::now();
                let inputs = Arc::new(ProbeInputs {
                    prober: self.prober.clone(),
                    check: check.clone(),
                    dir: self.dir.clone(),
                    run: run.clone(),
                    status: status.clone(),
                });
                let probe = Arc::clone(&inputs).probe_at(now, true);
                Target {
                    subject,
                    inputs,
                    since: now,
                    streak: Streak::default(),
                    due: now,
                    swept_at: now,
                    probe,
                }
            });
        }
    }

    /// Waits for the next result and records it. Cancel-safe.
    pub async fn next(&mut self) {
        let Some(target) = &mut self.target else { return std::future::pending().await };
        let verdict = (&mut target.probe).await;
        let age = target.since.elapsed();
        let check = &target.inputs.check;
        if target.streak.confirms(&verdict, check) {
            self.history.record(target.subject, verdict, age);
        }
        let pause = self.history.pause_before_next(target.subject, target.streak, age, check);
        let was_cut_short = target.due.elapsed() >= check.timeout.duration();
        let sweeps = was_cut_short || target.swept_at.elapsed() >= SWEEP_EVERY;
        if sweeps {
            target.swept_at = Instant::now();
        }
        target.due = Instant::now().max(target.due + pause);
        target.probe = Arc::clone(&target.inputs).probe_at(target.due, sweeps);
    }

    pub async fn save(&mut self) {
        if self.saved == self.history {
            return;
        }
        self.saved = self.history.clone();
        let path = self.dir.health_file();
        let history = self.history.clone();
        if let Err(error) = blocking(move || state_file::write(&path, &history, Outlives::Process)).await {
            tracing::warn!("{error:#}");
        }
    }
}
