use super::*;
use crate::model::{Phase, Scheduling};
use crate::plan::{drain, report};

impl Bench {
    fn upgrade(&mut self, nodes: &[&str]) {
        for node in nodes {
            self.new_agents.insert((*node).to_owned());
            self.pass(node);
        }
    }

    fn downgrade(&mut self, node: &str) {
        self.new_agents.remove(node);
        self.pass(node);
    }

    fn agent_version(&self, node: &str) -> Option<&str> {
        self.fleet().nodes[&name(node)].status.agent_version.as_deref()
    }

    /// Steps, with every pod coming up, until nothing more moves. Returns all the moves.
    fn settle(&mut self) -> Vec<String> {
        let mut moves = self.step();
        loop {
            self.all_pass();
            let more = self.step();
            if more.is_empty() {
                return moves;
            }
            moves.extend(more);
        }
    }

    fn drain_reason(&self, node: &str) -> Reason {
        drain::reason(self.fleet(), &self.fleet().nodes[&name(node)]).unwrap()
    }
}

#[track_caller]
fn assert_too_old(reason: Option<Reason>, nodes: &str) {
    let reason = reason.unwrap();
    assert_eq!(reason.code, ReasonCode::AgentTooOld, "{}", reason.message);
    let clause = format!("needs agent 0.2.0 or later, and {nodes} an older one. Upgrade the agent there");
    assert!(reason.message.contains(&clause), "{}", reason.message);
}

fn new_field(replicas: u32) -> RcSpec {
    RcSpec { replicas, ..spec_for_new_agents("v2") }
}

/// Four pods of v1, of which the release of v2 has replaced those on the two new agents.
fn deployment_halfway() -> Bench {
    let mut bench = Bench::with_nodes(4);
    bench.upgrade(&["n1", "n2"]);
    bench.apply_deployment(RcSpec { replicas: 4, ..spec("v1") });
    bench.settle();
    bench.apply_deployment(new_field(4));
    assert_eq!(bench.settle(), ["+n1 v2", "+n2 v2"]);
    bench
}

#[test]
fn a_version_is_stored_once_the_cluster_allows_it_and_only_when_it_differs() {
    let mut bench = Bench::with_nodes(1);
    bench.database.fleet.cluster_version = SoftwareVersion::FIRST;
    bench.upgrade(&["n1"]);
    assert_eq!(bench.agent_version("n1"), None);
    bench.database.fleet.cluster_version = SoftwareVersion::CURRENT;
    bench.pass("n1");
    assert_eq!(bench.agent_version("n1"), Some("0.2.0"));

    let again = Report { agent_version: Some("0.2.0".to_owned()), ..Report::default() };
    assert!(
        report::absorb(bench.fleet(), &bench.fleet().nodes[&name("n1")], &again, bench.now.at).is_empty()
    );
    bench.downgrade("n1");
    assert_eq!(bench.agent_version("n1"), None);
}

#[test]
fn a_node_keeps_its_version_while_it_is_lost_and_when_it_returns() {
    let mut bench = Bench::with_nodes(1);
    bench.upgrade(&["n1"]);
    bench.lose(&["n1"]);
    assert_eq!((bench.fleet().is_ready(&name("n1")), bench.agent_version("n1")), (false, Some("0.2.0")));
    bench.pass("n1");
    assert_eq!((bench.fleet().is_ready(&name("n1")), bench.agent_version("n1")), (true, Some("0.2.0")));
}

#[test]
fn an_rc_places_only_on_new_agents_and_names_the_others() {
    let mut bench = Bench::with_nodes(3);
    bench.upgrade(&["n2"]);
    let rc = bench.rc(new_field(2));
    assert_eq!(bench.settle(), ["+n2 v2"]);
    assert_too_old(bench.fleet().rcs[&rc].status.reason.clone(), "n1, n3 have");
    bench.upgrade(&["n3"]);
    assert_eq!(bench.settle(), ["+n3 v2"]);
    assert_eq!(bench.reason(rc), None);
}

#[test]
fn a_step_is_refused_if_the_agent_has_gone_back_meanwhile() {
    let mut bench = Bench::with_nodes(1);
    bench.upgrade(&["n1"]);
    let rc = bench.rc(new_field(1));
    let stale = bench.plan(&Controller::Rc(rc)).txn;
    assert!(bench.database.accepts(&stale));
    bench.downgrade("n1");
    assert!(!bench.database.accepts(&stale));
}

#[test]
fn a_pod_stays_when_its_agent_goes_back_to_an_older_version() {
    let mut bench = Bench::with_nodes(2);
    bench.upgrade(&["n1", "n2"]);
    let rc = bench.rc(new_field(1));
    assert_eq!(bench.settle(), ["+n1 v2"]);
    bench.downgrade("n1");
    bench.wait(3600);
    assert_eq!(bench.settle(), NOTHING);
    assert_eq!(bench.reason(rc), None);
}

#[test]
fn a_release_keeps_the_pods_on_old_agents_and_goes_on_once_they_are_upgraded() {
    let mut bench = deployment_halfway();
    assert_too_old(bench.status::<Deployment>().reason, "n3, n4 have");
    bench.upgrade(&["n3", "n4"]);
    assert_eq!(bench.settle(), ["+n3 v2", "+n4 v2"]);
    assert_eq!(bench.status::<Deployment>().phase, Phase::Succeeded);
}

#[test]
fn a_release_that_waits_for_agents_is_rolled_back_at_its_deadline() {
    let mut bench = deployment_halfway();
    bench.wait(600);
    assert_eq!(bench.settle(), ["+n1 v1", "+n2 v1"]);
    let status = bench.status::<Deployment>();
    assert_eq!(status.phase, Phase::RolledBack);
    assert!(status.reason.unwrap().message.contains("n3, n4 have an older one"));
}

#[test]
fn a_release_moves_a_pod_off_an_old_agent_if_a_new_one_is_spare() {
    let mut bench = Bench::with_nodes(3);
    bench.upgrade(&["n1", "n3"]);
    bench.apply_deployment(RcSpec { replicas: 2, ..spec("v1") });
    bench.settle();
    bench.apply_deployment(new_field(2));
    assert_eq!(bench.settle(), ["+n1 v2", "-n2", "+n3 v2"]);
}

#[test]
fn a_surge_names_the_spare_node_whose_agent_is_too_old() {
    let mut bench = Bench::with_nodes(2);
    bench.upgrade(&["n1"]);
    let old = bench.running(1);
    let roll = bench.roll(old, |request| {
        request.new_rc = NewRc::Create(new_field(0));
        request.rollout.max_surge = Amount::Count(1);
    });
    assert_eq!(bench.step(), NOTHING);
    assert_too_old(Some(bench.roll_reason(roll)), "n2 has");
}

#[test]
fn a_domain_of_old_agents_is_named_although_other_domains_could_go() {
    let mut bench = Bench::with_nodes(3);
    bench.upgrade(&["n2", "n3"]);
    let old = bench.running(3);
    let roll = bench.roll(old, |request| {
        request.new_rc = NewRc::Create(new_field(0));
        request.rollout.domain = "zone".parse().ok();
    });
    assert_eq!(bench.step(), NOTHING);
    assert_too_old(Some(bench.roll_reason(roll)), "n1 has");
}

#[test]
fn a_rollback_waits_for_an_agent_that_has_gone_back_even_if_its_node_is_lost() {
    let mut bench = Bench::with_nodes(2);
    bench.upgrade(&["n1", "n2"]);
    let old = bench.rc(RcSpec { replicas: 2, ..spec_for_new_agents("v1") });
    bench.settle();
    let roll = bench.roll(old, floor(1));
    assert_eq!(bench.step(), ["+n1 v2"]);
    bench.downgrade("n1");
    bench.act(roll, RollAction::Rollback);
    assert_eq!(bench.step(), NOTHING);
    bench.lose(&["n1"]);
    assert_eq!(bench.step(), NOTHING);
    assert_too_old(Some(bench.roll_reason(roll)), "n1 has");
    bench.upgrade(&["n1"]);
    assert_eq!(bench.step(), ["+n1 v1"]);
}

#[test]
fn a_daemon_sets_release_keeps_the_last_good_version_on_old_agents_also_on_one_that_joins() {
    let mut bench = Bench::with_nodes(4);
    bench.upgrade(&["n1", "n2", "n3"]);
    bench.apply_daemon_set(spec("v1"));
    bench.settle();
    bench.apply_daemon_set(new_field(0));
    assert_eq!(bench.settle(), ["+n1 v2", "+n2 v2", "+n3 v2"]);
    bench.create(Node::new(name("n5"), NodeSpec::default(), bench.now.at));
    assert_eq!(bench.settle(), ["+n5 v1"]);
    assert_too_old(bench.status::<DaemonSet>().reason, "n4, n5 have");
    bench.upgrade(&["n4", "n5"]);
    assert_eq!(bench.settle(), ["+n4 v2", "+n5 v2"]);
    assert_eq!(bench.status::<DaemonSet>().phase, Phase::Succeeded);

    bench.create(Node::new(name("n6"), NodeSpec::default(), bench.now.at));
    assert_eq!(bench.step(), NOTHING);
    assert_too_old(bench.status::<DaemonSet>().reason, "n6 has");
}

#[test]
fn a_drain_names_the_old_agents_under_its_own_code_with_or_without_a_roll() {
    let mut bench = Bench::with_nodes(2);
    bench.upgrade(&["n1"]);
    let rc = bench.rc(new_field(1));
    bench.settle();
    bench.edit::<Node>(&name("n1"), |node| node.spec.scheduling = Scheduling::Draining);
    assert_eq!(bench.step(), NOTHING);
    assert_too_old(bench.fleet().rcs[&rc].status.reason.clone(), "n2 has");
    let alone = bench.drain_reason("n1");

    let roll = bench.roll(rc, floor(0));
    bench.act(roll, RollAction::Pause);
    assert_eq!(bench.step(), NOTHING);
    for reason in [alone, bench.drain_reason("n1")] {
        assert_eq!(reason.code, ReasonCode::Draining);
        assert!(reason.message.contains("n2 has an older one. Upgrade"), "{}", reason.message);
    }
}

/// A daemon set that needs new agents and runs on `n1` to `n3`, and `n4`, which has since joined with an old one.
fn daemon_set_with_an_empty_old_node() -> Bench {
    let mut bench = Bench::with_nodes(3);
    bench.upgrade(&["n1", "n2", "n3"]);
    bench.apply_daemon_set(spec_for_new_agents("v1"));
    bench.settle();
    bench.create(Node::new(name("n4"), NodeSpec::default(), bench.now.at));
    assert_eq!(bench.settle(), NOTHING);
    bench
}

#[test]
fn a_daemon_sets_release_does_not_wait_for_a_node_that_could_not_run_the_last_one_either() {
    let mut bench = daemon_set_with_an_empty_old_node();
    bench.apply_daemon_set(new_field(0));
    assert_eq!(bench.settle(), ["+n1 v2", "+n2 v2", "+n3 v2"]);
    let status = bench.status::<DaemonSet>();
    assert_eq!(status.phase, Phase::Succeeded);
    assert_too_old(status.reason, "n4 has");
}

#[test]
fn a_rollback_stops_a_broken_pod_on_an_agent_that_cannot_run_the_last_good_version() {
    let mut bench = daemon_set_with_an_empty_old_node();
    bench.apply_daemon_set(spec("v2"));
    assert_eq!(bench.step(), ["+n4 v2"]);
    bench.fail("n4");
    assert_eq!(bench.settle(), ["-n4"]);
    assert_eq!(bench.status::<DaemonSet>().phase, Phase::RolledBack);
}

#[test]
fn a_surge_gives_up_the_pods_on_old_agents_last_so_that_it_always_has_a_node() {
    let mut bench = Bench::with_nodes(3);
    bench.upgrade(&["n2", "n3"]);
    let old = bench.running(2);
    let roll = bench.roll(old, |request| {
        request.new_rc = NewRc::Create(new_field(0));
        request.rollout.max_surge = Amount::Count(1);
    });
    assert_eq!(bench.settle(), ["+n3 v2", "-n2", "+n2 v2", "-n1"]);
    assert_eq!(bench.fleet().rolls[&roll].status.phase, Phase::Succeeded);
}

#[test]
fn a_pod_that_is_down_on_an_old_agent_is_not_blamed_on_the_floor() {
    let mut bench = Bench::with_nodes(3);
    bench.upgrade(&["n2", "n3"]);
    let old = bench.running(3);
    bench.sicken("n1");
    let roll = bench.roll(old, |request| request.new_rc = NewRc::Create(new_field(0)));
    assert_eq!(bench.step(), NOTHING);
    assert_too_old(Some(bench.roll_reason(roll)), "n1 has");
}

#[test]
fn a_release_that_waits_for_agents_keeps_the_count_with_the_old_version() {
    let mut bench = deployment_halfway();
    bench.create(Node::new(name("n5"), NodeSpec::default(), bench.now.at));
    let node = bench.fleet().nodes[&name("n4")].clone();
    let mut deletion = Txn::deleting(&node);
    bench.fleet().pods_on(&node.name).for_each(|pod| deletion.delete(pod));
    assert!(bench.database.commit(deletion));
    assert_eq!(bench.settle(), ["+n5 v1"]);
    assert_too_old(bench.status::<Deployment>().reason, "n3, n5 have");
}

#[test]
fn a_lost_node_with_an_old_agent_is_named_as_lost() {
    let mut bench = Bench::with_nodes(4);
    bench.upgrade(&["n1", "n2", "n3"]);
    bench.apply_daemon_set(spec("v1"));
    bench.settle();
    bench.lose(&["n4"]);
    bench.apply_daemon_set(new_field(0));
    bench.settle();
    let reason = bench.status::<DaemonSet>().reason.unwrap();
    assert!(reason.message.contains("delete any that is lost for good: n4"), "{}", reason.message);
}
