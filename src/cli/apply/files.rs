//! The files and folders named by `-f`, read into wishes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};

use super::faults::Faults;
use super::wish::Wish;
use crate::cli::input::read_file;
use crate::model::document::Document;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

#[derive(clap::Args)]
pub(super) struct Files {
    /// Files of YAML or JSON documents, or folders of such files; - is standard input
    #[arg(short = 'f', long = "file", value_name = "FILE", required = true, num_args = 1..)]
    pub paths: Vec<PathBuf>,
}

impl Files {
    /// Every wish, in the order in which to send them, or every fault.
    pub fn read(&self) -> anyhow::Result<Vec<Wish>> {
        let (mut wishes, mut faults) = (Vec::new(), Faults::default());
        for path in &self.paths {
            for file in faults.keep(files_at(path)).unwrap_or_default() {
                let Some((name, documents)) = faults.keep(documents_in(&file)) else { continue };
                wishes.extend(documents.into_iter().filter_map(|it| faults.keep(Wish::read(&name, it))));
            }
        }
        let mut seen = BTreeMap::new();
        for wish in &wishes {
            let first = *seen.entry(wish.path()).or_insert(wish);
            if !std::ptr::eq(first, wish) {
                faults.add(anyhow!(
                    "{}: {wish} is given twice; it is also at {}",
                    wish.place(),
                    first.place()
                ));
            }
        }
        faults.or_none()?;
        wishes.sort_by_key(|wish| wish.kind.turn());
        Ok(wishes)
    }
}

fn documents_in(file: &Path) -> anyhow::Result<(String, Vec<Document>)> {
    let (name, bytes) = read_file(file)?;
    let documents = Document::all_in(&bytes).with_context(|| name.clone())?;
    // It is what a template that failed leaves behind, so it must not pass for success.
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

/// Hidden entries belong to editors and to git. A link to a folder is not followed, as it may loop.
fn search(folder: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if entry.file_type()?.is_dir() {
            search(&path, files)?;
        } else if path
            .extension()
            .is_some_and(|it| EXTENSIONS.iter().any(|known| it.eq_ignore_ascii_case(known)))
        {
            files.push(path);
        }
    }
    Ok(())
}
