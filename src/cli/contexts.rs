//! The file of contexts: the server, token and authority of each cluster that a user has named.

use std::collections::BTreeMap;
use std::fs::{DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::client::token_file;
use crate::model::Name;
use crate::model::document::{Document, Tolerance};

#[derive(Default, Serialize, Deserialize)]
pub struct Contexts {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub current: Option<Name>,
    #[serde(default)]
    pub contexts: BTreeMap<Name, Context>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Context {
    pub server: String,
    pub token: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_cert: Option<PathBuf>,
}

impl Context {
    /// Whether each of these URLs, joined by commas, is one of its own.
    pub fn has_servers(&self, servers: &str) -> bool {
        let parse = |url: &str| Url::parse(url.trim().trim_end_matches('/')).ok();
        let own: Vec<Url> = self.server.split(',').filter_map(parse).collect();
        servers.split(',').all(|url| parse(url).is_some_and(|url| own.contains(&url)))
    }
}

impl Contexts {
    pub fn load() -> anyhow::Result<Self> {
        let Some(file) = file() else { return Ok(Self::default()) };
        read(&file).with_context(|| format!("cannot read the contexts in {}", file.display()))
    }

    /// Saves what `change` makes of them, unless it fails.
    pub fn change<T>(change: impl FnOnce(&mut Self) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let file = file().context("HOME is not set, so there is nowhere to keep contexts")?;
        let folder = file.parent().unwrap_or(&file);
        let cannot_save = || format!("cannot save the contexts in {}", file.display());
        let _lock = lock(folder).with_context(cannot_save)?;
        let mut contexts = Self::load()?;
        let result = change(&mut contexts)?;
        contexts.save(folder, &file).with_context(cannot_save)?;
        Ok(result)
    }

    pub fn get(&self, name: &Name) -> anyhow::Result<&Context> {
        let missing = || anyhow!("no context is named {name}: `rollfarm context list` shows them");
        self.contexts.get(name).ok_or_else(missing)
    }

    fn save(&self, folder: &Path, file: &Path) -> anyhow::Result<()> {
        // A temporary file has mode 0600.
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(draft, "{}", serde_json::to_string_pretty(self)?)?;
        draft.as_file().sync_all()?;
        draft.persist(file)?;
        Ok(())
    }
}

fn file() -> Option<PathBuf> {
    Some(token_file()?.with_file_name("contexts.json"))
}

/// It goes through a `Document`, whose errors do not quote a token.
fn read(file: &Path) -> anyhow::Result<Contexts> {
    match std::fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Contexts::default()),
        bytes => Ok(Document::from_json(&bytes?)?.read_tolerating(Tolerance::Fields)?),
    }
}

/// Two commands at once would otherwise lose one's change.
fn lock(folder: &Path) -> std::io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let folder = File::open(folder)?;
    folder.lock()?;
    Ok(folder)
}
