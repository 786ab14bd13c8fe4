//! Everything that can be stored and that 0.1.0 does not know: the one place where a feature says what it needs.
//!
//! A line here keeps the addition out of the database while an older server is live. One inside a
//! manifest also keeps such pods from older agents. A type is named as in the OpenAPI document, and
//! what lies within a new kind or field needs no line of its own. A test fails if a line is missing.

use super::{Addition, Part, SoftwareVersion};

const V0_2: SoftwareVersion = SoftwareVersion::new(0, 2);

// The server writes these unasked, so each has a name by which to ask `Fleet::may_store` first.
pub(crate) const AGENT_VERSION: Addition = since(V0_2, Part::Field("NodeStatus", "agent_version"));
pub(crate) const HEARD_AFTER: Addition = since(V0_2, Part::Field("NodeMemo", "heard_after"));
pub(crate) const SEEN_TO_WORK: Addition = since(V0_2, Part::Field("Release", "seen_to_work"));
pub(crate) const APP_HEALTH: Addition = since(V0_2, Part::Field("ReleaseStatus", "health"));
pub(crate) const RECENT_RESTARTS: Addition = since(V0_2, Part::Field("PodStatus", "recent_restarts"));
pub(crate) const NODE_LOST_ALERT: Addition = since(V0_2, Part::Value("AlertCode", "node_lost"));
pub(crate) const AGENT_ID: Addition = since(V0_2, Part::Field("NodeMemo", "agent_id"));
pub(crate) const RELEASE_TAG: Addition = since(V0_2, Part::Field("Rc", "release"));

pub(crate) const RUNS: Addition = since(V0_2, Part::Kind("run"));
pub(crate) const BESIDE: Addition = since(V0_2, Part::Field("Pod", "beside"));
pub(crate) const SKIPPED_STAGES: Addition = since(V0_2, Part::Field("RollStatus", "skipped_stages"));

pub(super) const ALL: &[Addition] = &[
    since(V0_2, Part::Kind("identity_provider")),
    since(V0_2, Part::Value("Role", "releaser")),
    since(V0_2, Part::Field("Token", "login")),
    since(V0_2, Part::Field("TokenMemo", "rule")),
    since(V0_2, Part::Field("TokenSpec", "node_selector")),
    since(V0_2, Part::Field("TokenSpec", "users")),
    since(V0_2, Part::Field("TokenSpec", "launchable_types")),
    since(V0_2, Part::Field("TokenSpec", "sources")),
    since(V0_2, Part::Field("RcSpec", "confinement")),
    since(V0_2, Part::Field("DeploymentSpec", "confinement")),
    since(V0_2, Part::Field("DaemonSetSpec", "confinement")),
    since(V0_2, Part::Kind("route")),
    since(V0_2, Part::Kind("metric_source")),
    since(V0_2, Part::Value("Role", "proxy")),
    since(V0_2, Part::Field("Rollout", "gates")),
    since(V0_2, Part::Field("RollStatus", "gates")),
    since(V0_2, Part::Field("RollMemo", "gates")),
    since(V0_2, Part::Field("Timeline", "gates")),
    since(V0_2, Part::Field("Alert", "route")),
    since(V0_2, Part::Value("AlertCode", "route_unserved")),
    since(V0_2, Part::Value("AlertCode", "certificate_failed")),
    since(V0_2, Part::Value("ReasonCode", "gate_waiting")),
    since(V0_2, Part::Value("ReasonCode", "gate_failed")),
    since(V0_2, Part::Value("ReasonCode", "no_proxy")),
    since(V0_2, Part::Value("ReasonCode", "no_members")),
    since(V0_2, Part::Value("ReasonCode", "certificate_pending")),
    since(V0_2, Part::Value("ReasonCode", "certificate_failed")),
    BESIDE,
    SKIPPED_STAGES,
    since(V0_2, Part::Field("Pod", "draining")),
    since(V0_2, Part::Field("PodMemo", "beside")),
    since(V0_2, Part::Field("Rollout", "strategy")),
    since(V0_2, Part::Field("Rollout", "keep_old")),
    since(V0_2, Part::Field("Stage", "traffic")),
    since(V0_2, Part::Field("RollStatus", "traffic")),
    since(V0_2, Part::Field("RollStatus", "beside")),
    since(V0_2, Part::Value("ReasonCode", "standby")),
    since(V0_2, Part::Field("Launchable", "image")),
    since(V0_2, Part::Field("Launchable", "args")),
    since(V0_2, Part::Field("Launchable", "container_port")),
    since(V0_2, Part::Field("Launchable", "volumes")),
    since(V0_2, Part::Field("Launchable", "registry_auth")),
    since(V0_2, Part::Field("RcStatus", "images")),
    since(V0_2, Part::Field("Release", "images")),
    since(V0_2, Part::Field("Release", "requests")),
    since(V0_2, Part::Field("RcSpec", "requests")),
    since(V0_2, Part::Field("DeploymentSpec", "requests")),
    since(V0_2, Part::Field("DaemonSetSpec", "requests")),
    since(V0_2, Part::Field("Pod", "requests")),
    since(V0_2, Part::Field("DeploymentSpec", "stateful")),
    since(V0_2, Part::Field("History", "vacated")),
    since(V0_2, Part::Field("PodStatus", "moving_to")),
    since(V0_2, Part::Field("NodeSpec", "capacity")),
    since(V0_2, Part::Field("NodeSpec", "drain")),
    since(V0_2, Part::Field("NodeStatus", "capacity")),
    since(V0_2, Part::Field("NodeStatus", "requested")),
    since(V0_2, Part::Field("NodeStatus", "launchable_types")),
    since(V0_2, Part::Value("LaunchableType", "container")),
    since(V0_2, Part::Value("ReasonCode", "no_capacity")),
    since(V0_2, Part::Value("AlertCode", "node_over_capacity")),
    RELEASE_TAG,
    since(V0_2, Part::Field("Roll", "release")),
    since(V0_2, Part::Field("ReleaseStatus", "manifest_release")),
    since(V0_2, Part::Field("Release", "note")),
    since(V0_2, Part::Field("Release", "artifact")),
    since(V0_2, Part::Field("DeploymentSpec", "note")),
    since(V0_2, Part::Field("DaemonSetSpec", "note")),
    since(V0_2, Part::Kind("secret")),
    since(V0_2, Part::Kind("secret_value")),
    since(V0_2, Part::Field("Manifest", "files")),
    since(V0_2, Part::Field("Launchable", "secret_env")),
    since(V0_2, Part::Field("Launchable", "secret_headers")),
    since(V0_2, Part::Field("RcMemo", "secrets")),
    since(V0_2, Part::Field("History", "tried_values")),
    since(V0_2, Part::Value("Cause", "secret")),
    since(V0_2, Part::Value("ReasonCode", "old_value")),
    since(V0_2, Part::Value("ReasonCode", "secret_lost")),
    since(V0_2, Part::Value("AlertCode", "secret_lost")),
    RUNS,
    since(V0_2, Part::Field("Logs", "complete")),
    since(V0_2, Part::Field("Logs", "versions")),
    since(V0_2, Part::Field("ProgramLog", "times")),
    since(V0_2, Part::Kind("task")),
    since(V0_2, Part::Field("DeploymentSpec", "hooks")),
    since(V0_2, Part::Field("DeploymentSpec", "depends_on")),
    since(V0_2, Part::Field("Release", "awaits_hook")),
    since(V0_2, Part::Field("History", "first_try")),
    since(V0_2, Part::Field("RollMemo", "hooks")),
    since(V0_2, Part::Field("Alert", "task")),
    since(V0_2, Part::Value("AlertCode", "task_failed")),
    since(V0_2, Part::Value("AlertCode", "task_missed")),
    since(V0_2, Part::Value("ReasonCode", "hook_running")),
    since(V0_2, Part::Value("ReasonCode", "hook_failed")),
    since(V0_2, Part::Value("ReasonCode", "hook_lost")),
    since(V0_2, Part::Value("ReasonCode", "run_failed")),
    since(V0_2, Part::Value("ReasonCode", "run_lost")),
    since(V0_2, Part::Value("ReasonCode", "slot_skipped")),
    since(V0_2, Part::Value("ReasonCode", "suspended")),
    since(V0_2, Part::Value("ReasonCode", "no_good_release")),
    AGENT_ID,
    APP_HEALTH,
    RECENT_RESTARTS,
    NODE_LOST_ALERT,
    since(V0_2, Part::Field("Counts", "restarting")),
    since(V0_2, Part::Value("ReasonCode", "pod_restarting")),
    since(V0_2, Part::Value("AlertCode", "pods_restarting")),
    since(V0_2, Part::Value("AlertCode", "duplicate_node")),
    since(V0_2, Part::Field("Alert", "node")),
    AGENT_VERSION,
    HEARD_AFTER,
    since(V0_2, Part::Value("ReasonCode", "restoring")),
    SEEN_TO_WORK,
    since(V0_2, Part::Field("Release", "rollback_target")),
    since(V0_2, Part::Field("Release", "failed_wish")),
    since(V0_2, Part::Field("PodClusterSpec", "deployment")),
    since(V0_2, Part::Value("ReasonCode", "agent_too_old")),
    since(V0_2, Part::Field("Launchable", "stop_signal")),
    since(V0_2, Part::Field("Launchable", "stop_main_only")),
    since(V0_2, Part::Field("StatusCheck", "headers")),
    since(V0_2, Part::Field("StatusCheck", "restart_after")),
];

const fn since(since: SoftwareVersion, part: Part<'static>) -> Addition {
    Addition { since, part }
}
