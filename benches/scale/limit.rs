//! More and more pods on the same nodes, to find what gives way first.

use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use futures_util::FutureExt;

use crate::agents::Agents;
use crate::common::processes::pss_mib;
use crate::common::server::Server;
use crate::fleet::{CpuUse, NODES, REPLICAS, lost_nodes};
use crate::{Sheet, apps, probe};

const APPS_IN_A_STEP: usize = 2000;
const STEPS: usize = 5;
const REST: Duration = Duration::from_secs(10);

pub async fn run(sheet: &Sheet) {
    let mut server = Server::start(&[]);
    let _agents = Agents::start(&server.api, NODES).await;
    for step in 0..STEPS {
        let (began, all) = (Instant::now(), (step + 1) * APPS_IN_A_STEP);
        let releasing = AssertUnwindSafe(apps::release(&server.api, all - APPS_IN_A_STEP..all, 1, REPLICAS));
        if releasing.catch_unwind().await.is_err() {
            sheet.note(&format!("{} pods", all * REPLICAS), "a release failed, as the message above says");
            break;
        }
        let (memory, lost) = (pss_mib(server.pid()), lost_nodes(&server));
        let figure = format!("healthy after {:.0?}; {memory:.0} MiB; {lost} nodes lost", began.elapsed());
        sheet.note(&format!("{} pods", all * REPLICAS), figure);

        let before = CpuUse::of(&server);
        let [reads, writes] = probe::during(&server.api, tokio::time::sleep(REST)).await.p99s();
        let figure =
            format!("p99 {reads:.0} ms for reads, {writes:.0} ms for writes; {}", before.since(&server));
        sheet.note(&format!("  at rest for {REST:?}"), figure);
        if lost > 0 {
            break;
        }
    }
    let began = Instant::now();
    server.restart().await;
    sheet.note("After a kill -9, it serves again in", format!("{:.0?}", began.elapsed()));
}
