//! Saving a credential that the server makes for itself.

use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::Context;

/// Writes one line: `prefix`, and that many random bytes in hexadecimal.
///
/// Of two servers that start together, the first to save wins and the other reads what it saved.
pub(super) fn save_random<const BYTES: usize>(file: &Path, prefix: &str) -> anyhow::Result<()> {
    let folder = file.parent().context("it has no folder")?;
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut secret = [0; BYTES];
    getrandom::fill(&mut secret)?;
    // A temporary file has mode 0600.
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(draft, "{prefix}{}", hex::encode(secret))?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(file) {
        Err(refusal) if refusal.error.kind() != std::io::ErrorKind::AlreadyExists => {
            Err(refusal.error.into())
        }
        // A key that a power cut took would take every secret with it.
        Ok(_) | Err(_) => Ok(std::fs::File::open(folder)?.sync_all()?),
    }
}
