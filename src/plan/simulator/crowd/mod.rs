//! A second simulation, of several apps that compete for the room on a few small nodes.
//!
//! It goes by turns and has no timers, which the first simulation checks. In the storm, steps are planned from old views
//! and commit in any order, as those of several servers would. At rest, each kind of plan is compared with what then happens.

mod checks;
mod forecasts;
mod host;
mod operator;
mod planted;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use self::host::Host;
use self::planted::PlantedFault;
use super::checks::Verdict;
use super::tally::Tally;
use super::trace;
use super::world::{NODE_TIMEOUT, controllers};
use crate::model::{App, Fleet, NodeName, Now, SoftwareVersion, Span, Txn};
use crate::plan::tests::database::Database;
use crate::plan::{self, Context, Controller};

const TURNS_OF_STORM: u32 = 500;
const VIEWS_KEPT: usize = 4;
/// A fleet that is still busy after this many will never be quiet.
const MOST_ROUNDS: u32 = 200;

/// Each of these must happen in some run.
const EXPECTED: &[&str] = &[
    "a step refused for lack of room",
    "a node filled exactly",
    "two versions counted on a node",
    "a node that shrank below its use",
    "a stateful pod back with its data",
    "a stateful pod evicted",
    "a pod evicted",
    "a pod rebalanced",
    "a stop down to the floor",
    "a stop regardless of the floor",
    "a wait for room",
    "an exact plan of a release",
    "an exact plan of a blocked release",
    "an exact plan of a drain",
    "an exact plan of a blocked drain",
    "an exact plan of a rebalance",
];

struct Crowd {
    rng: Rng,
    now: Now,
    database: Database,
    hosts: BTreeMap<NodeName, Host>,
    /// The nodes on which each stateful app has data that nobody has given up.
    data: BTreeMap<App, BTreeSet<NodeName>>,
    tally: Tally,
    planted: Option<PlantedFault>,
    is_traced: bool,
}

/// A step on its way to the database.
struct Step {
    controller: Controller,
    txn: Txn,
    view: Fleet,
}

#[test]
fn no_node_is_overfilled_no_data_is_left_and_every_plan_is_exact() {
    super::run_seeds("simulator::crowd", 200, EXPECTED, |seed, is_traced| {
        Crowd::new(seed, None, is_traced).run()
    });
}

impl Crowd {
    fn new(seed: u64, planted: Option<PlantedFault>, is_traced: bool) -> Self {
        let mut database = Database::default();
        database.fleet.cluster_version = SoftwareVersion::CURRENT;
        Self {
            rng: Rng::with_seed(seed),
            now: Now::default(),
            database,
            hosts: BTreeMap::new(),
            data: BTreeMap::new(),
            tally: Tally::default(),
            planted,
            is_traced,
        }
    }

    fn run(mut self) -> Result<Tally, String> {
        self.begin()?;
        self.storm()?;
        self.hosts.values_mut().for_each(Host::recover);
        self.settle(Span::from_secs(1000))?;
        checks::at_rest(&mut self)?;
        forecasts::check(&mut self)?;
        Ok(self.tally)
    }

    fn fleet(&self) -> &Fleet {
        &self.database.fleet
    }

    fn storm(&mut self) -> Verdict {
        let mut views = vec![self.fleet().clone()];
        let mut steps = Vec::new();
        for _ in 0..TURNS_OF_STORM {
            self.now.at = self.now.at + Span::from_millis(self.rng.u32(..1000));
            match self.rng.u8(..20) {
                0 | 1 => self.meddle()?,
                2..6 => {
                    views.insert(0, self.fleet().clone());
                    views.truncate(VIEWS_KEPT);
                    let view = &views[self.rng.usize(..views.len()).min(self.rng.usize(..views.len()))];
                    steps.extend(
                        controllers(view).into_iter().filter_map(|controller| self.plan(view, controller)),
                    );
                }
                6..14 if !steps.is_empty() => {
                    let step = steps.swap_remove(self.rng.usize(..steps.len()));
                    self.commit(step)?;
                }
                _ => {
                    let node = self.any_node();
                    self.report(&node, false)?;
                }
            }
        }
        Ok(())
    }

    /// Lets every agent answer at once, with `pause` between rounds, until nothing more is written.
    fn settle(&mut self, pause: Span) -> Verdict {
        let mut idle_rounds = 0;
        for _ in 0..MOST_ROUNDS {
            let revision = self.fleet().revision;
            for controller in controllers(self.fleet()) {
                for _ in 0..MOST_ROUNDS {
                    let Some(step) = self.plan(self.fleet(), controller.clone()) else { break };
                    self.commit(step)?;
                }
            }
            for node in Vec::from_iter(self.hosts.keys().cloned()) {
                self.report(&node, true)?;
            }
            idle_rounds = if self.fleet().revision == revision { idle_rounds + 1 } else { 0 };
            if idle_rounds == 3 {
                return Ok(());
            }
            // A long pause while pods are moving would run into the deadline of a release that is going well.
            self.now.at = self.now.at + if idle_rounds > 0 { pause } else { Span::from_secs(1) };
        }
        Err("settling: the writing never stops".to_owned())
    }

    fn plan(&self, view: &Fleet, controller: Controller) -> Option<Step> {
        let falsified = self.planted.and_then(|fault| fault.falsify_view(view));
        let fleet = falsified.as_ref().unwrap_or(view);
        let context =
            Context { fleet, now: self.now, farm: "simulator", budget: 1000, node_timeout: NODE_TIMEOUT };
        let txn = plan::plan(context, &controller).txn;
        (!txn.is_empty()).then(|| Step { controller, txn, view: view.clone() })
    }

    fn commit(&mut self, mut step: Step) -> Verdict {
        if let Some(fault) = self.planted {
            fault.falsify_step(&mut step.txn);
        }
        if !self.database.accepts(&step.txn) {
            if self.is_traced {
                println!("  refused {}", trace::describe(&step.txn));
            }
            PlantedFault::NoGuardOnRoom.falsify_step(&mut step.txn);
            if self.database.accepts(&step.txn) {
                self.tally.note("a step refused for lack of room");
            }
            return Ok(());
        }
        let before = self.fleet().clone();
        self.write(step.txn)?;
        checks::floor(self, &step.controller, &step.view, &before)
    }

    fn write(&mut self, txn: Txn) -> Verdict {
        if txn.writes.is_empty() {
            return Ok(());
        }
        if self.is_traced {
            println!("{:9.3} {}", self.now.at.unix_micros() as f64 / 1e6, trace::describe(&txn));
        }
        let before = self.fleet().clone();
        self.database.fleet.assume(&txn);
        self.hosts.iter_mut().for_each(|(node, host)| host.note_adoptions(&self.database.fleet, node));
        checks::room(self, &before)?;
        checks::data(self, &before)
    }

    /// A host does what it is told, all of it if it `is_prompt`, and reports.
    fn report(&mut self, node: &NodeName, is_prompt: bool) -> Verdict {
        let (fleet, host) = (&self.database.fleet, self.hosts.get_mut(node).unwrap());
        let Some(report) = host.advance(fleet, node, &mut self.rng, is_prompt) else { return Ok(()) };
        self.write(plan::report::absorb(self.fleet(), &self.fleet().nodes[node], &report, self.now.at))
    }

    fn any_node(&mut self) -> NodeName {
        self.rng.choice(self.hosts.keys()).unwrap().clone()
    }
}
