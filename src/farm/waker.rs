//! Which controllers a change concerns.
//!
//! A controller is woken by a change of its own rows or its pods. One that waits for something is
//! also woken by what it may be waiting for. A needless pass writes nothing, so this errs toward waking.

use std::sync::Arc;

use parking_lot::Mutex;

use super::queue::Queue;
use super::waiting_rcs::WaitingRcs;
use crate::feed::Observer;
use crate::model::{Fleet, Name, Node, Pod, Rc, RcId, Record, Roll, Run, SecretHolder};
use crate::plan::{self, Controller};

pub(super) struct Waker {
    queue: Arc<Queue>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// An RC may begin to wait just after the change that it needs. It misses nothing, since the
    /// write that gives it its reason wakes it too.
    waiting: WaitingRcs,
    brake_is_on: bool,
}

impl Waker {
    pub fn new(queue: Arc<Queue>) -> Self {
        Self { queue, state: Mutex::default() }
    }

    fn pod_changed(&self, fleet: &Fleet, pod: &Pod) {
        for rc in pod.rc().into_iter().chain(pod.rc_beside()).filter_map(|id| fleet.rcs.get(&id)) {
            self.queue.wake(Controller::of(rc));
        }
        // A roll waits for its old processes to exit, also in a slot that another controller has taken.
        if let Some(leftover) = pod.reality.as_ref().filter(|_| pod.current_reality().is_none()) {
            let state = self.state.lock();
            self.wake_among(fleet, state.waiting.of_app(&pod.app), |rc| {
                rc.status.roll.is_some() && rc.status.manifest_sha == leftover.sha
            });
        }
    }

    fn wake_among<'a>(
        &self,
        fleet: &Fleet,
        ids: impl Iterator<Item = &'a RcId>,
        concerns: impl Fn(&Rc) -> bool,
    ) {
        for rc in ids.filter_map(|id| fleet.rcs.get(id)).filter(|rc| concerns(rc)) {
            self.queue.wake(Controller::of(rc));
        }
    }

    /// A rotation may be due, or may have been waiting for a freeze.
    fn wake_users_of(&self, fleet: &Fleet, secret: &Name) {
        let holders = fleet.secret_holders(secret);
        let rcs =
            holders.filter_map(|holder| if let SecretHolder::Rc(id) = holder { Some(id) } else { None });
        self.wake_among(fleet, rcs, |rc| rc.owner.is_some());
    }

    /// A port that a pod gives up may be what another app's controller waits for. So may the port of an RC that goes.
    fn wake_for_freed_ports(&self, fleet: &Fleet, before: Option<&Record>, after: Option<&Record>) {
        let ports_of = |record: Option<&Record>| match record {
            Some(Record::Pod(pod)) => [
                pod.rc().and_then(|id| fleet.rcs.get(&id)?.fixed_port()),
                pod.reality.as_ref().and_then(|reality| reality.port),
            ],
            Some(Record::Rc(rc)) => [rc.fixed_port(), None],
            _ => [None, None],
        };
        let had = ports_of(before);
        if had == [None, None] {
            return;
        }
        let has = ports_of(after);
        for port in had.into_iter().filter(|port| !has.contains(port)).flatten() {
            self.wake_among(fleet, self.state.lock().waiting.with_fixed_port(port), |_| true);
        }
    }

    /// Room that a pod or a run gives up may be what others wait for. So may that which was kept for a daemon set.
    fn wake_for_freed_room(&self, fleet: &Fleet, before: Option<&Record>, after: Option<&Record>) {
        let has_requests = |rc: &Rc| !rc.spec.requests.is_empty();
        let unplaced = || fleet.unplaced_runs().filter(|run| !run.requests.is_empty());
        if let Some(Record::DaemonSet(set)) = before {
            let is_the_same = matches!(after, Some(Record::DaemonSet(now)) if (now.status.rc, now.spec.disabled) == (set.status.rc, set.spec.disabled));
            if !is_the_same {
                self.wake_among(fleet, self.state.lock().waiting.all(), has_requests);
                unplaced().for_each(|run| self.queue.wake(Controller::Run(run.id)));
            }
        }
        let Some((name, had)) = before.and_then(Record::room_taken) else { return };
        let has = after.and_then(Record::room_taken).map(|(_, room)| room).unwrap_or_default();
        let Some(node) = fleet.node(name).filter(|_| !had.minus(has).is_empty()) else { return };
        self.wake_among(fleet, self.state.lock().waiting.for_node(node), has_requests);
        unplaced()
            .filter(|run| node.matches(&run.node_selector))
            .for_each(|run| self.queue.wake(Controller::Run(run.id)));
        self.wake_stateful_for(fleet, node);
    }

    /// A stateful pod returns to its node also if that no longer matches.
    fn wake_stateful_for(&self, fleet: &Fleet, node: &Node) {
        for deployment in fleet.deployments_that_vacated(&node.name) {
            self.wake_among(fleet, deployment.history.rcs.iter(), |_| true);
        }
    }

    /// Any write of a node counts, whether of its labels, its state or its agent's version.
    fn node_changed(&self, fleet: &Fleet, node: &Node) {
        let mut state = self.state.lock();
        let brake_is_on = plan::brake_is_on(fleet);
        if brake_is_on == state.brake_is_on {
            self.wake_among(fleet, state.waiting.for_node(node), |rc| node.matches(&rc.spec.node_selector));
        } else {
            state.brake_is_on = brake_is_on;
            self.wake_among(fleet, state.waiting.all(), |_| true);
        }
        drop(state);
        self.wake_stateful_for(fleet, node);
        for pod in fleet.pods_on(&node.name) {
            self.pod_changed(fleet, pod);
        }
        let may_want_it = fleet.unplaced_runs().filter(|run| node.matches(&run.node_selector));
        for run in fleet.unfinished_runs_on(&node.name).chain(may_want_it) {
            self.queue.wake(Controller::Run(run.id));
        }
    }

    fn run_changed(&self, fleet: &Fleet, run: &Run) {
        if run.goes_on() {
            self.queue.wake(Controller::Run(run.id));
        }
        if let Some(task) = &run.task {
            self.queue.wake(Controller::Task(task.clone()));
        }
        // The roll that waits for a hook may be a later one than the hook's own.
        let deployment = run.deployment.as_ref().filter(|_| run.hook.is_some());
        if let Some(deployment) = deployment.and_then(|name| fleet.deployments.get(name)) {
            self.queue.wake(Controller::Roll(deployment.status.roll));
        }
    }

    fn roll_changed(&self, roll: &Roll) {
        self.queue.wake(Controller::Roll(roll.id));
        if let Some(run) = roll.memo.hooks.as_ref().and_then(|hooks| hooks.run) {
            self.queue.wake(Controller::Run(run));
        }
    }
}

fn as_rc(record: Option<&Record>) -> Option<&Rc> {
    if let Some(Record::Rc(rc)) = record { Some(rc) } else { None }
}

impl Observer for Waker {
    fn changed(&self, fleet: &Fleet, before: Option<&Record>, after: Option<&Record>) {
        if let Some(Record::Rc(_)) = before.or(after) {
            self.state.lock().waiting.replace(as_rc(before), as_rc(after));
        }
        for record in before.into_iter().chain(after) {
            match record {
                Record::Node(node) => self.node_changed(fleet, node),
                Record::Pod(pod) => self.pod_changed(fleet, pod),
                Record::Rc(rc) => self.wake_among(fleet, [rc.id].iter(), |_| true),
                Record::Roll(roll) => self.roll_changed(roll),
                Record::Run(run) => self.run_changed(fleet, run),
                Record::Task(task) => self.queue.wake(Controller::Task(task.name.clone())),
                Record::Deployment(one) => self.wake_among(fleet, one.history.rcs.iter(), |_| true),
                Record::DaemonSet(one) => self.wake_among(fleet, one.history.rcs.iter(), |_| true),
                Record::Freeze(_) => {
                    self.wake_among(fleet, self.state.lock().waiting.all(), |rc| rc.status.roll.is_some());
                    fleet.secrets.keys().for_each(|secret| self.wake_users_of(fleet, secret));
                }
                Record::Secret(_)
                | Record::SecretValue(_)
                | Record::StoredManifest(_)
                | Record::PodCluster(_)
                | Record::Route(_)
                | Record::MetricSource(_)
                | Record::IdentityProvider(_)
                | Record::LogRequest(_)
                | Record::Token(_)
                | Record::Webhook(_)
                | Record::Alert(_)
                | Record::Event(_) => {}
            }
        }
        // Most writes of a secret change only its status.
        if let (Some(Record::Secret(before)), Some(Record::Secret(after))) = (before, after)
            && before.memo != after.memo
        {
            self.wake_users_of(fleet, &after.name);
        }
        self.wake_for_freed_ports(fleet, before, after);
        self.wake_for_freed_room(fleet, before, after);
        // A slot that is freed or changes hands matters to the other controllers of the app.
        let occupant = |record: Option<&Record>| match record {
            Some(Record::Pod(pod)) => pod.occupant().map(|owner| owner.id),
            _ => None,
        };
        if let Some(Record::Pod(pod)) = before.or(after)
            && occupant(before) != occupant(after)
            && let Some(node) = fleet.nodes.get(&pod.node)
        {
            let state = self.state.lock();
            let rivals = state.waiting.of_app(&pod.app);
            self.wake_among(fleet, rivals, |rc| node.matches(&rc.spec.node_selector));
        }
    }

    fn reset(&self, fleet: &Fleet) {
        let mut state = self.state.lock();
        *state = State { brake_is_on: plan::brake_is_on(fleet), ..State::default() };
        for rc in fleet.rcs.values() {
            state.waiting.replace(None, Some(rc));
        }
        self.queue.wake_all(Controller::all(fleet).map(|(controller, _)| controller));
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::model::{NodeSpec, RcSpec, Time};

    #[tokio::test]
    async fn a_node_that_joins_wakes_only_the_rcs_that_could_use_it() {
        let queue = Arc::new(Queue::default());
        let mut fleet = Fleet::default();
        let waker = Waker::new(queue.clone());
        let mut put = |record: Record| {
            let before = fleet.apply(&record, false);
            waker.changed(&fleet, before.as_ref(), Some(&record));
            let woken: Vec<_> =
                std::iter::from_fn(|| queue.take().now_or_never()).map(|(key, _)| key).collect();
            for key in &woken {
                queue.finish(key.clone(), None, Default::default());
            }
            std::collections::BTreeSet::from_iter(woken)
        };
        let id = |number: usize| RcId::from(uuid::Uuid::from_u128(number as u128));
        let rc = |number: usize, selector: &str, replicas: u32| {
            let spec = serde_json::json!({"manifest": {"id": "web"}, "node_selector": selector, "replicas": replicas});
            let spec: RcSpec = serde_json::from_value(spec).unwrap();
            Record::Rc(Arc::new(Rc::new(id(number), spec, Time::default())))
        };
        let fitting = ["pool=a", "pool in (a,b)", "*", "node=N1", "!gpu", "pool"];
        let others = ["pool=b", "pool=A", "pool=a,gpu", "node=n2", "pool!=a"];
        for (number, selector) in fitting.into_iter().chain(others).enumerate() {
            put(rc(number, selector, 1));
        }
        // One that has settled since, and one whose selector has changed.
        for record in [rc(20, "pool=a", 1), rc(20, "pool=a", 0), rc(21, "pool=a", 1), rc(21, "pool=b", 1)] {
            put(record);
        }

        let spec: NodeSpec = serde_json::from_str(r#"{"labels": {"pool": "a"}}"#).unwrap();
        let woken = put(Record::Node(Arc::new(Node::new("n1".parse().unwrap(), spec, Time::default()))));
        assert_eq!(woken, (0..fitting.len()).map(|number| Controller::Rc(id(number))).collect());
    }
}
