use super::*;

fn lost(bench: &Bench) -> Vec<&str> {
    bench.fleet().nodes.values().filter(|node| !node.is_ready()).map(|node| node.name.as_str()).collect()
}

#[test]
fn a_node_gets_a_fresh_timeout_when_nobody_was_listening() {
    let mut bench = Bench::with_nodes(2);
    bench.check_liveness(&[("n1", 600)], 29);
    assert_eq!(lost(&bench), NOTHING);
    bench.check_liveness(&[("n1", 600), ("n2", 29)], 30);
    assert_eq!(lost(&bench), ["n1"]);
}

#[test]
fn nodes_that_go_silent_together_are_lost_together() {
    let mut bench = Bench::with_nodes(6);
    bench.check_liveness(&[("n1", 31), ("n2", 28), ("n3", 25)], 600);
    assert_eq!(lost(&bench), NOTHING);
    bench.check_liveness(&[("n1", 36), ("n2", 33), ("n3", 30)], 600);
    assert_eq!(lost(&bench), ["n1", "n2", "n3"]);
}

#[test]
fn the_losses_that_turn_the_brake_on_go_first_and_the_rest_follow() {
    let mut bench = Bench::with_nodes(6);
    let silent = ["n1", "n2", "n3", "n4", "n5"].map(|node| (node, 30));
    bench.check_liveness(&silent, 600);
    assert_eq!(lost(&bench), ["n1", "n2", "n3"]);
    bench.check_liveness(&silent, 600);
    assert_eq!(lost(&bench), ["n1", "n2", "n3", "n4", "n5"]);
}

#[test]
fn slow_neighbours_delay_a_loss_by_half_a_timeout_at_most() {
    let mut bench = Bench::with_nodes(6);
    bench.check_liveness(&[("n1", 45), ("n2", 20), ("n3", 20)], 600);
    assert_eq!(lost(&bench), ["n1"]);
}

#[test]
fn under_the_brake_nothing_moves_and_afterwards_the_wait_starts_again() {
    let mut bench = Bench::with_nodes(7);
    let rc = bench.running(3);
    bench.lose(&["n1", "n2", "n3"]);
    bench.wait(3600);
    assert_eq!(bench.step(), NOTHING);
    assert_eq!(bench.reason(rc), Some(ReasonCode::Brake));

    bench.pass("n1");
    bench.wait(299);
    assert_eq!(bench.step(), NOTHING);
    bench.wait(1);
    assert_eq!(bench.step(), ["-n2", "-n3", "+n4 v1", "+n5 v1"]);
}
