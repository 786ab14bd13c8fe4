//! What people call a release's version: its note, or failing that its artifact's file name.

use crate::model::{Fleet, History, Location, Manifest, RcId, Release, ReleaseTag, Wish, additions};

/// `None` while an older server could not store it.
pub(super) fn tag(fleet: &Fleet, release: &Release) -> Option<ReleaseTag> {
    fleet.may_store(&additions::RELEASE_TAG).then(|| release.tag())
}

pub(super) fn tag_of_rc(fleet: &Fleet, history: &History, rc: RcId) -> Option<ReleaseTag> {
    tag(fleet, history.releases.iter().find(|release| release.rc == rc)?)
}

pub(super) fn artifact_name(fleet: &Fleet, manifest: &Manifest) -> Option<String> {
    let location = manifest.launchables.values().find_map(|launchable| launchable.location.as_ref());
    let location: Location = location.filter(|_| fleet.may_store(&additions::RELEASE_TAG))?.parse().ok()?;
    Some(location.file_name()?.chars().filter(|c| !c.is_control()).take(Wish::MAX_NOTE_CHARS).collect())
}

/// A note that changes by itself is a correction, so the releases of the wished version take it.
pub(super) fn correct(history: &mut History, note: &str) {
    let Some(wished) = history.wished().cloned() else { return };
    let since = history.releases.iter_mut().take_while(|release| release.number >= wished.number);
    since
        .filter(|release| release.is_same_version(&wished))
        .for_each(|release| release.note = Some(note.to_owned()));
}
