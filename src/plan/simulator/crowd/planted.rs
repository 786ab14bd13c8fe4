//! Faults that are put into the crowd on purpose, to show that its checks can fail.

use std::sync::Arc;

use super::Crowd;
use crate::model::{Deployment, Fleet, Guard, Record, Resources, Txn};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum PlantedFault {
    /// Only the planners look at the room, and the database does not.
    NoGuardOnRoom,
    /// A pod gives up its room when it is told to stop.
    FreesRoomEarly,
    /// The planners forget which nodes a stateful deployment has left.
    ForgetsHomes,
    /// The database does not count the healthy pods.
    NoGuardOnFloor,
}

impl PlantedFault {
    pub fn falsify_view(self, view: &Fleet) -> Option<Fleet> {
        let store =
            view.deployments.values().find(|it| it.spec.stateful).filter(|_| self == Self::ForgetsHomes)?;
        let mut store = Deployment::clone(store);
        store.history.vacated.clear();
        let mut falsified = view.clone();
        falsified.apply(&Record::Deployment(Arc::new(store)), false);
        Some(falsified)
    }

    pub fn falsify_step(self, txn: &mut Txn) {
        txn.guards.retain(|guard| {
            !matches!(
                (self, guard),
                (Self::NoGuardOnRoom, Guard::Room { .. }) | (Self::NoGuardOnFloor, Guard::Healthy { .. })
            )
        });
        for write in txn.writes.iter_mut().filter(|_| self == Self::FreesRoomEarly) {
            if let Record::Pod(pod) = &mut write.after
                && pod.intent.is_none()
            {
                Arc::make_mut(pod).requests = Resources::default();
            }
        }
    }
}

#[test]
fn each_planted_fault_is_caught() {
    for (fault, expected) in [
        (PlantedFault::NoGuardOnRoom, "room:"),
        (PlantedFault::FreesRoomEarly, "uncounted:"),
        (PlantedFault::ForgetsHomes, "data:"),
        (PlantedFault::NoGuardOnFloor, "floor:"),
    ] {
        let violation = (0..2000).find_map(|seed| Crowd::new(seed, Some(fault), false).run().err());
        assert!(violation.as_ref().is_some_and(|it| it.starts_with(expected)), "{fault:?}: {violation:?}");
    }
}
