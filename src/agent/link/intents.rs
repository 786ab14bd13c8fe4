//! Turning a watch into intents that are safe to act on: complete, and no older than any before.

use std::collections::BTreeMap;

use crate::agent::sides::Asked;
use crate::model::{AgentWork, App, Event, Revision};

pub struct Intents {
    by_app: BTreeMap<App, Asked>,
    phase: Phase,
    /// The newest revision at which a complete set has been seen.
    newest: Revision,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// The first list is still arriving.
    Opening,
    /// Complete, but from a server that has yet to reach `newest`.
    Behind,
    Current,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Update {
    None,
    Behind {
        seen: Revision,
    },
    /// The server is waiting to hear that this has been acted on.
    Act(Revision),
}

impl Intents {
    pub fn no_older_than(newest: Revision) -> Self {
        Self { by_app: BTreeMap::new(), phase: Phase::Opening, newest }
    }

    pub fn by_app(&self) -> &BTreeMap<App, Asked> {
        &self.by_app
    }

    pub fn take_in(&mut self, event: Event<AgentWork>) -> Update {
        let (revision, needs_action) = match event {
            Event::Put { revision, object: AgentWork::Pod(ref pod) } => {
                let previous = self.by_app.insert(pod.app.clone(), Asked::by(pod));
                // A removal needs action even if the version never ran here: the server keeps it until a
                // report at this revision or later leaves it out.
                let has_removal =
                    pod.intent.is_none() || (pod.beside.is_some() && pod.intent_beside().is_none());
                (revision, has_removal || previous.as_ref() != self.by_app.get(&pod.app))
            }
            Event::Delete { revision, object: AgentWork::Pod(ref pod) } => {
                self.by_app.remove(&pod.app);
                (revision, true)
            }
            Event::Put { .. } | Event::Delete { .. } => return Update::None,
            Event::Synced { revision } => {
                if self.phase == Phase::Opening {
                    self.phase = Phase::Behind;
                }
                (revision, false)
            }
            Event::Expired => {
                *self = Self::no_older_than(self.newest);
                return Update::None;
            }
            Event::Unrecognized => return Update::None,
        };
        if self.phase == Phase::Opening {
            return Update::None;
        }
        if revision < self.newest {
            self.phase = Phase::Behind;
            return Update::Behind { seen: self.newest };
        }
        self.newest = revision;
        let caught_up = self.phase == Phase::Behind;
        self.phase = Phase::Current;
        if needs_action || caught_up { Update::Act(revision) } else { Update::None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::recipe::samples;
    use crate::model::{Pod, Time};

    fn put(revision: u64, app: &str, wanted: bool) -> Event<AgentWork> {
        let mut object = Pod::vacant(format!("n1/{app}").parse().unwrap(), Time::default());
        object.intent = wanted.then(|| samples::recipe().intent);
        Event::Put { revision: Revision(revision), object: AgentWork::Pod(Box::new(object)) }
    }

    fn synced(revision: u64) -> Event<AgentWork> {
        Event::Synced { revision: Revision(revision) }
    }

    #[test]
    fn half_a_list_is_never_acted_on() {
        let mut intents = Intents::no_older_than(Revision(0));
        assert_eq!(intents.take_in(put(5, "web", true)), Update::None);
        assert_eq!(intents.take_in(synced(5)), Update::Act(Revision(5)));
        assert_eq!(intents.take_in(Event::Expired), Update::None);
        assert_eq!(intents.take_in(put(9, "db", true)), Update::None);
        assert_eq!(intents.take_in(synced(9)), Update::Act(Revision(9)));
        assert_eq!(intents.by_app().keys().map(App::as_str).collect::<Vec<_>>(), ["db"]);
    }

    #[test]
    fn a_server_that_is_behind_is_waited_for() {
        let mut intents = Intents::no_older_than(Revision(10));
        assert_eq!(intents.take_in(synced(7)), Update::Behind { seen: Revision(10) });
        assert!(matches!(intents.take_in(put(8, "web", true)), Update::Behind { .. }));
        assert_eq!(intents.take_in(synced(10)), Update::Act(Revision(10)));
    }

    #[test]
    fn the_echo_of_a_report_is_no_news_but_a_removal_always_is() {
        let mut intents = Intents::no_older_than(Revision(0));
        intents.take_in(synced(1));
        assert_eq!(intents.take_in(put(2, "web", true)), Update::Act(Revision(2)));
        assert_eq!(intents.take_in(put(3, "web", true)), Update::None);
        assert_eq!(intents.take_in(synced(4)), Update::None);
        assert_eq!(intents.take_in(put(5, "never-seen", false)), Update::Act(Revision(5)));
    }
}
