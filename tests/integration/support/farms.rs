//! Two servers that share the shards, and the ways in which one of them can fail.

use serde_json::Value;

use super::{Api, Database, Proxy, Server, text};

const SHARDS: u64 = 64;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    Stop,
    Kill,
    Freeze,
    /// Its link to Postgres goes silent.
    Cut,
}

/// The servers are named for their indexes, and each has a proxy of its own to Postgres.
pub struct FarmPair {
    pub servers: Vec<Server>,
    links: Vec<Proxy>,
}

impl FarmPair {
    pub async fn on(database: &Database) -> Self {
        let (mut servers, mut links) = (Vec::new(), Vec::new());
        for name in ["0", "1"] {
            let link = Proxy::postgres(database).await;
            let args = ["--name", name, "--node-timeout", "10m"];
            servers.push(Server::through(&link.database_url(), database, &args).await);
            links.push(link);
        }
        servers[0].until_shared_by(&["0", "1"]).await;
        Self { servers, links }
    }

    /// The index of the server that runs this RC, asked of `api` once both have their shares.
    pub async fn holder_of(&self, rc: &Value, api: &Api) -> usize {
        api.until_shared_by(&["0", "1"]).await;
        text(&api.after_next_pass(rc).await["status"]["farm"]).parse().unwrap()
    }

    /// Returns at once, without waiting for an exit.
    pub fn inflict(&mut self, fault: Fault, index: usize) {
        match fault {
            Fault::Stop => self.servers[index].process.signal(super::Signal::TERM),
            Fault::Kill => self.servers[index].process.signal(super::Signal::KILL),
            Fault::Freeze => self.servers[index].freeze(),
            Fault::Cut => self.links[index].go_silent(),
        }
    }

    pub async fn mend(&mut self, fault: Fault, index: usize) {
        match fault {
            Fault::Stop | Fault::Kill => {
                let status = self.servers[index].process.wait().await;
                assert_eq!(status.success(), fault == Fault::Stop, "{status}");
                self.servers[index].start_again().await;
            }
            Fault::Freeze => self.servers[index].thaw(),
            Fault::Cut => self.links[index].restore(),
        }
    }
}

impl Api {
    /// Waits until just these farms are live, each shard has one holder, their shares differ by at
    /// most one, and one of them watches the nodes.
    pub async fn until_shared_by(&self, names: &[&str]) {
        self.until("/v1/farms", |list| {
            let farms = list["items"].as_array().unwrap();
            let shares: Vec<_> = farms.iter().map(|farm| farm["shards"].as_array().unwrap()).collect();
            let mut held: Vec<_> = shares.iter().copied().flatten().filter_map(Value::as_u64).collect();
            held.sort_unstable();
            super::texts(farms, "name") == names
                && held.into_iter().eq(0..SHARDS)
                && shares.iter().all(|one| shares.iter().all(|other| one.len() <= other.len() + 1))
                && farms.iter().filter(|farm| farm["liveness"] == true).count() == 1
        })
        .await;
    }
}
