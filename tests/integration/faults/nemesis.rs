//! The faults, and their seeded schedule.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use tokio::time::sleep;

use super::cluster::{Cluster, Edge, ProxiedServer};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    GracefulRestart,
    Freeze,
    FreezePastLease,
    KillBackends,
    CrashPostgres,
    SilenceClients,
    SilencePostgres,
    SilencePostgresPastLease,
    KillProxy,
}

/// Faults are dealt from shuffled decks, so that one deck has every kind. Those that stop the most
/// work are the rarest, since a cluster that does nothing breaks no promise.
const DECK: [(Fault, usize); 10] = [
    (Fault::Kill, 3),
    (Fault::GracefulRestart, 2),
    (Fault::Freeze, 3),
    (Fault::FreezePastLease, 1),
    (Fault::KillBackends, 3),
    (Fault::KillProxy, 2),
    (Fault::CrashPostgres, 1),
    (Fault::SilenceClients, 2),
    (Fault::SilencePostgres, 2),
    (Fault::SilencePostgresPastLease, 1),
];
pub const DECK_SIZE: u64 = 20;

/// The mean is below the length of many faults, so they overlap.
const GAP_MILLIS: std::ops::Range<u64> = 0..1800;
const SHORT_MILLIS: std::ops::Range<u64> = 100..1200;
/// A lease lasts 4 s.
const PAST_LEASE_MILLIS: std::ops::Range<u64> = 4500..6000;

/// Returns how many of each kind there were, once all are mended.
pub async fn inflict(cluster: &Cluster, mut rng: Rng, count: u64) -> BTreeMap<Fault, u64> {
    let mut deck = Vec::new();
    let mut start = Duration::ZERO;
    let mut schedule = Vec::new();
    for _ in 0..count {
        if deck.is_empty() {
            deck.extend(DECK.into_iter().flat_map(|(fault, copies)| vec![fault; copies]));
            rng.shuffle(&mut deck);
        }
        let fault = deck.pop().unwrap();
        let (proxied, edge) = (rng.choice(&cluster.servers).unwrap(), rng.choice(&cluster.edges).unwrap());
        let is_long = matches!(fault, Fault::FreezePastLease | Fault::SilencePostgresPastLease);
        let length = Duration::from_millis(rng.u64(if is_long { PAST_LEASE_MILLIS } else { SHORT_MILLIS }));
        start += Duration::from_millis(rng.u64(GAP_MILLIS));
        schedule.push(async move {
            sleep(start).await;
            fault.strike(cluster, proxied, edge, length).await;
            fault
        });
    }
    let mut counts = BTreeMap::new();
    for fault in join_all(schedule).await {
        *counts.entry(fault).or_default() += 1;
    }
    counts
}

impl Fault {
    async fn strike(self, cluster: &Cluster, proxied: &ProxiedServer, edge: &Edge, length: Duration) {
        let take_server = async || {
            let mut server = proxied.server.lock().await;
            assert_eq!(server.process.exit_status(), None, "{} exited by itself", proxied.name);
            server
        };
        match self {
            Self::Kill | Self::GracefulRestart => {
                let mut server = take_server().await;
                if self == Self::Kill {
                    server.kill().await;
                } else {
                    assert!(server.stop().await.success(), "{} did not stop cleanly", proxied.name);
                }
                sleep(length).await;
                let _starting = cluster.starting.read().await;
                server.start_again().await;
            }
            Self::Freeze | Self::FreezePastLease => {
                let mut server = take_server().await;
                server.freeze();
                sleep(length).await;
                server.thaw();
            }
            Self::KillBackends => {
                let _server = take_server().await;
                let _postgres = cluster.postgres.lock().await;
                let kill = "SELECT FROM pg_stat_activity WHERE CASE WHEN usename = $1 THEN pg_terminate_backend(pid) END";
                let mut connection = cluster.database.connect().await;
                // After another fault, it may have none for a moment.
                let killed = async || {
                    let rows = sqlx::query(kill).bind(proxied.name).fetch_all(&mut connection).await;
                    rows.unwrap().pop()
                };
                crate::support::eventually("the server has backends to kill", killed).await;
            }
            Self::KillProxy => {
                let mut proxy = edge.process.lock().await;
                assert_eq!(proxy.process.exit_status(), None, "{} exited by itself", edge.name);
                proxy.process.end_with(crate::support::Signal::KILL).await;
                sleep(length).await;
                proxy.start_again().await;
            }
            Self::CrashPostgres => {
                let mut postgres = cluster.postgres.lock().await;
                let none_starting = cluster.starting.write().await;
                postgres.crash().await;
                drop(none_starting);
                sleep(length).await;
                postgres.start_again().await;
            }
            Self::SilenceClients | Self::SilencePostgres | Self::SilencePostgresPastLease => {
                let _server = take_server().await;
                let proxy =
                    if self == Self::SilenceClients { &proxied.to_clients } else { &proxied.to_postgres };
                proxy.go_silent();
                sleep(length).await;
                proxy.restore();
            }
        }
    }
}
