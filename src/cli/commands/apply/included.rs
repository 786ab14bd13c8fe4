//! `{from: ./prod.py}` in a manifest's `files`. The CLI reads the file, so the server sees only `text`.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use serde_json::json;

use super::source::Source;
use crate::cli::input::{InputFile, read_file};
use crate::model::document::Document;
use crate::model::{FieldError, MAX_MANIFEST_BYTES};

pub fn include_files(source: &mut Source) -> Result<(), FieldError> {
    // A manifest in one string is sent as it was typed unless it names a file. Its faults are found later.
    let mut expanded = source.clone();
    if expanded.expand_manifest().is_err() {
        return Ok(());
    }
    let manifest = expanded.document.get_mut("manifest");
    let Some(files) = manifest.and_then(|manifest| manifest.get_mut("files")) else { return Ok(()) };
    let mut room = MAX_MANIFEST_BYTES;
    let mut has_included = false;
    for (name, entry) in files.entries_mut().filter(|(_, entry)| entry.get("from").is_some()) {
        let text = text_for(entry, &source.folder, room)
            .map_err(|error| FieldError::new(format!("manifest.files.{name}.from"), format!("{error:#}")))?;
        room -= text.len();
        entry.split_off(&["from"]);
        entry.merge(&json!({"text": text}).into());
        has_included = true;
    }
    if has_included {
        *source = expanded;
    }
    Ok(())
}

/// The file's bytes as they are, with its line ends and any byte order mark.
fn text_for(entry: &Document, folder: &Path, room: usize) -> anyhow::Result<String> {
    ensure!(
        entry.get("text").is_none() && entry.get("secret").is_none(),
        "give only one of from, text and secret"
    );
    let path = match entry.get("from") {
        Some(Document::Plain(path) | Document::Text(path)) if !path.is_empty() => folder.join(path),
        _ => bail!("expected the path of a file"),
    };
    // Here `-` is a file like any other, and not standard input.
    let path = if path == Path::new("-") { Path::new(".").join(path) } else { path.components().collect() };
    let InputFile { name, bytes } = read_file(&path)?;
    ensure!(
        bytes.len() <= room,
        "{name} is too large: a manifest with all its files is at most {} KiB. Put it in the artifact",
        MAX_MANIFEST_BYTES >> 10
    );
    String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).with_context(|| {
        format!(
            "{name} is not UTF-8 text: save it as that, or keep a binary file in a secret, with \
             `rollfarm secret set --from-file`"
        )
    })
}
