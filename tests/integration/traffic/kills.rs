//! A server, an agent or a proxy is killed after each change of the pod's row, in turn.

use super::*;

#[derive(Clone, Copy, PartialEq)]
enum Victim {
    Server,
    Agent,
    /// Not the one that has the load, but one that every drain waits for.
    Proxy,
}

/// Starting beside, its report, the switch, the end of the drain, and the exit.
const FEWEST_STEPS: usize = 5;

async fn kill_at_every_step(victim: Victim) {
    let mut site = Site::on_hosts(1).await;
    let mut other = ProxyProcess::start(&site.server).await;
    let load = Load::on(&site.proxy, "/").await;
    let switch =
        json!({"strategy": "blue_green", "stages": [{"replicas": "100%", "hold": "0s"}], "keep_old": "0s"});
    for (name, rollout) in [("overlap", json!({})), ("switch", switch)] {
        for step in 1.. {
            let version = format!("{name}-{step}");
            let (mut watch, manifest) = (site.server.watch("/v1/pods?watch=true").await, app(&version));
            watch.until_synced().await;
            site.begin(&manifest, rollout.clone()).await;
            let mut is_last = false;
            for _ in 0..step {
                let pod = watch.next_change().await.object().clone();
                is_last = pod["intent"]["sha"] == sha_of(&manifest) && pod["beside"].is_null();
                if is_last {
                    break;
                }
            }
            match victim {
                Victim::Server => {
                    site.server.kill().await;
                    load.more_requests(10).await;
                    site.server.start_again().await;
                }
                Victim::Agent => {
                    site.agents[0].kill().await;
                    load.more_requests(10).await;
                    site.agents[0].start_again();
                }
                Victim::Proxy => {
                    other.process.end_with(Signal::KILL).await;
                    other.start_again().await;
                }
            }
            site.outcome().await.expect(200);
            assert!(load.take_answers().await.contains(&version));
            assert_eq!((site.pids().len(), site.agents[0].supervisors("web").len()), (1, 1), "{version}");
            other.until_answer(&version).await;
            if is_last {
                assert!(step >= FEWEST_STEPS, "{version}");
                break;
            }
        }
    }
}

#[tokio::test]
async fn a_version_serves_throughout_when_the_server_is_killed_at_any_step() {
    kill_at_every_step(Victim::Server).await;
}

#[tokio::test]
async fn a_version_serves_throughout_when_the_agent_is_killed_at_any_step() {
    kill_at_every_step(Victim::Agent).await;
}

#[tokio::test]
async fn a_version_serves_throughout_when_a_proxy_is_killed_at_any_step() {
    kill_at_every_step(Victim::Proxy).await;
}
