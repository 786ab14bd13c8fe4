//! What a server counts as it works. A process is one server, so they are one static.
//!
//! Every label's value comes from a fixed set, and never from a request.

use std::sync::LazyLock;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

pub(crate) static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

/// Pairs of a label's name and value.
pub(crate) type Labelled<const N: usize, M> = Family<[(&'static str, String); N], M>;

pub(crate) struct Metrics {
    pub requests: Labelled<3, Counter>,
    pub request_seconds: Labelled<2, Histogram>,
    pub connections: Gauge,
    pub held_requests: Gauge,
    pub commit_transactions: Histogram,
    pub commit_seconds: Histogram,
    pub commit_errors: Counter,
    pub commit_queue: Gauge,
    pub farm_queue: Gauge,
    pub pass_seconds: Histogram,
    pub pass_errors: Counter,
    pub steps_ahead: Counter,
    pub shards_held: Gauge,
    pub webhook_deliveries: Labelled<1, Counter>,
    pub logins: Labelled<1, Counter>,
    pub relayed_bytes: Counter,
    pub registry: Registry,
}

/// From a quarter of a millisecond to about a minute.
fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.000_25, 4.0, 10))
}

pub(crate) fn registry() -> Registry {
    Registry::with_prefix("rollfarm")
}

pub(crate) fn register<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    fn new() -> Self {
        let mut registry = registry();
        let all = &mut registry;
        // A series that appears only at 1 would hide the first login from a rate.
        let logins = Labelled::<1, Counter>::default();
        logins.get_or_create(&[("outcome", "ok".to_owned())]).inc_by(0);
        Self {
            requests: register(all, "requests", "Requests answered", Family::default()),
            request_seconds: register(
                all,
                "request_seconds",
                "Time until a reply's headers",
                Family::new_with_constructor(seconds as fn() -> _),
            ),
            connections: register(all, "connections", "Open connections", Gauge::default()),
            held_requests: register(
                all,
                "held_requests",
                "Open watches, waits and requests for logs",
                Gauge::default(),
            ),
            commit_transactions: register(
                all,
                "commit_batch_transactions",
                "Transactions in a batch",
                Histogram::new(exponential_buckets(1.0, 4.0, 7)),
            ),
            commit_seconds: register(
                all,
                "commit_batch_seconds",
                "Time that Postgres took for a batch",
                seconds(),
            ),
            commit_errors: register(all, "commit_errors", "Batches that failed", Counter::default()),
            commit_queue: register(
                all,
                "commit_queue_depth",
                "Transactions that wait for a later batch",
                Gauge::default(),
            ),
            farm_queue: register(
                all,
                "farm_queue_depth",
                "Controllers that wait for a pass",
                Gauge::default(),
            ),
            pass_seconds: register(
                all,
                "farm_pass_seconds",
                "Time to plan a controller and commit its step",
                seconds(),
            ),
            pass_errors: register(
                all,
                "farm_pass_errors",
                "Passes that failed or panicked",
                Counter::default(),
            ),
            steps_ahead: register(
                all,
                "farm_steps_ahead",
                "Steps that shared the commit that called for them",
                Counter::default(),
            ),
            shards_held: register(all, "farm_shards_held", "Shards that this server holds", Gauge::default()),
            relayed_bytes: register(
                all,
                "relayed_bytes",
                "Bytes of shells and logs sent to other servers",
                Counter::default(),
            ),
            webhook_deliveries: register(
                all,
                "webhook_deliveries",
                "Tries to deliver an alert",
                Family::default(),
            ),
            logins: register(all, "logins", "Tries to sign in", logins),
            registry,
        }
    }
}
