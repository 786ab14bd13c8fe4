//! Domains: the old pods of one zone or rack are all replaced before those of the next are touched.

use super::flight::Flight;
use super::{Step, TARGET};
use crate::model::{LabelKey, Node};
use crate::plan::pod_set::{Condition, PlacedPod};

/// The nodes that share one value of a label, or that all lack it.
pub(super) struct Domain {
    key: LabelKey,
    value: Option<String>,
}

impl Domain {
    pub fn contains(&self, node: &Node) -> bool {
        node.spec.labels.get(self.key.as_str()) == self.value.as_deref()
    }
}

/// The domain to work on. `None` if the roll has none, or no old pod is left on a ready node.
pub(super) fn enter(step: &mut Step<'_>) -> Option<Domain> {
    let domain = step.roll.rollout.domain.clone().and_then(|key| choose(step, key));
    step.roll.memo.domain = domain.as_ref().map(|domain| (domain.value.clone(),));
    step.roll.status.domain = domain.as_ref().and_then(|domain| domain.value.clone());
    domain
}

fn choose(step: &Step<'_>, key: LabelKey) -> Option<Domain> {
    let old = || {
        step.pods
            .counted()
            .map(|(_, placed)| placed)
            .filter(|placed| placed.rc_index != TARGET && placed.node.is_ready())
    };
    if let Some((value,)) = step.roll.memo.domain.clone() {
        let present = Domain { key: key.clone(), value };
        if old().any(|placed| present.contains(placed.node)) || Flight::of(step).count() > 0 {
            return Some(present);
        }
    }
    // One with a pod that is down goes first, since mending that makes room under the floor.
    let value = |placed: &PlacedPod<'_>| placed.node.spec.labels.get(key.as_str()).map(str::to_owned);
    let next = old()
        .min_by_key(|placed| (placed.condition != Condition::Down, value(placed).is_none(), value(placed)))?;
    Some(Domain { value: value(next), key })
}
