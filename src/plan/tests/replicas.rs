use super::*;
use crate::model::{Damage, Scheduling};

#[test]
fn pods_go_to_the_emptiest_domain_and_leave_the_fullest() {
    let mut bench = Bench::with_nodes(9);
    for node in ["n2", "n3", "n5"] {
        bench.edit::<Node>(&name(node), |node| {
            node.spec.labels = Labels::from_pairs([("zone", "a")]).unwrap()
        });
    }
    let rc = bench.rc(RcSpec { replicas: 5, spread_by: "zone".parse().ok(), ..spec("v1") });
    assert_eq!(bench.step(), ["+n1 v1", "+n2 v1", "+n6 v1", "+n8 v1", "+n9 v1"]);
    bench.all_pass();
    bench.edit::<Rc>(&rc, |rc| rc.spec.replicas = 3);
    assert_eq!(bench.step(), ["-n1", "-n6"]);
}

#[test]
fn a_draining_pod_stays_until_its_replacement_is_healthy() {
    let mut bench = Bench::with_nodes(3);
    bench.running(2);
    bench.edit::<Node>(&name("n1"), |node| node.spec.scheduling = Scheduling::Draining);
    assert_eq!(bench.step(), ["+n3 v1"]);
    bench.sicken("n3");
    assert_eq!(bench.step(), NOTHING);
    bench.pass("n3");
    assert_eq!(bench.step(), ["-n1"]);
}

#[test]
fn a_failed_pod_never_goes_back_to_where_it_failed() {
    let mut bench = Bench::with_nodes(2);
    let rc = bench.running(1);
    bench.fail("n1");
    bench.wait(300);
    assert_eq!(bench.step(), ["-n1", "+n2 v1"]);
    bench.pass("n1");
    bench.fail("n2");
    bench.wait(300);
    assert_eq!(bench.step(), NOTHING);
    assert_eq!(bench.reason(rc), Some(ReasonCode::NoSpareNode));
}

#[test]
fn a_scale_down_is_refused_if_a_pod_that_stays_has_gone_bad_meanwhile() {
    let mut bench = Bench::with_nodes(3);
    let rc = bench.running(3);
    bench.edit::<Rc>(&rc, |rc| rc.spec.replicas = 2);
    let stale = bench.plan(&Controller::Rc(rc)).txn;
    assert!(writes_pod(&stale, "n1") && bench.database.accepts(&stale));
    bench.sicken("n3");
    assert!(!bench.database.commit(stale));
    assert_eq!(bench.step(), ["-n3"]);
}

#[test]
fn an_unreadable_row_halts_its_own_app_alone() {
    let mut bench = Bench::with_nodes(1);
    let halted = bench.rc(RcSpec { replicas: 1, ..spec("v1") });
    let other = Manifest::parse(b"{id: db, config: {version: db1}}").unwrap();
    bench.rc(RcSpec { replicas: 1, ..RcSpec::new(other, Selector::all()) });
    let kind = "pod".to_owned();
    let key = "n9/web".to_owned();
    let cause = "cannot be read".to_owned();
    let damage =
        Damage { kind, key, node: Some(name("n9")), app: "web".parse().ok(), readable: false, cause };
    bench.database.fleet.set_damage("pod", "n9/web", Some(damage));
    assert_eq!(bench.step(), ["+n1 db1"]);
    assert_eq!(bench.reason(halted), Some(ReasonCode::UnreadableRow));
}

#[test]
fn an_rc_that_is_disabled_in_the_middle_of_a_move_says_so() {
    let mut bench = Bench::with_nodes(3);
    let rc = bench.running(1);
    bench.edit::<Node>(&name("n1"), |node| node.spec.scheduling = Scheduling::Draining);
    bench.step();
    bench.edit::<Rc>(&rc, |rc| (rc.spec.disabled, rc.spec.replicas) = (true, 2));
    bench.all_pass();
    assert_eq!(bench.step(), NOTHING);
    assert_eq!(bench.reason(rc), Some(ReasonCode::Disabled));
}

#[test]
fn a_step_writes_fewer_pods_the_larger_their_labels_are() {
    let mut bench = Bench::with_nodes(100);
    let long = "x".repeat(60);
    let pod_labels = Labels::from_pairs((0..256).map(|number| (format!("{long}{number}"), &long))).unwrap();
    let rc = bench.rc(RcSpec { replicas: 100, pod_labels, ..spec("v1") });

    let step = bench.plan(&Controller::Rc(rc)).txn;

    assert_eq!(step.writes.iter().filter(|write| matches!(write.after, Record::Pod(_))).count(), 33);
    assert_eq!(bench.step().len(), 100);
}
