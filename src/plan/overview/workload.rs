//! Whether one workload needs attention. Its pods and its release are judged apart, so that neither hides the other.

use super::Question;
use crate::model::Severity::{Critical, Warning};
use crate::model::{
    AlertCode, AlertName, App, AppHealth, Concern, Counts, DaemonSet, Deployment, Fleet, Hold, Kind,
    MakesReleases, Phase, Rc, Reason, ReasonCode, Roll, RollId, RunningVersion, Severity, Span, Time,
    WorkloadSummary,
};
use crate::plan::{no_farm, release, roll};

/// Long before its deadline, a roll that makes no progress is worth a look.
const STUCK_AFTER: Span = Span::from_secs(60);

type Finding = (Severity, &'static str);

/// What deployments, daemon sets, and rolls and RCs without an owner have in common.
pub(super) struct Workload<'a> {
    kind: &'static str,
    name: String,
    app: &'a App,
    counts: Counts,
    reason: Option<Reason>,
    is_disabled: bool,
    /// Newest first.
    rcs: Vec<&'a Rc>,
    phase: Option<Phase>,
    /// The newest, until it has been deleted.
    roll: Option<&'a Roll>,
    /// The wished version has had its try, and did not succeed.
    is_wish_unmet: bool,
    /// The roll of that try, until it has been deleted.
    failed_roll: Option<RollId>,
    updated_at: Time,
}

impl<'a> Workload<'a> {
    pub fn all(fleet: &'a Fleet, question: &Question<'_>) -> Vec<Self> {
        let mut all = Self::all_of::<Deployment>(fleet, question);
        all.extend(Self::all_of::<DaemonSet>(fleet, question));
        let rolls =
            fleet.rolls.values().filter(|roll| roll.owner.is_none() && !roll.status.phase.is_finished());
        all.extend(
            rolls.filter(|roll| question.takes(&roll.app)).map(|roll| Self::of_roll(fleet, roll, question)),
        );
        let rcs = fleet.rcs.values().filter(|rc| {
            rc.owner.is_none() && rc.status.roll.is_none() && rc.spec.replicas + rc.status.counts.current > 0
        });
        all.extend(rcs.filter(|rc| question.takes(rc.app())).map(|rc| Self::of_rc(fleet, rc, question)));
        all
    }

    fn all_of<M: MakesReleases>(fleet: &'a Fleet, question: &Question<'_>) -> Vec<Self> {
        let of = |object: &'a M| {
            let (status, history) = (object.status(), object.history());
            let rcs: Vec<&Rc> =
                history.rcs.iter().filter_map(|id| Some(fleet.rcs.get(id)?.as_ref())).collect();
            let newest_rc = *rcs.first().filter(|rc| question.takes(rc.app()))?;
            let roll = fleet.rolls.get(&status.roll).map(AsRef::as_ref);
            let abandoned = no_farm::owner(fleet, object, question.farms);
            let failed_wish = release::failed_wish(fleet, object);
            Some(Self {
                kind: M::NAME,
                name: object.key().to_string(),
                app: newest_rc.app(),
                counts: status.counts,
                reason: abandoned.as_ref().unwrap_or(object).status().reason.clone(),
                is_disabled: newest_rc.spec.disabled,
                rcs,
                phase: Some(status.phase),
                roll,
                is_wish_unmet: failed_wish.is_some(),
                failed_roll: failed_wish
                    .map(|release| release.roll)
                    .filter(|id| fleet.rolls.contains_key(id)),
                updated_at: object.meta().updated_at,
            })
        };
        M::table(fleet).values().filter_map(|object| of(object)).collect()
    }

    fn of_roll(fleet: &'a Fleet, roll: &'a Roll, question: &Question<'_>) -> Self {
        let abandoned = no_farm::roll(fleet, roll, question.farms);
        let counts = Counts::total([roll.status.old, roll.status.new].into_iter());
        Self {
            kind: Roll::NAME,
            name: roll.id.to_string(),
            app: &roll.app,
            counts: Counts { desired: roll.size(), ..counts },
            reason: abandoned.as_ref().unwrap_or(roll).status.reason.clone(),
            is_disabled: false,
            rcs: roll.rcs().filter_map(|id| Some(fleet.rcs.get(&id)?.as_ref())).collect(),
            phase: Some(roll.status.phase),
            roll: Some(roll),
            is_wish_unmet: false,
            failed_roll: None,
            updated_at: roll.meta.updated_at,
        }
    }

    fn of_rc(fleet: &Fleet, rc: &'a Rc, question: &Question<'_>) -> Self {
        let abandoned = no_farm::rc(fleet, rc, question.farms);
        Self {
            kind: Rc::NAME,
            name: rc.id.to_string(),
            app: rc.app(),
            counts: Counts { desired: rc.spec.replicas, ..rc.status.counts },
            reason: abandoned.as_ref().unwrap_or(rc).status.reason.clone(),
            is_disabled: rc.spec.disabled,
            rcs: vec![rc],
            phase: None,
            roll: None,
            is_wish_unmet: false,
            failed_roll: None,
            updated_at: rc.meta.updated_at,
        }
    }

    fn code(&self) -> Option<ReasonCode> {
        self.reason.as_ref().map(|reason| reason.code)
    }

    fn health(&self) -> AppHealth {
        if self.code() == Some(ReasonCode::NoFarm) { AppHealth::Unknown } else { AppHealth::of(&self.counts) }
    }

    fn unfinished_roll(&self) -> Option<&'a Roll> {
        self.roll.filter(|roll| !roll.status.phase.is_finished())
    }

    pub fn summary(&self, fleet: &Fleet, question: &Question<'_>) -> WorkloadSummary {
        let version = |rc: &&Rc| RunningVersion {
            rc: rc.id,
            sha: rc.status.manifest_sha.clone(),
            release: rc.release.clone(),
            pods: rc.status.counts.current,
            healthy: rc.status.counts.healthy,
            beside: fleet.pods_beside(rc.id).filter(|pod| pod.intent_beside().is_some()).count() as u32,
            requests: question.requests.of(rc.id).map(|traffic| traffic.requests),
            errors: question.requests.of(rc.id).map(|traffic| traffic.errors),
        };
        WorkloadSummary {
            kind: self.kind.to_owned(),
            name: self.name.clone(),
            app: self.app.clone(),
            health: self.health(),
            healthy: self.counts.healthy,
            desired: self.counts.desired,
            disabled: self.is_disabled,
            phase: self.phase,
            roll: self.roll.map(|roll| roll.id),
            versions: self
                .rcs
                .iter()
                .map(version)
                .filter(|version| version.pods + version.beside > 0)
                .collect(),
            updated_at: self.updated_at,
        }
    }

    pub fn concern(&self, fleet: &Fleet, question: &Question<'_>) -> Option<Concern> {
        let of_pods = self.finding_of_pods(fleet);
        let of_release =
            self.finding_of_release(fleet, question.now).filter(|_| self.health() != AppHealth::Unknown);
        let alarm = self.unfinished_roll().and_then(|roll| question.requests.alarm(roll));
        let of_requests = alarm.as_ref().map(|_| (Critical, "requests fail"));
        // "Waiting" adds nothing to "short of pods", which has the same reason.
        let of_wait =
            (of_pods.or(of_release).is_none() && !self.is_only_settling()).then_some((Warning, "waiting"));
        let findings: Vec<Finding> =
            [of_pods, of_requests, of_release, of_wait].into_iter().flatten().collect();
        let severity = findings.iter().map(|(severity, _)| *severity).min()?;

        let Counts { healthy, desired, .. } = self.counts;
        let is_short = of_pods.is_some() && healthy < desired && self.health() != AppHealth::Unknown;
        let shortage = is_short.then(|| format!("Healthy pods: {healthy} of {desired}."));
        let disabled = || {
            self.is_disabled.then(|| "It adds, removes and replaces no pod until it is enabled.".to_owned())
        };
        let why = self.reason.as_ref().map(|reason| reason.message.clone()).or_else(disabled);
        Some(Concern {
            severity,
            kind: self.kind.to_owned(),
            name: Some(self.name.clone()),
            app: Some(self.app.clone()),
            roll: self
                .roll
                .filter(|roll| roll.status.phase != Phase::Succeeded)
                .map(|roll| roll.id)
                .or(self.failed_roll),
            alert: None,
            summary: findings.iter().map(|(_, words)| *words).collect::<Vec<_>>().join(", "),
            message: shortage
                .into_iter()
                .chain(alarm.map(|clause| clause + "."))
                .chain(why)
                .collect::<Vec<_>>()
                .join(" "),
        })
    }

    /// Whether it waits for nothing but what ends by itself, in the ordinary course of things.
    fn is_only_settling(&self) -> bool {
        use ReasonCode::*;
        let is_over_and_good =
            self.phase.is_some_and(|phase| phase.is_finished() && phase != Phase::Succeeded)
                && !self.is_wish_unmet
                && self.health() == AppHealth::Healthy;
        is_over_and_good
            || self.code().is_none_or(|code| {
                matches!(
                    code,
                    Pending
                        | PodStarting
                        | PodStopping
                        | Standby
                        | RollDelay
                        | Holding
                        | HookRunning
                        | GateWaiting
                        | Draining
                )
            })
    }

    fn finding_of_pods(&self, fleet: &Fleet) -> Option<Finding> {
        let Counts { healthy, desired, unhealthy, restarting, .. } = self.counts;
        let roll = self.unfinished_roll();
        let alert = AlertName::of(AlertCode::AppShortOfPods, Some(self.app.to_string()));
        let has_lasted = fleet.alerts.contains_key(&alert);
        let is_first_release =
            roll.is_some_and(|roll| roll.status.phase == Phase::Running && roll.memo.base == 0);
        // A roll that moves takes pods down on purpose, as far as its floor.
        let is_within_floor = roll.is_some_and(|roll| {
            !roll::stands_still(roll.status.phase, roll.status.reason.as_ref())
                && healthy >= roll.status.floor
        });
        let is_growing = roll.is_none() && unhealthy == 0 && self.is_only_settling();
        let is_expected = !has_lasted && (is_first_release || is_within_floor || is_growing);
        match self.health() {
            AppHealth::Unknown => Some((Critical, "no server runs it")),
            AppHealth::Down if desired > 0 && (has_lasted || !is_first_release) => Some((Critical, "down")),
            AppHealth::Degraded if healthy < desired && !is_expected => {
                let floor = self.rcs.first().map_or(0, |rc| release::rollout_of(fleet, rc).floor(desired));
                Some((if healthy < floor { Critical } else { Warning }, "short of pods"))
            }
            _ => (restarting > 0).then_some((Warning, "keeps restarting")),
        }
    }

    fn finding_of_release(&self, fleet: &Fleet, now: Time) -> Option<Finding> {
        if self.is_disabled {
            return Some((Warning, "disabled"));
        }
        let Some(roll) = self.unfinished_roll() else {
            let words = match self.phase? {
                Phase::Failed => "release failed",
                Phase::RolledBack => "rolled back",
                Phase::Cancelled => "release cancelled",
                _ => "runs an earlier version",
            };
            return self.is_wish_unmet.then_some((Warning, words));
        };
        let (status, rollout) = (&roll.status, &roll.rollout);
        let is_failing = || roll.new_rc.is_some_and(|rc| !roll::pods_in_trouble(fleet, rc, now).is_empty());
        let is_stuck = status.deadline.is_some_and(|deadline| {
            rollout.progress_deadline - (deadline - now) > STUCK_AFTER + rollout.min_healthy_time
        });
        let hold = rollout.stages_in_force().get(roll.memo.stage as usize).map(|stage| stage.hold);
        match status.phase {
            Phase::RollingBack => Some((Critical, "rolling back")),
            Phase::Paused if status.failure.is_some() => Some((Critical, "paused on a failure")),
            Phase::Paused => Some((Warning, "paused")),
            _ if self.code() != Some(ReasonCode::NodeLost) && is_failing() => {
                Some((Warning, "new version failing"))
            }
            _ if self.code() == Some(ReasonCode::Frozen) => Some((Warning, "frozen")),
            _ if is_stuck => Some((Warning, "stuck")),
            Phase::Holding if hold == Some(Hold::Manual) => Some((Warning, "holding")),
            _ => None,
        }
    }
}
