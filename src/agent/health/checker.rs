//! Runs one pod's health check, again and again, for whichever processes it has.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rustix::process::Signal;
use tokio::time::{Instant, sleep_until};

use super::listener::PortWatch;
use super::restart::{ForcedRestart, RestartCause, RestartTimer, may_restart};
use super::{CheckHistory, Prober, Streak, Subject, Verdict, address, command};
use crate::agent::blocking;
use crate::agent::pod::Observation;
use crate::agent::pod_context::PodContext;
use crate::agent::pod_dir::PodDir;
use crate::agent::recipe::{Check, Probe, Recipe, Status};
use crate::agent::state_file::{self, Outlives};

/// A sweep reads all of `/proc`, which is too much for every try of every pod.
const SWEEP_EVERY: Duration = Duration::from_secs(10);

pub struct Checker {
    prober: Prober,
    dir: PodDir,
    history: CheckHistory,
    saved: CheckHistory,
    target: Option<Target>,
    restart_timer: RestartTimer,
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
    recipe: Recipe,
    status: Status,
    /// `None` if the pod has no port.
    port_watch: Option<Mutex<PortWatch>>,
}

impl ProbeInputs {
    fn probe_at(self: Arc<Self>, due: Instant, sweeps_first: bool) -> BoxFuture<'static, Verdict> {
        let probe = async move {
            sleep_until(due).await;
            if sweeps_first && matches!(self.check.probe, Probe::Command(_)) {
                command::sweep(self.status.instance()).await;
            }
            let context = PodContext { dir: &self.dir, recipe: &self.recipe, status: &self.status };
            let verdict = self.prober.probe(&self.check, context).await;
            let has_another_pod =
                move || self.port_watch.as_ref().is_some_and(|watch| watch.lock().has_another_pod());
            if verdict != Verdict::NotListening && blocking(has_another_pod).await {
                return Verdict::Failed(
                    "found another pod on its port: give each a port of its own".to_owned(),
                );
            }
            verdict
        };
        probe.boxed()
    }
}

/// Where an answer may come from, the likeliest first. A command does not say where it asks.
fn checked_hosts(check: &Check, recipe: &Recipe) -> Vec<IpAddr> {
    match check.probe {
        Probe::Http { host, .. } | Probe::Tcp { host } => vec![host],
        Probe::Started => Vec::new(),
        Probe::Command(_) => recipe.node_address().into_iter().chain([Ipv4Addr::LOCALHOST.into()]).collect(),
    }
}

impl Checker {
    /// Starts from the results that an earlier agent saved.
    pub async fn resume(prober: Prober, dir: PodDir) -> Self {
        let path = dir.health_file();
        let read = blocking(move || state_file::read::<CheckHistory>(&path, Outlives::Process)).await;
        let history = read.ok().flatten().unwrap_or_default();
        Self {
            prober,
            dir,
            saved: history.clone(),
            history,
            target: None,
            restart_timer: RestartTimer::default(),
        }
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
            self.restart_timer = RestartTimer::default();
        }
        let wanted =
            observed.filter(|observed| observed.status_is_live && !observed.stopping).and_then(|observed| {
                let recipe = observed.recipe.as_ref().ok()?;
                let status = observed.status.as_ref()?;
                Some((Subject::of(status)?, recipe.check.as_ref()?, recipe, status))
            });
        let wanted_aim = wanted.map(|(subject, _, recipe, _)| (subject, recipe.node_address()));
        let aim = self.target.as_ref().map(|target| (target.subject, target.inputs.recipe.node_address()));
        if wanted_aim != aim {
            self.restart_timer.start_over();
            self.target = wanted.map(|(subject, check, recipe, status)| {
                let now = Instant::now();
                let inputs = Arc::new(ProbeInputs {
                    prober: self.prober.clone(),
                    check: check.clone(),
                    dir: self.dir.clone(),
                    recipe: recipe.clone(),
                    status: status.clone(),
                    port_watch: status
                        .port
                        .map(|port| PortWatch::new(checked_hosts(check, recipe), port, status).into()),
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

    /// Restarts the observed pod if it needs that to get the node's new address.
    pub fn restart_if_readdressed(&mut self, observed: &Observation) {
        if let (Ok(recipe), Some(status)) = (&observed.recipe, &observed.status)
            && observed.status_is_live
            && !observed.stopping
            && address::calls_for_restart(recipe, status, &self.history)
            && may_restart(recipe, status)
        {
            self.restart(status, RestartCause::NewAddress);
        }
    }

    /// Waits for the next result and records it. Cancel-safe.
    pub async fn next(&mut self) {
        let Some(target) = &mut self.target else { return std::future::pending().await };
        let verdict = (&mut target.probe).await;
        let age = target.since.elapsed();
        let check = &target.inputs.check;
        if target.streak.confirms(&verdict, check) {
            self.history.record(target.subject, verdict.clone(), age);
        }
        let pause = self.history.pause_before_next(target.subject, target.streak, age, check);
        let was_cut_short = target.due.elapsed() >= check.timeout.duration();
        let sweeps = was_cut_short || target.swept_at.elapsed() >= SWEEP_EVERY;
        if sweeps {
            target.swept_at = Instant::now();
        }
        target.due = Instant::now().max(target.due + pause);
        target.probe = Arc::clone(&target.inputs).probe_at(target.due, sweeps);
        self.restart_if_failing_too_long(verdict);
    }

    fn restart_if_failing_too_long(&mut self, latest: Verdict) {
        let Some(target) = &self.target else { return };
        let inputs = Arc::clone(&target.inputs);
        let (Some(restart_after), Some(counted)) =
            (inputs.check.restart_after, self.history.verdict_on(target.subject))
        else {
            return;
        };
        // A pass that has not reached its threshold is a sign of life too.
        let passes = *counted == Verdict::Passed || latest == Verdict::Passed;
        if may_restart(&inputs.recipe, &inputs.status)
            && self.restart_timer.is_due(passes, restart_after.duration(), Instant::now())
        {
            self.restart(&inputs.status, RestartCause::FailedCheck(latest));
        }
    }

    fn restart(&mut self, status: &Status, cause: RestartCause) {
        status.supervisor.signal(Signal::TERM);
        self.history.forced_restart = Some(ForcedRestart { cause, restarts: status.restarts });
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
