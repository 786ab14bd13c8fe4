use super::*;
use crate::model::{OnFailure, Phase, Scheduling};

#[test]
fn growth_uses_a_free_node_before_it_touches_a_running_pod() {
    let mut bench = Bench::with_nodes(4);
    let old = bench.running(3);
    bench.roll(old, |request| {
        request.replicas = Some(4);
        request.rollout.minimum_replicas = Amount::Count(3);
    });
    assert_eq!(bench.step(), ["+n4 v2"]);
}

#[test]
fn a_pod_that_is_down_goes_first_and_for_free() {
    let mut bench = Bench::with_nodes(5);
    let old = bench.running(5);
    bench.sicken("n4");
    bench.roll(old, floor(3));
    assert_eq!(bench.step(), ["+n1 v2", "+n4 v2"]);
}

#[test]
fn a_surge_waits_for_the_old_pod_to_exit_before_it_takes_the_next_spare() {
    let mut bench = Bench::with_nodes(5);
    let old = bench.running(2);
    bench.roll(old, |request| {
        request.rollout.minimum_replicas = Amount::Count(2);
        request.rollout.max_surge = Amount::Count(1);
    });
    assert_eq!(bench.step(), ["+n3 v2"]);
    bench.all_pass();
    assert_eq!(bench.step(), ["-n1"]);
    bench.pass("n1");
    assert_eq!(bench.step(), ["+n1 v2"]);
}

#[test]
fn a_step_survives_reports_from_pods_that_it_does_not_touch_while_the_floor_holds() {
    let mut bench = Bench::with_nodes(4);
    let old = bench.running(4);
    let roll = bench.roll(old, |request| {
        request.rollout.minimum_replicas = Amount::Count(2);
        request.rollout.max_in_flight = Some(Amount::Count(1));
    });
    let step = bench.plan(&Controller::Roll(roll)).txn;
    bench.sicken("n4");
    assert!(bench.database.accepts(&step));
    bench.sicken("n3");
    assert!(!bench.database.accepts(&step));
}

#[test]
fn a_step_is_refused_if_the_pod_that_looked_down_has_recovered() {
    let mut bench = Bench::with_nodes(3);
    let old = bench.running(3);
    bench.sicken("n2");
    let roll = bench.roll(old, floor(2));
    let step = bench.plan(&Controller::Roll(roll)).txn;
    assert!(writes_pod(&step, "n2") && bench.database.accepts(&step));
    bench.pass("n2");
    assert!(!bench.database.accepts(&step));
}

#[test]
fn a_step_is_refused_after_a_cancel_or_a_pause() {
    for action in [RollAction::Cancel, RollAction::Pause] {
        let mut bench = Bench::with_nodes(3);
        let old = bench.running(3);
        let roll = bench.roll(old, floor(2));
        let step = bench.plan(&Controller::Roll(roll)).txn;
        assert!(writes_pod(&step, "n1") && bench.database.accepts(&step));
        bench.act(roll, action);
        assert!(!bench.database.accepts(&step));
        assert_eq!(bench.step(), NOTHING);
    }
}

#[test]
fn the_deadline_leaves_out_the_time_that_the_control_plane_was_away() {
    let mut bench = Bench::with_nodes(3);
    let old = bench.running(3);
    let roll = bench.roll(old, floor(2));
    bench.step();
    bench.wait(3600 + 599);
    bench.now.away = Span::from_secs(3600);
    assert_eq!(bench.plan(&Controller::Roll(roll)).wake_at, Some(bench.now.at + Span::from_secs(1)));
    assert_eq!(bench.step(), NOTHING);
    bench.wait(1);
    assert_eq!(bench.step(), ["+n1 v1"]);
}

#[test]
fn a_tolerated_failure_frees_its_place_in_flight() {
    let mut bench = Bench::with_nodes(4);
    let old = bench.running(4);
    let roll = bench.roll(old, |request| {
        let rollout = &mut request.rollout;
        rollout.minimum_replicas = Amount::Count(2);
        rollout.max_in_flight = Some(Amount::Count(1));
        rollout.max_failures = Amount::Count(1);
    });
    bench.step();
    bench.fail("n1");
    assert_eq!(bench.step(), ["+n2 v2"]);
    bench.fail("n2");
    assert_eq!(bench.step(), ["+n1 v1", "+n2 v1"]);
    assert_eq!(bench.stored_roll(roll).status.phase, Phase::RollingBack);
}

#[test]
fn resuming_forgives_a_failure_but_does_not_widen_past_it() {
    let mut bench = Bench::with_nodes(3);
    let old = bench.running(3);
    let roll = bench.roll(old, |request| request.rollout.on_failure = OnFailure::Pause);
    bench.step();
    bench.fail("n1");
    bench.step();
    bench.act(roll, RollAction::Resume);
    assert_eq!(bench.step(), NOTHING);
    assert_eq!(bench.stored_roll(roll).status.phase, Phase::Running);
    bench.all_pass();
    assert_eq!(bench.step(), ["+n2 v2"]);
}

#[test]
fn old_pods_on_lost_nodes_are_taken_over_only_at_the_finish() {
    let mut bench = Bench::with_nodes(3);
    let old = bench.running(3);
    bench.lose(&["n1"]);
    let roll = bench.roll(old, floor(1));
    assert_eq!(bench.step(), ["+n2 v2"]);
    bench.all_pass();
    assert_eq!(bench.step(), ["+n3 v2"]);
    bench.all_pass();
    assert_eq!(bench.step(), ["+n1 v2"]);
    assert_eq!(bench.stored_roll(roll).status.phase, Phase::Succeeded);
}

#[test]
fn a_shrinking_roll_does_not_stop_and_place_a_replacement_for_ever() {
    let mut bench = Bench::with_nodes(4);
    let new = bench.running(2);
    bench.edit::<Node>(&name("n1"), |node| node.spec.scheduling = Scheduling::Draining);
    assert_eq!(bench.step(), ["+n3 v1"]);
    let old = bench.rc(spec("v0"));
    bench.roll(old, |request| (request.new_rc, request.replicas) = (NewRc::Existing(new), Some(1)));
    assert_eq!(bench.step(), ["-n1", "-n3"]);
}

#[test]
fn a_canary_on_a_lost_node_is_no_success() {
    let mut bench = Bench::with_nodes(4);
    let old = bench.running(4);
    bench.lose(&["n1"]);
    let roll = bench.roll(old, |request| (request.replicas, request.leave_old) = (Some(1), true));
    assert_eq!(bench.step(), NOTHING);
    assert_eq!(bench.stored_roll(roll).status.phase, Phase::Running);
}

#[test]
fn a_version_that_silences_its_host_after_one_good_report_does_not_spread() {
    let mut bench = Bench::with_nodes(4);
    bench.agents_confirm = true;
    let old = bench.running(4);
    bench.roll(old, floor(3));
    assert_eq!(bench.step(), ["+n1 v2"]);
    bench.pass("n1");
    bench.wait(25);
    assert_eq!(bench.step(), NOTHING);
    bench.pass("n1");
    assert_eq!(bench.step(), ["+n2 v2"]);
}

#[test]
fn a_partial_roll_can_be_dialled_back() {
    let mut bench = Bench::with_nodes(5);
    let new = bench.running(4);
    let old = bench.rc(RcSpec { replicas: 1, ..spec("v0") });
    bench.step();
    bench.all_pass();
    let roll = bench.roll(old, |request| {
        request.new_rc = NewRc::Existing(new);
        request.replicas = Some(2);
        request.leave_old = true;
    });
    assert_eq!(bench.step(), ["+n1 v0"]);
    bench.all_pass();
    assert_eq!(bench.step(), ["+n2 v0"]);
    bench.all_pass();
    bench.step();
    assert_eq!(bench.stored_roll(roll).status.phase, Phase::Succeeded);
}

#[test]
fn a_pod_that_is_handed_back_within_the_surge_is_not_shed_again() {
    let mut bench = Bench::with_nodes(3);
    let new = bench.running(2);
    let old = bench.rc(spec("v0"));
    bench.roll(old, |request| {
        request.new_rc = NewRc::Existing(new);
        request.replicas = Some(1);
        request.leave_old = true;
        request.rollout.minimum_replicas = Amount::Count(2);
        request.rollout.max_surge = Amount::Count(1);
    });
    assert_eq!(bench.step(), ["+n3 v0"]);
    bench.all_pass();
    assert_eq!(bench.step(), ["-n1"]);
}

#[test]
fn a_drain_during_a_halted_roll_names_its_own_blocker() {
    let mut bench = Bench::with_nodes(2);
    let old = bench.running(2);
    let roll = bench.roll(old, floor(1));
    bench.act(roll, RollAction::Pause);
    bench.edit::<Node>(&name("n2"), |node| node.spec.scheduling = Scheduling::Draining);
    assert_eq!(bench.step(), NOTHING);
    let reason = crate::plan::drain::reason(bench.fleet(), &bench.fleet().nodes[&name("n2")]).unwrap();
    assert!(reason.message.contains("no spare node"), "{}", reason.message);
}
