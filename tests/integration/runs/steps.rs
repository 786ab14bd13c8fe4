//! A server, an agent or a supervisor is killed at every step of a run, and the command counts its own starts.

use std::fs::File;

use super::*;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Victim {
    Server,
    Agent,
}

/// The requests of an agent for one run, in order, by words that each holds.
const FETCHES_MANIFEST: &str = "GET /v1/manifests/";
const ASKS_TO_START: &str = "/start HTTP";
const REPORTS_THE_END: &str = "\"phase\":\"succeeded\"";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Step {
    /// The request never arrives.
    Before(&'static str),
    /// It is carried out, and its answer never arrives.
    After(&'static str),
    Running,
}

const STEPS: [Step; 6] = [
    Step::Before(FETCHES_MANIFEST),
    Step::Before(ASKS_TO_START),
    Step::After(ASKS_TO_START),
    Step::Running,
    Step::Before(REPORTS_THE_END),
    Step::After(REPORTS_THE_END),
];

/// With one agent, whose requests pass a proxy.
async fn proxied_site() -> (Site, Proxy) {
    let server = Server::with(&["--node-timeout", "10m"]).await;
    let proxy = Proxy::http1(server.address().parse().unwrap()).await;
    let agent = Agent::start(&Api::new(&proxy.url(), server.token()), "n1").await;
    (Site::with_agents(vec![agent], server).await, proxy)
}

impl Site {
    fn start_over(&self) {
        for file in ["log", "exit-1"] {
            fs::remove_file(self.shared.join(file)).ok();
        }
    }

    async fn end_of(&self, run: &Value) -> Value {
        self.server.until(&path_of(run), |run| run["status"]["finished_at"].is_string()).await["status"]
            .take()
    }
}

async fn kill_at_every_step(victim: Victim) {
    let (mut site, proxy) = proxied_site().await;
    for step in STEPS {
        site.start_over();
        let mut held = None;
        let run = if let Step::Before(request) | Step::After(request) = step {
            let catching = proxy.catch(request);
            site.cue(1, 0);
            let run = site.run(WAITS_FOR_CUE).await;
            let caught = held.insert(catching.await);
            if step == Step::After(request) {
                caught.deliver().await;
            }
            run
        } else {
            let run = site.run(WAITS_FOR_CUE).await;
            site.until_logged("start 1").await;
            run
        };

        if victim == Victim::Server {
            site.server.kill().await;
            drop(held);
            site.cue(1, 0);
            site.server.start_again().await;
        } else {
            site.agents[0].kill().await;
            site.cue(1, 0);
            site.agents[0].start_again();
        }
        assert_eq!(site.end_of(&run).await["phase"], "succeeded", "{step:?}");
        assert_eq!(site.log(), ["start 1", "end 1"], "{step:?}");
        site.agents[0].until_logged("joined").await;
    }
}

#[tokio::test]
async fn a_run_starts_once_and_succeeds_whenever_the_server_is_killed() {
    kill_at_every_step(Victim::Server).await;
}

#[tokio::test]
async fn a_run_starts_once_and_succeeds_whenever_the_agent_is_killed() {
    kill_at_every_step(Victim::Agent).await;
}

#[tokio::test]
async fn a_run_whose_supervisor_is_killed_is_left_to_end_and_is_then_lost() {
    let site = Site::start(1).await;
    for has_exited in [false, true] {
        site.start_over();
        let run = site.run(WAITS_FOR_CUE).await;
        site.until_logged("start 1").await;
        let supervisors = || site.agents[0].supervisors_of_run(&run);
        let first =
            eventually("it has one supervisor", async || <[u32; 1]>::try_from(supervisors()).ok()).await[0];
        if has_exited {
            send_signal(first, Signal::STOP);
            site.cue(1, 0);
            site.until_logged("end 1").await;
            send_signal(first, Signal::KILL);
        } else {
            send_signal(first, Signal::KILL);
            eventually("it has another", async || supervisors().into_iter().find(|pid| *pid != first)).await;
            assert_eq!(site.server.read(&path_of(&run)).await["status"]["phase"], "running");
            site.cue(1, 0);
        }
        assert_eq!(site.end_of(&run).await["phase"], "lost");
        assert_eq!(site.log(), ["start 1", "end 1"]);
    }
}

/// No signal can be aimed between two system calls, so the test leaves the folder as such a death would.
#[tokio::test]
async fn a_supervisor_that_dies_before_its_mark_is_replaced_and_one_that_dies_just_after_it_is_not() {
    let (mut site, proxy) = proxied_site().await;
    for (is_marked, phase, starts) in [(false, "succeeded", 1), (true, "lost", 0)] {
        site.start_over();
        site.cue(1, 0);
        let catching = proxy.catch(ASKS_TO_START);
        let run = site.run(WAITS_FOR_CUE).await;
        let mut held = catching.await;
        held.deliver().await;
        site.agents[0].kill().await;
        let folder = site.agents[0].run_dir(&run);
        let lock = File::create(folder.join("supervisor.lock")).unwrap();
        lock.lock().unwrap();
        site.agents[0].start_again();
        site.agents[0].until_logged("joined").await;
        if is_marked {
            File::create(folder.join("started")).unwrap();
        }
        lock.unlock().unwrap();
        assert_eq!(site.end_of(&run).await["phase"], phase);
        assert_eq!(site.log().iter().filter(|line| *line == "start 1").count(), starts);
    }
}

#[tokio::test]
async fn a_supervisor_that_is_killed_as_soon_as_it_is_seen_never_leads_to_a_second_start() {
    let site = Site::start(1).await;
    for _ in 0..10 {
        site.start_over();
        let run = site.run(WAITS_FOR_CUE).await;
        let began = std::time::Instant::now();
        // Without a pause, so that some die as they start.
        let first = std::iter::repeat_with(|| site.agents[0].supervisors_of_run(&run).first().copied())
            .take_while(|_| began.elapsed() < PATIENCE)
            .find_map(|found| found);
        send_signal(first.expect("it gets a supervisor"), Signal::KILL);
        site.cue(1, 0);
        let phase = site.end_of(&run).await["phase"].take();
        let starts = site.log().iter().filter(|line| *line == "start 1").count();
        assert!(
            matches!((text(&phase), starts), ("succeeded", 1) | ("lost", 0 | 1)),
            "{phase}, {starts} starts"
        );
    }
}

#[tokio::test]
async fn a_host_that_has_lost_its_folder_of_a_run_does_not_start_it_again() {
    let (mut site, proxy) = proxied_site().await;
    site.cue(1, 0);
    let catching = proxy.catch(REPORTS_THE_END);
    let run = site.run(WAITS_FOR_CUE).await;
    let _held = catching.await;
    site.agents[0].kill().await;
    eventually("its supervisor exits", async || {
        site.agents[0].supervisors_of_run(&run).is_empty().then_some(())
    })
    .await;
    fs::remove_dir_all(site.agents[0].run_dir(&run)).unwrap();
    site.agents[0].start_again();
    assert_eq!(site.end_of(&run).await["phase"], "lost");
    assert_eq!(site.log(), ["start 1", "end 1"]);
}
