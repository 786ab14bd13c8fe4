//! The bodies of requests and replies that are not stored objects.

mod agent_call;
mod claim;
mod deploy;
mod envelope;
mod exec;
mod farm;
mod image_digests;
mod login;
mod moves;
mod overview;
mod pod_message;
mod preview;
mod problem;
mod proxy;
mod report;
mod run_report;
mod secret_values;
mod traffic;
mod usage;
mod versions;

pub(crate) use agent_call::{AgentCall, ExecCall, LogQuery, LogsCall};
pub(crate) use claim::Claim;
pub use deploy::DeployRequest;
pub use envelope::{Event, Info, List};
pub(crate) use exec::{ExecFrame, ExecRequest, TerminalSize};
pub use farm::Farm;
pub(crate) use image_digests::ImageDigests;
pub(crate) use login::{
    BrowserLogin, BrowserLoginRequest, DeviceLogin, DeviceLoginRequest, LoginChoice, LoginChoices,
    LoginRequest,
};
pub(crate) use moves::{BlockedPod, DrainPlan, DrainRequest, Move, Rebalance, RebalanceRequest, StoppedPod};
pub(crate) use overview::{Concern, Overview, RunningVersion, Severity, Totals, WorkloadSummary};
pub(crate) use pod_message::PodMessage;
pub use preview::{Difference, Exclusion, Preview, SinceLastGood, Wave};
pub use problem::{FieldError, Problem};
pub use proxy::{Listeners, Proxy};
pub(crate) use proxy::{ProxyReport, ProxyWork, RouteTraffic, ServedRoute, Target};
pub use report::{PodReport, Report};
pub(crate) use report::{storable_message, storable_tail};
pub(crate) use run_report::{RunReport, RunStart};
pub(crate) use secret_values::{PodSecrets, SecretBytes, SecretRequest, ValueChanges};
pub(crate) use traffic::Traffic;
pub(crate) use usage::{PodUsage, Usage};
pub use versions::{AgentCount, ServerVersion, Versions};
