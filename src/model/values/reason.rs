//! Why an object has not settled.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::text::display_as_on_the_wire;

/// What an object is waiting for, and the way out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Reason {
    pub code: ReasonCode,
    /// For people. Its wording may change; match on `code`.
    #[schema(
        example = "2 of 5 pods have no node: 40 do not match, 1 is cordoned. Add or open a node, or lower replicas."
    )]
    pub message: String,
}

impl Reason {
    pub(crate) fn new(code: ReasonCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

/// The stable name of a blocker. Later versions may add values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReasonCode {
    /// No farm has looked at the object yet.
    Pending,
    NoFarm,
    Disabled,
    NoNodes,
    NoSpareNode,
    NoCapacity,
    AgentTooOld,
    PodStarting,
    PodUnhealthy,
    PodFailed,
    PodRestarting,
    PodStopping,
    NodeLost,
    Unwanted,
    /// A version runs, and gets no traffic until its release switches to it.
    Standby,
    Rolling,
    Floor,
    RollDelay,
    Paused,
    Holding,
    Frozen,
    Draining,
    Brake,
    Restoring,
    OldValue,
    SecretLost,
    /// A release waits for one of its hooks.
    HookRunning,
    HookFailed,
    HookLost,
    RunFailed,
    RunLost,
    /// A task's slot had no run.
    SlotSkipped,
    Suspended,
    NoGoodRelease,
    GateWaiting,
    GateFailed,
    /// No live proxy serves a route.
    NoProxy,
    /// A route has no pod to send requests to.
    NoMembers,
    CertificatePending,
    CertificateFailed,
    DeadlineExceeded,
    RollbackRequested,
    Cancelled,
    Superseded,
    DeliveryFailed,
    UnreadableRow,
    InternalError,
    /// A value from a later version.
    #[serde(other)]
    Unrecognized,
}

display_as_on_the_wire!(ReasonCode);
