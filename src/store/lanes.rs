//! Which of the waiting transactions go in the next batch.
//!
//! A user's write waits for the batch before its own, so the farms and the agents each get only a small
//! share of one. Larger batches would be little cheaper.

use foldhash::HashSet;

use super::batch::{ConflictKey, Encoded};

const MAX_BATCH_BYTES: usize = 8 * 1024 * 1024;
/// A step counts for no more writes than this, so that several large ones can share a batch.
const HEAVIEST_STEP: usize = 16;

/// Who is writing. Each has its own queue and its own share of a batch, so none can crowd out another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    Users,
    Farms,
    Agents,
}

/// What a lane has put in a batch so far.
#[derive(Clone, Copy, Default)]
struct Used {
    writes: usize,
    weight: usize,
}

impl Lane {
    pub(super) const ALL: [Self; 3] = [Self::Users, Self::Farms, Self::Agents];

    /// A step that counts healthy pods cannot follow a report on them in one batch, so reports go last.
    pub(super) fn goes_last(self) -> bool {
        self == Self::Agents
    }

    fn has_room(self, used: Used) -> bool {
        match self {
            Self::Users => used.writes < 4000,
            Self::Farms => used.writes < 1000 && used.weight < 4 * HEAVIEST_STEP,
            Self::Agents => used.writes < 128,
        }
    }
}

/// Says of each whether it goes in the next batch. One that relies on what an earlier one writes waits
/// for the batch after, where it is checked against that write. None is ever split.
pub(super) fn choose<'a>(waiting: impl Iterator<Item = (Lane, &'a Encoded)>) -> Vec<bool> {
    let mut written: HashSet<&ConflictKey> = HashSet::default();
    let mut lanes = Lane::ALL.map(|_| Used::default());
    let mut bytes = 0;
    let fits = |(lane, txn): (Lane, &'a Encoded)| {
        let used = &mut lanes[lane as usize];
        if !lane.has_room(*used)
            || bytes >= MAX_BATCH_BYTES
            || txn.relied_on().any(|key| written.contains(key))
        {
            return false;
        }
        written.extend(txn.written());
        used.writes += txn.writes.len();
        used.weight += txn.writes.len().min(HEAVIEST_STEP);
        bytes += txn.bytes();
        true
    };
    waiting.map(fits).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Pod, Time, Txn};

    fn pods(app: usize, count: usize) -> Encoded {
        let mut txn = Txn::default();
        for node in 0..count {
            txn.put(None, Pod::vacant(format!("n{node}/app{app}").parse().unwrap(), Time::default()));
        }
        Encoded::new(txn, Default::default())
    }

    #[test]
    fn a_flood_in_two_lanes_leaves_room_for_the_third() {
        for quiet in Lane::ALL {
            let flooding = Lane::ALL.into_iter().filter(|lane| *lane != quiet).cycle();
            let mut waiting: Vec<_> = flooding.zip((1..200).map(|app| pods(app, 100))).collect();
            waiting.push((quiet, pods(0, 1)));
            let chosen = choose(waiting.iter().map(|(lane, txn)| (*lane, txn)));
            assert_eq!(
                (&chosen[..2], &chosen[197..]),
                (&[true; 2][..], &[false, false, true][..]),
                "{quiet:?}"
            );
        }
    }

    #[test]
    fn two_writers_of_one_row_never_share_a_batch() {
        let waiting = [(Lane::Users, &pods(1, 1)), (Lane::Agents, &pods(1, 2)), (Lane::Agents, &pods(2, 2))];
        assert_eq!(choose(waiting.into_iter()), [true, false, true]);
    }
}
