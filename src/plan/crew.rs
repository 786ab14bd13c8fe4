//! The pods of one controller, as a planner moves them within a step.
//!
//! Every move of every planner goes through here, so this is the one place that knows when a pod
//! may be stopped and which guards a step needs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::placement::{FreeNodes, obstacle};
use super::{Context, brake, earliest, retention};
use crate::model::{
    App, Counts, Guard, Health, Mark, Node, NodeName, Pod, PodKey, Rc, RescheduleAfter, Span, Time, Txn,
};

/// An index into [`Crew::rcs`].
pub(super) type Group = usize;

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
pub(super) struct Member<'a> {
    pub node: &'a Arc<Node>,
    pub pod: Arc<Pod>,
    pub group: Group,
    pub condition: Condition,
    pub leaving: Option<Leaving>,
    /// The member that is taking over from this one. The two count as one, and that one is it.
    pub replaced_by: Option<usize>,
    /// The other end of `replaced_by`.
    pub replaces: Option<usize>,
    /// Stopped or replaced in this step.
    gone: bool,
}

pub(super) struct Crew<'a> {
    pub context: Context<'a>,
    pub app: &'a App,
    pub rcs: Vec<&'a Arc<Rc>>,
    pub floor: u32,
    /// The available pods.
    pub up: u32,
    /// Unwanted pods that may still be running on ready nodes.
    pub stopping: BTreeMap<&'a NodeName, Group>,
    /// Put on the pods that are placed for group 0.
    pub mark: Option<Mark>,
    pub wake_at: Option<Time>,
    members: Vec<Member<'a>>,
    /// The pods that count, by group.
    sizes: Vec<u32>,
    ranked_nodes: Vec<Option<FreeNodes<'a>>>,
    writes: BTreeMap<&'a NodeName, Arc<Pod>>,
    placed_on: Vec<&'a Arc<Node>>,
    healthy_stopped: u32,
}

impl<'a> Crew<'a> {
    /// `rcs` must not be empty, and must all be of one app.
    pub fn gather(context: Context<'a>, rcs: Vec<&'a Arc<Rc>>, floor: u32, min_healthy_time: Span) -> Self {
        let mut crew = Self {
            context,
            app: rcs[0].app(),
            floor,
            up: 0,
            stopping: BTreeMap::new(),
            mark: None,
            wake_at: None,
            members: Vec::new(),
            sizes: vec![0; rcs.len()],
            ranked_nodes: rcs.iter().map(|_| None).collect(),
            writes: BTreeMap::new(),
            placed_on: Vec::new(),
            healthy_stopped: 0,
            rcs,
        };
        crew.members.reserve(crew.rcs.iter().map(|rc| rc.status.counts.current as usize).sum());
        for (group, rc) in crew.rcs.clone().into_iter().enumerate() {
            for pod in context.fleet.pods_of(rc.id) {
                // A node is deleted together with its pods, so this always finds one.
                let Some(node) = context.fleet.node(&pod.node) else { continue };
                if pod.intent.is_some() {
                    let condition = crew.condition(pod, min_healthy_time);
                    let leaving = crew.leaving(rc, node, pod);
                    crew.enrol(node, pod.clone(), group, condition, leaving);
                } else if node.is_ready() {
                    crew.stopping.insert(&node.name, group);
                }
            }
        }
        crew.pair_replacements();
        crew
    }

    /// Nobody was listening while the control plane was away, so health counts only from its return.
    fn condition(&mut self, pod: &Pod, min_healthy_time: Span) -> Condition {
        let Some(since) = pod.healthy_since else { return Condition::Down };
        let available_at = since.max(self.context.now.awake_since) + min_healthy_time;
        if min_healthy_time == Span::ZERO || (!pod.memo.unconfirmed && self.has_come(available_at)) {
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
        if !node.matches(&rc.spec.node_selector) && (node.is_ready() || !brake::is_on(self.context.fleet)) {
            return Some(Leaving::Unmatched);
        }
        let why = if node.is_ready() { Leaving::Failed } else { Leaving::Lost };
        self.moves_at(rc, node, pod).filter(|&at| self.has_come(at)).map(|_| why)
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
    pub fn has_come(&mut self, time: Time) -> bool {
        if time > self.context.now.at {
            self.wake_at = earliest(self.wake_at, Some(time));
        }
        time <= self.context.now.at
    }

    fn enrol(
        &mut self,
        node: &'a Arc<Node>,
        pod: Arc<Pod>,
        group: Group,
        condition: Condition,
        leaving: Option<Leaving>,
    ) -> usize {
        self.up += u32::from(condition == Condition::Available);
        self.sizes[group] += 1;
        let (replaced_by, replaces, gone) = (None, None, false);
        self.members.push(Member { node, pod, group, condition, leaving, replaced_by, replaces, gone });
        self.members.len() - 1
    }

    /// A pair holds only while the replaced pod still has a cause to leave.
    fn pair_replacements(&mut self) {
        let mut leaving: HashMap<_, _> = (self.living())
            .filter(|(_, member)| member.leaving.is_some())
            .filter_map(|(index, member)| {
                Some(((member.pod.node.clone(), member.pod.intent.as_ref()?.serial), index))
            })
            .collect();
        for index in 0..self.members.len() {
            if let Some(old) =
                self.members[index].pod.memo.replaces.as_ref().and_then(|key| leaving.remove(key))
            {
                self.pair(old, index);
            }
        }
    }

    fn pair(&mut self, old: usize, new: usize) {
        self.members[old].replaced_by = Some(new);
        self.members[new].replaces = Some(old);
        self.sizes[self.members[old].group] -= 1;
    }

    pub fn member(&self, index: usize) -> &Member<'a> {
        &self.members[index]
    }

    /// Every pod that has an intent.
    pub fn living(&self) -> impl Iterator<Item = (usize, &Member<'a>)> {
        self.members.iter().enumerate().filter(|(_, member)| !member.gone)
    }

    /// The pods that count toward a size: not those that already have a replacement.
    pub fn counted(&self) -> impl Iterator<Item = (usize, &Member<'a>)> {
        self.living().filter(|(_, member)| member.replaced_by.is_none())
    }

    pub fn size(&self, group: Group) -> u32 {
        self.sizes[group]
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
    pub fn may_go(&self, index: usize) -> bool {
        match self.members[index].condition {
            Condition::Down => true,
            Condition::Warming => self.up >= self.floor,
            Condition::Available => self.up > self.floor,
        }
    }

    /// Whether a pod of `group` could stay on this node. A cordon keeps pods out, not in.
    pub fn fits(&self, node: &Node, group: Group) -> bool {
        let rc = self.rcs[group];
        (rc.is_daemon() || !node.is_draining()) && node.matches(&rc.spec.node_selector)
    }

    /// The counted pods that pass `keep`, in the order in which to give them up: down, not yet
    /// available, on a node that no longer fits, of the lowest group, from the fullest domain.
    pub fn worst_first(&self, keep: impl Fn(&Member<'a>) -> bool) -> Vec<usize> {
        let spread_by = self.rcs[0].spec.spread_by.as_ref();
        let domain =
            |member: &Member<'a>| spread_by.and_then(|key| member.node.spec.labels.get(key.as_str()));
        let mut fullness: HashMap<Option<&str>, u32> = HashMap::new();
        for (_, member) in self.counted() {
            *fullness.entry(domain(member)).or_default() += 1;
        }
        let rank = |member: &Member<'a>| (member.condition, member.leaving.is_none(), member.group);
        let mut order: Vec<_> = self.counted().filter(|(_, member)| keep(member)).collect();
        order.sort_by_key(|(_, member)| rank(member));
        // Each pod is ranked by how full its domain will be when its turn comes.
        let mut ranked: Vec<_> = (order.into_iter())
            .map(|(index, member)| {
                let left = fullness.entry(domain(member)).or_default();
                *left -= 1;
                (rank(member), Reverse(*left), index)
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
    pub fn free_nodes(&self, group: Group) -> impl Iterator<Item = &'a Arc<Node>> + use<'a, '_> {
        self.context.fleet.nodes.values().filter(move |node| obstacle(self, group, node).is_none())
    }

    pub fn has_free_node(&self, group: Group) -> bool {
        self.free_nodes(group).next().is_some()
    }

    /// Takes the best free node for `group`, which the caller must then place a pod on.
    pub fn take_free_node(&mut self, group: Group, even_if_failed_there: bool) -> Option<&'a Arc<Node>> {
        let mut free = self.ranked_nodes[group].take().unwrap_or_else(|| FreeNodes::find(self, group));
        // Another group may have taken a node since these were found.
        let node = std::iter::from_fn(|| free.take(self, group, even_if_failed_there))
            .find(|node| self.slot(&node.name).is_none_or(|pod| pod.intent.is_none()));
        self.ranked_nodes[group] = Some(free);
        node
    }

    /// Adds a pod on a node whose slot is free.
    pub fn place(&mut self, node: &'a Arc<Node>, group: Group) -> usize {
        let (rc, now) = (self.rcs[group], self.context.now.at);
        let vacant = || Pod::vacant(PodKey { node: node.name.clone(), app: self.app.clone() }, now);
        let mut pod = self.slot(&node.name).map_or_else(vacant, |pod| Pod::clone(pod));
        pod.want(rc.as_owner(), rc.status.manifest_sha.clone(), &rc.spec.pod_labels, node.is_ready(), now);
        // A pod put on a lost node is only there to catch up, and no roll waits for it.
        pod.memo.placed_by = self.mark.filter(|_| group == 0 && node.is_ready());
        let pod = Arc::new(pod);
        self.writes.insert(&node.name, pod.clone());
        self.placed_on.push(node);
        self.stopping.remove(&node.name);
        self.enrol(node, pod, group, Condition::Down, None)
    }

    /// The caller must have asked `may_go`.
    pub fn stop(&mut self, index: usize) {
        let now = self.context.now.at;
        let node = self.members[index].node;
        self.edit(index, |pod| pod.stop(node.is_ready(), now));
        let member = &mut self.members[index];
        member.gone = true;
        self.up -= u32::from(member.condition == Condition::Available);
        self.healthy_stopped += u32::from(member.condition != Condition::Down);
        if node.is_ready() {
            self.stopping.insert(&node.name, member.group);
        }
        let (group, replaced_by, replaces) = (member.group, member.replaced_by, member.replaces);
        match replaced_by {
            Some(new) => self.members[new].replaces = None,
            None => self.sizes[group] -= 1,
        }
        if let Some(old) = replaces {
            self.members[old].replaced_by = None;
            self.sizes[self.members[old].group] += 1;
        }
    }

    /// Stops a pod and puts one of `group` in its place, on its own node or on a free one.
    pub fn replace(&mut self, index: usize, node: &'a Arc<Node>, group: Group) {
        let waiting = self.members[index].replaces;
        self.stop(index);
        let new = self.place(node, group);
        if let Some(old) = waiting {
            self.hand_over(old, new);
        }
    }

    /// Gives a counted pod to a group of the same manifest. Its intent stays, and so does its process.
    pub fn adopt(&mut self, index: usize, group: Group) {
        let (rc, now) = (self.rcs[group], self.context.now.at);
        self.edit(index, |pod| {
            (pod.owner, pod.memo.unmatched_since) = (Some(rc.as_owner()), None);
            pod.relabel(&rc.spec.pod_labels, now);
        });
        let member = &mut self.members[index];
        member.leaving.take_if(|why| *why == Leaving::Unmatched);
        self.sizes[std::mem::replace(&mut member.group, group)] -= 1;
        self.sizes[group] += 1;
    }

    /// Records that `new` is taking over from `old`, which runs on until then.
    pub fn hand_over(&mut self, old: usize, new: usize) {
        let pod = &self.members[old].pod;
        let replaces = pod.intent.as_ref().map(|intent| (pod.node.clone(), intent.serial));
        self.edit(new, |pod| pod.memo.replaces = replaces);
        self.pair(old, new);
    }

    pub fn edit(&mut self, index: usize, change: impl FnOnce(&mut Pod)) {
        let member = &mut self.members[index];
        change(Arc::make_mut(&mut member.pod));
        self.writes.insert(&member.node.name, member.pod.clone());
    }

    pub fn counts(&self, group: Group, desired: u32) -> Counts {
        let mut counts = Counts { desired, ..Counts::default() };
        for (_, Member { node, pod, .. }) in self.living().filter(|(_, member)| member.group == group) {
            counts.current += 1;
            counts.fully_labeled += u32::from(pod.labels.includes(&self.rcs[group].spec.pod_labels));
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
