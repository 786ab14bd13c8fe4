//! Clients that keep asking a proxy, and count what they get.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::task::JoinSet;

use super::{Api, ProxyProcess, eventually};

const CLIENTS: usize = 4;
const MAX_REQUESTS_EACH: usize = 100_000;
/// It leaves the machine to the programs under test.
const PAUSE: Duration = Duration::from_millis(5);

/// The text of a 200 up to its first comma, or what went wrong.
type Outcome = Result<String, String>;

/// Half of its clients keep their connections, and the others make one for each request. None tries again.
pub struct Load {
    outcomes: Arc<Mutex<BTreeMap<Outcome, usize>>>,
    _clients: JoinSet<()>,
}

impl Load {
    /// Returns once requests are being answered.
    pub async fn on(proxy: &ProxyProcess, path: &'static str) -> Self {
        let (outcomes, mut clients) = (Arc::new(Mutex::new(BTreeMap::new())), JoinSet::new());
        for connection in ["keep-alive", "close"].into_iter().cycle().take(CLIENTS) {
            let (api, outcomes) =
                (Api::new(&format!("http://{}", proxy.http), "none"), Arc::clone(&outcomes));
            clients.spawn(async move {
                for _ in 0..MAX_REQUESTS_EACH {
                    let call =
                        api.get(path).header("host", ProxyProcess::HOST).header("connection", connection);
                    let outcome = match call.try_send().await {
                        Ok(reply) if reply.status == 200 => {
                            Ok(reply.text.split(',').next().unwrap().to_owned())
                        }
                        Ok(reply) => Err(format!("{} {}", reply.status, reply.text.trim())),
                        Err(error) => Err(format!("{error:?}")),
                    };
                    *outcomes.lock().unwrap().entry(outcome).or_insert(0) += 1;
                    tokio::time::sleep(PAUSE).await;
                }
            });
        }
        let load = Self { outcomes, _clients: clients };
        load.more_requests(CLIENTS).await;
        load
    }

    pub async fn more_requests(&self, count: usize) {
        let total = || self.outcomes.lock().unwrap().values().sum::<usize>();
        let wanted = total() + count;
        eventually("the load goes on", async || (total() >= wanted).then_some(())).await;
    }

    /// Those since the last call, with a few that come after this one.
    pub async fn take_outcomes(&self) -> BTreeMap<Outcome, usize> {
        self.more_requests(5 * CLIENTS).await;
        std::mem::take(&mut self.outcomes.lock().unwrap())
    }

    /// As [`Load::take_outcomes`], where no request may have failed.
    pub async fn take_answers(&self) -> Vec<String> {
        let outcomes = self.take_outcomes().await;
        outcomes
            .keys()
            .cloned()
            .collect::<Result<_, _>>()
            .unwrap_or_else(|_| panic!("requests failed: {outcomes:#?}"))
    }
}
