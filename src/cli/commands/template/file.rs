//! Rendering the template, and swapping the result in.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde_json::json;

use super::source::Snapshot;
use crate::cli::input::{InputFile, read_file};
use crate::model::Member;
use crate::model::document::decode_text;

/// A pod cluster's annotations, printed for each of many members, must not fill the balancer's host.
const MAX_OUTPUT_BYTES: usize = 64 << 20;

pub struct Renderer {
    environment: Environment<'static>,
    name: String,
}

impl Renderer {
    pub fn load(path: &Path) -> Result<Self> {
        let InputFile { name, bytes } = read_file(path)?;
        let text = decode_text(&bytes).with_context(|| format!("cannot read {name}"))?;
        ensure!(!text.trim().is_empty(), "the template {name} is empty");
        let mut environment = Environment::new();
        // A misspelt name must not become an empty address in a balancer's file.
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_formatter(|out, state, value| {
            if value.is_none() {
                let advice = "this has no value: test it with `if`, or give one with `or`";
                return Err(minijinja::Error::new(minijinja::ErrorKind::UndefinedError, advice));
            }
            minijinja::escape_formatter(out, state, value)
        });
        environment.set_syntax(
            SyntaxConfig::builder()
                .trim_blocks(true)
                .lstrip_blocks(true)
                .keep_trailing_newline(true)
                .build()?,
        );
        environment
            .add_template_owned(name.clone(), text.replace("\r\n", "\n"))
            .map_err(|error| anyhow!("{error}"))?;
        Ok(Self { environment, name })
    }

    pub fn render(&self, snapshot: &Snapshot) -> Result<String> {
        let with_endpoint = |member: &Member| {
            let mut fields = json!(member);
            fields["endpoint"] = member.endpoint().into();
            fields
        };
        let members: Vec<_> = snapshot.members.iter().map(with_endpoint).collect();
        let context = json!({"cluster": snapshot.cluster, "members": members});
        let mut output = Output::default();
        let template = self.environment.get_template(&self.name)?;
        let rendered = template.render_captured_to(Serde(&context), &mut output).map(drop);
        ensure!(!output.has_overflowed, "{} makes a file of over {} MiB", self.name, MAX_OUTPUT_BYTES >> 20);
        // Only its short form is kept, since the long one lists every variable.
        rendered.map_err(|error| anyhow!("{error}"))?;
        Ok(String::from_utf8(output.bytes)?)
    }
}

#[derive(Default)]
struct Output {
    bytes: Vec<u8>,
    has_overflowed: bool,
}

impl Write for Output {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        self.has_overflowed |= self.bytes.len() + more.len() > MAX_OUTPUT_BYTES;
        if self.has_overflowed { Err(io::ErrorKind::FileTooLarge.into()) } else { self.bytes.write(more) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Replaces the file in one step, so that a reader sees the old one or the new one. The file keeps its
/// mode, its owner where that is allowed, and any symbolic link to it.
pub fn swap_in(path: &Path, text: &str) -> io::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    // The dot keeps it out of an `include *.conf`.
    let draft = tempfile::Builder::new().prefix(".rollfarm-").tempfile_in(folder);
    let mut draft = draft.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => io::Error::other("its folder does not exist"),
        // The error's own text names the draft, which differs at each try.
        kind => kind.into(),
    })?;
    let mut permissions = Permissions::from_mode(0o644);
    if let Ok(old) = path.metadata() {
        // Only root may give a file away, and anyone else still has to write it.
        let _ = fchown(draft.as_file(), Some(old.uid()), Some(old.gid()));
        permissions = old.permissions();
    }
    draft.as_file().set_permissions(permissions)?;
    draft.as_file_mut().write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}
