//! A document and the file that it came from, before it is known to define anything.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};

use crate::cli::input::{InputFile, read_file};
use crate::model::FieldError;
use crate::model::document::Document;

#[derive(Clone)]
pub struct Source {
    /// What to call the file in a message.
    pub file: String,
    /// Where the paths in the document start. Empty for the working folder.
    pub folder: PathBuf,
    pub document: Document,
}

pub fn sources_in(path: &Path) -> anyhow::Result<Vec<Source>> {
    let InputFile { name, bytes } = read_file(path)?;
    let documents = Document::all_in(&bytes).with_context(|| name.clone())?;
    // A script that failed to make the file leaves an empty one, which must not pass for success.
    ensure!(!documents.is_empty(), "{name} holds no document");
    let folder = path.parent().unwrap_or(path);
    let source = |document| Source { file: name.clone(), folder: folder.to_owned(), document };
    Ok(documents.into_iter().map(source).collect())
}

impl Source {
    pub fn place(&self, line: Option<usize>) -> String {
        match line {
            Some(line) => format!("{}:{line}", self.file),
            None => self.file.clone(),
        }
    }

    pub fn place_of(&self, field: &str) -> String {
        self.place(self.document.line_of(field))
    }

    /// The fault, after its file and line.
    pub fn fault(&self, fault: &FieldError) -> anyhow::Error {
        let place = self.place(fault.line.or_else(|| self.document.line_of(&fault.field)));
        anyhow!("{place}: {}", FieldError::new(&fault.field, fault.message_without_line()))
    }

    /// Parses a manifest that is given as YAML in one string. Its faults then have the line of `manifest`.
    pub fn expand_manifest(&mut self) -> Result<(), FieldError> {
        if !matches!(self.document.get("manifest"), Some(Document::Plain(_) | Document::Text(_))) {
            return Ok(());
        }
        // The lines within the string are not those of the file.
        let without_line = |fault: FieldError| FieldError::new(&fault.field, fault.message_without_line());
        self.document.expand_yaml("manifest").map_err(without_line)?;
        match self.document.get_mut("manifest") {
            Some(manifest @ Document::Map(_)) => manifest.forget_lines(),
            _ => return Err(FieldError::new("manifest", "expected an object")),
        }
        Ok(())
    }
}
