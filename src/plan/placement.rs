//! Which node gets the next pod: the emptiest `spread_by` domain first, then the node with the
//! fewest pods, then the first by name.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::sync::Arc;

use super::crew::{Crew, Group};
use crate::model::{Fleet, Kind, LabelKey, Node, NodeName, Owner, RcSpec, Scheduling};

/// Why a node cannot take a pod.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Obstacle {
    Unmatched,
    /// It has one of this controller's pods.
    Own,
    Lost,
    Draining,
    Cordoned,
    HeldBy(Owner),
    Unreadable,
    /// Only a pod that has just failed is kept out by this.
    FailedThere,
}

pub(super) fn obstacle(crew: &Crew<'_>, group: Group, node: &Node) -> Option<Obstacle> {
    if !node.matches(&crew.rcs[group].spec.node_selector) {
        return Some(Obstacle::Unmatched);
    }
    let holder = crew.slot(&node.name).filter(|pod| pod.intent.is_some()).and_then(|pod| pod.owner.as_ref());
    let scheduling = if crew.rcs[group].is_daemon() { Scheduling::Open } else { node.spec.scheduling };
    match (holder, scheduling) {
        _ if !node.is_ready() => Some(Obstacle::Lost),
        (_, Scheduling::Draining) => Some(Obstacle::Draining),
        (Some(owner), _) if crew.rcs.iter().any(|rc| rc.id == owner.id) => Some(Obstacle::Own),
        (Some(owner), _) => Some(Obstacle::HeldBy(owner.clone())),
        (None, Scheduling::Cordoned | Scheduling::Unrecognized) => Some(Obstacle::Cordoned),
        (None, Scheduling::Open) => {
            let damage = crew.context.fleet.damage(Node::NAME, &node.name);
            damage.filter(|damage| !damage.readable).map(|_| Obstacle::Unreadable)
        }
    }
}

/// Whether a pod of this spec could go to `node`. For explaining, where there is no step under way.
pub(super) fn is_spare(fleet: &Fleet, node: &Node, spec: &RcSpec) -> bool {
    node.is_ready()
        && node.spec.scheduling == Scheduling::Open
        && node.matches(&spec.node_selector)
        && fleet.pod(&node.name, &spec.manifest.id).is_none_or(|pod| pod.intent.is_none())
}

/// The nodes that were free for one group when it first asked, best first.
pub(super) struct FreeNodes<'a> {
    order: Order<'a>,
    /// Where the RC has failed before. They are the last resort, and closed to a pod that has just failed.
    failed_on: Vec<&'a Arc<Node>>,
}

enum Order<'a> {
    /// Nodes are judged only as they are needed, so a few pods cost little on a large fleet.
    Emptiest {
        nodes: Box<dyn Iterator<Item = &'a Arc<Node>> + 'a>,
        /// The slots that the step had freed by then. One that it frees later is not taken again.
        freed: BTreeSet<&'a NodeName>,
    },
    Spread {
        /// In the order of their names.
        nodes: Vec<&'a Arc<Node>>,
        domains: BinaryHeap<Reverse<Domain>>,
    },
}

/// The fields are in the order that ranks domains.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Domain {
    /// Nodes without the label spread nothing, so they come last.
    unlabelled: bool,
    pods: u32,
    best: Candidate,
    /// Worst first.
    others: Vec<Candidate>,
}

/// A node's load, and its index among the free nodes.
type Candidate = (u32, usize);

impl<'a> FreeNodes<'a> {
    pub fn find(crew: &Crew<'a>, group: Group) -> Self {
        let (fleet, rc) = (crew.context.fleet, crew.rcs[group]);
        let failed_on = rc.memo.failed_on.iter().filter_map(|name| fleet.node(name));
        let order = match &rc.spec.spread_by {
            Some(key) => Order::spread(crew, group, key),
            None => Order::Emptiest {
                nodes: Box::new(fleet.emptiest_nodes()),
                freed: crew.stopping.keys().copied().collect(),
            },
        };
        Self { order, failed_on: failed_on.filter(|node| obstacle(crew, group, node).is_none()).collect() }
    }

    pub fn take(
        &mut self,
        crew: &Crew<'a>,
        group: Group,
        even_if_failed_there: bool,
    ) -> Option<&'a Arc<Node>> {
        self.order.next(crew, group).or_else(|| self.failed_on.pop_if(|_| even_if_failed_there))
    }
}

fn is_first_choice(crew: &Crew<'_>, group: Group, node: &Node) -> bool {
    obstacle(crew, group, node).is_none() && !crew.rcs[group].memo.failed_on.contains(&node.name)
}

impl<'a> Order<'a> {
    fn spread(crew: &Crew<'a>, group: Group, key: &LabelKey) -> Self {
        let (fleet, domain) = (crew.context.fleet, |node: &'a Node| node.spec.labels.get(key.as_str()));
        let nodes: Vec<_> = fleet.nodes.values().filter(|node| is_first_choice(crew, group, node)).collect();
        let mut by_domain: BTreeMap<Option<&str>, (u32, Vec<Candidate>)> = BTreeMap::new();
        for (index, node) in nodes.iter().enumerate() {
            by_domain.entry(domain(node)).or_default().1.push((fleet.load(&node.name), index));
        }
        // In a roll, the old pods on nodes that fit will become this group's where they are.
        for (_, member) in crew.counted().filter(|(_, member)| member.leaving.is_none()) {
            if let Some((pods, _)) = by_domain.get_mut(&domain(member.node)) {
                *pods += u32::from(crew.fits(member.node, group));
            }
        }
        let domains = by_domain.into_iter().filter_map(|(label, (pods, mut others))| {
            others.sort_unstable_by_key(|&candidate| Reverse(candidate));
            Some(Reverse(Domain { unlabelled: label.is_none(), pods, best: others.pop()?, others }))
        });
        Self::Spread { domains: domains.collect(), nodes }
    }

    fn next(&mut self, crew: &Crew<'a>, group: Group) -> Option<&'a Arc<Node>> {
        match self {
            Self::Emptiest { nodes, freed } => nodes.find(|node| {
                let was_taken =
                    || crew.context.fleet.pod(&node.name, crew.app).is_some_and(|pod| pod.intent.is_some());
                is_first_choice(crew, group, node) && (!was_taken() || freed.contains(&node.name))
            }),
            Self::Spread { nodes, domains } => {
                let Reverse(mut domain) = domains.pop()?;
                let node = nodes[domain.best.1];
                if let Some(best) = domain.others.pop() {
                    domains.push(Reverse(Domain { pods: domain.pods + 1, best, ..domain }));
                }
                Some(node)
            }
        }
    }
}
