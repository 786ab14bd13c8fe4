//! Fixing the digest that a tag stands for. The first node to pull it decides, for the whole release.
//!
//! A node gives only a digest, so it can choose among the images of that repository and no further.

use std::sync::Arc;

use super::release;
use crate::model::{Digests, Fleet, Manifest, Rc, Run, Txn};

/// The digests that count for the RC's pods, given those that a node has `found`.
pub(crate) fn pin_for_rc(fleet: &Fleet, before: &Arc<Rc>, found: &Digests, txn: &mut Txn) -> Digests {
    let digests = completed(&before.status.images, &before.spec.manifest, found);
    if digests != before.status.images {
        let mut rc = Rc::clone(before);
        rc.status.images.clone_from(&digests);
        txn.put(Some(before), rc);
        release::update_owner_status(fleet, txn, before.owner.as_ref());
    }
    digests
}

/// A `before` hook is the first of its release to pull, and the pods must get the image that it has migrated for.
pub(crate) fn pin_for_run(fleet: &Fleet, before: &Arc<Run>, found: &Digests, txn: &mut Txn) -> Digests {
    let Some(row) = fleet.manifests.get(&before.manifest_sha) else { return Digests::new() };
    let own_image =
        row.manifest.launchables.get(&before.launchable).and_then(|launchable| launchable.image.as_ref());
    let only_own = |mut digests: Digests| {
        digests.retain(|image, _| Some(image) == own_image);
        digests
    };
    let mut found = only_own(found.clone());
    if let Some(rc) = before.memo.rc.and_then(|rc| fleet.rcs.get(&rc)) {
        found = pin_for_rc(fleet, rc, &found, txn);
    }
    let images = only_own(completed(&before.images, &row.manifest, &found));
    txn.update(before, Run { images: images.clone(), ..Run::clone(before) });
    images
}

/// A digest that is fixed never changes.
fn completed(fixed: &Digests, manifest: &Manifest, found: &Digests) -> Digests {
    let new = manifest.tagged_images().filter_map(|image| Some((image.clone(), found.get(image)?.clone())));
    new.chain(fixed.clone()).collect()
}
