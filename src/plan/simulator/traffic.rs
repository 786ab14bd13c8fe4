//! The part of a run that has a route: a proxy that hears of changes late, and the duties that drain pods and measure for gates.

use super::agent::Nature;
use super::planted::PlantedFault;
use super::world::{Event, World};
use crate::model::{
    Comparison, Fleet, Gate, Meta, PodCluster, PodClusterSpec, Proxy, ProxyReport, Revision, Route,
    RouteMemo, RouteSpec, RouteStatus, Span, Target, Traffic, Txn,
};
use crate::plan::gates::{self, Weighing};
use crate::plan::routes::{self, draining};

const MEASURE_AFTER: Span = Span::from_secs(2);

#[derive(Default)]
pub(super) struct ModelProxy {
    pub targets: Vec<Target>,
    revision: Revision,
    /// The count of changes that it was last sent.
    told_of: u64,
    is_measurement_due: bool,
}

pub(super) enum TrafficEvent {
    ProxyLearns(Box<Fleet>),
    Measure,
}

impl World {
    /// It leads to a pod cluster, so that it takes in the pods of every controller.
    pub fn create_route(&mut self) {
        let (name, meta) = ("web".parse().unwrap(), Meta::new(self.now.at));
        let cluster = PodCluster { name, spec: PodClusterSpec::new(self.app.clone()), meta };
        let spec = RouteSpec {
            pod_cluster: Some(cluster.name.clone()),
            hosts: vec!["web.test".parse().unwrap()],
            ..RouteSpec::default()
        };
        let (status, memo) = (RouteStatus::default(), RouteMemo::default());
        let mut txn = Txn::default();
        txn.put(None, Route { name: cluster.name.clone(), app: self.app.clone(), spec, meta, status, memo });
        txn.put(None, cluster);
        self.write(txn);
    }

    pub fn any_gates(&mut self) -> Vec<Gate> {
        let gate = || serde_json::from_str(r#"{"name": "errors", "max_errors": "1%"}"#).unwrap();
        Vec::from_iter((self.habits.has_route && self.rng.bool()).then(gate))
    }

    /// After each write.
    pub fn tell_proxy(&mut self) {
        let changes = self.database.fleet.changes_for_proxies();
        if !self.habits.has_route || std::mem::replace(&mut self.proxy.told_of, changes) == changes {
            return;
        }
        let lag = self.lag();
        self.schedule(lag, Event::Traffic(TrafficEvent::ProxyLearns(self.database.fleet.clone().into())));
        if self.database.fleet.rolls.values().any(|roll| gates::are_judged(roll))
            && !self.proxy.is_measurement_due
        {
            self.proxy.is_measurement_due = true;
            self.schedule(MEASURE_AFTER, Event::Traffic(TrafficEvent::Measure));
        }
    }

    pub fn handle_traffic_event(&mut self, event: TrafficEvent) {
        match event {
            TrafficEvent::ProxyLearns(view) => {
                if view.revision > self.proxy.revision {
                    self.proxy.targets =
                        view.routes.values().flat_map(|route| routes::targets(&view, route)).collect();
                    self.proxy.revision = view.revision;
                }
                self.finish_draining();
            }
            TrafficEvent::Measure => self.measure(),
        }
    }

    fn finish_draining(&mut self) {
        let report = ProxyReport { revision: self.proxy.revision, ..ProxyReport::default() };
        let proxy = (self.planted != Some(PlantedFault::BlindToProxies))
            .then(|| report.into_proxy(uuid::Uuid::nil(), self.now.at));
        let proxies: Vec<Proxy> = proxy.into_iter().collect();
        for txn in draining::finish(&self.database.fleet, &proxies, self.now) {
            self.tally.note("a pod drained");
            self.write(txn);
        }
    }

    /// One batch is enough for a verdict, if there are requests at all.
    fn measure(&mut self) {
        self.proxy.is_measurement_due = false;
        let fleet = self.database.fleet.clone();
        for before in fleet.rolls.values().filter(|roll| gates::are_judged(roll)) {
            let new_rc = &fleet.rcs[&before.new_rc.unwrap()];
            let is_reached = self.proxy.targets.iter().any(|target| target.rc == new_rc.id)
                && gates::new_version_serves(before);
            let mut weighing = Weighing::resume(before);
            if is_reached && self.habits.has_requests {
                let errors = if self.natures[&new_rc.status.manifest_sha] == Nature::Lies { 150 } else { 0 };
                let traffic = |errors| Traffic { requests: 300, errors, latencies: Vec::new() };
                weighing.add_requests(before, &Comparison { new: traffic(errors), old: traffic(0) });
            }
            let roll = weighing.stored_in(&fleet, before, self.now.at);
            if !roll.status.gates.iter().map(|gate| gate.state).eq(before
                .status
                .gates
                .iter()
                .map(|gate| gate.state))
            {
                self.replace(before, roll);
            }
        }
    }
}
