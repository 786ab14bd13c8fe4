//! Runs one pod's health check, again and again, for whichever processes it has.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep_until};

use super::blocking;
use super::health::{Checked, Prober, Subject, Verdict};
use super::pod::Sight;
use super::pod_dir::PodDir;
use super::run::Check;
use super::state_file::{self, Outlives};

pub struct Checker {
    prober: Prober,
    dir: PodDir,
    checked: Checked,
    saved: Checked,
    target: Option<Target>,
}

struct Target {
    subject: Subject,
    check: Check,
    since: Instant,
    /// When the probe under way was due.
    due: Instant,
    probe: BoxFuture<'static, Verdict>,
}

impl Checker {
    /// Takes up what an earlier agent knew.
    pub async fn resume(prober: Prober, dir: PodDir) -> Self {
        let path = dir.health_file();
        let read = blocking(move || state_file::read::<Checked>(&path, Outlives::Process)).await;
        let checked = read.ok().flatten().unwrap_or_default();
        Self { prober, dir, saved: checked.clone(), checked, target: None }
    }

    pub fn checked(&self) -> &Checked {
        &self.checked
    }

    pub fn is_idle(&self) -> bool {
        self.target.is_none()
    }

    /// Drops a probe under way if it went to other processes than those in sight.
    pub fn aim(&mut self, sight: Option<&Sight>) {
        if sight.is_none() {
            (self.checked, self.saved) = Default::default();
        }
        let wanted = sight
            .filter(|sight| sight.status_is_live && !sight.stopping)
            .and_then(|sight| Some((Subject::of(sight.status.as_ref()?)?, &sight.run.as_ref().ok()?.check)));
        if wanted.map(|(subject, _)| subject) != self.target.as_ref().map(|target| target.subject) {
            self.target = wanted.map(|(subject, check)| Target {
                subject,
                check: check.clone(),
                since: Instant::now(),
                due: Instant::now(),
                probe: self.prober.clone().probe(check.clone(), subject).boxed(),
            });
        }
    }

    /// Waits for the next result and records it. Cancel-safe.
    pub async fn next(&mut self) {
        let Some(target) = &mut self.target else { return std::future::pending().await };
        let verdict = (&mut target.probe).await;
        let age = target.since.elapsed();
        self.checked.record(target.subject, verdict, age);

        let due = Instant::now().max(target.due + self.checked.pause_before_next(target.subject, age));
        let probe = self.prober.clone().probe(target.check.clone(), target.subject);
        target.due = due;
        target.probe = sleep_until(due).then(|()| probe).boxed();
    }

    pub async fn save(&mut self) {
        if self.saved == self.checked {
            return;
        }
        self.saved = self.checked.clone();
        let (path, checked) = (self.dir.health_file(), self.checked.clone());
        if let Err(error) = blocking(move || state_file::write(&path, &checked, Outlives::Process)).await {
            tracing::warn!("{error:#}");
        }
    }
}
