//! A Nomad server. Never a client, and never `-dev`: those probe cloud metadata addresses.

use std::path::Path;

use serde_json::json;

use crate::common::http::{Endpoint, Pool};
use crate::common::processes::Trees;
use crate::peer::Peer;
use crate::work::Store;

pub struct Nomad {
    api: Pool,
    peer: Peer,
}

impl Nomad {
    pub async fn start(programs: &Path, gogc: &str) -> Self {
        let (mut peer, here) = (Peer::new(programs), "127.0.0.1");
        let config = json!({
            "data_dir": peer.folder().join("data"), "bind_addr": here, "log_level": "WARN",
            "disable_update_check": true,
            "advertise": {"http": here, "rpc": here, "serf": here},
            "server": {"enabled": true, "bootstrap_expect": 1},
            "client": {"enabled": false},
            "consul": {"auto_advertise": false, "server_auto_join": false, "client_auto_join": false},
        });
        peer.write("server.json", &config.to_string());
        peer.launch("nomad", "agent -config=server.json", &[("GOGC", gogc)]);
        let address = "127.0.0.1:4646".parse().unwrap();
        let api = Pool::new(Endpoint { address, authorization: String::new(), tls: None });
        peer.until_up(async || api.send("POST", "/v1/jobs", job("first")).await).await;
        Self { api, peer }
    }
}

fn job(id: &str) -> String {
    let task = json!({"Name": "app", "Driver": "docker", "Config": {"image": "app:1"}});
    let group = json!({"Name": "app", "Count": 0, "Tasks": [task]});
    json!({"Job": {"ID": id, "Name": id, "Type": "service", "Datacenters": ["dc1"], "TaskGroups": [group]}})
        .to_string()
}

impl Store for Nomad {
    fn api(&self) -> &Pool {
        &self.api
    }

    fn processes(&self) -> Trees {
        self.peer.trees()
    }

    async fn create_one(&self) -> String {
        self.api.send("POST", "/v1/jobs", job("app")).await.unwrap();
        "/v1/job/app".to_owned()
    }

    fn creation(&self) -> (String, String) {
        ("/v1/jobs".to_owned(), job("job-@N@"))
    }
}
