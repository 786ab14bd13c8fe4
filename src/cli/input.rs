//! Files and labels, as a user gives them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};

use crate::cli::output::terminal::warn;
use crate::model::document::Document;
use crate::model::{Labels, Manifest};

/// Room for the largest manifest with comments, in UTF-16. It stops a wrong file from filling memory.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// The file is parsed here, so that an error can name it and the line.
pub fn read_manifest(path: &Path) -> anyhow::Result<Manifest> {
    let InputFile { name, bytes } = read_file(path)?;
    // The server gets the manifest as JSON, and cannot see how it was typed.
    if let Some(warning) = Document::from_yaml(&bytes).ok().and_then(|typed| typed.config_warning()) {
        warn(format_args!("{name}: {warning}"));
    }
    Manifest::parse(&bytes).map_err(|fault| {
        let advice = if fault.field == "kind" { " (a file with a kind is for `rollfarm apply`)" } else { "" };
        anyhow::Error::new(fault).context(format!("{name} is not a valid manifest{advice}"))
    })
}

pub struct InputFile {
    /// What to call it in a message.
    pub name: String,
    pub bytes: Vec<u8>,
}

/// `-` is standard input.
pub fn read_file(path: &Path) -> anyhow::Result<InputFile> {
    let (name, read) = if path == Path::new("-") {
        ("standard input".to_owned(), read_up_to_limit(std::io::stdin()))
    } else {
        (path.display().to_string(), File::open(path).and_then(read_up_to_limit))
    };
    let bytes = read.with_context(|| format!("cannot read {name}"))?;
    ensure!(
        bytes.len() as u64 <= MAX_FILE_BYTES,
        "cannot read {name}: it is over {} MiB",
        MAX_FILE_BYTES >> 20
    );
    Ok(InputFile { name, bytes })
}

/// Reads one byte more than is allowed, so that the caller can see that there was too much.
fn read_up_to_limit(source: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// `base`, with `added` set on it.
pub fn with_labels(base: &Labels, added: &[(String, String)]) -> anyhow::Result<Labels> {
    let added = added.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    Ok(Labels::from_pairs(base.iter().chain(added))?)
}
