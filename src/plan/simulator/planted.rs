//! Faults that are put in on purpose, to show that the checks can fail.

use std::sync::Arc;

use super::neighbour;
use super::world::World;
use crate::model::{
    Amount, Deployment, Fleet, Guard, MakesReleases, Node, Phase, Pod, Rc, Record, Roll, Run, RunPhase,
    SoftwareVersion, Strategy, Time, Txn,
};
use crate::plan::Controller;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum PlantedFault {
    /// The database lets a roll's step through with one healthy pod too few.
    FloorOffByOne,
    SurgeOffByOne,
    NoTimers,
    HidesExitingProcess,
    BlindToFreezes,
    BlindToStages,
    BlindToDomains,
    /// The planners take every agent for a new one.
    BlindToOldAgents,
    /// Reports are taken in as if every server were upgraded.
    BlindToOldServers,
    /// A roll that has no floor stops the pods that it cannot replace for their agents.
    StopsPodsOnOldAgents,
    /// A rollback takes a release that succeeded with no pods for a good one.
    BlindToEmptyReleases,
    RestartsTheWish,
    /// The planners know of no other app with their port.
    BlindToPorts,
    /// A roll takes the values of its old pods for those of its new ones, and so adopts them.
    BlindToValues,
    /// The planners forget which values a deployment has turned back.
    ForgetsFailedValues,
    /// A host starts a run whenever a server says that it may.
    IgnoresTheMark,
    /// A server lets a run that is going on be started with any ticket.
    AllowsAnyTicket,
    /// A roll sees no run of an earlier release's hook.
    BlindToEarlierHooks,
    /// A roll forgets its hooks.
    SkipsHooks,
    /// A run's planner takes a run that has started for one that has not.
    RetriesLostRuns,
    /// A roll replaces its pods in place, whatever its strategy.
    BlindToStrategies,
    /// A blue/green roll switches each pod as it is ready.
    SwitchesOneByOne,
    /// A drain ends as if no proxy were running.
    BlindToProxies,
    BlindToGates,
}

impl PlantedFault {
    /// The view that the planner is shown in place of the true one.
    pub fn falsify_view(self, view: &Fleet, controller: &Controller) -> Option<Fleet> {
        let mut falsified = view.clone();
        match (self, controller) {
            (Self::SurgeOffByOne | Self::BlindToStages | Self::BlindToDomains, Controller::Roll(id)) => {
                let mut roll = Roll::clone(&view.rolls[id]);
                match (self, &mut roll.rollout.max_surge) {
                    (Self::SurgeOffByOne, Amount::Count(surge @ 1..)) => *surge += 1,
                    (Self::BlindToStages, _) => roll.rollout.stages.clear(),
                    (Self::BlindToDomains, _) => roll.rollout.domain = None,
                    _ => return None,
                }
                falsified.apply(&Record::Roll(Arc::new(roll)), false);
            }
            (Self::BlindToStrategies | Self::SwitchesOneByOne | Self::BlindToGates, Controller::Roll(id)) => {
                let mut roll = Roll::clone(&view.rolls[id]);
                match (self, roll.rollout.strategy) {
                    (Self::BlindToStrategies, Strategy::Overlap) => roll.rollout.strategy = Strategy::InPlace,
                    (Self::SwitchesOneByOne, Strategy::BlueGreen) => {
                        roll.rollout.strategy = Strategy::Overlap
                    }
                    (Self::BlindToGates, _) => roll.memo.gates.get_or_insert_default().is_waived = true,
                    _ => return None,
                }
                falsified.apply(&Record::Roll(Arc::new(roll)), false);
            }
            (Self::BlindToPorts, _) if controller.app(view)?.as_str() != neighbour::APP => {
                let other = view.rcs.values().find(|rc| rc.app().as_str() == neighbour::APP)?;
                falsified.apply(&Record::Rc(other.clone()), true);
            }
            (Self::BlindToValues, Controller::Roll(id)) => {
                let roll = &view.rolls[id];
                let (mut old, new) = (Rc::clone(&view.rcs[&roll.old_rc?]), view.rcs.get(&roll.new_rc?)?);
                old.memo.secrets =
                    Some(new.memo.secrets.clone()).filter(|_| old.spec.manifest == new.spec.manifest)?;
                falsified.apply(&Record::Rc(Arc::new(old)), false);
            }
            (Self::ForgetsFailedValues, Controller::Rc(_)) => {
                let mut deployment = Deployment::clone(view.deployments.values().next()?);
                deployment.history.tried_values.clear();
                falsified.apply(&Record::Deployment(Arc::new(deployment)), false);
            }
            (Self::BlindToEarlierHooks, Controller::Roll(id)) => {
                for run in view.runs.values().filter(|run| run.memo.roll != Some(*id)) {
                    falsified.apply(&Record::Run(run.clone()), true);
                }
            }
            (Self::SkipsHooks, Controller::Roll(id)) => {
                let mut roll = Roll::clone(&view.rolls[id]);
                roll.memo.hooks = None;
                falsified.apply(&Record::Roll(Arc::new(roll)), false);
            }
            (Self::RetriesLostRuns, Controller::Run(id))
                if !view.is_ready(view.runs[id].status.node.as_ref()?) =>
            {
                let mut run = Run::clone(&view.runs[id]);
                run.status.phase =
                    Some(RunPhase::Pending).filter(|_| run.status.phase == RunPhase::Running)?;
                falsified.apply(&Record::Run(Arc::new(run)), false);
            }
            (Self::BlindToFreezes, _) => falsified.freezes.clear(),
            (Self::BlindToOldAgents, _) => {
                for node in view.nodes.values() {
                    let mut node = Node::clone(node);
                    node.status.agent_version = Some(SoftwareVersion::CURRENT.to_string());
                    falsified.apply(&Record::Node(Arc::new(node)), false);
                }
            }
            _ => return None,
        }
        Some(falsified)
    }

    /// Alters a step on its way to the database.
    pub fn falsify_step(self, txn: &mut Txn, view: &Fleet, controller: &Controller) {
        let Controller::Roll(id) = controller else { return };
        match self {
            Self::FloorOffByOne => {
                for guard in &mut txn.guards {
                    // The guard on a roll's success names the target alone, and is left as it is.
                    if let Guard::Healthy { at_least, owners, .. } = guard
                        && owners.len() > 1
                    {
                        *at_least -= 1;
                    }
                }
            }
            // The fault is in the planning alone, so the row keeps its true settings.
            Self::BlindToStrategies | Self::SwitchesOneByOne | Self::BlindToGates => {
                for write in &mut txn.writes {
                    if let Record::Roll(roll) = &mut write.after {
                        let roll = Arc::make_mut(roll);
                        roll.rollout.clone_from(&view.rolls[id].rollout);
                        roll.memo.gates.clone_from(&view.rolls[id].memo.gates);
                    }
                }
            }
            Self::StopsPodsOnOldAgents => stop_pods_on_old_agents(txn, view, &view.rolls[id]),
            _ => {}
        }
    }
}

pub(super) fn all_successes_good<M: MakesReleases>(object: &M) -> M {
    let mut history = object.history().clone();
    for release in &mut history.releases {
        release.seen_to_work = None;
    }
    object.with_status_and_history(object.status().clone(), history)
}

fn stop_pods_on_old_agents(txn: &mut Txn, view: &Fleet, roll: &Roll) {
    let (Some(old), Some(new)) = (roll.old_rc, roll.new_rc) else { return };
    let moves_pods = txn.writes.iter().any(|write| matches!(write.after, Record::Pod(_)));
    if moves_pods || roll.status.phase != Phase::Running || roll.rollout.floor(roll.size()) > 0 {
        return;
    }
    let target = &view.rcs[&new];
    for before in view.pods_of(old).filter(|pod| pod.intent.is_some()) {
        let node = &view.nodes[&before.node];
        if node.matches(&target.spec.node_selector) && node.agent_version() < target.oldest_agent() {
            let mut pod = Pod::clone(before);
            pod.stop(node.is_ready(), Time::default());
            txn.put(Some(before), pod);
        }
    }
}

/// The first violation of any run with the fault must begin with `expected`.
#[track_caller]
fn assert_caught(fault: PlantedFault, expected: &str) {
    assert_caught_from(0, fault, expected);
}

fn assert_caught_from(first_seed: u64, fault: PlantedFault, expected: &str) {
    let violation = |seed| Some((seed, World::new(seed, Some(fault), false).run().err()?));
    let (seed, violation) =
        (first_seed..first_seed + 20_000).find_map(violation).expect("the planted fault went unnoticed");
    println!("{fault:?} was caught in run {seed}: {violation}");
    assert!(violation.starts_with(expected), "{violation}");
}

#[test]
fn a_floor_that_is_off_by_one_is_caught() {
    assert_caught(PlantedFault::FloorOffByOne, "floor:");
}

#[test]
fn a_surge_that_is_off_by_one_is_caught() {
    assert_caught(PlantedFault::SurgeOffByOne, "surge:");
}

#[test]
fn a_timer_that_never_fires_is_caught() {
    assert_caught(PlantedFault::NoTimers, "settling:");
}

#[test]
fn success_before_the_old_processes_have_exited_is_caught() {
    assert_caught(PlantedFault::HidesExitingProcess, "success:");
}

#[test]
fn a_step_under_a_freeze_is_caught() {
    assert_caught(PlantedFault::BlindToFreezes, "freeze:");
}

#[test]
fn a_step_past_a_stage_is_caught() {
    assert_caught(PlantedFault::BlindToStages, "stage:");
}

#[test]
fn a_step_across_domains_is_caught() {
    assert_caught(PlantedFault::BlindToDomains, "domain:");
}

#[test]
fn a_pod_given_to_an_agent_that_is_too_old_is_caught() {
    assert_caught(PlantedFault::BlindToOldAgents, "agent:");
}

#[test]
fn a_pod_stopped_with_nothing_to_replace_it_is_caught() {
    assert_caught(PlantedFault::StopsPodsOnOldAgents, "replacement:");
}

#[test]
fn a_field_stored_before_the_servers_are_upgraded_is_caught() {
    assert_caught(PlantedFault::BlindToOldServers, "version:");
}

#[test]
fn a_rollback_to_a_version_that_never_ran_is_caught() {
    assert_caught(PlantedFault::BlindToEmptyReleases, "going back:");
}

#[test]
fn a_restart_that_changes_the_version_is_caught() {
    assert_caught(PlantedFault::RestartsTheWish, "restart:");
}

#[test]
fn a_pod_given_a_port_that_is_taken_is_caught() {
    assert_caught(PlantedFault::BlindToPorts, "port:");
}

#[test]
fn a_pod_adopted_with_other_values_is_caught() {
    assert_caught(PlantedFault::BlindToValues, "values:");
}

#[test]
fn a_failed_value_that_is_tried_again_is_caught() {
    assert_caught(PlantedFault::ForgetsFailedValues, "values:");
}

#[test]
fn a_host_that_starts_a_run_again_is_caught() {
    assert_caught(PlantedFault::IgnoresTheMark, "once:");
}

#[test]
fn a_server_that_allows_a_second_start_is_caught() {
    assert_caught(PlantedFault::AllowsAnyTicket, "once:");
}

#[test]
fn a_hook_that_does_not_wait_for_another_is_caught() {
    assert_caught(PlantedFault::BlindToEarlierHooks, "hook:");
}

#[test]
fn a_release_that_skips_its_hooks_is_caught() {
    assert_caught(PlantedFault::SkipsHooks, "hook:");
}

#[test]
fn a_lost_run_that_is_shown_as_failed_is_caught() {
    assert_caught(PlantedFault::RetriesLostRuns, "shown:");
}

#[test]
fn a_pod_that_stops_before_its_successor_serves_is_caught() {
    assert_caught_from(World::FIRST_ROUTED_SEED, PlantedFault::BlindToStrategies, "gap:");
}

#[test]
fn half_a_switch_is_caught() {
    assert_caught_from(World::FIRST_ROUTED_SEED, PlantedFault::SwitchesOneByOne, "switch:");
}

#[test]
fn a_signal_before_the_proxy_has_let_go_is_caught() {
    assert_caught_from(World::FIRST_ROUTED_SEED, PlantedFault::BlindToProxies, "drain:");
}

#[test]
fn a_version_that_gets_past_its_gate_is_caught() {
    assert_caught_from(World::FIRST_ROUTED_SEED, PlantedFault::BlindToGates, "gate:");
}
