//! The bodies of requests and replies that are not stored objects.

mod claim;
mod envelope;
mod farm;
mod pod_message;
mod preview;
mod problem;
mod report;
mod versions;

pub(crate) use claim::Claim;
pub use envelope::{Event, Info, List};
pub use farm::Farm;
pub(crate) use pod_message::PodMessage;
pub use preview::{Difference, Exclusion, Preview, SinceLastGood, Wave};
pub use problem::{FieldError, Problem};
pub use report::{PodReport, Report};
pub use versions::{AgentCount, ServerVersion, Versions};
