//! Manifests that outlive their RCs, so that a release can be rolled back to.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Declared, Facets, Kind, Labels, Manifest, Meta, Sha, ViewersSee};

/// A manifest that is kept apart from any RC: one of a release, or of an RC that has been deleted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct StoredManifest {
    pub sha: Sha,
    pub manifest: Arc<Manifest>,
    #[serde(flatten)]
    pub meta: Meta,
}

impl Kind for StoredManifest {
    type Key = Sha;
    const NAME: &'static str = "manifest";
    const COLLECTION: &'static str = "manifests";

    fn key(&self) -> Sha {
        self.sha.clone()
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Declared for StoredManifest {
    type Memo = ();
    const VIEWERS_SEE: ViewersSee<Self> = ViewersSee::Only(Self::redacted);
    // It never changes, and agents fetch it by its sha.
    const IS_WATCHABLE: bool = false;

    fn facets(&self) -> Facets {
        Facets::of_app(&self.manifest.id, &Labels::default())
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }
}
