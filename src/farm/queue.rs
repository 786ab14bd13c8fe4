//! The controllers that are due for a pass.
//!
//! A wake-up carries only a key, so any number of them merge into one pass, and the queue is never
//! longer than there are controllers. No key is given to two workers at once.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::plan::Controller;

#[derive(Default)]
pub(super) struct Queue {
    state: Mutex<State>,
    has_work: Notify,
    timers_changed: Notify,
}

#[derive(Default)]
struct State {
    /// A key is here only while it is queued, running or timed.
    slots: HashMap<Controller, Slot>,
    urgent: VecDeque<Controller>,

    routine: VecDeque<Controller>,
    timers: BTreeSet<(Instant, Controller)>,
}

#[derive(Clone, Copy)]
enum Priority {
    /// A reaction to a change or a timer.
    Urgent,
    /// Part of a sweep, which must not delay those.
    Routine,
}

#[derive(Default)]
struct Slot {
    in_urgent: bool,
    in_routine: bool,
    /// It has been woken since its last pass began.
    is_due: bool,
    is_running: bool,
    timer: Option<Instant>,
    setbacks: Setbacks,
}

/// What has gone wrong with a controller's passes since the last one that went well.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Setbacks {
    pub refusals: u32,
    pub errors: u32,
    /// Since when a step that only reports progress has been deferred.
    pub deferred_since: Option<Instant>,
}

impl Queue {
    pub fn wake(&self, key: Controller) {
        if self.state.lock().wake(key, Priority::Urgent) {
            self.has_work.notify_one();
        }
    }

    pub fn wake_all(&self, keys: impl Iterator<Item = Controller>) {
        for key in keys {
            if self.state.lock().wake(key, Priority::Routine) {
                self.has_work.notify_one();
            }
        }
    }

    /// Whether it waits for a change or a time, and for nothing else.
    pub fn is_resting(&self, key: &Controller) -> bool {
        let state = self.state.lock();
        state.slots.get(key).is_none_or(|slot| !slot.is_due && !slot.is_running && slot.setbacks.errors == 0)
    }

    /// The controllers that are queued, running or timed.
    pub fn busy(&self) -> usize {
        self.state.lock().slots.len()
    }

    /// The controllers that are due, and have no worker yet.
    pub fn waiting(&self) -> usize {
        let state = self.state.lock();
        state.urgent.len() + state.routine.len()
    }

    /// The caller must give the key back with `finish`.
    pub async fn take(&self) -> (Controller, Setbacks) {
        loop {
            let notified = self.has_work.notified();
            if let Some(work) = self.state.lock().take() {
                // Several notifications may have merged into one, so each worker wakes the next.
                self.has_work.notify_one();
                return work;
            }
            notified.await;
        }
    }

    /// Ends a pass. The next is at the next wake-up, or after `again` at the latest.
    pub fn finish(&self, key: Controller, again: Option<Duration>, setbacks: Setbacks) {
        let mut state = self.state.lock();
        let Some(slot) = state.slots.get_mut(&key) else { return };
        slot.is_running = false;
        slot.setbacks = setbacks;
        // A wake-up does not cut short the pause after an error, or a busy app would retry without one.
        if (slot.is_due && setbacks.errors == 0) || again == Some(Duration::ZERO) {
            state.wake(key, Priority::Urgent);
            self.has_work.notify_one();
        } else if let Some(at) = again.map(|wait| Instant::now() + wait) {
            slot.timer = Some(at);
            if state.timers.first().is_none_or(|(first, _)| at < *first) {
                self.timers_changed.notify_one();
            }
            state.timers.insert((at, key));
        } else {
            state.forget_if_idle(&key);
        }
    }

    pub async fn run_timers(&self) {
        loop {
            let next = self.state.lock().timers.first().cloned();
            match next {
                Some((at, key)) if at <= Instant::now() => {
                    let mut state = self.state.lock();
                    if state.timers.remove(&(at, key.clone())) {
                        state.slots.entry(key.clone()).or_default().timer = None;
                        state.wake(key, Priority::Urgent);
                        self.has_work.notify_one();
                    }
                }
                Some((at, _)) => {
                    tokio::time::timeout_at(at, self.timers_changed.notified()).await.ok();
                }
                None => self.timers_changed.notified().await,
            }
        }
    }
}

impl State {
    /// Whether it was put on a queue.
    fn wake(&mut self, key: Controller, priority: Priority) -> bool {
        let slot = self.slots.entry(key.clone()).or_default();
        slot.is_due = true;
        let is_backing_off = slot.setbacks.errors > 0 && slot.timer.is_some();
        let (is_queued, queue) = match priority {
            Priority::Urgent => (&mut slot.in_urgent, &mut self.urgent),
            Priority::Routine => (&mut slot.in_routine, &mut self.routine),
        };
        let enqueue = !slot.is_running && !is_backing_off && !*is_queued;
        if enqueue {
            *is_queued = true;
            queue.push_back(key);
        }
        enqueue
    }

    fn take(&mut self) -> Option<(Controller, Setbacks)> {
        loop {
            let (key, priority) = match self.urgent.pop_front() {
                Some(key) => (key, Priority::Urgent),
                None => (self.routine.pop_front()?, Priority::Routine),
            };
            let slot = self.slots.entry(key.clone()).or_default();
            match priority {
                Priority::Urgent => slot.in_urgent = false,
                Priority::Routine => slot.in_routine = false,
            }
            // A key can be on both queues, and then the other may have served it already.
            if slot.is_due && !slot.is_running {
                slot.is_due = false;
                slot.is_running = true;
                if let Some(at) = slot.timer.take() {
                    self.timers.remove(&(at, key.clone()));
                }
                return Some((key, slot.setbacks));
            }
            self.forget_if_idle(&key);
        }
    }

    fn forget_if_idle(&mut self, key: &Controller) {
        let is_idle =
            |slot: &Slot| !(slot.in_urgent || slot.in_routine || slot.is_running || slot.timer.is_some());
        if self.slots.get(key).is_some_and(is_idle) {
            self.slots.remove(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn key(number: u128) -> Controller {
        Controller::Rc(uuid::Uuid::from_u128(number).into())
    }

    fn take(queue: &Queue) -> Option<Controller> {
        queue.take().now_or_never().map(|(key, _)| key)
    }

    #[tokio::test]
    async fn wake_ups_merge_and_a_key_never_runs_twice_at_once() {
        let queue = Queue::default();
        queue.wake(key(1));
        queue.wake(key(1));
        assert_eq!(take(&queue), Some(key(1)));
        queue.wake(key(1));
        assert_eq!(take(&queue), None);
        queue.finish(key(1), None, Setbacks::default());
        assert_eq!(take(&queue), Some(key(1)));
        queue.finish(key(1), None, Setbacks::default());
        assert_eq!(take(&queue), None);
        assert!(queue.state.lock().slots.is_empty());
    }

    #[tokio::test]
    async fn a_change_goes_ahead_of_a_sweep() {
        let queue = Queue::default();
        queue.wake_all([key(1), key(2)].into_iter());
        queue.wake(key(2));
        assert_eq!([take(&queue), take(&queue), take(&queue)], [Some(key(2)), Some(key(1)), None]);
    }

    #[tokio::test(start_paused = true)]
    async fn after_an_error_a_key_waits_out_its_pause_even_if_woken() {
        let queue = Queue::default();
        let began = Instant::now();
        queue.wake(key(1));
        take(&queue);
        queue.finish(key(1), Some(Duration::from_secs(5)), Setbacks { errors: 1, ..Setbacks::default() });
        queue.wake(key(1));
        let (_, setbacks) =
            tokio::select! { work = queue.take() => work, () = queue.run_timers() => unreachable!() };
        assert_eq!((setbacks.errors, began.elapsed().as_secs()), (1, 5));
    }
}
