use super::*;
use crate::model::{AlertCode, AlertName, AppHealth, Hold, Phase, Stage};
use crate::plan::alerts::{self, Shortages};

fn serving(replicas: u32) -> Bench {
    let mut bench = Bench::with_nodes(replicas as usize);
    bench.apply_deployment(RcSpec { replicas, ..spec("v1") });
    bench.step();
    bench.all_pass();
    bench.step();
    bench
}

impl Bench {
    /// The pod on n1 is in `state` after this many restarts.
    fn report_restarts(&mut self, restarts: u32, state: PodState) {
        let pod = self.fleet().pods_on(&name("n1")).next().unwrap();
        let intent = pod.intent.clone().unwrap();
        let is_up = state == PodState::Running;
        let health = if is_up { Health::Passing } else { Health::Critical };
        let message = (!is_up).then(|| "worker exited with code 1".to_owned());
        let entry = PodReport::new(pod.app.clone(), intent.sha, intent.serial, state, health);
        let report = Report::new(vec![PodReport { restarts, message, ..entry }]);
        let txn =
            crate::plan::report::absorb(self.fleet(), &self.fleet().nodes[&name("n1")], &report, self.now.at);
        assert!(self.database.commit(txn));
        self.step();
    }

    fn restart_every(&mut self, seconds: u32, times: u32) {
        for restarts in 1..=times {
            self.wait(seconds);
            self.report_restarts(restarts - 1, PodState::Restarting);
            self.report_restarts(restarts, PodState::Running);
        }
    }

    /// Runs a round of the alerts' duty with no patience, and returns the names of those that fire.
    fn alerts(&mut self) -> Vec<String> {
        for txn in alerts::plan(self.fleet(), &mut Shortages::default(), Span::ZERO, self.now.at) {
            assert!(self.database.commit(txn));
        }
        self.fleet().alerts.keys().map(AlertName::to_string).collect()
    }
}

#[test]
fn a_pod_that_keeps_restarting_has_a_reason_and_an_alert_until_it_has_stayed_up() {
    let mut bench = serving(1);
    bench.restart_every(12, 3);
    let status = bench.status::<Deployment>();
    assert_eq!(
        (status.health, status.phase, status.counts.healthy),
        (Some(AppHealth::Degraded), Phase::Succeeded, 1)
    );
    let reason = status.reason.unwrap();
    assert!(
        reason.code == ReasonCode::PodRestarting && reason.message.contains("exited with code 1"),
        "{reason:?}"
    );
    assert_eq!(bench.alerts(), ["pods_restarting.web"]);
    assert_eq!(bench.plan(&Controller::Rc(status.rc)).wake_at, Some(bench.now.at + Span::from_secs(300)));

    bench.wait(300);
    bench.step();
    let status = bench.status::<Deployment>();
    assert_eq!((status.health, status.reason), (Some(AppHealth::Healthy), None));
    assert_eq!(bench.alerts(), NOTHING);
}

#[test]
fn rare_restarts_and_a_crash_loop_that_has_ended_are_no_trouble() {
    let mut recycled = serving(1);
    recycled.restart_every(600, 5);
    assert_eq!(recycled.status::<Deployment>().reason, None);

    let mut recovered = serving(1);
    recovered.restart_every(1, 2);
    (3..9).for_each(|restarts| recovered.report_restarts(restarts, PodState::Failed));
    recovered.report_restarts(9, PodState::Running);
    assert_eq!(recovered.status::<Deployment>().reason, None);
}

#[test]
fn nothing_of_this_is_stored_while_an_older_server_is_live() {
    let mut bench = Bench::with_nodes(2);
    bench.database.fleet.cluster_version = SoftwareVersion::FIRST;
    bench.apply_deployment(RcSpec { replicas: 1, ..spec("v1") });
    bench.step();
    bench.all_pass();
    bench.restart_every(12, 4);
    bench.lose(&["n2"]);
    assert_eq!(bench.alerts(), NOTHING);
    let fleet = bench.fleet();
    let pods = fleet.pods.values().cloned().map(Record::Pod);
    let mut rows = pods.chain(fleet.deployments.values().cloned().map(Record::Deployment));
    assert_eq!(rows.find_map(|row| row.too_new_for(SoftwareVersion::FIRST)), None);
}

#[test]
fn a_lost_node_has_its_own_alert_and_a_thousand_share_one() {
    let mut bench = Bench::with_nodes(4000);
    bench.lose(&["n1"]);
    assert_eq!(bench.alerts(), ["node_lost.n1"]);
    let zone: Vec<_> = (2..1002).map(|number| format!("n{number}")).collect();
    bench.lose(&zone.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(bench.alerts(), ["node_lost", "node_lost.n1"]);

    zone[1..].iter().for_each(|node| bench.pass(node));
    assert_eq!(bench.alerts(), ["node_lost.n1", "node_lost.n2"]);
    bench.pass("n1");
    bench.edit::<Node>(&name("n2"), |node| node.spec.scheduling = crate::model::Scheduling::Draining);
    assert_eq!(bench.alerts(), NOTHING);
}

#[test]
fn the_alerts_of_nodes_with_the_longest_names_can_be_read_back_and_differ() {
    let alert = |last: &str| AlertName::of_node(AlertCode::DuplicateNode, &name(&("a".repeat(252) + last)));
    assert_ne!(alert("1"), alert("2"));
    assert_eq!(alert("1").as_str().parse(), Ok(alert("1")));
}

#[test]
fn a_hold_tells_first_of_the_pods_that_are_down_and_alerts_even_above_the_floor() {
    let mut bench = Bench::with_nodes(4);
    let old = bench.running(4);
    let roll = bench.roll(old, |request| {
        request.rollout.minimum_replicas = Amount::Count(1);
        request.rollout.stages =
            vec![Stage { replicas: Amount::Count(1), hold: Hold::Manual, traffic: None }];
    });
    bench.step();
    bench.all_pass();
    bench.step();
    ["n2", "n3", "n4"].into_iter().for_each(|node| bench.sicken(node));
    bench.step();
    let reason = bench.roll_reason(roll);
    assert_eq!(reason.code, ReasonCode::Holding);
    assert!(
        reason.message.starts_with("3 of 4 pods are down, as on n2: its health is critical. Holding"),
        "{reason:?}"
    );
    assert_eq!(bench.alerts(), ["app_short_of_pods.web"]);

    bench.act(roll, RollAction::Pause);
    bench.step();
    assert!(bench.roll_reason(roll).message.starts_with("3 of 4 pods are down"));
}

#[test]
fn an_outage_of_the_servers_delays_a_roll_but_shows_as_no_loss_of_pods() {
    let mut bench = Bench::with_nodes(4);
    let old = bench.running(4);
    let roll = bench.roll(old, floor(3));
    bench.step();
    bench.pass("n1");
    bench.wait(60);
    bench.now.awake_since = bench.now.at;
    assert_eq!(bench.step(), NOTHING);
    assert_eq!(bench.stored_roll(roll).status.available, 4);
    bench.wait(5);
    assert_eq!(bench.step(), ["+n2 v2"]);
    let samples = &bench.stored_roll(roll).memo.timeline.samples;
    assert_eq!(samples.iter().map(|sample| sample.available).min(), Some(3));
}

#[test]
fn a_paused_roll_does_not_excuse_the_pods_that_are_down_above_its_floor() {
    let mut bench = Bench::with_nodes(4);
    let old = bench.running(4);
    let roll = bench.roll(old, floor(3));
    bench.step();
    assert_eq!(bench.alerts(), NOTHING);
    bench.act(roll, RollAction::Pause);
    bench.step();
    assert_eq!(bench.alerts(), ["app_short_of_pods.web"]);
}
