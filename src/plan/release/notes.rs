//! What people call a release's version: its note, or failing that its artifact's file name.

use super::history;
use crate::model::{Fleet, History, Image, Location, Manifest, RcId, Release, ReleaseTag, Wish, additions};

/// `None` while an older server could not store it.
pub(super) fn tag(fleet: &Fleet, release: &Release) -> Option<ReleaseTag> {
    fleet.may_store(&additions::RELEASE_TAG).then(|| release.tag())
}

pub(super) fn tag_of_rc(fleet: &Fleet, history: &History, rc: RcId) -> Option<ReleaseTag> {
    tag(fleet, history.releases.iter().find(|release| release.rc == rc)?)
}

/// For a new release of `manifest`. Of several artifacts, it is the one that changed last.
pub(super) fn artifact_name(fleet: &Fleet, history: &History, manifest: &Manifest) -> Option<String> {
    let wanted = sources(manifest);
    if wanted.is_empty() || !fleet.may_store(&additions::RELEASE_TAG) {
        return None;
    }
    let mut earlier = history
        .releases
        .iter()
        .filter_map(|release| Some((release, sources(history::manifest_of(fleet, release).ok()?.as_ref()))));
    let same = earlier.clone().find_map(|(release, had)| release.artifact.clone().filter(|_| had == wanted));
    same.or_else(|| {
        let before = earlier.next().map(|(_, had)| had).unwrap_or_default();
        let changed = wanted.iter().find(|location| !before.contains(location)).or(wanted.first())?;
        let name = changed.name()?;
        let name = name.chars().filter(|c| !c.is_control());
        Some(name.take(Wish::MAX_NOTE_CHARS).collect())
    })
}

/// Where a launchable's program comes from.
#[derive(PartialEq)]
enum Source {
    Artifact(Location),
    Image(Image),
}

impl Source {
    fn name(&self) -> Option<String> {
        match self {
            Self::Artifact(location) => location.file_name().map(str::to_owned),
            Self::Image(image) => Some(image.short_name()),
        }
    }

    /// The whole text of a location may change with its credentials alone.
    fn shown(&self) -> String {
        match self {
            Self::Artifact(location) => location.to_string(),
            Self::Image(image) => image.short_name(),
        }
    }
}

fn sources(manifest: &Manifest) -> Vec<Source> {
    let locations =
        manifest.launchables.values().filter_map(|launchable| launchable.location.as_ref()?.parse().ok());
    locations.map(Source::Artifact).chain(manifest.images().map(|(_, image)| Source::Image(image))).collect()
}

/// A note that changes by itself is a correction, so the releases of the wished version take it.
pub(super) fn correct(history: &mut History, note: &str) {
    let Some(wished) = history.wished().cloned() else { return };
    let since = history.releases.iter_mut().take_while(|release| release.number >= wished.number);
    since
        .filter(|release| release.is_same_version(&wished))
        .for_each(|release| release.note = Some(note.to_owned()));
}

/// A patch, an edit and an older client's file all keep the note unless they are told otherwise.
pub(super) fn warning(was: &Wish, wish: &Wish) -> Option<String> {
    let shown = |wish: &Wish| sources(&wish.rc.manifest).iter().map(Source::shown).collect::<Vec<_>>();
    (wish.note.is_some() && wish.note == was.note && shown(wish) != shown(was))
        .then(|| "the artifact changes and the note does not, so two versions will have one name".to_owned())
}
