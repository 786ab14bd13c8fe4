//! What a step writes: its pods, the status of its RCs, and the guards on all that it relied on.

use super::{PlacedPod, PodSet, RcIndex};
use crate::model::{Counts, Guard, Health, Kind, Pod, Rc, Txn};
use crate::plan::{Context, retention, room};

impl PodSet<'_> {
    /// A copy of an RC's row, to become its new one. Taken from here, it keeps what `gather` has
    /// worked out about its manifest, and the next step need not do that again.
    pub fn copy_of_rc(&self, rc_index: RcIndex) -> Rc {
        Rc::clone(self.rcs[rc_index])
    }

    /// Brings the status of `rc`, which is the new row of `rc_index`, up to date with its pods.
    pub fn update_status(&self, rc_index: RcIndex, rc: &mut Rc) {
        rc.status.counts = self.counts(rc_index, rc.spec.replicas);
        rc.status.farm = Some(self.context.farm.to_owned());
        rc.status.observe(rc.meta.version);
    }

    fn counts(&self, rc_index: RcIndex, desired: u32) -> Counts {
        let mut counts = Counts { desired, ..Counts::default() };
        for placed in self.all().filter(|placed| placed.rc_index == rc_index) {
            let PlacedPod { node, pod, .. } = placed;
            counts.current += 1;
            counts.restarting += u32::from(placed.keeps_restarting);
            counts.fully_labeled += u32::from(pod.labels.includes(&self.rcs[rc_index].spec.pod_labels));
            let Some(reality) = pod.current_reality() else { continue };
            counts.real += 1;
            if pod.healthy {
                counts.healthy += 1;
            } else if !node.is_ready() || reality.health == Health::Unknown {
                counts.unknown += 1;
            } else {
                counts.unhealthy += 1;
            }
        }
        counts.unknown += desired.saturating_sub(counts.current);
        counts
    }

    /// Writes the step: the pods, and `rcs`, which are the new rows of `self.rcs` (`None` deletes one).
    pub fn into_txn(self, rcs: Vec<Option<Rc>>) -> Txn {
        let Context { fleet, now, .. } = self.context;
        let mut txn = Txn::default();
        let has_moved = !self.writes.is_empty();
        for (node, pod) in self.writes {
            txn.put(fleet.pod(node, self.app), Pod::clone(&pod));
        }
        let takes_room = self.rcs.iter().any(|rc| !rc.spec.requests.is_empty());
        for node in self.placed_on {
            txn.rely_on(node);
            if takes_room {
                room::guard(&mut txn, node);
            }
        }
        // The other app's step writes another row, so no guard on a row would keep the two apart.
        for node in self.contested_ports_on {
            let key_prefix = format!("{node}/");
            txn.guards.push(Guard::NoneAfter { kind: Pod::NAME, key_prefix, revision: fleet.revision });
        }
        // Postgres counts before the writes. The pods that stop are guarded by their rows, so they
        // are still healthy then, and the count must be higher than the floor by their number.
        if self.healthy_stopped > 0 && self.floor > 0 {
            let owners = self.rcs.iter().map(|rc| rc.id).collect();
            let at_least = self.floor + self.healthy_stopped.unsigned_abs();
            txn.guards.push(Guard::Healthy { app: self.app.clone(), owners, at_least });
        }
        for (before, after) in self.rcs.into_iter().zip(rcs) {
            match after {
                // Written even if unchanged, so that whoever saw this RC without the moves is refused.
                Some(after) if has_moved => txn.put(Some(before), after),
                Some(after) => txn.update(before, after),
                None => {
                    // A release's manifest has had a row of its own from the start.
                    if before.owner.is_none() {
                        retention::keep_manifest(&mut txn, fleet, &before.spec.manifest, now.at);
                    }
                    txn.delete(before);
                }
            }
        }
        txn
    }
}
