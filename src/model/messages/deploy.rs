//! Shipping another version of an app, with no other change.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::values::text::quoted;
use crate::model::{FieldError, Location, Manifest, Sha};

/// Another artifact for one launchable.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[schema(example = json!({"location": "https://example.com/shop-1.4.2.tar.gz", "note": "1.4.2"}))]
#[non_exhaustive]
pub struct DeployRequest {
    /// Where the artifact is.
    pub location: Option<String>,
    /// Required if the launchable has one now, so that a check is never dropped by accident.
    pub sha256: Option<String>,
    /// For a container, which this version cannot run.
    pub image: Option<String>,
    /// Required if the manifest has several with a `location`.
    pub launchable: Option<String>,
    /// What people call this version. The note of the version before does not carry over.
    pub note: Option<String>,
}

impl DeployRequest {
    /// The manifest with this artifact, which has yet to be checked.
    pub(crate) fn applied_to(&self, manifest: &Manifest) -> Result<Manifest, FieldError> {
        if self.image.is_some() {
            return Err(FieldError::new("image", "no launchable of this app runs an image: give a location"));
        }
        // A blank one is more likely a pipeline's unset variable than a wish for no artifact.
        let location = self.location.clone().filter(|location| !location.is_empty());
        let location =
            location.ok_or_else(|| FieldError::new("location", "give the artifact's URL or path"))?;
        location.parse::<Location>().map_err(|error| FieldError::new("location", error))?;
        let sha256 = self.sha256.as_deref().map(str::parse::<Sha>).transpose();
        sha256.map_err(|error| FieldError::new("sha256", error))?;
        let name = self.launchable_in(manifest)?;
        let mut manifest = manifest.clone();
        let launchable = manifest.launchables.get_mut(&name).expect("the name is one of the manifest's");
        if launchable.sha256.is_some() && self.sha256.is_none() {
            return Err(FieldError::new(
                "sha256",
                "the present artifact is checked, so give the new one's too",
            ));
        }
        launchable.location = Some(location);
        launchable.sha256.clone_from(&self.sha256);
        launchable.version = None;
        Ok(manifest)
    }

    fn launchable_in(&self, manifest: &Manifest) -> Result<String, FieldError> {
        let all = &manifest.launchables;
        let with_artifact: Vec<_> =
            all.keys().filter(|name| all.len() == 1 || all[*name].location.is_some()).collect();
        let names = || all.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        let message = match (&self.launchable, with_artifact.as_slice()) {
            (Some(name), _) if all.contains_key(name) => return Ok(name.clone()),
            (None, [only]) => return Ok((*only).clone()),
            _ if all.is_empty() => "the manifest has none".to_owned(),
            (Some(name), _) => format!("{} is not one of {}", quoted(name), names()),
            (None, _) => format!("say which one it is for: {}", names()),
        };
        Err(FieldError::new("launchable", message))
    }
}
