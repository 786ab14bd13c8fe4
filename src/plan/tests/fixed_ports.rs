use super::*;
use crate::model::Phase;

/// The moves name it by its app and port, such as `api:80`.
fn on_port(app: &str, port: u16, replicas: u32) -> RcSpec {
    let text = format!("{{id: {app}, status: {{port: {port}}}, config: {{version: '{app}:{port}'}}}}");
    RcSpec { replicas, ..RcSpec::new(Manifest::parse(text.as_bytes()).unwrap(), Selector::all()) }
}

fn only_on(node: &str, spec: RcSpec) -> RcSpec {
    RcSpec { node_selector: format!("node={node}").parse().unwrap(), ..spec }
}

#[test]
fn a_port_is_taken_until_its_pod_is_reported_gone() {
    let mut bench = Bench::with_nodes(2);
    let api = bench.rc(on_port("api", 80, 1));
    bench.step();
    let web = bench.rc(on_port("web", 80, 2));
    assert_eq!(bench.step(), ["+n2 web:80"]);
    bench.rc(on_port("db", 81, 2));
    assert_eq!(bench.step(), ["+n1 db:81", "+n2 db:81"]);
    let reason = bench.fleet().rcs[&web].status.reason.clone().unwrap();
    assert!(reason.message.contains("1 has port 80 taken by api"), "{reason:?}");

    bench.edit::<Rc>(&api, |rc| rc.spec.replicas = 0);
    assert_eq!(bench.step(), ["-n1"]);
    bench.pass("n1");
    assert_eq!(bench.step(), ["+n1 web:80"]);
}

#[test]
fn of_two_steps_that_take_one_port_from_one_view_only_the_first_commits() {
    let mut bench = Bench::with_nodes(1);
    let rcs = ["api", "web"].map(|app| bench.rc(on_port(app, 80, 1)));
    let steps = rcs.map(|rc| bench.plan(&Controller::Rc(rc)).txn);
    assert_eq!(steps.map(|txn| bench.database.commit(txn)), [true, false]);
    assert_eq!(bench.step(), NOTHING);
}

#[test]
fn a_release_to_a_port_that_is_taken_on_its_node_moves_to_another() {
    let mut bench = Bench::with_nodes(2);
    bench.apply_deployment(on_port("web", 81, 1));
    bench.rc(only_on("n1", on_port("api", 80, 1)));
    assert_eq!(bench.step(), ["+n1 web:81", "+n1 api:80"]);
    bench.all_pass();
    bench.step();
    bench.apply_deployment(on_port("web", 80, 1));
    assert_eq!(bench.step(), ["-n1", "+n2 web:80"]);
}

#[test]
fn a_daemon_set_keeps_its_old_pod_where_the_new_port_is_taken_and_says_so() {
    let mut bench = Bench::with_nodes(2);
    bench.apply_daemon_set(on_port("web", 81, 0));
    bench.rc(only_on("n1", on_port("api", 80, 1)));
    bench.step();
    bench.all_pass();
    bench.step();
    bench.apply_daemon_set(on_port("web", 80, 0));
    assert_eq!(bench.step(), ["+n2 web:80"]);
    bench.all_pass();
    assert_eq!(bench.step(), NOTHING);
    let reason = bench.status::<DaemonSet>().reason.unwrap();
    assert!(reason.message.contains("1 has port 80 taken by api"), "{reason:?}");
}

#[test]
fn apps_that_already_share_a_port_keep_their_pods_and_can_be_released() {
    let mut bench = Bench::with_nodes(1);
    bench.apply_deployment(on_port("web", 80, 1));
    bench.rc(on_port("api", 80, 1));
    // As an older server would have placed them, with no guard on the port.
    let steps: Vec<_> = bench.fleet().rcs.values().map(|rc| bench.plan(&Controller::of(rc)).txn).collect();
    for txn in steps {
        assert!(bench.database.commit(Txn { guards: Vec::new(), ..txn }));
    }
    bench.all_pass();
    assert_eq!(bench.step(), NOTHING);

    let mut next = on_port("web", 80, 1);
    Arc::make_mut(&mut next.manifest).config.insert("version".to_owned(), "next".into());
    bench.apply_deployment(next);
    assert_eq!(bench.step(), ["+n1 next"]);
    bench.all_pass();
    bench.step();
    assert_eq!(bench.status::<Deployment>().phase, Phase::Succeeded);
}

/// Four apps on two ports are scaled and rolled at random, and their steps commit late.
#[test]
fn no_order_of_steps_puts_two_apps_on_one_port() {
    let mut most_pods = 0;
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bench = Bench::with_nodes(4);
        for app in ["a", "b", "c", "d"] {
            bench.rc(on_port(app, random.u16(80..82), random.u32(..4)));
        }
        let mut planned = Vec::new();
        for _ in 0..200 {
            let rc = random.choice(bench.fleet().rcs.values()).unwrap().clone();
            let is_free = rc.status.roll.is_none();
            match random.u8(..12) {
                0 if is_free => bench.edit::<Rc>(&rc.id, |rc| rc.spec.replicas = random.u32(..4)),
                1 if is_free && rc.spec.replicas > 0 => {
                    let new_rc = NewRc::Create(on_port(rc.app().as_str(), random.u16(80..82), 0));
                    bench.roll(rc.id, |request| request.new_rc = new_rc);
                    // A step from before an RC was made knows of no contest with it.
                    planned.clear();
                }
                2 | 3 => bench.all_pass(),
                4..8 => planned.push(bench.plan(&Controller::of(&rc)).txn),
                _ if planned.is_empty() => {}
                _ => _ = bench.database.commit(planned.swap_remove(random.usize(..planned.len()))),
            }
            let fleet = bench.fleet();
            let wanted = fleet.pods.values().filter(|pod| pod.intent.is_some());
            let ports: Vec<_> =
                wanted.map(|pod| (&pod.node, fleet.rcs[&pod.rc().unwrap()].fixed_port())).collect();
            assert_eq!(BTreeSet::from_iter(&ports).len(), ports.len(), "seed {seed}: {ports:?}");
            most_pods = most_pods.max(ports.len());
        }
    }
    assert_eq!(most_pods, 8, "some run should fill every port");
}

#[test]
fn a_port_is_kept_for_the_rollback_until_the_release_away_from_it_has_succeeded() {
    let mut bench = Bench::with_nodes(1);
    bench.apply_deployment(on_port("web", 80, 1));
    bench.step();
    bench.all_pass();
    bench.rc(on_port("api", 80, 1));
    bench.step();

    bench.apply_deployment(on_port("web", 81, 1));
    assert_eq!(bench.step(), ["+n1 web:81"]);
    bench.fail("n1");
    assert_eq!(bench.step(), ["+n1 web:80"]);
    bench.all_pass();
    bench.step();

    bench.apply_deployment(on_port("web", 82, 1));
    assert_eq!(bench.step(), ["+n1 web:82"]);
    bench.all_pass();
    assert_eq!(bench.step(), ["+n1 api:80"]);
}
