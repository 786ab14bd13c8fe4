//! What a wish would do, found by running the real planners on a copy of the fleet in which every
//! new pod comes up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::apply::{ApplyRequest, apply};
use super::{history, warnings};
use crate::model::{
    App, Exclusion, Fleet, Health, Hold, Hooks, MakesReleases, Name, NodeName, Now, Pod, PodReport, PodState,
    Preview, PromoteRequest, Rc, Reason, ReasonCode, Record, Roll, RollAction, Serial, SinceLastGood, Span,
    Time, Txn, Wave,
};
use crate::plan::fit::Obstacle;
use crate::plan::pod_set::{PodSet, TARGET};
use crate::plan::roll::rules::{self, Skip};
use crate::plan::{self, Context, Controller, Refusal, diff, explain, roll};

/// Each wave is several passes over all the app's pods.
const MOST_WAVES: usize = 200;
/// A wave takes a few rounds. The bound is for a wait that never ends, as a damaged row's stored reason may.
const MOST_ROUNDS: usize = 10 * MOST_WAVES;
/// A planner that never rests is a bug, which must not hang a request.
pub(in crate::plan) const MOST_PASSES: usize = 50;
const EXCLUDED_NODES_SHOWN: usize = 50;

pub(crate) fn preview<M: MakesReleases>(
    fleet: &Fleet,
    request: ApplyRequest<'_, M>,
    node_timeout: Span,
    hides_secrets: bool,
) -> Result<Preview, Refusal> {
    let ApplyRequest { name, now, .. } = request;
    let app = M::wish(&request.spec).rc.manifest.id.clone();
    let diff = match fleet.get::<M>(name) {
        Some(before) => diff::of_wishes::<M>(before.spec(), &request.spec, hides_secrets),
        None => Vec::new(),
    };
    let mut warnings = warnings(fleet, &request);
    let since_last_good = since_last_good::<M>(fleet, name, &request.spec, hides_secrets);

    // A release that a freeze would refuse is shown as it would go afterwards, with a warning.
    let mut forecast = Forecast { fleet: fleet.clone(), now, node_timeout, busy_nodes: BTreeSet::new() };
    forecast.fleet.freezes.clear();
    forecast.fleet.assume(&apply(&forecast.fleet, request)?);
    let newest_release = |fleet: &Fleet| fleet.get::<M>(name).map(|object| object.status().release);
    let release = newest_release(&forecast.fleet).filter(|&number| Some(number) != newest_release(fleet));
    if release.is_none() {
        forecast.fleet.freezes = fleet.freezes.clone();
    } else if let Some(freeze) = fleet.freeze_on(&app, now.at) {
        warnings.push(format!("this would be refused now. {}", freeze.explain()));
    }

    let hooks = forecast.take_hooks::<M>(name);
    let (waves, blocked) = forecast.run::<M>(name, &app);
    Ok(Preview {
        release,
        diff,
        since_last_good: since_last_good.filter(|_| release.is_some()),
        hooks: if release.is_some() { hooks } else { Hooks::default() },
        truncated: waves.len() >= MOST_WAVES,
        waves,
        blocked,
        excluded: forecast.excluded::<M>(name),
        warnings,
        other_name: None,
    })
}

/// `None` where the diff from the present fields says all.
fn since_last_good<M: MakesReleases>(
    fleet: &Fleet,
    name: &Name,
    spec: &M::Spec,
    hides_secrets: bool,
) -> Option<SinceLastGood> {
    let history = fleet.get::<M>(name)?.history();
    let good = history
        .last_good()
        .filter(|good| history.wished().is_some_and(|wished| !wished.is_same_version(good)))?;
    let as_it_ran = M::with_release_fields(
        spec,
        history::manifest_of(fleet, good).ok()?,
        good.node_selector.clone(),
        good.requests,
    );
    Some(SinceLastGood { release: good.number, diff: diff::of_wishes::<M>(&as_it_ran, spec, hides_secrets) })
}

/// The copy of the fleet, and its clock.
struct Forecast {
    fleet: Fleet,
    now: Now,
    node_timeout: Span,
    /// Nodes whose agents have an intent to answer.
    busy_nodes: BTreeSet<NodeName>,
}

impl Forecast {
    fn context(&self) -> Context<'_> {
        Context::looking_ahead(&self.fleet, self.now, self.node_timeout)
    }

    fn rcs<M: MakesReleases>(&self, name: &Name) -> impl Iterator<Item = &Arc<Rc>> {
        let ids = self.fleet.get::<M>(name).into_iter().flat_map(|object| &object.history().rcs);
        ids.filter_map(|id| self.fleet.rcs.get(id))
    }

    /// Goes on as if the gates and the hooks of the newest release had succeeded, and returns the hooks.
    fn take_hooks<M: MakesReleases>(&mut self, name: &Name) -> Hooks {
        let roll = self.fleet.get::<M>(name).and_then(|object| self.fleet.rolls.get(&object.status().roll));
        let Some(mut roll) = roll.map(|roll| Roll::clone(roll)) else { return Hooks::default() };
        roll.rollout.gates.clear();
        let hooks = roll.memo.hooks.take().map(|hooks| hooks.due).unwrap_or_default();
        self.fleet.apply(&Record::Roll(Arc::new(roll)), false);
        hooks
    }

    /// Returns the waves, and what blocks the wish after them. In each round the planners move what
    /// they can, and then the agents answer and time passes.
    fn run<M: MakesReleases>(&mut self, name: &Name, app: &App) -> (Vec<Wave>, Option<Reason>) {
        let pods = self.rcs::<M>(name).flat_map(|rc| self.fleet.pods_of(rc.id));
        self.busy_nodes = pods.filter(|pod| is_under_way(pod)).map(|pod| pod.node.clone()).collect();

        let mut waves = Vec::new();
        // Two rounds in a row in which nothing happens mean that nothing more will.
        let mut last_round_was_idle = false;
        for _ in 0..MOST_ROUNDS {
            if waves.len() >= MOST_WAVES {
                break;
            }
            let wave = self.settle::<M>(name);
            let has_moved = wave != Wave::default();
            if has_moved {
                waves.push(wave);
            }
            let Some(object) = self.fleet.get::<M>(name).cloned() else { break };
            let roll = self.fleet.rolls.get(&object.status().roll).cloned();
            let roll = roll.filter(|roll| !roll.status.phase.is_finished());
            let skip = roll.as_deref().and_then(rules::skip_in_preview);

            if !has_moved && let (Some(roll), Some(Skip::Promote(hold))) = (&roll, &skip) {
                self.promote(roll, *hold, &mut waves);
                last_round_was_idle = false;
                continue;
            }
            if !has_moved && last_round_was_idle {
                // Outside a roll, a pod that is on a lost node or keeps restarting does not stand in the way of the wish.
                let is_blocker = |reason: &Reason| {
                    roll.is_some() || !matches!(reason.code, ReasonCode::NodeLost | ReasonCode::PodRestarting)
                };
                return (waves, object.status().reason.clone().filter(is_blocker));
            }
            self.answer_intents(app);
            if let Some(Skip::Time(span)) = skip {
                self.now.at = self.now.at + span;
                last_round_was_idle = false;
            } else {
                self.now.at = self.now.at + roll.map_or(Span::ZERO, |roll| roll.rollout.min_healthy_time);
                last_round_was_idle = !has_moved;
            }
        }
        (waves, None)
    }

    /// Shows the hold after the last wave, or as a wave of its own if that already has one.
    fn promote(&mut self, roll: &Arc<Roll>, hold: Option<Hold>, waves: &mut Vec<Wave>) {
        match waves.last_mut() {
            Some(wave) if wave.hold.is_none() => wave.hold = hold,
            Some(_) | None => waves.push(Wave { hold, ..Wave::default() }),
        }
        if let Ok(txn) =
            roll::act(&self.fleet, roll, RollAction::Promote, PromoteRequest::default(), self.now)
        {
            self.fleet.assume(&txn);
        }
    }

    /// Runs the planners until they have nothing more to write.
    fn settle<M: MakesReleases>(&mut self, name: &Name) -> Wave {
        let mut wave = Wave::default();
        for _ in 0..MOST_PASSES {
            let controllers: BTreeSet<_> = self.rcs::<M>(name).map(|rc| Controller::of(rc)).collect();
            let mut steps = controllers.iter().map(|controller| plan::plan(self.context(), controller).txn);
            let Some(txn) = steps.find(|txn| !txn.is_empty()) else { break };
            for write in &txn.writes {
                let Record::Pod(pod) = &write.after else { continue };
                let was = self.fleet.pod(&pod.node, &pod.app);
                if pod.intent_beside().is_some_and(|intent| intent.serial == Serial::PENDING) {
                    wave.beside.push(pod.node.clone());
                }
                if pod.beside.is_some() {
                    self.busy_nodes.insert(pod.node.clone());
                }
                let was = was.and_then(|was| was.intent.as_ref());
                let moves = match (was, &pod.intent) {
                    (Some(was), Some(intent)) if was != intent => &mut wave.replace,
                    (None, Some(_)) => &mut wave.add,
                    (Some(_), None) => &mut wave.remove,
                    (Some(_), Some(_)) | (None, None) => continue,
                };
                moves.push(pod.node.clone());
                self.busy_nodes.insert(pod.node.clone());
            }
            self.fleet.assume(&txn);
        }
        wave
    }

    /// The agents that have something to do, and can be reached, do it.
    fn answer_intents(&mut self, app: &App) {
        let mut txn = Txn::default();
        let reachable =
            std::mem::take(&mut self.busy_nodes).into_iter().filter(|name| self.fleet.is_ready(name));
        for before in reachable.filter_map(|node| self.fleet.pod(&node, app)) {
            answer_intent(&mut txn, before, self.now.at);
        }
        self.fleet.assume(&txn);
    }

    fn excluded<M: MakesReleases>(&self, name: &Name) -> Vec<Exclusion> {
        let rcs: Vec<_> = self.rcs::<M>(name).collect();
        if rcs.is_empty() {
            return Vec::new();
        }
        let pods = PodSet::gather(self.context(), rcs, 0, Span::ZERO);
        let mut groups: BTreeMap<Option<Obstacle>, Vec<NodeName>> = BTreeMap::new();
        for node in self.fleet.nodes.values() {
            groups.entry(pods.obstacle_to_adding(node, TARGET)).or_default().push(node.name.clone());
        }
        groups.remove(&Some(Obstacle::Own));
        let exclusion = |(obstacle, mut nodes): (Option<Obstacle>, Vec<NodeName>)| {
            let why = explain::clause(&pods, obstacle, nodes.len());
            let count = nodes.len() as u32;
            nodes.truncate(EXCLUDED_NODES_SHOWN);
            Exclusion { why, count, nodes }
        };
        groups.into_iter().map(exclusion).collect()
    }
}

/// Whether its agent has an intent to answer.
pub(in crate::plan) fn is_under_way(pod: &Pod) -> bool {
    let code = pod.status.reason.as_ref().map(|reason| reason.code);
    matches!(code, Some(ReasonCode::PodStarting | ReasonCode::PodStopping))
        || pod.other_version().as_ref().is_some_and(is_under_way)
}

/// What the report of an agent whose every pod comes up, or exits, at once would write.
pub(in crate::plan) fn answer_intent(txn: &mut Txn, before: &Arc<Pod>, now: Time) {
    let answered = |mut pod: Pod| {
        let intent = pod.intent.clone()?;
        let report =
            PodReport::new(pod.app.clone(), intent.sha, intent.serial, PodState::Running, Health::Passing);
        pod.observe(Some(report.to_reality()), now);
        Some(pod)
    };
    let (serving, beside) = before.split();
    match (answered(serving), beside.and_then(answered)) {
        (None, None) => txn.delete(before),
        (serving, beside) => {
            let mut pod = Pod::join(serving.unwrap_or_else(|| before.emptied()), beside);
            pod.set_draining(None);
            txn.put(Some(before), pod);
        }
    }
}
