//! What people and accidents do to the crowd.

use std::sync::Arc;

use uuid::Uuid;

use super::host::Host;
use super::{Crowd, NODE_TIMEOUT, Verdict};
use crate::model::{
    Amount, Cause, DaemonSet, Deployment, DeploymentSpec, DrainOptions, Labels, MakesReleases, Manifest,
    Name, Node, NodeName, NodeSpec, PodState, RcSpec, RescheduleAfter, Resources, Rollout, Scheduling,
    Selector, Span, Strategy, Txn,
};
use crate::plan::liveness::{self, Silence};
use crate::plan::release::{self, ApplyRequest};
use crate::plan::tests::{daemon_set_spec, deployment_spec};
use crate::plan::{eviction, rebalance};

/// The last one is stateful.
const DEPLOYMENTS: [&str; 4] = ["api", "jobs", "web", "store"];
const DAEMON_SET: &str = "logs";

impl Crowd {
    pub(super) fn begin(&mut self) -> Verdict {
        for _ in 0..self.rng.u8(2..7) {
            self.add_node()?;
        }
        for name in DEPLOYMENTS {
            let rollout = Rollout {
                strategy: if name == "web" { Strategy::Overlap } else { Strategy::InPlace },
                minimum_replicas: Amount::Count(self.rng.u32(..2)),
                max_surge: Amount::Count(self.rng.u32(..2)),
                min_healthy_time: Span::from_secs(self.rng.u32(..2)),
                ..Rollout::default()
            };
            let mut spec = deployment_spec(self.new_rc_spec(name), rollout);
            spec.stateful = name == "store";
            spec.replicas = self.count_for(&spec);
            spec.spread_by = self.rng.bool().then(|| "zone".parse().unwrap());
            spec.reschedule_after = RescheduleAfter::Wait(Span::from_secs(5));
            self.apply::<Deployment>(spec)?;
        }
        Ok(())
    }

    pub(super) fn meddle(&mut self) -> Verdict {
        let node = self.any_node();
        match self.rng.u8(..24) {
            0..7 => {
                let is_broken = self.rng.u8(..4) == 0;
                let spec = self.changed_wish(is_broken);
                self.apply::<Deployment>(spec)
            }
            7 => {
                let rollout = Rollout { minimum_replicas: Amount::Count(0), ..Rollout::default() };
                let spec = daemon_set_spec(self.new_rc_spec(DAEMON_SET), rollout);
                self.apply::<DaemonSet>(spec)
            }
            8 | 9 => {
                let drain = self.drain_options();
                self.set_scheduling(&node, Scheduling::Draining, drain)
            }
            10..13 => self.set_scheduling(&node, Scheduling::Open, DrainOptions::default()),
            13 | 14 => self.evict(&node),
            15 => {
                let moving = self.database.fleet.pods.values().filter(|pod| pod.status.moving_to.is_some());
                let pod = self.rng.choice(Vec::from_iter(moving));
                let txn = pod.and_then(|pod| eviction::cancel(&self.database.fleet, pod, self.now).ok());
                self.write(txn.unwrap_or_default())
            }
            16 | 17 => {
                let deployment = self.any_deployment();
                let Ok((_, txn)) = rebalance::plan(self.fleet(), &deployment, &[], self.now) else {
                    return Ok(());
                };
                self.write(txn)
            }
            18 => {
                self.hosts.get_mut(&node).unwrap().capacity = self.capacity();
                Ok(())
            }
            19 => self.add_node(),
            20 => self.cut_off(&node),
            21 => {
                let processes = self.hosts.get_mut(&node).unwrap().processes.values_mut();
                if let Some(process) = self.rng.choice(processes).filter(|it| it.state == PodState::Running) {
                    process.state = PodState::Failed;
                }
                Ok(())
            }
            _ => {
                self.hosts.values_mut().for_each(Host::recover);
                Ok(())
            }
        }
    }

    pub(super) fn any_deployment(&mut self) -> Arc<Deployment> {
        self.rng.choice(self.database.fleet.deployments.values()).unwrap().clone()
    }

    /// The spec of some deployment, with another version, request, count or selector.
    pub(super) fn changed_wish(&mut self, is_broken: bool) -> DeploymentSpec {
        let mut spec = self.any_deployment().spec.clone();
        let change = self.rng.u8(..8);
        if change < 3 || spec.manifest.config.contains_key("broken") {
            spec.manifest = self.manifest(spec.manifest.id.as_str(), is_broken).into();
        }
        match change {
            2..5 => spec.requests = self.requests(),
            5 | 6 => spec.replicas = self.count_for(&spec),
            7 => spec.node_selector = ["*", "zone=a", "zone=b"][self.rng.usize(..3)].parse().unwrap(),
            _ => {}
        }
        spec
    }

    pub(super) fn request<'a, M: MakesReleases>(
        &mut self,
        name: &'a Name,
        spec: M::Spec,
    ) -> ApplyRequest<'a, M> {
        let ids = (Uuid::from_u128(self.rng.u128(..)).into(), Uuid::from_u128(self.rng.u128(..)).into());
        ApplyRequest {
            name,
            spec,
            cause: Cause::Apply,
            back_to: None,
            actor: "simulator",
            ids,
            now: self.now,
        }
    }

    fn apply<M: MakesReleases>(&mut self, spec: M::Spec) -> Verdict {
        let name = M::wish(&spec).rc.manifest.id.as_str().parse().unwrap();
        let request = self.request::<M>(&name, spec);
        self.write(release::apply(self.fleet(), request).map_err(|refusal| format!("wish: {refusal:?}"))?)
    }

    pub(super) fn drain_options(&mut self) -> DrainOptions {
        let stop = DEPLOYMENTS.iter().filter(|_| self.rng.u8(..4) == 0).map(|app| app.parse().unwrap());
        DrainOptions { stop: stop.collect(), down_to_floor: self.rng.bool() }
    }

    pub(super) fn set_scheduling(
        &mut self,
        name: &NodeName,
        scheduling: Scheduling,
        drain: DrainOptions,
    ) -> Verdict {
        let before = &self.fleet().nodes[name];
        let mut txn = Txn::default();
        txn.update(
            before,
            Node { spec: NodeSpec { scheduling, drain, ..before.spec.clone() }, ..Node::clone(before) },
        );
        self.write(txn)
    }

    fn evict(&mut self, node: &NodeName) -> Verdict {
        let Some(pod) = self.rng.choice(Vec::from_iter(self.database.fleet.pods_on(node))) else {
            return Ok(());
        };
        let abandons_data = self.rng.bool();
        let Ok(txn) = eviction::evict(&self.database.fleet, pod, abandons_data, self.now) else {
            return Ok(());
        };
        if !self.data.contains_key(&pod.app) {
            self.tally.note("a pod evicted");
        } else if abandons_data {
            self.tally.note("a stateful pod evicted");
        } else if !txn.writes.is_empty() {
            return Err(format!("data: {} was evicted with nobody's word on its data", pod.app));
        }
        self.write(txn)
    }

    fn add_node(&mut self) -> Verdict {
        let name: NodeName = format!("n{}", self.hosts.len() + 1).parse().unwrap();
        let labels = Labels::from_pairs([("zone", ["a", "b"][self.hosts.len() % 2])]).unwrap();
        let own_capacity = if self.rng.u8(..4) == 0 { self.capacity() } else { Resources::default() };
        let spec = NodeSpec { labels, capacity: own_capacity, ..NodeSpec::default() };
        let mut txn = Txn::default();
        txn.put(None, Node::new(name.clone(), spec, self.now.at));
        let host = Host { capacity: self.capacity(), ..Host::default() };
        self.hosts.insert(name.clone(), host);
        self.write(txn)?;
        self.report(&name, false)
    }

    fn cut_off(&mut self, node: &NodeName) -> Verdict {
        self.hosts.get_mut(node).unwrap().is_cut_off = true;
        let last_seen = [(node.clone(), self.now.at)].into();
        self.now.at = self.now.at + NODE_TIMEOUT;
        let silence = Silence {
            last_seen,
            listening_since: self.now.awake_since,
            timeout: NODE_TIMEOUT,
            now: self.now.at,
        };
        liveness::plan(self.fleet(), &silence).into_iter().try_for_each(|txn| self.write(txn))
    }

    fn new_rc_spec(&mut self, app: &str) -> RcSpec {
        RcSpec { requests: self.requests(), ..RcSpec::new(self.manifest(app, false), Selector::all()) }
    }

    fn manifest(&mut self, app: &str, is_broken: bool) -> Manifest {
        let (key, version) = (if is_broken { "broken" } else { "version" }, self.rng.u32(..));
        Manifest::parse(format!("{{id: {app}, config: {{{key}: {version}}}}}").as_bytes()).unwrap()
    }

    /// It is above the floor, so that a release can always take a step.
    fn count_for(&mut self, spec: &DeploymentSpec) -> u32 {
        spec.rollout.floor(u32::MAX) + self.rng.u32(1..4)
    }

    fn requests(&mut self) -> Resources {
        let [cores, gibs] =
            [self.rng.u64(..3), self.rng.u64(..4)].map(|amount| Some(amount).filter(|it| *it > 0));
        Resources::of_amounts([cores.map(|cores| cores * 500), gibs.map(|gibs| gibs << 30)])
    }

    fn capacity(&mut self) -> Resources {
        Resources::of_amounts([
            self.rng.bool().then(|| self.rng.u64(1..4) * 1000),
            Some(self.rng.u64(2..8) << 30),
        ])
    }
}
