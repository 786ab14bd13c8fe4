//! Giving every controller a pass now and then, in case a wake-up is missing.
//!
//! A pass looks at each of its controller's pods. So a large fleet is swept a few shards at a time, and its
//! cost at rest does not grow with it.

use std::sync::Arc;
use std::time::Duration;

use super::Farm;
use crate::store::{SHARDS, shard_of};

const INTERVAL: Duration = Duration::from_secs(60);
const PODS_IN_A_TURN: usize = 100_000;

impl Farm {
    pub(super) async fn sweep(self: Arc<Self>) {
        let mut next_shard = 0;
        loop {
            tokio::time::sleep(INTERVAL).await;
            let turn = Turn::new(next_shard, self.feed.view().pods.len());
            self.wake_where(|app| turn.covers(shard_of(app)));
            next_shard = turn.next_shard();
        }
    }
}

/// Some shards in a row, where the first follows the last.
struct Turn {
    first_shard: i32,
    shards: i32,
}

impl Turn {
    fn new(first_shard: i32, pods: usize) -> Self {
        let shards = (SHARDS as usize * PODS_IN_A_TURN).div_ceil(pods.max(PODS_IN_A_TURN));
        Self { first_shard, shards: shards as i32 }
    }

    fn covers(&self, shard: i32) -> bool {
        (shard - self.first_shard).rem_euclid(SHARDS) < self.shards
    }

    fn next_shard(&self) -> i32 {
        (self.first_shard + self.shards) % SHARDS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shard_is_swept_within_a_turn_for_each_hundred_thousand_pods() {
        for (pods, expected) in
            [(0, 1), (100_000, 1), (100_001, 1), (200_000, 2), (1_000_000, 10), (usize::MAX, 64)]
        {
            let (mut unswept, mut next_shard, mut turns) = (Vec::from_iter(0..SHARDS), 50, 0);
            while !unswept.is_empty() {
                let turn = Turn::new(next_shard, pods);
                unswept.retain(|shard| !turn.covers(*shard));
                (next_shard, turns) = (turn.next_shard(), turns + 1);
            }
            assert_eq!(turns, expected, "{pods} pods");
        }
    }
}
