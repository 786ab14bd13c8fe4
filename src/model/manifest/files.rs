//! Files that a pod is given, such as its settings or a key.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Manifest, is_default};
use crate::model::values::text::quoted;
use crate::model::{FieldError, SecretRef};

const MAX_FILES: usize = 200;
/// The longest name that a file system takes, so no part of a path can be too long.
const MAX_PATH_BYTES: usize = 255;

/// One file of a pod. It has either `text` or `secret`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct PodFile {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// Replace `${PORT}` and the pod's other variables in `text`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fill_in: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<SecretRef>,
}

impl Manifest {
    pub(super) fn check_files(&self) -> Result<(), FieldError> {
        if self.files.len() > MAX_FILES {
            return Err(FieldError::new("files", format!("a pod has at most {MAX_FILES} files")));
        }
        for (path, file) in &self.files {
            let is_name = |part: &str| !matches!(part, "" | "." | "..") && !part.contains(char::is_control);
            if path.len() > MAX_PATH_BYTES || !path.split('/').all(is_name) {
                let message = format!(
                    "{} is not a path inside FILES_DIR: give one such as tls/key.pem, of up to {MAX_PATH_BYTES} bytes",
                    quoted(path)
                );
                return Err(FieldError::new("files", message));
            }
            let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
            let message = match (&file.text, &file.secret) {
                _ if folders.any(|folder| self.files.contains_key(folder)) => "its folder is a file too",
                (Some(_), Some(_)) | (None, None) => "give either text or secret",
                (None, Some(_)) if file.fill_in => "a secret is written as it is: remove fill_in",
                (Some(_), None) | (None, Some(_)) => continue,
            };
            return Err(FieldError::new(format!("files.{path}"), message));
        }
        Ok(())
    }
}
