//! The checks on fixed ports.

use super::{Verdict, require, wanted};
use crate::model::{Fleet, Node, Rc, RcId};
use crate::plan::simulator::neighbour;

/// Whether a pod of the RC would bring its app a port that the other app has on that node.
pub(super) fn is_taken(fleet: &Fleet, node: &Node, rc: &Rc) -> bool {
    let has_port = |rc: &Rc| rc.spec.manifest.status.port.is_some();
    let own = fleet.pod(&node.name, rc.app()).filter(|pod| pod.intent.is_some());
    let shares_it_already = own.is_some_and(|pod| has_port(&fleet.rcs[&pod.rc().unwrap()]));
    let has_neighbour = fleet.pods_on(&node.name).any(|pod| pod.app.as_str() == neighbour::APP);
    has_port(rc) && has_neighbour && !shares_it_already
}

/// Whatever the planner saw, no pod is given a port that is taken at the commit.
pub(super) fn check_new_pods(rcs: &[RcId], before: &Fleet, after: &Fleet) -> Verdict {
    for pod in wanted(after, rcs) {
        let is_new = before.pod(&pod.node, &pod.app).is_none_or(|was| was.intent != pod.intent);
        let is_clash = is_new && is_taken(before, &before.nodes[&pod.node], &before.rcs[&pod.rc().unwrap()]);
        require!(!is_clash, "port: {} was given a pod whose port is taken", pod.node);
    }
    Ok(())
}
