//! What ten times the pods cost.

use std::time::Instant;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::agents::Agents;
use crate::common::http::Pool;
use crate::common::median;
use crate::common::processes::pss_mib;
use crate::common::server::Server;
use crate::fleet::{APPS, NODES, REPLICAS};
use crate::{Sheet, apps};

const WORK: [&str; 4] = ["scale-out, s", "roll, s", "list, s", "added memory, MiB"];

pub async fn run(sheet: &mut Sheet) {
    sheet.note("One app on every node:", "1,000 and 10,000 pods");
    compare(sheet, 3, async |tenths| measure(NODES * tenths / 10, 1, NODES * tenths / 10).await).await;
    sheet.note("Apps of 100 pods on 10,000 nodes:", "20,000 and 200,000 pods");
    compare(sheet, 1, async |tenths| measure(NODES, APPS * tenths / 10, REPLICAS).await).await;
}

async fn compare(sheet: &mut Sheet, rounds: usize, measure: impl AsyncFn(usize) -> [f64; 4]) {
    let mut pairs = Vec::new();
    for _ in 0..rounds {
        pairs.push([measure(1).await, measure(10).await]);
    }
    for (index, what) in WORK.into_iter().enumerate() {
        let [small, large] =
            [0, 1].map(|size| median(&pairs.iter().map(|pair| pair[size][index]).collect::<Vec<_>>()));
        let figure = format!("{small:.3} and {large:.3}: {:.1} times", large / small);
        sheet.check(&format!("  {what}"), figure, "12 times", large <= small * 12.0);
    }
}

async fn measure(nodes: usize, app_count: usize, replicas: usize) -> [f64; 4] {
    let server = Server::start(&[]);
    let _agents = Agents::start(&server.api, nodes).await;
    let without_pods = pss_mib(server.pid());
    [
        seconds(apps::release(&server.api, 0..app_count, 1, replicas)).await,
        seconds(apps::release(&server.api, 0..app_count, 2, replicas)).await,
        list(&server.api, app_count * replicas).await,
        pss_mib(server.pid()) - without_pods,
    ]
}

async fn seconds(work: impl Future<Output = ()>) -> f64 {
    let began = Instant::now();
    work.await;
    began.elapsed().as_secs_f64()
}

/// The median of five, since a short one is easily disturbed.
async fn list(api: &Pool, pods: usize) -> f64 {
    let mut times = Vec::new();
    for _ in 0..5 {
        times.push(seconds(async { assert_eq!(count_pods(api).await, pods) }).await);
    }
    median(&times)
}

async fn count_pods(api: &Pool) -> usize {
    #[derive(Deserialize)]
    struct Page {
        items: Vec<IgnoredAny>,
        next: Option<String>,
    }
    let (mut count, mut after) = (0, Some(String::new()));
    while let Some(query) = after {
        let body = api.send("GET", &format!("/v1/pods{query}"), "").await.unwrap();
        let page: Page = serde_json::from_slice(&body).unwrap();
        count += page.items.len();
        after = page.next.map(|next| format!("?after={next}"));
    }
    count
}
