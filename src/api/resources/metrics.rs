//! `/metrics`: what this server has counted, and the state of the fleet as its view has it.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::text;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use utoipa::PartialSchema;
use utoipa::openapi::HttpMethod;

use crate::api::framework::call::Call;
use crate::api::framework::error::ApiError;
use crate::api::framework::limits::RequestClass;
use crate::api::framework::rights;
use crate::api::framework::route::Route;
use crate::metrics::{Labelled, METRICS, register, registry};
use crate::model::{
    AlertCode, Fleet, GateState, NodeState, Phase, Pod, PodState, Resources, RunPhase, Scheduling, SecretUse,
    Task,
};
use crate::plan;

const TEXT_FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(super) fn routes() -> Vec<Route> {
    let route = Route::new(HttpMethod::Get, "/metrics", scrape)
        .named("server", "get_metrics", "Read this server's metrics")
        .about("For Prometheus. It answers while the database is away, from what the server last knew.")
        .open_to(rights::READERS)
        .class(RequestClass::Vital)
        .reply_of(200, "The metrics.", Some(("text/plain", String::schema())));
    vec![route]
}

async fn scrape(call: Call) -> Result<Response, ApiError> {
    // Only so that a revocation is seen at once. An outage is what metrics are for.
    tokio::time::timeout(Duration::from_secs(1), call.api.feed.sync()).await.ok();
    call.api.check_token(&call.caller)?;
    let fleet = call.api.feed.view();
    let lag = call.api.feed.lag();
    let state = state_of(&fleet, lag);
    let mut body = String::new();
    let encoded = [&METRICS.registry, &state]
        .into_iter()
        .try_for_each(|registry| text::encode_registry(&mut body, registry));
    encoded.map_err(ApiError::internal)?;
    Ok(([(header::CONTENT_TYPE, TEXT_FORMAT)], with_counters_named_in_full(body)).into_response())
}

/// The library writes OpenMetrics, which fewer tools read than Prometheus' own format. For what is served
/// here the two differ only in the name under which a counter is described.
fn with_counters_named_in_full(text: String) -> String {
    let counters = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
    counters.fold(text.clone(), |text, name| text.replace(&format!(" {name} "), &format!(" {name}_total ")))
}

fn state_of(fleet: &Fleet, lag: Duration) -> Registry {
    let mut registry = registry();
    let all = &mut registry;
    register(
        all,
        "feed_lag_seconds",
        "The most that the view is behind the database",
        Gauge::<f64, AtomicU64>::default(),
    )
    .set(lag.as_secs_f64());
    let mut gauge = |name, help, value: u64| register(all, name, help, <Gauge>::default()).set(value as i64);
    gauge("revision", "The newest change in the view", fleet.revision.0);
    gauge(
        "brake_on",
        "1 while so many nodes are silent that rolls and rescheduling wait",
        plan::brake_is_on(fleet).into(),
    );
    let capacity = fleet.nodes.values().filter(|node| node.is_ready()).map(|node| node.capacity());
    let requested = fleet.requested_by_node().map(|(_, requested)| *requested);
    let [capacity, requested] = [
        capacity.fold(Resources::default(), Resources::plus),
        requested.fold(Resources::default(), Resources::plus),
    ]
    .map(|sum| sum.amounts().map(Option::unwrap_or_default));
    gauge("capacity_millicores", "The CPU of the ready nodes whose capacity is known", capacity[0]);
    gauge("capacity_bytes", "The memory of the ready nodes whose capacity is known", capacity[1]);
    gauge("requested_millicores", "The CPU that pods and runs have asked for", requested[0]);
    gauge("requested_bytes", "The memory that pods and runs have asked for", requested[1]);
    gauge("unreadable_rows", "Rows that this release cannot read whole", fleet.damaged().count() as u64);
    gauge(
        "pods_draining",
        "Pods that wait for the proxies before they stop",
        fleet.draining_pods().count() as u64,
    );
    let failing = fleet.webhooks.values().filter(|webhook| webhook.status.reason.is_some());
    gauge("webhooks_failing", "Webhooks whose receiver does not accept", failing.count() as u64);

    let phases = fleet.rolls.values().map(|roll| roll.status.phase);
    tally(all, ("rolls", "phase"), "Rolls, with the finished ones that are kept", &PHASES, phases);
    let phases = fleet.runs.values().map(|run| run.status.phase);
    tally(all, ("runs", "phase"), "Runs, with the finished ones that are kept", &RUN_PHASES, phases);
    let states = fleet.tasks.values().map(|task| task_state(task));
    tally(all, ("tasks", "state"), "Tasks", &TASK_STATES, states);
    let nodes = || fleet.nodes.values();
    tally(
        all,
        ("nodes", "state"),
        "Nodes",
        &[NodeState::Ready, NodeState::Lost],
        nodes().map(|node| node.status.state),
    );
    let schedulings = [Scheduling::Open, Scheduling::Cordoned, Scheduling::Draining];
    tally(
        all,
        ("nodes_scheduling", "scheduling"),
        "Nodes",
        &schedulings,
        nodes().map(|node| node.spec.scheduling),
    );
    tally(all, ("pods", "state"), "Pods", &POD_STATES, fleet.pods.values().map(|pod| pod_state(fleet, pod)));
    tally(
        all,
        ("alerts", "code"),
        "Alerts that are firing",
        &ALERT_CODES,
        fleet.alerts.values().map(|alert| alert.code),
    );
    let states = fleet
        .routes
        .values()
        .map(|route| if route.status.reason.is_some() { "in_trouble" } else { "served" });
    tally(all, ("routes", "state"), "Routes", &["served", "in_trouble"], states);
    let unfinished = fleet.rolls.values().filter(|roll| !roll.status.phase.is_finished());
    let states = unfinished.flat_map(|roll| &roll.status.gates).map(|gate| gate.state);
    tally(
        all,
        ("gates", "state"),
        "The gates of unfinished rolls",
        &[GateState::Waiting, GateState::Passed, GateState::Failed],
        states,
    );
    let uses = fleet.secrets.values().flat_map(|secret| &secret.status.used_by).map(|user| user.state);
    tally(all, ("secret_uses", "state"), "Pairs of a secret and something that uses it", &SECRET_USES, uses);
    registry
}

const SECRET_USES: [SecretUse; 5] =
    [SecretUse::Current, SecretUse::Releasing, SecretUse::Waiting, SecretUse::Failed, SecretUse::Outdated];
const PHASES: [Phase; 9] = [
    Phase::Running,
    Phase::Holding,
    Phase::Paused,
    Phase::RollingBack,
    Phase::Succeeded,
    Phase::RolledBack,
    Phase::Failed,
    Phase::Cancelled,
    Phase::Superseded,
];
const RUN_PHASES: [RunPhase; 6] = [
    RunPhase::Pending,
    RunPhase::Running,
    RunPhase::Succeeded,
    RunPhase::Failed,
    RunPhase::Cancelled,
    RunPhase::Lost,
];
const ALERT_CODES: [AlertCode; 13] = [
    AlertCode::RouteUnserved,
    AlertCode::CertificateFailed,
    AlertCode::NodeOverCapacity,
    AlertCode::RollFailed,
    AlertCode::RollRolledBack,
    AlertCode::AppShortOfPods,
    AlertCode::BrakeOn,
    AlertCode::PodsRestarting,
    AlertCode::NodeLost,
    AlertCode::DuplicateNode,
    AlertCode::SecretLost,
    AlertCode::TaskFailed,
    AlertCode::TaskMissed,
];
const POD_STATES: [&str; 7] =
    ["healthy", "starting", "unhealthy", "restarting", "failed", "stopping", "lost"];

const TASK_STATES: [&str; 3] = ["scheduled", "suspended", "on_request"];

fn task_state(task: &Task) -> &'static str {
    match task.spec.schedule {
        _ if task.spec.suspended => "suspended",
        Some(_) => "scheduled",
        None => "on_request",
    }
}

fn pod_state(fleet: &Fleet, pod: &Pod) -> &'static str {
    match pod.current_reality().map(|reality| reality.state) {
        _ if pod.healthy => "healthy",
        _ if fleet.node(&pod.node).is_none_or(|node| !node.is_ready()) => "lost",
        _ if pod.occupant().is_none() => "stopping",
        None | Some(PodState::Installing) => "starting",
        Some(PodState::Running | PodState::Unrecognized) => "unhealthy",
        Some(PodState::Restarting) => "restarting",
        Some(PodState::Stopping) => "stopping",
        Some(PodState::Failed) => "failed",
    }
}

/// Every value in `known` gets a series, so a rule never meets one that is absent.
fn tally<T: PartialEq + ToString>(
    registry: &mut Registry,
    (name, label): (&str, &'static str),
    help: &str,
    known: &[T],
    values: impl Iterator<Item = T>,
) {
    let mut counts: BTreeMap<usize, i64> = BTreeMap::new();
    values
        .filter_map(|value| known.iter().position(|one| *one == value))
        .for_each(|index| *counts.entry(index).or_default() += 1);
    let family = register(registry, name, help, Labelled::<1, Gauge>::default());
    for (index, value) in known.iter().enumerate() {
        family.get_or_create(&[(label, value.to_string())]).set(counts.get(&index).copied().unwrap_or(0));
    }
}
