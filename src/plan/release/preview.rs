//! What a wish would do, found by running the real planners on a copy of the fleet in which every
//! new pod comes up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::apply::{ApplyRequest, apply};
use crate::model::{
    App, Exclusion, Fleet, Health, Name, NodeName, Now, Phase, Pod, PodReport, PodState, Preview, Rc, Reason,
    ReasonCode, Record, Releasing, RollAction, Span, Txn, Wave,
};
use crate::plan::fit::Obstacle;
use crate::plan::pod_set::PodSet;
use crate::plan::{self, Context, Controller, Refusal, diff, explain, roll, warnings};

/// Each wave is several passes over all the app's pods.
const MOST_WAVES: usize = 200;
const EXCLUDED_NODES_SHOWN: usize = 50;

pub(crate) fn preview<M: Releasing>(
    fleet: &Fleet,
    request: ApplyRequest<'_, M>,
    node_timeout: Span,
    hides_secrets: bool,
) -> Result<Preview, Refusal> {
    let (name, now, before) = (request.name, request.now, fleet.get::<M>(request.name));
    let diff = before
        .map(|before| diff::of_wishes::<M>(before.spec(), &request.spec, hides_secrets))
        .unwrap_or_default();
    let mut warnings = warnings::of_wish::<M>(fleet, name, &request.spec);
    let freeze = fleet.freeze_on(&M::wish(&request.spec).rc.manifest.id, now.at);

    let mut future = Future { fleet: fleet.clone(), now, node_timeout, placed: BTreeSet::new() };
    let freezes = std::mem::take(&mut future.fleet.freezes);
    future.fleet.assume(apply(&future.fleet, request)?);
    let number = |fleet: &Fleet| fleet.get::<M>(name).map(|object| object.status().release);
    let release = number(&future.fleet).filter(|number_after| number(fleet) != Some(*number_after));
    warnings.extend(
        freeze
            .filter(|_| release.is_some())
            .map(|freeze| format!("this would be refused now. {}", freeze.explain())),
    );

    if release.is_none() {
        future.fleet.freezes = freezes;
    }

    let (waves, blocked) = future.run::<M>(name);
    Ok(Preview {
        release,
        diff,
        truncated: waves.len() >= MOST_WAVES,
        waves,
        blocked,
        excluded: future.excluded::<M>(name),
        warnings,
    })
}

struct Future {
    fleet: Fleet,
    now: Now,
    node_timeout: Span,
    /// Nodes whose agents have an intent to answer.
    placed: BTreeSet<NodeName>,
}

impl Future {
    fn context(&self) -> Context<'_> {
        Context {
            fleet: &self.fleet,
            now: self.now,
            farm: "plan",
            budget: usize::MAX,
            node_timeout: self.node_timeout,
        }
    }

    fn rcs<M: Releasing>(&self, name: &Name) -> impl Iterator<Item = &Arc<Rc>> {
        let ids = self.fleet.get::<M>(name).into_iter().flat_map(|object| &object.history().rcs);
        ids.filter_map(|id| self.fleet.rcs.get(id))
    }

    fn run<M: Releasing>(&mut self, name: &Name) -> (Vec<Wave>, Option<Reason>) {
        let is_under_way = |pod: &Pod| {
            pod.status.reason.as_ref().is_some_and(|reason| {
                matches!(reason.code, ReasonCode::PodStarting | ReasonCode::PodStopping)
            })
        };
        self.placed = self
            .rcs::<M>(name)
            .flat_map(|rc| self.fleet.pods_of(rc.id))
            .filter(|pod| is_under_way(pod))
            .map(|pod| pod.node.clone())
            .collect();
        let (mut waves, mut has_waited) = (Vec::<Wave>::new(), false);
        // A wave takes a few rounds. The bound is for a wait that never ends, as a damaged row's stored reason may.
        for _ in 0..10 * MOST_WAVES {
            if waves.len() >= MOST_WAVES {
                break;
            }
            let wave = self.settle::<M>(name);
            let Some(object) = self.fleet.get::<M>(name).cloned() else { break };
            let roll = self
                .fleet
                .rolls
                .get(&object.status().roll)
                .filter(|roll| !roll.status.phase.is_finished())
                .cloned();
            let has_moved = wave != Wave::default();
            waves.extend(has_moved.then_some(wave));

            if let Some(roll) = roll.as_ref().filter(|roll| roll.status.phase == Phase::Holding && !has_moved)
            {
                if waves.last().is_none_or(|wave| wave.hold.is_some()) {
                    waves.push(Wave::default());
                }
                let hold = roll.rollout.stages.get(roll.memo.stage as usize).map(|stage| stage.hold);
                waves.last_mut().into_iter().for_each(|wave| wave.hold = hold);
                self.fleet.assume(
                    roll::act(&self.fleet, roll, RollAction::Promote, None, self.now).unwrap_or_default(),
                );
                has_waited = false;
            } else if has_moved || !has_waited {
                has_waited = !has_moved;
                self.answer(&M::wish(object.spec()).rc.manifest.id);
                let code = object.status().reason.as_ref().map(|reason| reason.code);
                let wait = match &roll {
                    Some(roll) if code == Some(ReasonCode::RollDelay) => roll.rollout.roll_delay,
                    Some(roll) => roll.rollout.min_healthy_time,
                    None => Span::ZERO,
                };
                has_waited &= code != Some(ReasonCode::RollDelay);
                self.now.at = self.now.at + wait;
            } else {
                let is_blocker = |reason: &Reason| roll.is_some() || reason.code != ReasonCode::NodeLost;
                return (waves, object.status().reason.clone().filter(is_blocker));
            }
        }
        (waves, None)
    }

    /// Runs the planners until they have nothing more to write.
    fn settle<M: Releasing>(&mut self, name: &Name) -> Wave {
        /// A planner that never rests is a bug, which must not hang a request.
        const MOST_PASSES: usize = 50;
        let mut wave = Wave::default();
        for _ in 0..MOST_PASSES {
            let controllers: BTreeSet<_> = self.rcs::<M>(name).map(|rc| Controller::of(rc)).collect();
            let Some(txn) =
                controllers.iter().map(|one| plan::plan(self.context(), one).txn).find(|txn| !txn.is_empty())
            else {
                break;
            };
            for write in &txn.writes {
                let Record::Pod(pod) = &write.after else { continue };
                let was = self.fleet.pod(&pod.node, &pod.app).and_then(|was| was.intent.as_ref());
                let moves = match (was, &pod.intent) {
                    (Some(was), Some(intent)) if was != intent => &mut wave.replace,
                    (None, Some(_)) => &mut wave.add,
                    (Some(_), None) => &mut wave.remove,
                    (Some(_), Some(_)) | (None, None) => continue,
                };
                moves.push(pod.node.clone());
                self.placed.insert(pod.node.clone());
            }
            self.fleet.assume(txn);
        }
        wave
    }

    /// The agents that have something to do, and can be reached, do it.
    fn answer(&mut self, app: &App) {
        let mut txn = Txn::default();
        let reachable = std::mem::take(&mut self.placed).into_iter().filter(|name| self.fleet.is_ready(name));
        for before in reachable.filter_map(|node| self.fleet.pod(&node, app)) {
            let Some(intent) = before.intent.clone() else {
                txn.delete(before);
                continue;
            };
            let mut pod = Pod::clone(before);
            let report =
                PodReport::new(app.clone(), intent.sha, intent.serial, PodState::Running, Health::Passing);
            pod.observe(Some(report.to_reality()), self.now.at);
            txn.put(Some(before), pod);
        }
        self.fleet.assume(txn);
    }

    fn excluded<M: Releasing>(&self, name: &Name) -> Vec<Exclusion> {
        let rcs: Vec<_> = self.rcs::<M>(name).collect();
        if rcs.is_empty() {
            return Vec::new();
        }
        let pods = PodSet::gather(self.context(), rcs, 0, Span::ZERO);
        let mut groups: BTreeMap<Option<Obstacle>, Vec<NodeName>> = BTreeMap::new();
        for node in self.fleet.nodes.values() {
            groups.entry(pods.obstacle_to_adding(node, 0)).or_default().push(node.name.clone());
        }
        groups.remove(&Some(Obstacle::Own));
        let exclusion = |(obstacle, mut nodes): (Option<Obstacle>, Vec<NodeName>)| {
            let (why, count) = (explain::clause(&pods, 0, obstacle, nodes.len()), nodes.len() as u32);
            nodes.truncate(EXCLUDED_NODES_SHOWN);
            Exclusion { why, count, nodes }
        };
        groups.into_iter().map(exclusion).collect()
    }
}
