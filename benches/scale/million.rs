//! A million pods on 10,000 nodes, started 200,000 at a time.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crate::agents::Agents;
use crate::common::processes::{peak_mib, pss_mib};
use crate::common::server::Server;
use crate::fleet::{self, APPS, CpuUse, NODES, REPLICAS, lost_nodes};
use crate::{Sheet, apps};

const WAVES: usize = 5;
const MOST_MIB: f64 = 1.2 * 1024.0;

pub async fn run(sheet: &mut Sheet) {
    let mut server = Server::start(&[]);
    let agents = Agents::start(&server.api, NODES).await;
    sheet.note("No pods", format!("{:.0} MiB", pss_mib(server.pid())));
    for wave in 1..=WAVES {
        let (began, before) = (Instant::now(), CpuUse::of(&server));
        apps::release(&server.api, (wave - 1) * APPS..wave * APPS, 1, REPLICAS).await;
        let figure = format!(
            "healthy after {:.0?}; {:.0} MiB; {}",
            began.elapsed(),
            pss_mib(server.pid()),
            before.since(&server)
        );
        sheet.note(&format!("{} pods", wave * APPS * REPLICAS), figure);
    }
    let [reads, writes] = fleet::rest(sheet, &server).await;
    sheet.note("  p99 of reads and of writes", format!("{reads:.1} ms, {writes:.1} ms"));
    let peak = peak_mib(server.pid());
    sheet.check("The server's peak memory", format!("{peak:.0} MiB"), "under 1.2 GiB", peak < MOST_MIB);
    sheet.note("Whole reports", agents.tally.whole_reports.load(Relaxed));
    let lost = lost_nodes(&server);
    sheet.check("Nodes ever lost", lost, "none", lost == 0);
    let silence = agents.tally.longest_silence_millis.load(Relaxed) as f64 / 1000.0;
    sheet.check(
        "The longest that a node went unheard",
        format!("{silence:.1} s"),
        "under the node timeout",
        silence < 30.0,
    );

    let began = Instant::now();
    server.restart().await;
    sheet.note("After a kill -9, it serves again in", format!("{:.0?}", began.elapsed()));
}
