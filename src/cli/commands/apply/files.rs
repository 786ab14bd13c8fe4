//! The files and folders named by `-f`, read into definitions.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};

use super::definition::Definition;
use super::faults::Faults;
use crate::cli::input::{InputFile, read_file};
use crate::model::document::Document;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

#[derive(clap::Args)]
pub struct Files {
    /// Files of YAML or JSON documents, or folders of such files; - is standard input
    #[arg(short = 'f', long = "file", value_name = "FILE", required = true, num_args = 1..)]
    pub paths: Vec<PathBuf>,
}

impl Files {
    /// Every definition, in the order in which to send them, or else every fault.
    pub fn read(&self) -> anyhow::Result<Vec<Definition>> {
        let mut definitions = Vec::new();
        let mut faults = Faults::default();
        for path in &self.paths {
            for file in faults.take_error(files_at(path)).unwrap_or_default() {
                let Some((name, documents)) = faults.take_error(documents_in(&file)) else { continue };
                for document in documents {
                    definitions.extend(faults.take_error(Definition::read(&name, document)));
                }
            }
        }
        find_repeats(&definitions, &mut faults);
        faults.fail_if_any()?;
        definitions.sort_by_key(|definition| definition.kind.rules.turn);
        Ok(definitions)
    }
}

fn find_repeats(definitions: &[Definition], faults: &mut Faults) {
    let mut first_places = BTreeMap::new();
    for definition in definitions {
        let place = definition.place();
        if let Some(first) = first_places.get(&definition.path()) {
            faults.add(anyhow!("{place}: {definition} is given twice; it is also at {first}"));
        } else {
            first_places.insert(definition.path(), place);
        }
    }
}

/// What to call the file, and its documents.
fn documents_in(file: &Path) -> anyhow::Result<(String, Vec<Document>)> {
    let InputFile { name, bytes } = read_file(file)?;
    let documents = Document::all_in(&bytes).with_context(|| name.clone())?;
    // A script that failed to make the file leaves an empty one, which must not pass for success.
    ensure!(!documents.is_empty(), "{name} holds no document");
    Ok((name, documents))
}

fn files_at(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if path == Path::new("-") || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    search(path, &mut files).with_context(|| format!("cannot read the folder {}", path.display()))?;
    ensure!(!files.is_empty(), "the folder {} has no .yaml, .yml or .json file", path.display());
    files.sort();
    Ok(files)
}

/// Skips hidden entries, which belong to editors and to git, and links to folders, which may loop.
fn search(folder: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if entry.file_type()?.is_dir() {
            search(&path, files)?;
        } else if has_known_extension(&path) {
            files.push(path);
        }
    }
    Ok(())
}

fn has_known_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
}
