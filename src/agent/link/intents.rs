//! Turning a watch into intents that are safe to act on: complete, and no older than any before.

use std::collections::BTreeMap;

use crate::model::{AgentWork, App, Event, Intent, Revision};

pub struct Intents {
    held: BTreeMap<App, Intent>,
    phase: Phase,
    /// The newest revision at which a complete set has been seen.
    newest: Revision,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Opening,
    /// Complete, but from a server that has yet to reach `newest`.
    Behind,
    Current,
}

#[derive(Debug, PartialEq, Eq)]
pub enum News {
    None,
    Behind {
        seen: Revision,
    },
    /// The server is waiting to hear that this has been acted on.
    Act(Revision),
}

impl Intents {
    pub fn no_older_than(newest: Revision) -> Self {
        Self { held: BTreeMap::new(), phase: Phase::Opening, newest }
    }

    pub fn held(&self) -> &BTreeMap<App, Intent> {
        &self.held
    }

    pub fn take_in(&mut self, event: Event<AgentWork>) -> News {
        let (revision, matters) = match event {
            Event::Put { revision, object: AgentWork::Pod(ref pod) } if let Some(intent) = &pod.intent => {
                (revision, self.held.insert(pod.app.clone(), intent.clone()).as_ref() != Some(intent))
            }
            // Even if nothing ran: the row stays until a report from after this leaves the pod out.
            Event::Put { revision, object: AgentWork::Pod(ref pod) }
            | Event::Delete { revision, object: AgentWork::Pod(ref pod) } => {
                self.held.remove(&pod.app);
                (revision, true)
            }
            Event::Put { object: AgentWork::LogRequest(_) | AgentWork::Unrecognized, .. }
            | Event::Delete { object: AgentWork::LogRequest(_) | AgentWork::Unrecognized, .. } => {
                return News::None;
            }
            Event::Synced { revision } => {
                if self.phase == Phase::Opening {
                    self.phase = Phase::Behind;
                }
                (revision, false)
            }
            Event::Expired => {
                *self = Self::no_older_than(self.newest);
                return News::None;
            }
            Event::Unrecognized => return News::None,
        };
        if self.phase == Phase::Opening {
            return News::None;
        }
        if revision < self.newest {
            self.phase = Phase::Behind;
            return News::Behind { seen: self.newest };
        }
        self.newest = revision;
        let caught_up = std::mem::replace(&mut self.phase, Phase::Current) == Phase::Behind;
        if matters || caught_up { News::Act(revision) } else { News::None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::run::samples;
    use crate::model::{Pod, Time};

    fn put(revision: u64, app: &str, wanted: bool) -> Event<AgentWork> {
        let mut object = Pod::vacant(format!("n1/{app}").parse().unwrap(), Time::default());
        object.intent = wanted.then(|| samples::run().intent);
        Event::Put { revision: Revision(revision), object: AgentWork::Pod(Box::new(object)) }
    }

    fn synced(revision: u64) -> Event<AgentWork> {
        Event::Synced { revision: Revision(revision) }
    }

    #[test]
    fn half_a_list_is_never_acted_on() {
        let mut intents = Intents::no_older_than(Revision(0));
        assert_eq!(intents.take_in(put(5, "web", true)), News::None);
        assert_eq!(intents.take_in(synced(5)), News::Act(Revision(5)));
        assert_eq!(intents.take_in(Event::Expired), News::None);
        assert_eq!(intents.take_in(put(9, "db", true)), News::None);
        assert_eq!(intents.take_in(synced(9)), News::Act(Revision(9)));
        assert_eq!(intents.held().keys().map(App::as_str).collect::<Vec<_>>(), ["db"]);
    }

    #[test]
    fn a_server_that_is_behind_is_waited_for() {
        let mut intents = Intents::no_older_than(Revision(10));
        assert_eq!(intents.take_in(synced(7)), News::Behind { seen: Revision(10) });
        assert!(matches!(intents.take_in(put(8, "web", true)), News::Behind { .. }));
        assert_eq!(intents.take_in(synced(10)), News::Act(Revision(10)));
    }

    #[test]
    fn the_echo_of_a_report_is_no_news_but_a_removal_always_is() {
        let mut intents = Intents::no_older_than(Revision(0));
        intents.take_in(synced(1));
        assert_eq!(intents.take_in(put(2, "web", true)), News::Act(Revision(2)));
        assert_eq!(intents.take_in(put(3, "web", true)), News::None);
        assert_eq!(intents.take_in(synced(4)), News::None);
        assert_eq!(intents.take_in(put(5, "never-seen", false)), News::Act(Revision(5)));
    }
}
