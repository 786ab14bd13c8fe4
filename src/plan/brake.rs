//! Silence is not death. When many nodes go quiet at once the fault is more likely in the network
//! or in us than in them, and their pods are probably still serving.

use crate::model::{Fleet, Reason, ReasonCode};

/// Fewer lost nodes than this are ordinary failures, however small the fleet.
const LEAST_SILENT_NODES: usize = 3;

pub(crate) fn is_on(fleet: &Fleet) -> bool {
    engages(fleet.silent_nodes(), fleet.nodes.len())
}

pub(super) fn engages(silent: usize, nodes: usize) -> bool {
    silent >= LEAST_SILENT_NODES && silent * 3 > nodes
}

pub(super) fn reason(fleet: &Fleet) -> Reason {
    Reason::new(
        ReasonCode::Brake,
        format!(
            "{} of {} nodes have gone silent, so rescheduling and rolls wait. \
             Bring them back, or drain or delete those that are gone.",
            fleet.silent_nodes(),
            fleet.nodes.len()
        ),
    )
}
