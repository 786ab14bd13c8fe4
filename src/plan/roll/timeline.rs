//! Keeping a roll's timeline. Samples are added to writes that are made anyway, and cause none.

use std::sync::Arc;

use crate::model::{Record, Roll, Sample, Time, Txn};

pub(in crate::plan) fn extend(txn: &mut Txn, now: Time) {
    for write in &mut txn.writes {
        if let (Some(Record::Roll(before)), Record::Roll(roll)) = (&write.before, &mut write.after) {
            let roll = Arc::make_mut(roll);
            if roll.memo.timeline.samples.is_empty() {
                roll.memo.timeline.note(sample(before, before.meta.created_at));
            }
            let present = sample(roll, now);
            roll.memo.timeline.note(present);
        }
    }
}

fn sample(Roll { status, .. }: &Roll, at: Time) -> Sample {
    Sample { at, available: status.available, floor: status.floor, new_healthy: status.new.healthy }
}
