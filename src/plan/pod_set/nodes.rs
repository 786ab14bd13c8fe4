//! Which nodes a step can put pods on, given what it has done so far.

use std::sync::Arc;

use super::{PlacedPod, PodSet, RcIndex, TARGET};
use crate::model::{Node, NodeName, Pod};
use crate::plan::fit::{Ask, Needs, Obstacle};
use crate::plan::placement::{FailedNodes, FreeNodes};

impl<'a> PodSet<'a> {
    /// The app's pod on a node, as this step has left it so far.
    pub fn slot(&self, node: &NodeName) -> Option<&Arc<Pod>> {
        self.writes.get(node).or_else(|| self.context.fleet.pod(node, self.app))
    }

    pub fn needs(&self, rc_index: RcIndex) -> Needs<'a> {
        self.needs[rc_index]
    }

    /// What keeps a pod of this RC from being added on `node`, as this step has left it so far.
    pub fn obstacle_to_adding(&self, node: &Node, rc_index: RcIndex) -> Option<Obstacle> {
        let slot = || self.slot(&node.name).map(AsRef::as_ref);
        let has_its_data = self.homes.as_ref().is_some_and(|homes| homes.nodes.contains(&node.name));
        if self.homes.as_ref().is_some_and(|homes| !homes.admit(&node.name))
            && slot().is_none_or(|pod| pod.intent.is_none())
        {
            return Some(Obstacle::NoData);
        }
        self.needs[rc_index].obstacle(node, Ask::Add { slot: &slot, own_rcs: &self.rcs, has_its_data })
    }

    /// What keeps a pod of the target from taking the place of `placed` on its node.
    pub fn obstacle_to_replacing(&self, placed: &PlacedPod<'_>) -> Option<Obstacle> {
        self.needs(TARGET).obstacle(placed.node, Ask::Replace)
    }

    /// In the order of their names.
    pub fn free_nodes(&self, rc_index: RcIndex) -> impl Iterator<Item = &'a Arc<Node>> + use<'a, '_> {
        self.context
            .fleet
            .nodes
            .values()
            .filter(move |node| self.obstacle_to_adding(node, rc_index).is_none())
    }

    /// The nodes that would be free for the target if their agents were upgraded.
    pub fn free_but_for_agent(&self) -> Vec<&'a NodeName> {
        if !self.needs(TARGET).asks_for_newer_agent() {
            return Vec::new();
        }
        let nodes = self.context.fleet.nodes.values();
        let blocked =
            nodes.filter(|node| self.obstacle_to_adding(node, TARGET) == Some(Obstacle::AgentTooOld));
        blocked.map(|node| &node.name).collect()
    }

    /// The old pods that the target could replace where they are, if the agents there were upgraded.
    pub fn replaceable_but_for_agent(&self) -> impl Iterator<Item = &PlacedPod<'a>> {
        self.old().filter(|placed| self.obstacle_to_replacing(placed) == Some(Obstacle::AgentTooOld))
    }

    /// The nodes that only their room keeps a pod of the target from being added on.
    pub fn free_but_for_room(&self) -> Vec<&'a Node> {
        if self.needs(TARGET).requests.is_empty() {
            return Vec::new();
        }
        let nodes = self.context.fleet.nodes.values().map(AsRef::as_ref);
        nodes.filter(|node| self.obstacle_to_adding(node, TARGET) == Some(Obstacle::NoRoom)).collect()
    }

    pub fn has_free_node(&self, rc_index: RcIndex) -> bool {
        self.free_nodes(rc_index).next().is_some()
    }

    /// Takes the best free node for an RC. The caller must then place a pod on it.
    pub fn take_free_node(&mut self, rc_index: RcIndex, failed_nodes: FailedNodes) -> Option<&'a Arc<Node>> {
        if let Some(homes) = &self.homes {
            let mut own = homes.nodes.iter().filter_map(|name| self.context.fleet.node(name));
            if let Some(home) = own.find(|node| self.obstacle_to_adding(node, rc_index).is_none()) {
                return Some(home);
            }
            // This spares a look at every node, and a ranking that was made while another node was allowed.
            if homes.are_enough() {
                return None;
            }
        }
        let mut free = self.free_nodes[rc_index].take().unwrap_or_else(|| FreeNodes::find(self, rc_index));
        // Another RC may have taken a node since these were found.
        let node = std::iter::from_fn(|| free.take(self, rc_index, failed_nodes))
            .find(|node| self.slot(&node.name).is_none_or(|pod| pod.occupant().is_none()));
        self.free_nodes[rc_index] = Some(free);
        node
    }
}
