//! Deployments and daemon sets.
//!
//! They have no planner of their own. The transaction that changes a wish also makes its release (a
//! new RC and a roll) or passes the change on to the RCs and the roll that there are. So a release
//! exists by the time its caller has a reply, and no wish is ever missed. From then on the RC and
//! roll planners do the work, and each of their steps writes the owner's status too.

mod apply;
mod history;
mod preview;
mod status;
pub(super) mod trial;
mod warnings;

pub(crate) use apply::{ApplyRequest, apply, deletion};
pub(crate) use history::{listed, recall};
pub(crate) use preview::preview;
pub(crate) use status::update_owner_status;
pub(crate) use warnings::warnings;
