//! Deployments, made and released in bulk.

use std::ops::Range;

use futures_util::future::join_all;

use crate::common::bodies;
use crate::common::http::{Connection, Pool};

/// Sends the wishes for `app-N`, each to be rolled 10% at a time, and does not wait for them.
pub async fn wish(api: &Pool, numbers: Range<usize>, version: u32, replicas: usize) {
    let put = async |number| {
        let app = format!("app-{number}");
        let body = bodies::deployment(&app, version, replicas, replicas.div_ceil(10));
        api.json("PUT", &format!("/v1/deployments/{app}"), &body).await
    };
    join_all(numbers.map(put)).await;
}

/// Returns once every one of these releases has succeeded.
pub async fn release(api: &Pool, numbers: Range<usize>, version: u32, replicas: usize) {
    wish(api, numbers.clone(), version, replicas).await;
    wait(api, numbers).await;
}

pub async fn wait(api: &Pool, numbers: Range<usize>) {
    let mut connection = Connection::to(&api.endpoint);
    for number in numbers {
        connection.send("GET", &format!("/v1/deployments/app-{number}/wait?timeout=5m"), "").await.unwrap();
    }
}
