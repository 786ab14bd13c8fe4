//! What requests add to placing 200,000 pods, and how long a rebalance of 10,000 nodes takes to plan.

use std::time::Instant;

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::agents::{Agents, until};
use crate::common::server::Server;
use crate::common::{bodies, median};
use crate::fleet::{APPS, NODES, REPLICAS};
use crate::{Sheet, apps};

const ROUNDS: usize = 3;
const PLANS: usize = 9;
/// As many as a zone has nodes.
const CROWDED_REPLICAS: usize = NODES / 3;

pub async fn run(sheet: &mut Sheet) {
    let (mut without, mut with) = (Vec::new(), Vec::new());
    for round in 1..=ROUNDS {
        for (seconds, requests) in
            [(&mut without, json!({})), (&mut with, json!({"cpu": 0.25, "memory": "512M"}))]
        {
            let server = Server::start(&[]);
            let agents = Agents::start(&server.api, NODES).await;
            seconds.push(place(&server, &agents, &requests).await);
            if round == ROUNDS && requests != json!({}) {
                rebalance(sheet, &server).await;
            }
        }
    }
    sheet
        .note("200,000 pods placed and seen, in seconds", format!("{without:.1?}; with requests {with:.1?}"));
    let ratio = median(&with) / median(&without);
    sheet.check("  with requests, it takes", format!("{ratio:.2} times as long"), "1.3", ratio <= 1.3);
}

/// With requests, the pods take five sixths of the room.
async fn place(server: &Server, agents: &Agents, requests: &Value) -> f64 {
    let capacity = json!({"capacity": {"cpu": 6, "memory": "12G"}});
    let give_capacity =
        async |number| server.api.json("PATCH", &format!("/v1/nodes/node-{number}"), &capacity).await;
    join_all((0..NODES).map(give_capacity)).await;

    let began = Instant::now();
    let wish = async |number| {
        let app = format!("app-{number}");
        let mut body = bodies::deployment(&app, 1, REPLICAS, REPLICAS / 10);
        body["requests"] = requests.clone();
        server.api.json("PUT", &format!("/v1/deployments/{app}"), &body).await
    };
    join_all((0..APPS).map(wish)).await;
    until(&agents.tally.orders, |orders| orders >= APPS * REPLICAS).await;
    began.elapsed().as_secs_f64()
}

/// One more app fills a single zone, and is then allowed into all three.
async fn rebalance(sheet: &mut Sheet, server: &Server) {
    let path = format!("/v1/deployments/app-{APPS}");
    let mut body = bodies::deployment(&format!("app-{APPS}"), 1, CROWDED_REPLICAS, 100);
    (body["requests"], body["spread_by"]) = (json!({"memory": "64M"}), json!("zone"));
    for selector in ["zone=z0", "*"] {
        body["node_selector"] = json!(selector);
        server.api.json("PUT", &path, &body).await;
        apps::wait(&server.api, 0..APPS + 1).await;
    }

    let (mut seconds, mut moves) = (Vec::new(), 0);
    for _ in 0..PLANS {
        let began = Instant::now();
        let plan = server.api.json("POST", &format!("{path}/rebalance?dry_run=true"), &json!({})).await;
        seconds.push(began.elapsed().as_secs_f64());
        moves = plan["moves"].as_array().unwrap().len();
    }
    let worst = seconds.iter().copied().fold(0.0, f64::max);
    let figure = format!("{:.3} s, at worst {worst:.3} s, for {moves} moves", median(&seconds));
    sheet.check("A rebalance over 10,000 nodes is planned in", figure, "1 s", worst <= 1.0 && moves > 0);
}
