//! Runs, and what the tests of tasks and hooks do with them.

use std::sync::Arc;

use uuid::Uuid;

use super::*;
use crate::model::{Revision, Run, RunId, RunPhase, RunReport, RunRequest, RunStart, Scheduling};
use crate::plan::{Refusal, drain, retention, runs};

const TICKET: Uuid = Uuid::from_u128(7);

impl Bench {
    /// With agents that know runs, and a deployment `web` whose first release has succeeded.
    pub(super) fn with_deployment(nodes: usize, replicas: u32) -> Self {
        let mut bench = Self::with_new_agents(nodes);
        bench.apply_deployment(RcSpec { replicas, ..spec_for_new_agents("v1") });
        bench.come_to_rest();
        bench
    }

    pub(super) fn with_new_agents(nodes: usize) -> Self {
        let mut bench = Self::with_nodes(nodes);
        bench.new_agents = (1..=nodes).map(|number| format!("n{number}")).collect();
        bench.all_pass();
        bench
    }

    /// Returns the moves, once every pod has come up and the planners have no more to make.
    pub(super) fn come_to_rest(&mut self) -> Vec<String> {
        let rounds = (0..6).flat_map(|_| {
            let moves = self.step();
            self.all_pass();
            moves
        });
        rounds.collect()
    }

    /// Oldest first.
    pub(super) fn runs(&self) -> Vec<Arc<Run>> {
        let mut runs: Vec<_> = self.fleet().runs.values().cloned().collect();
        runs.sort_by_key(|run| (run.meta.created_at, run.meta.version));
        runs
    }

    pub(super) fn newest_run(&self) -> Arc<Run> {
        self.runs().pop().expect("there is a run")
    }

    pub(super) fn phases(&self) -> Vec<RunPhase> {
        self.runs().iter().map(|run| run.status.phase).collect()
    }

    pub(super) fn ask_for(&mut self, request: &RunRequest) -> Result<RunId, Refusal> {
        let id = self.id().into();
        let txn = runs::requested(self.fleet(), request, id, "test", self.now.at)?;
        assert!(self.database.commit(txn));
        Ok(id)
    }

    fn one_off(&mut self) -> RunId {
        self.ask_for(&RunRequest::of_command("web".parse().unwrap(), vec!["ls".to_owned()])).unwrap()
    }

    fn may_start(&mut self, id: RunId, ticket: Uuid) -> bool {
        let txn = runs::agent::start(self.fleet(), &self.fleet().runs[&id], RunStart { ticket }, self.now.at);
        txn.is_some_and(|txn| self.database.commit(txn))
    }

    pub(super) fn start_run(&mut self, id: RunId) {
        assert!(self.may_start(id, TICKET));
    }

    pub(super) fn report_run(&mut self, id: RunId, phase: RunPhase) {
        let report = RunReport { ticket: Some(TICKET), phase, ..RunReport::default() };
        let txn = runs::agent::report(self.fleet(), &self.fleet().runs[&id], &report, self.now.at);
        assert!(self.database.commit(txn));
    }

    pub(super) fn carry_out_newest_run(&mut self, outcome: RunPhase) {
        let id = self.newest_run().id;
        self.start_run(id);
        self.report_run(id, outcome);
    }

    /// Returns the node.
    pub(super) fn lose_node_of(&mut self, id: RunId) -> String {
        let node = self.fleet().runs[&id].status.node.as_ref().unwrap().to_string();
        self.lose(&[&node]);
        self.step();
        node
    }

    pub(super) fn jump_as_after_restore(&mut self) {
        let fleet = &mut self.database.fleet;
        fleet.jumped_to = Revision(self.now.at.unix_micros().unsigned_abs());
        fleet.revision = fleet.jumped_to;
    }
}

#[test]
fn only_one_ticket_may_start_a_run_and_that_one_may_ask_again() {
    let mut bench = Bench::with_deployment(2, 1);
    let id = bench.one_off();
    bench.start_run(id);
    assert!(!bench.may_start(id, Uuid::from_u128(8)));
    assert!(bench.may_start(id, TICKET));
    bench.lose_node_of(id);
    assert!(!bench.may_start(id, TICKET));
}

#[test]
fn a_run_whose_node_goes_silent_is_lost_stays_there_and_takes_the_true_outcome() {
    let mut bench = Bench::with_deployment(3, 1);
    let id = bench.one_off();
    bench.start_run(id);
    let node = bench.lose_node_of(id);
    assert_eq!(bench.phases(), [RunPhase::Lost]);
    bench.pass(&node);
    bench.report_run(id, RunPhase::Running);
    assert_eq!(bench.phases(), [RunPhase::Running]);
    bench.lose_node_of(id);
    bench.report_run(id, RunPhase::Succeeded);
    bench.step();
    let status = &bench.newest_run().status;
    assert_eq!(
        (status.phase, &status.reason, &status.node),
        (RunPhase::Succeeded, &None, &Some(name(&node)))
    );
}

#[test]
fn a_run_on_an_agent_that_has_gone_back_stays_lost_until_that_is_upgraded() {
    let mut bench = Bench::with_deployment(1, 1);
    let id = bench.one_off();
    bench.start_run(id);
    let upgraded = std::mem::take(&mut bench.new_agents);
    bench.all_pass();
    bench.step();
    bench.report_run(id, RunPhase::Running);
    assert_eq!(bench.phases(), [RunPhase::Lost]);

    bench.new_agents = upgraded;
    bench.all_pass();
    bench.report_run(id, RunPhase::Running);
    bench.step();
    assert_eq!(bench.phases(), [RunPhase::Running]);
}

#[test]
fn a_run_that_was_never_allowed_to_start_fails_with_its_node_and_cannot_start_later() {
    let mut bench = Bench::with_deployment(3, 1);
    let id = bench.one_off();
    let node = bench.lose_node_of(id);
    bench.pass(&node);
    assert_eq!(bench.phases(), [RunPhase::Failed]);
    assert!(!bench.may_start(id, TICKET));
}

#[test]
fn after_a_restore_a_pending_run_is_lost_and_may_not_start_even_before_a_planner_has_looked() {
    let mut bench = Bench::with_deployment(2, 1);
    let id = bench.one_off();
    bench.jump_as_after_restore();
    assert!(!bench.may_start(id, TICKET));
    bench.step();
    assert_eq!(bench.phases(), [RunPhase::Lost]);
    bench.report_run(id, RunPhase::Succeeded);
    assert_eq!(bench.phases(), [RunPhase::Succeeded]);
}

#[test]
fn a_run_prefers_a_node_that_has_its_artifact_and_takes_no_slot_there() {
    let mut bench = Bench::with_deployment(9, 1);
    bench.one_off();
    assert_eq!(bench.newest_run().status.node, Some(name("n1")));
    assert_eq!(bench.step(), NOTHING);
    assert_eq!((bench.fleet().pods.len(), bench.status::<Deployment>().counts.healthy), (1, 1));
}

#[test]
fn a_drain_waits_for_a_run_and_a_new_one_waits_for_a_node_until_its_time_is_up() {
    let mut bench = Bench::with_deployment(1, 1);
    let id = bench.one_off();
    bench.apply_deployment(RcSpec { replicas: 0, ..spec_for_new_agents("v1") });
    bench.come_to_rest();
    bench.edit::<Node>(&name("n1"), |node| node.spec.scheduling = Scheduling::Draining);
    let drain = |bench: &Bench| drain::reason(bench.fleet(), &bench.fleet().nodes[&name("n1")]);
    assert_eq!(drain(&bench).unwrap().code, ReasonCode::Draining);
    bench.one_off();
    bench.start_run(id);
    bench.report_run(id, RunPhase::Failed);
    assert_eq!(drain(&bench), None);
    let reason = bench.newest_run().status.reason.clone().unwrap();
    assert_eq!(reason.message, "No node can take it: 1 draining. Add or open a node.");
    bench.wait(600);
    bench.step();
    assert_eq!(bench.phases(), [RunPhase::Failed; 2]);
}

#[test]
fn a_deployment_with_no_good_release_has_nothing_to_run_from() {
    let mut bench = Bench::with_new_agents(1);
    bench.apply_deployment(RcSpec { replicas: 1, ..spec_for_new_agents("v1") });
    let refusal = bench.ask_for(&RunRequest::of_command("web".parse().unwrap(), vec!["ls".to_owned()]));
    assert!(matches!(refusal, Err(Refusal::NothingToRunFrom(_))), "{refusal:?}");
}

#[test]
fn all_but_the_newest_runs_are_pruned_but_none_before_its_caller_can_have_read_it() {
    let mut bench = Bench::with_deployment(1, 1);
    let unfinished = bench.one_off();
    for _ in 0..25 {
        bench.wait(1);
        bench.one_off();
        bench.carry_out_newest_run(RunPhase::Succeeded);
    }
    let mut left_after = |seconds| {
        bench.wait(seconds);
        for txn in retention::plan(bench.fleet(), Span::from_secs(86_400), bench.now.at) {
            assert!(bench.database.commit(txn));
        }
        bench.runs()
    };
    assert_eq!([left_after(500).len(), left_after(200).len()], [26, 21]);
    assert_eq!(Vec::from_iter(left_after(86_400).iter().map(|run| run.id)), [unfinished]);
}
