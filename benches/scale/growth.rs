//! What ten times the pods cost.

use std::time::Instant;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::agents::Agents;
use crate::common::http::Pool;
use crate::common::median;
use crate::common::processes::pss_mib;
use crate::common::server::Server;
use crate::fleet::NODES;
use crate::{Sheet, apps};

const ROUNDS: usize = 3;
const WORK: [&str; 4] = ["scale-out, s", "roll, s", "list, s", "memory beyond an empty server's, MiB"];

/// One app fills its fleet, so both the pods and the nodes grow tenfold.
pub async fn run(sheet: &mut Sheet) {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        rounds.push([measure(NODES / 10).await, measure(NODES).await]);
    }
    for (index, what) in WORK.into_iter().enumerate() {
        let [small, large] =
            [0, 1].map(|size| median(&rounds.iter().map(|round| round[size][index]).collect::<Vec<_>>()));
        let figure = format!("{small:.3} and {large:.3}: {:.1} times", large / small);
        sheet.check(&format!("1,000 and 10,000 pods: {what}"), figure, "12 times", large <= small * 12.0);
    }
}

async fn measure(pods: usize) -> [f64; 4] {
    let server = Server::start(&[]);
    let empty = pss_mib(server.pid());
    let _agents = Agents::start(&server.api, pods).await;
    [
        seconds(apps::release(&server.api, 0..1, 1, pods)).await,
        seconds(apps::release(&server.api, 0..1, 2, pods)).await,
        seconds(async { assert_eq!(count_pods(&server.api).await, pods) }).await,
        pss_mib(server.pid()) - empty,
    ]
}

async fn seconds(work: impl Future<Output = ()>) -> f64 {
    let began = Instant::now();
    work.await;
    began.elapsed().as_secs_f64()
}

async fn count_pods(api: &Pool) -> usize {
    #[derive(Deserialize)]
    struct Page {
        items: Vec<IgnoredAny>,
        next: Option<String>,
    }
    let (mut count, mut after) = (0, Some(String::new()));
    while let Some(query) = after {
        let body = api.send("GET", &format!("/v1/pods?app=app-0{query}"), "").await.unwrap();
        let page: Page = serde_json::from_slice(&body).unwrap();
        count += page.items.len();
        after = page.next.map(|next| format!("&after={next}"));
    }
    count
}
