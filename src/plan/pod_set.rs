//! The pods of one controller, as a planner moves them within a step.
//!
//! Every move of every planner goes through here, so this is the one place that knows when a pod
//! may be stopped and which guards a step needs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::fit::{Ask, Needs, Obstacle};
use super::placement::FreeNodes;
use super::{Context, brake, earliest, retention};
use crate::model::{
    App, Counts, Guard, Health, Mark, Node, NodeName, Pod, PodKey, Rc, RescheduleAfter, Span, Time, Txn,
};

/// An index into [`PodSet::rcs`].
pub(super) type RcIndex = usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Condition {
    Down,
    /// Healthy, but not yet for long enough.
    Warming,
    Available,
}

/// Why a pod should be somewhere else.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Leaving {
    Draining,
    Unmatched,
    Lost,
    Failed,
}

/// A pod with an intent.
#[derive(Debug)]
pub(super) struct PlacedPod<'a> {
    pub node: &'a Arc<Node>,
    pub pod: Arc<Pod>,
    pub rc_index: RcIndex,
    pub condition: Condition,
    pub leaving: Option<Leaving>,
    /// The placed that is taking over from this one. The two count as one, and that one is it.
    pub replaced_by: Option<usize>,
    /// The other end of `replaced_by`.
    pub replaces: Option<usize>,
    /// Stopped or replaced in this step.
    gone: bool,
}

pub(super) struct PodSet<'a> {
    pub context: Context<'a>,
    pub app: &'a App,
    pub rcs: Vec<&'a Arc<Rc>>,
    pub floor: u32,
    /// The available pods.
    pub available: u32,
    /// Unwanted pods that may still be running on ready nodes.
    pub stopping: BTreeMap<&'a NodeName, RcIndex>,
    /// Put on the pods that are placed for rc_index 0.
    pub mark: Option<Mark>,
    pub wake_at: Option<Time>,
    placed: Vec<PlacedPod<'a>>,
    /// The pods that count, by rc_index.
    sizes: Vec<u32>,
    ranked_nodes: Vec<Option<FreeNodes<'a>>>,
    writes: BTreeMap<&'a NodeName, Arc<Pod>>,
    placed_on: Vec<&'a Arc<Node>>,
    healthy_stopped: u32,
}

impl<'a> PodSet<'a> {
    /// `rcs` must not be empty, and must all be of one app.
    pub fn gather(context: Context<'a>, rcs: Vec<&'a Arc<Rc>>, floor: u32, min_healthy_time: Span) -> Self {
        let mut pods = Self {
            context,
            app: rcs[0].app(),
            floor,
            available: 0,
            stopping: BTreeMap::new(),
            mark: None,
            wake_at: None,
            placed: Vec::new(),
            sizes: vec![0; rcs.len()],
            ranked_nodes: rcs.iter().map(|_| None).collect(),
            writes: BTreeMap::new(),
            placed_on: Vec::new(),
            healthy_stopped: 0,
            rcs,
        };
        pods.placed.reserve(pods.rcs.iter().map(|rc| rc.status.counts.current as usize).sum());
        for (rc_index, rc) in pods.rcs.clone().into_iter().enumerate() {
            for pod in context.fleet.pods_of(rc.id) {
                // A node is deleted together with its pods, so this always finds one.
                let Some(node) = context.fleet.node(&pod.node) else { continue };
                if pod.intent.is_some() {
                    let condition = pods.condition(pod, min_healthy_time);
                    let leaving = pods.leaving(rc, node, pod);
                    pods.enrol(node, pod.clone(), rc_index, condition, leaving);
                } else if node.is_ready() {
                    pods.stopping.insert(&node.name, rc_index);
                }
            }
        }
        pods.pair_replacements();
        pods
    }

    /// Nobody was listening while the control plane was away, so health counts only from its return.
    fn condition(&mut self, pod: &Pod, min_healthy_time: Span) -> Condition {
        let Some(since) = pod.healthy_since else { return Condition::Down };
        let available_at = since.max(self.context.now.awake_since) + min_healthy_time;
        if min_healthy_time == Span::ZERO || (!pod.memo.unconfirmed && self.is_due(available_at)) {
            Condition::Available
        } else {
            Condition::Warming
        }
    }

    fn leaving(&mut self, rc: &Rc, node: &Node, pod: &Pod) -> Option<Leaving> {
        // A daemon set's pod belongs to its node, and has nowhere to move to.
        if rc.is_daemon() {
            return None;
        }
        if node.is_draining() {
            return Some(Leaving::Draining);
        }
        let fleet = self.context.fleet;
        if !Needs::of_rc(fleet, rc).fits(node, Ask::Keep) && (node.is_ready() || !brake::is_on(fleet)) {
            return Some(Leaving::Unmatched);
        }
        let why = if node.is_ready() { Leaving::Failed } else { Leaving::Lost };
        self.moves_at(rc, node, pod).filter(|&at| self.is_due(at)).map(|_| why)
    }

    /// When a pod that has failed, or whose node is lost, is due to move. The wait starts again
    /// after an outage or a brake, since nodes come back from those one by one.
    pub fn moves_at(&self, rc: &Rc, node: &Node, pod: &Pod) -> Option<Time> {
        let Context { fleet, now, .. } = self.context;
        let since = if node.is_ready() { pod.memo.failed_since? } else { node.status.since };
        match rc.spec.reschedule_after {
            RescheduleAfter::Wait(wait) if !brake::is_on(fleet) => {
                Some(since.max(now.awake_since).max(fleet.brake_eased_at) + wait)
            }
            RescheduleAfter::Wait(_) | RescheduleAfter::Never => None,
        }
    }

    /// Whether it is `time` yet. If not, the plan asks to be woken then.
    pub fn is_due(&mut self, time: Time) -> bool {
        if time > self.context.now.at {
            self.wake_at = earliest(self.wake_at, Some(time));
        }
        time <= self.context.now.at
    }

    fn enrol(
        &mut self,
        node: &'a Arc<Node>,
        pod: Arc<Pod>,
        rc_index: RcIndex,
        condition: Condition,
        leaving: Option<Leaving>,
    ) -> usize {
        self.available += u32::from(condition == Condition::Available);
        self.sizes[rc_index] += 1;
        let (replaced_by, replaces, gone) = (None, None, false);
        self.placed.push(PlacedPod { node, pod, rc_index, condition, leaving, replaced_by, replaces, gone });
        self.placed.len() - 1
    }

    /// A pair holds only while the replaced pod still has a cause to leave.
    fn pair_replacements(&mut self) {
        let mut leaving: HashMap<_, _> = (self.all())
            .filter(|(_, placed)| placed.leaving.is_some())
            .filter_map(|(index, placed)| {
                Some(((placed.pod.node.clone(), placed.pod.intent.as_ref()?.serial), index))
            })
            .collect();
        for index in 0..self.placed.len() {
            if let Some(old) =
                self.placed[index].pod.memo.replaces.as_ref().and_then(|key| leaving.remove(key))
            {
                self.pair(old, index);
            }
        }
    }

    fn pair(&mut self, old: usize, new: usize) {
        self.placed[old].replaced_by = Some(new);
        self.placed[new].replaces = Some(old);
        self.sizes[self.placed[old].rc_index] -= 1;
    }

    pub fn get(&self, index: usize) -> &PlacedPod<'a> {
        &self.placed[index]
    }

    /// Every pod that has an intent.
    pub fn all(&self) -> impl Iterator<Item = (usize, &PlacedPod<'a>)> {
        self.placed.iter().enumerate().filter(|(_, placed)| !placed.gone)
    }

    /// The pods that count toward a size: not those that already have a replacement.
    pub fn counted(&self) -> impl Iterator<Item = (usize, &PlacedPod<'a>)> {
        self.all().filter(|(_, placed)| placed.replaced_by.is_none())
    }

    pub fn size(&self, rc_index: RcIndex) -> u32 {
        self.sizes[rc_index]
    }

    pub fn total(&self) -> u32 {
        self.sizes.iter().sum()
    }

    pub fn moves(&self) -> usize {
        self.writes.len()
    }

    pub fn has_budget(&self) -> bool {
        self.moves() < self.context.budget
    }

    /// Whether stopping a pod keeps the floor. One that is already down costs nothing, which is
    /// what lets a fix replace a broken release.
    pub fn may_stop(&self, index: usize) -> bool {
        match self.placed[index].condition {
            Condition::Down => true,
            Condition::Warming => self.available >= self.floor,
            Condition::Available => self.available > self.floor,
        }
    }

    pub fn needs(&self, rc_index: RcIndex) -> Needs<'a> {
        Needs::of_rc(self.context.fleet, self.rcs[rc_index])
    }

    /// What keeps a pod of this RC from being added on `node`, as this step has left it so far.
    pub fn obstacle_to_adding(&self, node: &Node, rc_index: RcIndex) -> Option<Obstacle> {
        let slot = || self.slot(&node.name).map(AsRef::as_ref);
        self.needs(rc_index).obstacle(node, Ask::Add { slot: &slot, own_rcs: &self.rcs })
    }

    /// The counted pods that pass `keep`, in the order in which to give them up: down, not yet
    /// available, on a node that no longer fits, of the lowest rc_index, from the fullest domain.
    pub fn worst_first(&self, keep: impl Fn(&PlacedPod<'a>) -> bool) -> Vec<usize> {
        let spread_by = self.rcs[0].spec.spread_by.as_ref();
        let domain =
            |placed: &PlacedPod<'a>| spread_by.and_then(|key| placed.node.spec.labels.get(key.as_str()));
        let mut fullness: HashMap<Option<&str>, u32> = HashMap::new();
        for (_, placed) in self.counted() {
            *fullness.entry(domain(placed)).or_default() += 1;
        }
        let rank = |placed: &PlacedPod<'a>| (placed.condition, placed.leaving.is_none(), placed.rc_index);
        let mut order: Vec<_> = self.counted().filter(|(_, placed)| keep(placed)).collect();
        order.sort_by_key(|(_, placed)| rank(placed));
        // Each pod is ranked by how full its domain will be when its turn comes.
        let mut ranked: Vec<_> = (order.into_iter())
            .map(|(index, placed)| {
                let left = fullness.entry(domain(placed)).or_default();
                *left -= 1;
                (rank(placed), Reverse(*left), index)
            })
            .collect();
        ranked.sort_unstable();
        ranked.into_iter().map(|(_, _, index)| index).collect()
    }

    /// The slot as this step has left it so far.
    pub fn slot(&self, node: &NodeName) -> Option<&Arc<Pod>> {
        self.writes.get(node).or_else(|| self.context.fleet.pod(node, self.app))
    }

    /// In the order of their names.
    pub fn free_nodes(&self, rc_index: RcIndex) -> impl Iterator<Item = &'a Arc<Node>> + use<'a, '_> {
        self.context
            .fleet
            .nodes
            .values()
            .filter(move |node| self.obstacle_to_adding(node, rc_index).is_none())
    }

    pub fn has_free_node(&self, rc_index: RcIndex) -> bool {
        self.free_nodes(rc_index).next().is_some()
    }

    /// Takes the best free node for `rc_index`, which the caller must then place a pod on.
    pub fn take_free_node(&mut self, rc_index: RcIndex, even_if_failed_there: bool) -> Option<&'a Arc<Node>> {
        let mut free = self.ranked_nodes[rc_index].take().unwrap_or_else(|| FreeNodes::find(self, rc_index));
        // Another rc_index may have taken a node since these were found.
        let node = std::iter::from_fn(|| free.take(self, rc_index, even_if_failed_there))
            .find(|node| self.slot(&node.name).is_none_or(|pod| pod.intent.is_none()));
        self.ranked_nodes[rc_index] = Some(free);
        node
    }

    /// Adds a pod on a node whose slot is free.
    pub fn place(&mut self, node: &'a Arc<Node>, rc_index: RcIndex) -> usize {
        let (rc, now) = (self.rcs[rc_index], self.context.now.at);
        let vacant = || Pod::vacant(PodKey { node: node.name.clone(), app: self.app.clone() }, now);
        let mut pod = self.slot(&node.name).map_or_else(vacant, |pod| Pod::clone(pod));
        pod.want(rc.as_owner(), rc.status.manifest_sha.clone(), &rc.spec.pod_labels, node.is_ready(), now);
        // A pod put on a lost node is only there to catch up, and no roll waits for it.
        pod.memo.placed_by = self.mark.filter(|_| rc_index == 0 && node.is_ready());
        let pod = Arc::new(pod);
        self.writes.insert(&node.name, pod.clone());
        self.placed_on.push(node);
        self.stopping.remove(&node.name);
        self.enrol(node, pod, rc_index, Condition::Down, None)
    }

    /// The caller must have asked `may_stop`.
    pub fn stop(&mut self, index: usize) {
        let now = self.context.now.at;
        let node = self.placed[index].node;
        self.edit(index, |pod| pod.stop(node.is_ready(), now));
        let placed = &mut self.placed[index];
        placed.gone = true;
        self.available -= u32::from(placed.condition == Condition::Available);
        self.healthy_stopped += u32::from(placed.condition != Condition::Down);
        if node.is_ready() {
            self.stopping.insert(&node.name, placed.rc_index);
        }
        let (rc_index, replaced_by, replaces) = (placed.rc_index, placed.replaced_by, placed.replaces);
        match replaced_by {
            Some(new) => self.placed[new].replaces = None,
            None => self.sizes[rc_index] -= 1,
        }
        if let Some(old) = replaces {
            self.placed[old].replaced_by = None;
            self.sizes[self.placed[old].rc_index] += 1;
        }
    }

    /// Stops a pod and puts one of `rc_index` in its place, on its own node or on a free one.
    pub fn replace(&mut self, index: usize, node: &'a Arc<Node>, rc_index: RcIndex) {
        let waiting = self.placed[index].replaces;
        self.stop(index);
        let new = self.place(node, rc_index);
        if let Some(old) = waiting {
            self.hand_over(old, new);
        }
    }

    /// Gives a counted pod to a rc_index of the same manifest. Its intent stays, and so does its process.
    pub fn adopt(&mut self, index: usize, rc_index: RcIndex) {
        let (rc, now) = (self.rcs[rc_index], self.context.now.at);
        self.edit(index, |pod| {
            (pod.owner, pod.memo.unmatched_since) = (Some(rc.as_owner()), None);
            pod.relabel(&rc.spec.pod_labels, now);
        });
        let placed = &mut self.placed[index];
        placed.leaving.take_if(|why| *why == Leaving::Unmatched);
        self.sizes[std::mem::replace(&mut placed.rc_index, rc_index)] -= 1;
        self.sizes[rc_index] += 1;
    }

    /// Records that `new` is taking over from `old`, which runs on until then.
    pub fn hand_over(&mut self, old: usize, new: usize) {
        let pod = &self.placed[old].pod;
        let replaces = pod.intent.as_ref().map(|intent| (pod.node.clone(), intent.serial));
        self.edit(new, |pod| pod.memo.replaces = replaces);
        self.pair(old, new);
    }

    pub fn edit(&mut self, index: usize, change: impl FnOnce(&mut Pod)) {
        let placed = &mut self.placed[index];
        change(Arc::make_mut(&mut placed.pod));
        self.writes.insert(&placed.node.name, placed.pod.clone());
    }

    pub fn counts(&self, rc_index: RcIndex, desired: u32) -> Counts {
        let mut counts = Counts { desired, ..Counts::default() };
        for (_, PlacedPod { node, pod, .. }) in self.all().filter(|(_, placed)| placed.rc_index == rc_index) {
            counts.current += 1;
            counts.fully_labeled += u32::from(pod.labels.includes(&self.rcs[rc_index].spec.pod_labels));
            let Some(reality) = pod.answer() else { continue };
            counts.real += 1;
            if pod.healthy {
                counts.healthy += 1;
            } else if !node.is_ready() || reality.health == Health::Unknown {
                counts.unknown += 1;
            } else {
                counts.unhealthy += 1;
            }
        }
        counts.unknown += desired.saturating_sub(counts.current);
        counts
    }

    /// Writes the step: the pods, and `rcs`, which are the new rows of `self.rcs` (`None` deletes one).
    pub fn into_txn(self, rcs: Vec<Option<Rc>>) -> Txn {
        let mut txn = Txn::default();
        let moved = !self.writes.is_empty();
        for (node, pod) in self.writes {
            txn.put(self.context.fleet.pod(node, self.app), Pod::clone(&pod));
        }
        for node in self.placed_on {
            txn.rely_on(node);
        }
        // The pods that stop are guarded by their rows, so they are as healthy at commit as here.
        if self.healthy_stopped > 0 && self.floor > 0 {
            let owners = self.rcs.iter().map(|rc| rc.id).collect();
            let at_least = self.floor + self.healthy_stopped;
            txn.guards.push(Guard::Healthy { app: self.app.clone(), owners, at_least });
        }
        for (before, after) in self.rcs.into_iter().zip(rcs) {
            match after {
                // Written even if unchanged, so that whoever saw this RC without the moves is refused.
                Some(after) if moved => txn.put(Some(before), after),
                Some(after) => txn.update(before, after),
                None => {
                    // A release's manifest has had a row of its own from the start.
                    if before.owner.is_none() {
                        retention::keep_manifest(
                            &mut txn,
                            self.context.fleet,
                            &before.spec.manifest,
                            self.context.now.at,
                        );
                    }
                    txn.delete(before);
                }
            }
        }
        txn
    }
}
