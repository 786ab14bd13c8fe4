//! The work, written once for every system.

use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Deserialize;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::common::http::Pool;
use crate::common::percentile;
use crate::common::processes::{Trees, driver_cpu};
use crate::figures::{Sample, Work};

const NODES: usize = 1000;
const REACTIONS: usize = 100;
const TIME_LIMIT: Duration = Duration::from_secs(180);

/// A system that stores objects and serves them.
pub trait Store {
    fn api(&self) -> &Pool;
    fn processes(&self) -> Trees;
    /// Makes one object, and returns its path.
    async fn create_one(&self) -> String;
    /// The path and body of a create, with `@N@` for a counter.
    fn creation(&self) -> (String, String);
}

/// A system that also places pods, and rolls them.
pub trait ControlPlane: Store {
    async fn add_nodes(&self, numbers: Range<usize>);
    async fn watch_placed(&self, app: &str) -> Following<usize>;
    /// Makes an RC of no pods, and returns what `scale` needs.
    async fn create_rc(&self, app: &str) -> String;
    async fn scale(&self, rc: &str, replicas: usize);
    async fn create_daemon_set(&self, app: &str);
    /// Stands in for the agents: one watcher marks each placed pod ready, with one request.
    async fn run_pods(&self, app: &str) -> Following<Readiness>;
    /// Returns once the system says that the release is done.
    async fn release(&self, app: &str, version: u32, replicas: usize, at_a_time: usize);
}

/// What a watch has seen. Dropping it ends the watch.
pub struct Following<T> {
    pub state: watch::Receiver<T>,
    _task: JoinSet<()>,
}

/// The pods of one app, as the driver's own watch shows them.
#[derive(Debug, Clone, Copy, Default)]
pub struct Readiness {
    pub ready: usize,
    /// Those of the first version, ready or not.
    pub old: usize,
    /// The most that were unready at once, since all first were ready.
    pub deepest_dip: usize,
    most_ready: usize,
}

impl Readiness {
    pub fn set(&mut self, ready: usize, old: usize) {
        (self.ready, self.old, self.most_ready) = (ready, old, self.most_ready.max(ready));
        self.deepest_dip = self.deepest_dip.max(self.most_ready - ready);
    }
}

impl<T: Default> Following<T> {
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(
        follow: impl FnOnce(watch::Sender<T>) -> F,
    ) -> Self {
        let ((sender, state), mut task) = (watch::channel(T::default()), JoinSet::new());
        task.spawn(follow(sender));
        Self { state, _task: task }
    }

    pub async fn until(&mut self, is_reached: impl FnMut(&T) -> bool) {
        self.state.wait_for(is_reached).await.expect("the watch ended");
    }
}

async fn timed(system: &impl Store, work: impl Future<Output = ()>) -> Sample {
    system.processes().quiet().await;
    let (system_before, driver_before, began) = (system.processes().cpu(), driver_cpu(), Instant::now());
    timeout(TIME_LIMIT, work).await.expect("the work did not end");
    let value = began.elapsed().as_secs_f64();
    Sample { value, cpu: Some((system.processes().cpu() - system_before, driver_cpu() - driver_before)) }
}

pub async fn control(system: &impl ControlPlane) -> Vec<(Work, Sample)> {
    system.add_nodes(0..NODES).await;
    let reactions = reactions(system).await;

    let (mut placed, rc) = (system.watch_placed("rc").await, system.create_rc("rc").await);
    let scale_out = timed(system, async {
        tokio::join!(system.scale(&rc, NODES), placed.until(|&pods| pods == NODES));
    });
    let scale_out = scale_out.await;

    placed = system.watch_placed("ds").await;
    let daemon_set = timed(system, async {
        tokio::join!(system.create_daemon_set("ds"), placed.until(|&pods| pods == NODES));
    });
    let daemon_set = daemon_set.await;
    drop(placed);

    vec![
        (Work::ReactionMedian, percentile(&reactions, 0.5).into()),
        (Work::ReactionP99, percentile(&reactions, 0.99).into()),
        (Work::ScaleOut, scale_out),
        (Work::DaemonSet, daemon_set),
        (Work::Roll1000, roll(system, "wide", 1000, 100).await),
        (Work::Roll100, roll(system, "narrow", 100, 1).await),
    ]
}

/// Milliseconds from asking for one pod until a watch sees it on a node.
async fn reactions(system: &impl ControlPlane) -> Vec<f64> {
    let (mut placed, rc) = (system.watch_placed("one").await, system.create_rc("one").await);
    let mut times = Vec::new();
    // The first round waits for the controllers to start, and does not count.
    for round in 0..=REACTIONS {
        let began = Instant::now();
        let seen = async {
            timeout(TIME_LIMIT, placed.until(|&pods| pods == 1)).await.expect("no pod was placed");
            began.elapsed()
        };
        times.push(tokio::join!(system.scale(&rc, 1), seen).1.as_secs_f64() * 1000.0);
        sleep(Duration::from_millis(20)).await;
        tokio::join!(system.scale(&rc, 0), placed.until(|&pods| pods == 0));
        sleep(Duration::from_millis(30)).await;
        if round == 0 {
            system.processes().quiet().await;
        }
    }
    times.split_off(1)
}

async fn roll(system: &impl ControlPlane, app: &str, replicas: usize, at_a_time: usize) -> Sample {
    let mut pods = system.run_pods(app).await;
    system.release(app, 1, replicas, at_a_time).await;
    pods.until(|pods| pods.ready == replicas).await;
    let rolling = timed(system, async {
        system.release(app, 2, replicas, at_a_time).await;
        pods.until(|pods| pods.old == 0 && pods.ready == replicas).await;
    });
    let sample = rolling.await;
    let dip = pods.state.borrow().deepest_dip;
    assert!(
        (1..=at_a_time).contains(&dip),
        "{dip} pods were down at once, in a roll of {at_a_time} at a time"
    );
    sample
}

pub async fn requests(system: &impl Store, programs: &Path) -> Vec<(Work, Sample)> {
    let object = system.create_one().await;
    sleep(Duration::from_secs(10)).await;
    let (collection, body) = system.creation();
    vec![
        (Work::IdleMemory, system.processes().pss_mib().into()),
        (Work::Reads, load(system, programs, &object, &["GET"]).await),
        (Work::Creates, load(system, programs, &collection, &["POST", &body]).await),
    ]
}

/// Requests a second, on 32 connections for 10 s.
async fn load(system: &impl Store, programs: &Path, path: &str, request: &[&str]) -> Sample {
    #[derive(Default, Deserialize)]
    struct Summary {
        requests: f64,
        seconds: f64,
        errors: u64,
    }
    let (endpoint, mut summary) = (&system.api().endpoint, Summary::default());
    let mut wrk = tokio::process::Command::new(programs.join("wrk"));
    wrk.args(["-t1", "-c32", "-d10s", "--timeout", "10s", "-s"]);
    wrk.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/compare/load.lua"));
    if !endpoint.authorization.is_empty() {
        wrk.args(["-H", &format!("Authorization: {}", endpoint.authorization)]);
    }
    wrk.arg(endpoint.url(path)).arg("--").args(request);
    let loading = timed(system, async {
        let output = String::from_utf8(wrk.output().await.unwrap().stdout).unwrap();
        summary = serde_json::from_str(output.lines().last().expect("wrk printed nothing")).unwrap();
    });
    let sample = loading.await;
    assert_eq!(summary.errors, 0, "some requests to {path} failed");
    Sample { value: summary.requests / summary.seconds, ..sample }
}
