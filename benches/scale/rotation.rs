//! A new value for a secret that 100 deployments and 10,000 pods use, beside the same releases with no secret.

use std::time::Instant;

use futures_util::future::join_all;
use serde_json::json;

use crate::agents::{Agents, WITH_SECRETS};
use crate::common::server::Server;
use crate::common::{bodies, median};
use crate::{Sheet, apps};

const NODES: usize = 1000;
const APPS: usize = 100;
const REPLICAS: usize = 100;
const ROUNDS: u32 = 5;

pub async fn run(sheet: &mut Sheet) {
    let server = Server::start(&[]);
    let api = &server.api;
    let _agents = Agents::start(api, NODES).await;
    let set = async |round: u32| {
        let body =
            json!({"apps": ["*"], "values": {"url": format!("postgres://shop:password-{round}@db/shop")}});
        api.json("PUT", "/v1/secrets/db", &body).await
    };
    set(0).await;
    let create = async |number| {
        let path = format!("/v1/deployments/{WITH_SECRETS}{number}");
        let mut body = bodies::deployment(&format!("{WITH_SECRETS}{number}"), 1, REPLICAS, REPLICAS / 10);
        body["manifest"]["launchables"]["app"]["secret_env"] = json!({"DATABASE_URL": "db/url"});
        api.json("PUT", &path, &body).await;
        api.get(&format!("{path}/wait?timeout=5m")).await
    };
    join_all((0..APPS).map(create)).await;
    apps::release(api, 0..APPS, 0, REPLICAS).await;

    let (mut plain, mut rotations) = (Vec::new(), Vec::new());
    for round in 1..=ROUNDS {
        let began = Instant::now();
        apps::release(api, 0..APPS, round, REPLICAS).await;
        plain.push(began.elapsed().as_secs_f64());

        let began = Instant::now();
        set(round).await;
        api.get("/v1/secrets/db/wait?timeout=5m").await;
        rotations.push(began.elapsed().as_secs_f64());
        let last = api.get(&format!("/v1/deployments/{WITH_SECRETS}{}", APPS - 1)).await;
        assert_eq!(
            (&last["status"]["release"], &last["status"]["phase"]),
            (&json!(round + 1), &json!("succeeded"))
        );
    }
    let (plain, rotation) = (median(&plain), median(&rotations));
    sheet.note("100 releases of 10,000 pods, with no secret", format!("{plain:.2} s"));
    let figure = format!("{rotation:.2} s, or {:.2} times", rotation / plain);
    sheet.check("The same, for a new value of their secret", figure, "1.5 times", rotation <= 1.5 * plain);
}
