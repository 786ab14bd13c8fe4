//! `domain`: the old pods of one zone or rack are all replaced before those of the next are touched.

use super::{Rule, Scope, Step};
use crate::model::{LabelKey, Node, Roll, Rollout};
use crate::plan::fit::Needs;
use crate::plan::roll::flight::Flight;

pub(super) struct Domains;

/// The nodes that share one value of a label, or that all lack it.
struct Domain {
    key: LabelKey,
    value: Option<String>,
}

impl Rule for Domains {
    fn narrow(&self, step: &mut Step<'_>, scope: &mut Scope) {
        let domain = step.roll.rollout.domain.as_ref().and_then(|key| choose(step, key));
        step.roll.memo.domain = domain.as_ref().map(|domain| (domain.value.clone(),));
        step.roll.status.domain = domain.as_ref().and_then(|domain| domain.value.clone());
        if let Some(domain) = domain {
            scope.focus = Some(Box::new(move |node| domain.contains(node)));
        }
    }

    fn on_rollback(&self, roll: &mut Roll) {
        roll.memo.domain = None;
    }

    fn warning(&self, rollout: &Rollout, needs: Needs<'_>) -> Option<String> {
        let key = rollout.domain.as_ref()?;
        let is_unused = needs.matching_nodes().all(|node| node.spec.labels.get(key.as_str()).is_none());
        is_unused.then(|| format!("no matching node has the label {key}, so rollout.domain has no effect"))
    }
}

impl Domain {
    fn contains(&self, node: &Node) -> bool {
        node.spec.labels.get(self.key.as_str()) == self.value.as_deref()
    }
}

/// The domain to work on. `None` once no old pod is left on a ready node.
fn choose(step: &Step<'_>, key: &LabelKey) -> Option<Domain> {
    let old = || step.pods.old().filter(|placed| placed.node.is_ready());
    if let Some((value,)) = step.roll.memo.domain.clone() {
        let present = Domain { key: key.clone(), value };
        if old().any(|placed| present.contains(placed.node)) || Flight::of(step).count() > 0 {
            return Some(present);
        }
    }
    // A domain with a pod that is down goes first, since mending that makes room under the floor.
    // The rest go by their values, and the nodes without the label last.
    let next = old().min_by_key(|placed| {
        let value = placed.node.spec.labels.get(key.as_str());
        (!placed.is_down(), value.is_none(), value)
    })?;
    Some(Domain { key: key.clone(), value: next.node.spec.labels.get(key.as_str()).map(str::to_owned) })
}

#[cfg(test)]
mod tests {
    use crate::model::{Amount, RollRequest};
    use crate::plan::tests::{Bench, NOTHING};

    fn by_zone(request: &mut RollRequest) {
        request.rollout.minimum_replicas = Amount::Count(2);
        request.rollout.domain = "zone".parse().ok();
    }

    #[test]
    fn the_next_domain_waits_until_every_new_pod_of_this_one_is_available() {
        let mut bench = Bench::with_nodes(6);
        let old = bench.running(6);
        bench.roll(old, by_zone);
        assert_eq!(bench.step(), ["+n1 v2", "+n4 v2"]);
        bench.pass("n1");
        bench.wait(60);
        assert_eq!(bench.step(), NOTHING);
        bench.all_pass();
        assert_eq!(bench.step(), ["+n2 v2", "+n5 v2"]);
    }

    #[test]
    fn a_domain_with_a_pod_that_is_down_goes_first() {
        let mut bench = Bench::with_nodes(6);
        let old = bench.running(6);
        bench.sicken("n6");
        bench.roll(old, by_zone);
        assert_eq!(bench.step(), ["+n3 v2", "+n6 v2"]);
    }
}
