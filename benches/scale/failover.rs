//! 20,000 nodes on two servers, one of which is killed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use tokio::time::sleep;

use crate::agents::{Agents, until};
use crate::common::postgres::StockPostgres;
use crate::common::processes::peak_mib;
use crate::common::server::Server;
use crate::fleet::{AFTER_RESTART, APPS, PodWrites, REPLICAS, lost_nodes};
use crate::{Sheet, apps};

const NODES: usize = 20_000;

pub async fn run(sheet: &mut Sheet) {
    let postgres = Arc::new(StockPostgres::start());
    let [mut first, second] = [0, 1].map(|number| Server::on(Some(postgres.clone()), number, &[]));
    let agents = Agents::across(&[&first.api, &second.api], NODES).await;
    sheet.note("Nodes, and their connections", format!("{NODES}, {}", agents.connections));
    let began = Instant::now();
    apps::release(&first.api, 0..APPS, 1, REPLICAS).await;
    until(&agents.tally.healthy, |healthy| healthy == APPS * REPLICAS).await;
    sheet.note("200,000 pods are healthy after", format!("{:.0?}", began.elapsed()));

    // The first has the duties, so the other must take over the marking of lost nodes too.
    let (before, began) = (PodWrites::so_far(&second, &agents).await, Instant::now());
    first.kill();
    until(&agents.tally.synced, |synced| synced < NODES).await;
    until(&agents.tally.synced, |synced| synced == NODES).await;
    sheet.note("After a kill -9 of one, all agents watch the other in", format!("{:.1?}", began.elapsed()));
    sleep(AFTER_RESTART).await;
    before.check_none_since(sheet, &second, &agents).await;
    let lost = lost_nodes(&first) + lost_nodes(&second);
    sheet.check("  nodes ever lost", lost, "none", lost == 0);
    let silence = agents.tally.longest_silence_millis.load(Relaxed) as f64 / 1000.0;
    sheet.note("  the longest that a node went unheard", format!("{silence:.1} s"));
    sheet.note("  the survivor's peak memory", format!("{:.0} MiB", peak_mib(second.pid())));
}
