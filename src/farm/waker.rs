//! Which controllers a change concerns.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::queue::Queue;
use crate::feed::Observer;
use crate::model::{App, Fleet, Node, Pod, Rc, RcId, Record};
use crate::plan::{self, Controller};

pub(super) struct Waker {
    queue: Arc<Queue>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The RCs that have a reason, and daemon sets'. Only they can want a node that they do not have, so a node that
    /// joins wakes no others. One that gets its reason just too late is woken by that very write.
    unsettled: HashMap<App, HashSet<RcId>>,
    brake_is_on: bool,
}

impl Waker {
    pub fn new(queue: Arc<Queue>) -> Self {
        Self { queue, state: Mutex::default() }
    }

    fn pod_changed(&self, fleet: &Fleet, pod: &Pod) {
        if let Some(rc) = pod.rc().and_then(|id| fleet.rcs.get(&id)) {
            self.queue.wake(Controller::of(rc));
        }
        // A roll waits for its old processes to exit, also in a slot that another controller has taken.
        if let Some(leftover) = pod.reality.as_ref().filter(|_| pod.answer().is_none()) {
            let state = self.state.lock();
            let of_app = state.unsettled.get(&pod.app).into_iter().flatten();
            self.wake_among(fleet, of_app, |rc| {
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
        ids.filter_map(|id| fleet.rcs.get(id))
            .filter(|rc| concerns(rc))
            .for_each(|rc| self.queue.wake(Controller::of(rc)));
    }

    fn node_changed(&self, fleet: &Fleet, node: &Node) {
        let mut state = self.state.lock();
        let brake_is_on = plan::brake_is_on(fleet);
        let brake_moved = std::mem::replace(&mut state.brake_is_on, brake_is_on) != brake_is_on;
        let unsettled = state.unsettled.values().flatten();
        self.wake_among(fleet, unsettled, |rc| brake_moved || node.matches(&rc.spec.node_selector));
        drop(state);
        fleet.pods_on(&node.name).for_each(|pod| self.pod_changed(fleet, pod));
    }
}

fn may_want_nodes(rc: &Rc) -> bool {
    rc.status.reason.is_some() || rc.is_daemon()
}

impl State {
    fn note(&mut self, rc: &Rc, is_unsettled: bool) {
        if is_unsettled {
            self.unsettled.entry(rc.app().clone()).or_default().insert(rc.id);
        } else if let Some(ids) = self.unsettled.get_mut(rc.app()) {
            ids.remove(&rc.id);
            if ids.is_empty() {
                self.unsettled.remove(rc.app());
            }
        }
    }
}

impl Observer for Waker {
    fn changed(&self, fleet: &Fleet, before: Option<&Record>, after: Option<&Record>) {
        for record in before.into_iter().chain(after) {
            match record {
                Record::Node(node) => self.node_changed(fleet, node),
                Record::Pod(pod) => self.pod_changed(fleet, pod),
                Record::Rc(rc) => {
                    let present = fleet.rcs.get(&rc.id);
                    self.state.lock().note(rc, present.is_some_and(|rc| may_want_nodes(rc)));
                    present.inspect(|rc| self.queue.wake(Controller::of(rc)));
                }
                Record::Roll(roll) => self.queue.wake(Controller::Roll(roll.id)),
                Record::Deployment(one) => self.wake_among(fleet, one.history.rcs.iter(), |_| true),
                Record::DaemonSet(one) => self.wake_among(fleet, one.history.rcs.iter(), |_| true),
                Record::Freeze(_) => {
                    self.wake_among(fleet, self.state.lock().unsettled.values().flatten(), |rc| {
                        rc.status.roll.is_some()
                    });
                }
                Record::Manifest(_) => {}
            }
        }
        // A slot that is freed or changes hands matters to the other controllers of the app.
        let holder = |record: Option<&Record>| match record {
            Some(Record::Pod(pod)) if pod.intent.is_some() => pod.rc(),
            _ => None,
        };
        if let Some(Record::Pod(pod)) = before.or(after)
            && holder(before) != holder(after)
            && let Some(node) = fleet.nodes.get(&pod.node)
        {
            let state = self.state.lock();
            let rivals = state.unsettled.get(&pod.app).into_iter().flatten();
            self.wake_among(fleet, rivals, |rc| node.matches(&rc.spec.node_selector));
        }
    }

    fn reset(&self, fleet: &Fleet) {
        let mut state = self.state.lock();
        *state = State { brake_is_on: plan::brake_is_on(fleet), ..State::default() };
        fleet.rcs.values().for_each(|rc| state.note(rc, may_want_nodes(rc)));
        self.queue.wake_all(fleet.rcs.values().map(|rc| Controller::of(rc)));
    }
}
