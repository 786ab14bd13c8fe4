//! Writing `no_farm` on what no live server runs, so that watches hear of it.
//!
//! This cannot be a duty, since there may be no farm to have it. It needs no lease either: each write is guarded by
//! its row, and wakes any farm that has come meanwhile.

use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream};

use crate::feed::Feed;
use crate::model::{Selector, Span, Time};
use crate::plan::no_farm;
use crate::store::{Committer, Database, Lane};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// A farm that only reconnects to the database is back within these, and should cause no writes.
const LOOKS_BEFORE_WRITING: u32 = 4;
const COMMITS_AT_ONCE: usize = 100;

/// For a server that does not run everything itself. One that does leaves nothing abandoned.
pub(crate) async fn mark_abandoned(database: Database, feed: Feed, committer: Committer, node_timeout: Span) {
    let mut farms = Vec::new();
    let mut same_looks = 0;
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let Ok(live) = database.farms().await else {
            same_looks = 0;
            continue;
        };
        let live: Vec<Selector> = live.into_iter().map(|farm| farm.selector).collect();
        same_looks = if live == farms { LOOKS_BEFORE_WRITING.min(same_looks + 1) } else { 0 };
        farms = live;
        if same_looks < LOOKS_BEFORE_WRITING || farms.contains(&Selector::all()) {
            continue;
        }
        let now = database.clock().now().at;
        let long_ago = Time::from_unix_micros(now.unix_micros() - node_timeout.micros());
        let txns = no_farm::plan(&feed.view(), &farms, long_ago);
        // One that is refused or fails is planned again at the next look.
        let commit = |txn| committer.commit(txn, Lane::Farms).map(drop);
        stream::iter(txns).for_each_concurrent(COMMITS_AT_ONCE, commit).await;
    }
}
